"""Saves the modules as files/*.pt, each with PyTorch's answers to a few successive calls.

It needs PyTorch 2.13, the last that has TorchScript:  python -m tests.torchscript.make_files
"""

import io
import struct
import warnings
import zipfile

import numpy as np
import torch

from tests.torchscript import modules as m
from tests.torchscript.recordings import FILES


def normal(*shape):
    return lambda: (torch.randn(shape),)


# Each module's inputs, and the ways in which it is saved.
BOTH = ("scripted", "traced")
CASES = {
    "policy": (m.Policy, normal(1, 6), (*BOTH, "frozen")),
    "memory": (m.Memory, normal(1, 5), BOTH),
    "history": (m.History, normal(1, 4), ["scripted"]),
    "nested": (m.Nested, lambda: (torch.randn(1, 1, 2), tuple(torch.randn(2, 2, 1, 3))), BOTH),
    "sliced": (m.Sliced, normal(1, 17), ["scripted"]),
    "recurrent": (m.Recurrent, normal(2, 4, 3), BOTH),
    "window": (m.Window, normal(1, 5, 3), ["scripted"]),
    "temporal": (m.Temporal, normal(1, 3, 8), ["scripted"]),
    "layers": (m.Layers, normal(2, 4, 6), BOTH),
    "resizing": (m.Resizing, normal(1, 2, 5), ["traced"]),
    "attention": (m.Attention, normal(2, 3, 4), BOTH),
    "arithmetic": (m.Arithmetic, normal(2, 3), BOTH),
    "formulas": (m.Formulas, normal(4, 3), BOTH),
    "movement": (m.Movement, normal(2, 3, 4), BOTH),
    "in_place": (m.InPlace, normal(3, 4), BOTH),
    "language": (m.Language, lambda: (torch.randn(1, 4), torch.rand(1).item()), ["scripted"]),
    "keyed": (m.Keyed, lambda: ({"a": torch.randn(2), "b": torch.randn(2)},), BOTH),
    "tied": (m.Tied, normal(1, 2), ["scripted"]),
    "tokens": (m.Tokens, lambda: (torch.randint(3, (1, 5)),), ["scripted"]),
}
STATEFUL = {"memory", "history"}


def leaves(value):
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [leaf for each in value for leaf in leaves(each)]
    return [np.array(value.numpy() if isinstance(value, torch.Tensor) else value)]


def answers(module, make_inputs, calls):
    """Arrays named input_N and output_N, whose first axis counts the calls."""
    rows = []
    for _ in range(calls):
        inputs = make_inputs()
        row = {f"input_{at}": leaf for at, leaf in enumerate(leaves(inputs))}
        rows.append(row | {f"output_{at}": leaf for at, leaf in enumerate(leaves(module(*inputs)))})
    archive = io.BytesIO()
    np.savez(archive, **{name: np.stack([row[name] for row in rows]) for name in rows[0]})
    return archive.getvalue()


def pickled(text):
    return struct.pack("<I", len(text.encode())) + text.encode()


def write(name, saved, answers=None, keeps_lines=False):
    """Compressed, and without the paths of the machine that made it."""
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(FILES / f"{name}.pt", "w") as target:
        entries = {entry: source.read(entry) for entry in source.namelist()}
        if answers:
            entries["archive/extra/answers.npz"] = answers
        for entry, contents in entries.items():
            if entry.endswith("serialization_id") or (
                entry.endswith("debug_pkl") and not keeps_lines
            ):
                continue
            plain = contents.replace(pickled(m.__file__), pickled("modules.py"))
            target.writestr(zipfile.ZipInfo(entry), plain, zipfile.ZIP_DEFLATED)


def saved(thing):
    file = io.BytesIO()
    (torch.jit.save if isinstance(thing, torch.jit.ScriptModule) else torch.save)(thing, file)
    file.seek(0)
    return file


def convert(module, how, example):
    if how == "scripted":
        return torch.jit.script(module)
    if how == "frozen":
        return torch.jit.freeze(torch.jit.script(module.eval()))
    return torch.jit.trace(module.eval(), example, strict=False, check_trace=False)


def write_case(name, module, how, make_inputs, calls):
    file = saved(convert(module, how, make_inputs()))
    write(
        name, file, answers(torch.jit.load(io.BytesIO(file.getvalue())).eval(), make_inputs, calls)
    )


def main():
    warnings.simplefilter("ignore")
    for name, (kind, make_inputs, ways) in CASES.items():
        for how in ways:
            torch.manual_seed(0)
            write_case(f"{name}_{how}", kind(), how, make_inputs, 12 if name in STATEFUL else 2)

    for name in "policy", "memory":
        kind, make_inputs, _ = CASES[name]
        torch.manual_seed(1)
        retrained = kind()
        write(f"weights_{name}", saved(retrained.state_dict()))
        write_case(f"{name}_retrained", retrained, "scripted", make_inputs, 12)

    write("sampling", saved(torch.jit.script(m.Sampling())))
    write("other_checkpoint", saved({"iter": 3, "model_state_dict": m.Policy().state_dict()}))
    write("other_pickled_model", saved(torch.nn.Linear(2, 2)))
    write("other_tensor", saved(torch.zeros(2)))
    for kind in m.Unsupported, m.Branching, m.LateState, m.SharedState:
        write(f"refused_{kind.__name__.lower()}", saved(torch.jit.script(kind())), keeps_lines=True)
    write(
        "refused_training", saved(torch.jit.trace(m.Policy(), torch.randn(2, 6), check_trace=False))
    )


if __name__ == "__main__":
    with torch.no_grad():
        main()
