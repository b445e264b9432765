"""The command with little memory, and files that ask for much of it at no cost."""

import shlex
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto

from tests.support import RINGSIDE, SANITIZED, graph_model, node

MIB, GIB = 1 << 20, 1 << 30
X = {"x": np.float32([1])}


def wrapped_command(*words):
    """A program that runs `words`, with the command and its own arguments after them."""
    path = Path("wrapped").absolute()
    path.write_text(f'#!/bin/sh\nexec {shlex.join([*words, str(RINGSIDE)])} "$@"\n')
    path.chmod(0o755)
    return path


def capped_command():
    """With 1 GiB of address space, except under AddressSanitizer, which cannot start in that."""
    return RINGSIDE if SANITIZED else wrapped_command("prlimit", f"--as={GIB}")


def hollow_file(path, size):
    with open(path, "wb") as file:
        file.truncate(size)
    return path


def hollow_weights(count, size):
    """A model with that many weights, which are each the first `size` bytes of weights.bin."""
    names = [f"w{i}" for i in range(count)]
    nodes = [node("Sum", ["x", *names], "sum"), node("ReduceMax", "sum", "y")]
    model = graph_model(nodes, X, "y")
    for name in names:
        tensor = model.graph.initializer.add(name=name, data_type=TensorProto.FLOAT)
        tensor.dims.append(size // 4)
        tensor.data_location = TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value="weights.bin")
    return model


def spread(name, *shape, source="x"):
    """Nodes that make a tensor of that shape."""
    return [
        node("Constant", [], f"{name}_shape", value=np.int64(shape)),
        node("Expand", [source, f"{name}_shape"], name),
    ]


def reduced(nodes, **keywords):
    """The nodes make "large", of which the model gives one number."""
    last = [node("ReduceMax", "large", "most"), node("Add", "most x", "y")]
    return graph_model(nodes + last, X, "y", **keywords)


def saved(model):
    """The path of a model that may have one already."""
    if isinstance(model, str):
        return model
    onnx.save(model, "model.onnx")
    return "model.onnx"
