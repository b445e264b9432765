"""The names that scripts, dashboards and Python programs use, in groups."""

import inspect
import re

from tests.cli.support import help_texts, report
from tests.support import ringside


def commands():
    return {
        " ".join(["ringside", *path]): set(
            re.findall(r"^  (?:-\w, )?(--[\w-]+)", text, re.MULTILINE)
        )
        for path, text in help_texts()
    }


def members(value, prefix=""):
    if isinstance(value, list):
        return {name for item in value for name in members(item, prefix)}
    if not isinstance(value, dict):
        return set()
    inner = (members(item, f"{prefix}{key}.") for key, item in value.items())
    return {prefix + key for key in value}.union(*inner)


def reports():
    """Of a runtime that serves policy.onnx from the current folder."""
    calls = [
        "run policy obs.npy",
        "weights update policy policy.onnx",
        "weights list policy",
        "list",
        "streams list",
        "metrics",
        "inspect policy.onnx",
        "plan policy.onnx",
    ]
    groups = {f"ringside {call} --json": members(report(*call.split())) for call in calls}
    metrics = re.findall(r"^# TYPE (\w+)", ringside("metrics"), re.MULTILINE)
    return groups | {"metrics": set(metrics)}


def parameters(function):
    try:
        return set(inspect.signature(function).parameters) - {"self"}
    except ValueError:
        return set()


def python(package):
    groups = {"import ringside": set(package.__all__)}
    for name in package.__all__:
        item = getattr(package, name)
        if inspect.isfunction(item):
            groups[f"{name}()"] = parameters(item)
        elif issubclass(item, Exception):
            groups[f"except {name}"] = {base.__name__ for base in item.__mro__[1:-3]}
        else:
            public = {member for member in dir(item) if not member.startswith("_")}
            fields = {field for field in inspect.get_annotations(item) if not field.startswith("_")}
            groups[f"class {name}"] = public | fields
            for member in public & set(vars(item)):
                if inspect.isfunction(method := getattr(item, member)):
                    groups[f"{name}.{member}()"] = parameters(method)
    return groups


def write(path, groups):
    lines = (" ".join([f"{group}:", *sorted(groups[group])]) for group in sorted(groups))
    path.write_text("".join(f"{line}\n" for line in lines))


def lost(path, groups):
    """What the file has and `groups` lacks."""
    missing = []
    for line in path.read_text().splitlines():
        group, _, names = line.partition(":")
        if group not in groups:
            missing.append(group)
        missing += [f"{group}: {n}" for n in names.split() if n not in groups.get(group, {n})]
    return missing
