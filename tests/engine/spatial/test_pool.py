"""Pooling against ONNX Runtime."""

import numpy as np
import pytest

from tests.engine.spatial.batch import check_cases
from tests.support import ISAS, check_node, node_model, random_array, reference, refusal


def random_pool(random, op_type, rank):
    kernel, strides = random.integers(1, 5, rank), random.integers(1, 4, rank)
    attributes = {"kernel_shape": kernel.tolist(), "strides": strides.tolist()}
    dilations = np.ones(rank, int)
    if random.random() < 0.2:
        attributes["auto_pad"] = str(random.choice(["VALID", "SAME_UPPER", "SAME_LOWER"]))
        attributes["strides"] = np.minimum(strides, kernel).tolist()
    else:
        dilations = random.integers(1, 3, rank)
        attributes["dilations"] = dilations.tolist()
        attributes["pads"] = random.integers(0, np.tile(kernel, 2)).tolist()
        attributes["ceil_mode"] = int(random.integers(2))
    if op_type == "AveragePool":
        attributes["count_include_pad"] = int(random.integers(2))
    if op_type == "LpPool":
        attributes["p"] = int(random.integers(1, 4))
    sizes = kernel * dilations + random.integers(0, {1: 70, 2: 30, 3: 3}[rank], rank)
    return op_type, [random_array((2, random.integers(1, 4), *sizes))], attributes


@pytest.mark.parametrize("op_type", ["MaxPool", "AveragePool", "LpPool"])
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_random_windows(op_type, rank):
    random = np.random.default_rng(rank)
    check_cases([random_pool(random, op_type, rank) for _ in range(30)], opset=22, isas=ISAS)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16, np.int8, np.uint8])
@pytest.mark.parametrize("order", [0, 1])
def test_indices(dtype, order):
    attributes = {"kernel_shape": [2, 3, 2], "pads": [1, 1, 0, 0, 2, 1], "storage_order": order}
    x = random_array((2, 3, 4, 5, 6), dtype)
    check_node("MaxPool", [x], outputs=2, isas=ISAS[-1:], **attributes)


def test_indices_in_planes_name_the_first_of_equal_elements():
    x = np.round(2 * random_array((2, 5, 9, 37)))
    for attributes in {"strides": [2, 2], "pads": [1, 1, 1, 1]}, {"dilations": [1, 2]}:
        check_node("MaxPool", [x], outputs=2, kernel_shape=[3, 3], **attributes)


def test_global_pools():
    check_cases(
        [
            (op_type, [random_array(shape)], {})
            for op_type in ("GlobalMaxPool", "GlobalAveragePool", "GlobalLpPool")
            for shape in [(2, 3, 1), (1, 5, 7, 7), (1, 2, 3, 4, 16), (1, 2, 4500)]
        ],
        isas=ISAS,
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_maximum_keeps_nan_and_minus_infinity(dtype):
    x = np.array([[[np.nan, 1], [1, np.nan], [-np.inf, -np.inf]]], dtype)
    expected = [x.max(axis=2, keepdims=True)]
    check_node("GlobalMaxPool", [x], expected=expected)
    check_node("MaxPool", [x], expected=expected, kernel_shape=[2])
    indices = np.array([[[0], [3], [4]]])
    check_node("MaxPool", [x], outputs=2, expected=[*expected, indices], kernel_shape=[2])


def test_unpool():
    x = random_array((2, 3, 4))
    indices = np.arange(24).reshape(x.shape) * 2 + random_array(x.shape, np.bool_)
    attributes = {"kernel_shape": [2], "strides": [2]}
    check_node("MaxUnpool", [x, indices], isas=ISAS[-1:], **attributes)
    indices[1, 1, 1] = 48
    assert "index 48" in refusal(*node_model("MaxUnpool", [x, indices], **attributes))


@pytest.mark.parametrize("size", [(5, 5), (4, 4), (5, 4)])
def test_unpool_puts_each_maximum_back_where_it_was(size):
    x = random_array((2, 3, *size))
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    for ceil_mode in (0, 1):
        pool = node_model("MaxPool", [x], outputs=2, ceil_mode=ceil_mode, **window)
        maxima, indices = reference(*pool)
        expected = np.where(np.isin(x, maxima), x, np.float32(0))
        operands = [maxima, indices, np.array(x.shape)]
        check_node("MaxUnpool", operands, expected=[expected], isas=ISAS[-1:], **window)


def test_a_huge_window_of_padding_takes_no_time():
    x = random_array((1, 1, 2, 2))
    attributes = {"kernel_shape": [2**29 + 1] * 2, "strides": [2**29] * 2, "pads": [2**29] * 4}
    expected = np.maximum.accumulate(np.maximum.accumulate(x, axis=2), axis=3)
    check_node("MaxPool", [x], expected=[expected], isas=ISAS[-1:], **attributes)
