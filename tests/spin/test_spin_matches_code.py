"""A model's functions make the accesses of their namesakes in C, in order and with their orderings.

In a model, a comment `/* FILE: FUNCTION */` names what the next inline stands for, and
`/* assumed: FUNCTION */` one that is taken on trust. "Not modelled:" lists fields to pass over.
When this fails, change the model to match the code, and see that it still holds.
"""

import re

import pytest

from tests.spin.checker import FOLDER
from tests.support import ROOT

CALL = re.compile(r"\b(\w+)\(")
C_FUNCTION = re.compile(r"^\w[^;{}()#]*?\b(\w+)\([^;{}]*\)\n\{\n(.*?)^\}", re.MULTILINE | re.DOTALL)
C_ACCESS = re.compile(r"atomic_(?!signal_fence|init)(\w+?)(?:_strong|_weak)?(?:_explicit)?")
MODELLED = re.compile(r"^/\* (\S+): (\w+) \*/\ninline (\w+)\(.*?\)\s", re.MULTILINE)
MODEL_ACCESS = re.compile(r"load|store|exchange|compare_exchange|fetch_add|fetch_sub|thread_fence")


def without_comments(text):
    return re.sub(r"/\*.*?\*/", "", text, flags=re.DOTALL)


def enclosed(text, brackets):
    """What lies within the first pair of `brackets`."""
    start, depth = text.index(brackets[0]), 0
    for end in range(start, len(text)):
        depth += (text[end] == brackets[0]) - (text[end] == brackets[1])
        if depth == 0:
            return text[start + 1 : end]
    raise AssertionError(text)


def calls(body):
    """Each call's name and arguments. One that is an argument of another comes first."""
    found = [(call, enclosed(body[call.start() :], "()")) for call in CALL.finditer(body)]
    found.sort(key=lambda pair: pair[0].end() + len(pair[1]))
    return [(call[1], arguments) for call, arguments in found]


class Model:
    def __init__(self, name):
        text = (FOLDER / f"{name}.pml").read_text()
        passed_over = re.search(r"Not modelled: (.*?)\*/", text, re.DOTALL)
        self.passed_over = set(re.findall(r"\w+", passed_over[1])) if passed_over else set()
        self.inlines = {
            found[3]: (found[1], found[2], without_comments(enclosed(text[found.end() :], "{}")))
            for found in MODELLED.finditer(text)
        }
        self.files = {
            path: dict(C_FUNCTION.findall(without_comments((ROOT / path).read_text())))
            for path, _, _ in self.inlines.values()
            if path != "assumed"
        }

    def steps_in_model(self, body):
        for name, arguments in calls(body):
            if MODEL_ACCESS.fullmatch(name):
                yield name, re.search(r"RELAXED|ACQUIRE|RELEASE|SEQ_CST", arguments)[0]
            elif name in self.inlines:
                yield self.inlines[name][1]

    def steps_in_code(self, path, function):
        """Looks into the helpers that have no namesake, in the same file or a modelled header."""
        for name, arguments in calls(self.files[path][function]):
            visible = [path, *(other for other in self.files if other.endswith(".h"))]
            home = next((other for other in visible if name in self.files[other]), None)
            namesakes = {place for place, its_name, _ in self.inlines.values() if its_name == name}
            if access := C_ACCESS.fullmatch(name):
                if re.findall(r"\w+", arguments.split(",")[0])[-1] not in self.passed_over:
                    order = re.search(r"memory_order_(\w+)", arguments)
                    yield access[1], order[1].upper() if order else "SEQ_CST"
            elif namesakes and (home is None or home in namesakes):
                yield name
            elif home:
                yield from self.steps_in_code(home, name)


@pytest.mark.parametrize("name", ["mailbox", "reclaim", "ring"])
def test_model_matches_the_code(name):
    model = Model(name)
    pairs = [inline for inline in model.inlines.values() if inline[0] != "assumed"]
    assert pairs
    in_code = {f"{path}: {f}": list(model.steps_in_code(path, f)) for path, f, _ in pairs}
    assert in_code == {f"{path}: {f}": list(model.steps_in_model(body)) for path, f, body in pairs}
