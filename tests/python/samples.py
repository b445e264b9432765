"""Small models whose answers NumPy can give, and a way to hold a runtime still."""

import os
import signal
from contextlib import suppress

import ml_dtypes
import numpy as np
import onnx

from tests.support import graph_model, node, random_array

WEIGHT, BIAS = random_array((4, 3)), random_array((3,))
X = random_array((2, 4))
TYPES = [
    *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
    *("float16", "float32", "float64", "bool", ml_dtypes.bfloat16.__name__),
]
OPTIONS = {"total": {"state": {"before": "after"}}}


def affine(weight=WEIGHT):
    nodes = [node("MatMul", "x weight", "product"), node("Add", "product bias", "y")]
    return graph_model(nodes, {"x": X}, "y", {"weight": weight, "bias": BIAS})


def assert_affine(outputs, x=X, weight=WEIGHT, bias=BIAS):
    np.testing.assert_allclose(outputs["y"], x @ weight + bias, rtol=1e-5, atol=1e-5)


def total():
    """The running sum of inputs of any length. `positions` has a size that depends on values."""
    nodes = [
        node("ReduceSum", "x", "part"),
        node("Add", "before part", "after"),
        node("Identity", "after", "sum"),
        node("NonZero", "x", "positions"),
    ]
    inputs = {"x": np.zeros(1, np.float32), "before": np.zeros(1, np.float32)}
    model = graph_model(nodes, inputs, "sum positions after")
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "length"
    del model.graph.value_info[:]
    return model


def write_all(folder):
    zero = np.zeros((), np.int64)
    models = {
        "affine": affine(),
        "total": total(),
        "negate": graph_model([node("Neg", "x", "y")], {"x": X}, "y", dynamic=True),
        "count": graph_model(
            [node("Range", "zero n one", "y")], {"n": zero}, "y", {"zero": zero, "one": zero + 1}
        ),
        "divide": graph_model([node("Div", "a b", "y")], {"a": zero, "b": zero}, "y"),
    }
    for name in TYPES:
        models[name] = graph_model([node("Identity", "x", "y")], {"x": np.zeros(2, name)}, "y")
    for name, model in models.items():
        onnx.save(model, folder / f"{name}.onnx")
    return {name: folder / f"{name}.onnx" for name in models}


class Freezer:
    """For a runtime that this process started."""

    def __init__(self, pid):
        self.pid = pid

    def freeze(self):
        os.kill(self.pid, signal.SIGSTOP)
        os.waitid(os.P_PID, self.pid, os.WSTOPPED)

    def thaw(self):
        with suppress(ProcessLookupError):
            os.kill(self.pid, signal.SIGCONT)

    def kill(self):
        os.kill(self.pid, signal.SIGKILL)
