"""What the passes make of a model."""

import json

import numpy as np
import onnx

from tests.support import ringside


def operators(model, inputs, folder, isa=None):
    """Of the steps that run, by default with the widest instruction set."""
    onnx.save(model, folder / "model.onnx")
    files = [folder / f"{name}.npy" for name in inputs]
    for file, array in zip(files, inputs.values(), strict=True):
        np.save(file, array)
    report = ringside(
        "bench", "--profile", "--json", "--file", folder / "model.onnx", *files, isa=isa
    )
    return [step["operator"] for step in json.loads(report)["nodes"]]


def steps_besides_layout(model, inputs, folder):
    """How many there are, without the transpositions, which depend on the vector's width."""
    return sum(operator != "Transpose" for operator in operators(model, inputs, folder))
