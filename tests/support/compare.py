"""Holds the native engine's answers against ONNX Runtime's."""

import numpy as np
import onnx
import onnxruntime

from .machine import ISAS
from .models import node_model
from .runner import run

TOLERANCES = {"float64": 1e-9, "float32": 1e-5, "float16": 2e-3, "bfloat16": 2e-2}


def reference(model, inputs):
    """ONNX Runtime's outputs, with its graph optimization off."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    if not isinstance(inputs, dict):
        inputs = dict(zip((i.name for i in session.get_inputs()), inputs, strict=True))
    return session.run(None, {name: np.asarray(value) for name, value in inputs.items()})


def assert_close(actual, expected, tolerance=None, label=""):
    """Compares two arrays, or two lists of them.

    Types, shapes, integers, NaN and infinities must be equal. Other floats can differ by
    `tolerance` times the largest finite magnitude expected.
    """
    if isinstance(expected, list):
        assert len(actual) == len(expected), label
        for index, pair in enumerate(zip(actual, expected, strict=True)):
            assert_close(*pair, tolerance, f"{label} output {index}")
        return
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), label
    if expected.dtype.name not in TOLERANCES:
        np.testing.assert_array_equal(actual, expected, err_msg=label)
        return
    if tolerance is None:
        tolerance = TOLERANCES[expected.dtype.name]
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale, err_msg=label)


def check(model, inputs, *options, expected=None, tolerance=None, isas=ISAS):
    """On each instruction set, the outputs are `expected`: ONNX Runtime's unless given."""
    if expected is None:
        expected = reference(model, inputs)
    for isa in isas:
        assert_close(run(model, inputs, *options, isa=isa), expected, tolerance, isa)


def check_node(op_type, operands, *, expected=None, tolerance=None, isas=ISAS, **keywords):
    """check() of node_model(op_type, operands, **keywords)."""
    model, inputs = node_model(op_type, operands, **keywords)
    check(model, inputs, expected=expected, tolerance=tolerance, isas=isas)
