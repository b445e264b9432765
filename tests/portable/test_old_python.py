"""What Python 3.8 cannot evaluate, and ruff and vermin overlook."""

import ast

import pytest

from tests.support import ROOT

SOURCES = sorted([*ROOT.glob("client/**/*.py"), *ROOT.glob("runtime/**/*.py")])


def evaluated(node):
    """Its nodes, but for annotations and what only a type checker reads."""
    yield node
    if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
        return
    skipped = getattr(node, "annotation", None) or getattr(node, "returns", None)
    for child in ast.iter_child_nodes(node):
        if child is not skipped:
            yield from evaluated(child)


def is_union(node):
    return isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitOr)


def too_new(source):
    nodes = [*evaluated(ast.parse(source))]
    generics = {"dict", "frozenset", "list", "set", "tuple", "type", "np.dtype", "os.PathLike"}
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and node.module in ("collections", "collections.abc"):
            generics |= {alias.name for alias in node.names}
    for node in nodes:
        match node:
            case ast.Subscript(value) if ast.unparse(value) in generics:
                yield node.lineno
            case ast.Call(ast.Name("isinstance"), [_, kinds]) if is_union(kinds):
                yield node.lineno
            case ast.Call(ast.Name("zip"), keywords=[_]):
                yield node.lineno
            case ast.Assign([ast.Name(name)], value) if name[0].isupper() and not name.isupper():
                if any(map(is_union, ast.walk(value))):
                    yield node.lineno


def test_no_module_evaluates_what_python_3_8_lacks():
    found = [f"{path}:{line}" for path in SOURCES for line in too_new(path.read_text())]
    assert SOURCES and found == []


@pytest.mark.parametrize(
    "source",
    [
        "from collections.abc import Sequence; Keys = Sequence[str]",
        "Path = str | None",
        "isinstance(value, list | tuple)",
        "[a + b for a, b in zip(x, y, strict=True)]",
    ],
)
def test_such_code_is_noticed(source):
    assert [*too_new(source)] == [1]
