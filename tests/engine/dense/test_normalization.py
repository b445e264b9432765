"""Normalization and Softmax: older opsets, other types, and the forms that exporters spell out."""

import numpy as np
import pytest
from fusion import count_steps

from tests.support import (
    ISAS,
    Constant,
    check,
    check_node,
    graph_model,
    node,
    node_model,
    random_array,
    reference,
    refusal,
)

BEST = ISAS[-1:]


@pytest.mark.parametrize("op_type", ["Softmax", "LogSoftmax", "Hardmax"])
@pytest.mark.parametrize(
    ("shape", "attributes"),
    [
        ((2, 3, 5), {"opset": 11}),
        ((2, 3, 5), {"opset": 9, "axis": 0}),
        ((37, 2), {}),
        ((19, 15), {}),
        ((19, 33), {}),
        ((2, 5, 19), {"axis": 1}),
        ((0, 4), {}),
    ],
)
def test_softmax_family(op_type, shape, attributes):
    check_node(op_type, [random_array(shape) * 30], **attributes)


@pytest.mark.parametrize(("length", "dtype"), [(3, np.float32), (21, np.float32), (21, np.float64)])
def test_softmax_keeps_nan_and_gives_masked_places_exactly_nothing(length, dtype):
    x = np.zeros((20, length), dtype)
    x[:, 1:] = -np.inf
    expected = np.exp(x)
    x[3, -1], x[5, 0], x[7, 0] = np.nan, np.inf, -np.inf
    expected[[3, 5, 7]] = np.nan
    check_node("Softmax", [x], expected=[expected], tolerance=0)
    check_node("Softmax", [x.T], axis=0, expected=[expected.T], tolerance=0)


NORMS = [
    ("LayerNormalization", [(3, 11, 70), (70,), (70,)], {}),
    ("LayerNormalization", [(17, 300), (300,), (300,)], {}),
    ("LayerNormalization", [(35, 21), (21,), (21,)], {}),
    ("LayerNormalization", [(3, 4, 5), (4, 5)], {"axis": 1}),
    ("LayerNormalization", [(3, 4, 5), (3, 4, 5), (3, 4, 5)], {}),
    ("LayerNormalization", [(3, 4, 5), (4, 1), (4, 1)], {"axis": 1}),
    ("LayerNormalization", [(3, 4, 5), (5,), (5,)], {"axis": 1}),
    ("LayerNormalization", [(3, 4, 5), (3, 1, 5), (5,)], {}),
    ("RMSNormalization", [(9, 33), (33,)], {"opset": 23}),
    ("InstanceNormalization", [(2, 3, 5, 7), (3,), (3,)], {"epsilon": 0.1}),
    ("InstanceNormalization", [(2, 1, 20), (1,), (1,)], {}),
    ("GroupNormalization", [(2, 6, 19), (6,), (6,)], {"num_groups": 2}),
    ("GroupNormalization", [(2, 6), (6,), (6,)], {"num_groups": 2}),
    ("GroupNormalization", [(2, 6, 3, 2), (3,), (3,)], {"num_groups": 3, "opset": 18}),
    ("MeanVarianceNormalization", [(2, 3, 4)], {"axes": [0, 2]}),
    ("MeanVarianceNormalization", [(1, 3, 4, 70)], {}),
    ("MeanVarianceNormalization", [(2, 3, 1, 270)], {}),
    ("MeanVarianceNormalization", [(9, 4, 1)], {"axes": [0]}),
    ("LpNormalization", [(3, 37)], {}),
    ("LpNormalization", [(2, 3, 37)], {"axis": 1}),
    ("LpNormalization", [(2, 3, 4)], {"p": 1, "axis": 1}),
    ("LRN", [(2, 7, 3, 2)], {"size": 3, "alpha": 0.5}),
    ("Softmax", [(2, 7, 3)], {"axis": 1}),
]


@pytest.mark.parametrize(("op_type", "shapes", "attributes"), NORMS, ids=str)
def test_norms_in_each_type(op_type, shapes, attributes):
    operands = [random_array(shape, seed=seed) for seed, shape in enumerate(shapes)]
    [expected] = reference(*node_model(op_type, operands, **attributes))
    check_node(op_type, operands, **attributes, expected=[expected])
    for dtype, tolerance in [(np.float64, 1e-5), (np.float16, 5e-3)]:
        model, inputs = node_model(op_type, [x.astype(dtype) for x in operands], **attributes)
        check(model, inputs, expected=[expected.astype(dtype)], tolerance=tolerance, isas=BEST)


@pytest.mark.parametrize("axis", [0, 1])
def test_norms_whose_squares_float32_cannot_hold(axis):
    scales = np.expand_dims(np.float32([1, 1e-25, 0, 1e25]), axis)
    x = random_array((4, 4)) * scales
    norms = np.linalg.norm(x.astype(np.float64), axis=axis, keepdims=True)
    expected = (x / np.where(norms, norms, 1)).astype(np.float32)
    check_node("LpNormalization", [x], axis=axis, expected=[expected], isas=BEST)


def test_layer_norm_of_values_far_from_zero():
    x = random_array((4, 100)) + np.float32(1000)
    wide = x.astype(np.float64)
    expected = (wide - wide.mean(1, keepdims=True)) / np.sqrt(wide.var(1, keepdims=True) + 1e-5)
    operands = [x, np.ones(100, np.float32)]
    check_node("LayerNormalization", operands, expected=[expected.astype(x.dtype)], tolerance=2e-4)


@pytest.mark.parametrize("shape", [(4, 3), (2, 3, 5), (2, 3, 4, 5)])
@pytest.mark.parametrize(("dtype", "opset"), [(np.float32, 9), (np.float32, 15), (np.float64, 15)])
@pytest.mark.parametrize("dynamic", [False, True])
def test_batch_norm(shape, dtype, opset, dynamic):
    statistics = [Constant(random_array((3,), dtype, seed) ** 2) for seed in range(4)]
    operands = [random_array(shape, dtype), *statistics]
    check_node("BatchNormalization", operands, opset=opset, dynamic=dynamic, isas=BEST)


@pytest.mark.parametrize(
    ("mean_axes", "variance_axes", "affine", "exponent"),
    [
        ([-1], [-1], (20,), 2),
        ([1, 2], [2, 1], (4, 20), 2),
        (None, [2], (20,), 2),
        ([2], [2], (4, 1), 2),
        ([1], [2], (20,), 2),
        ([1], [1], (20,), 2),
        ([2], [2], (20,), 4),
    ],
)
@pytest.mark.parametrize("divides", [True, False])
def test_spelled_out_layer_norm_and_its_near_misses(
    mean_axes, variance_axes, affine, exponent, divides
):
    nodes = [node("Identity", "x", "d")]
    if mean_axes:
        nodes = [node("ReduceMean", "x", "mean", axes=mean_axes), node("Sub", "x mean", "d")]
    nodes += [
        node("Pow", "d exponent", "square"),
        node("ReduceMean", "square", "variance", axes=variance_axes),
        node("Add", "variance epsilon", "sum"),
        node("Sqrt", "sum", "root"),
    ]
    if divides:
        nodes += [node("Div", "d root", "unit")]
    else:
        nodes += [node("Reciprocal", "root", "inverse"), node("Mul", "inverse d", "unit")]
    nodes += [node("Mul", "scale unit", "scaled"), node("Add", "scaled bias", "y")]
    inputs = {"x": random_array((3, 4, 20))}
    constants = {
        "exponent": np.float32(exponent),
        "epsilon": np.float32(0.01),
        "scale": random_array(affine),
        "bias": random_array(affine, seed=1),
    }
    model = graph_model(nodes, inputs, "y", constants, opset=13)
    check(model, inputs, isas=BEST)
    if (mean_axes, affine) in [([-1], (20,)), ([1, 2], (4, 20))]:
        assert count_steps(model) == 1


@pytest.mark.parametrize(
    ("op_type", "shapes", "attributes", "words"),
    [
        ("LayerNormalization", [(3, 4), (5,)], {}, "scale is [5]"),
        ("GroupNormalization", [(1, 6, 2), (6,), (6,)], {"num_groups": 4}, "num_groups is 4"),
        ("InstanceNormalization", [(1, 6, 2), (6,), (2,)], {}, "bias is [2]"),
        ("BatchNormalization", [(1, 3), (3,), (3,), (2,), (3,)], {}, "input 3 is [2]"),
        ("Softmax", [(2, 2)], {"axis": 2}, "axis 2"),
    ],
)
def test_shapes_that_do_not_fit_are_refused(op_type, shapes, attributes, words):
    operands = [random_array(shape) for shape in shapes]
    assert words in refusal(*node_model(op_type, operands, **attributes))


@pytest.mark.parametrize("axis", [0, 1])
def test_lines_of_several_blocks(axis):
    x = random_array((300, 513), np.float64)
    powers = np.exp(x)
    softmax = powers / powers.sum(axis, keepdims=True)
    for op_type, expected in {
        "Softmax": softmax,
        "LogSoftmax": np.log(softmax),
        "Hardmax": (x == x.max(axis, keepdims=True)).astype(x.dtype),
        "LpNormalization": x / np.linalg.norm(x, axis=axis, keepdims=True),
    }.items():
        check_node(op_type, [x], axis=axis, expected=[expected], isas=ISAS[-1:])
