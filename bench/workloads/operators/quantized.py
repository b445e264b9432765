"""The operators that ONNX Runtime's quantizer writes."""

from functools import partial
from typing import Any

import numpy as np

from .node import MICROSOFT, Array, Maker, Node, Operands, scalar

LEVELS = [scalar(0.01), scalar(100, np.uint8)]
COARSER = [scalar(0.02), LEVELS[1]]
WEIGHT_LEVELS = [scalar(0.01), scalar(0, np.int8)]


def byte_image(o: Operands) -> Array:
    return o.integers(np.uint8, *o.image().shape)


def byte_filters(o: Operands) -> Array:
    return o.integers(np.int8, o.channels, o.channels, 3, 3)


def byte_pair(o: Operands) -> list[Array]:
    return [o.integers(np.uint8), o.integers(np.uint8)]


def fused(operator: str, operand: Array, *constants: Array | None, **given: Any) -> Node:
    return Node(operator, [operand], constants, given, domain=MICROSOFT)


def unary(operator: str, o: Operands, **given: Any) -> Node:
    return fused(operator, byte_image(o), *LEVELS, *LEVELS, **given)


def binary(operator: str, o: Operands) -> Node:
    return Node(operator, byte_pair(o), LEVELS * 3, domain=MICROSOFT, places=[0, 3])


def lstm(o: Operands) -> Node:
    units = o.n // 2
    weights = [o.integers(np.int8, 1, units, 4 * units) - 30 for _ in "WR"]
    levels: list[Array] = [np.full(1, 0.03 / units, np.float32), np.zeros(1, np.int8)]
    constants: list[Array | None] = [*weights, *[None] * 5, *levels, *levels]
    return fused("DynamicQuantizeLSTM", o.floats(16, 1, units), *constants, hidden_size=units)


NODES: dict[str, Maker] = {
    "QuantizeLinear": lambda o: Node("QuantizeLinear", [o.floats()], LEVELS),
    "DequantizeLinear": lambda o: Node("DequantizeLinear", [o.integers(np.uint8)], LEVELS),
    "DynamicQuantizeLinear": lambda o: Node("DynamicQuantizeLinear", [o.floats()], outputs=3),
    "MatMulInteger": lambda o: Node("MatMulInteger", [o.integers(np.uint8)], [o.integers(np.int8)]),
    "QLinearMatMul": lambda o: Node(
        "QLinearMatMul",
        [o.integers(np.uint8)],
        [*LEVELS, o.integers(np.int8), *WEIGHT_LEVELS, scalar(1), LEVELS[1]],
    ),
    "ConvInteger": lambda o: Node("ConvInteger", [byte_image(o)], [byte_filters(o)]),
    "QLinearConv": lambda o: Node(
        "QLinearConv",
        [byte_image(o)],
        [*LEVELS, byte_filters(o), *WEIGHT_LEVELS, scalar(1), LEVELS[1]],
    ),
    "DynamicQuantizeLSTM": lstm,
    "DynamicQuantizeMatMul": lambda o: fused(
        "DynamicQuantizeMatMul", o.floats(), o.integers(np.int8), *WEIGHT_LEVELS
    ),
    "MatMulIntegerToFloat": lambda o: fused(
        "MatMulIntegerToFloat", o.integers(np.uint8), o.integers(np.int8), LEVELS[0], LEVELS[0]
    ),
    "QGemm": lambda o: fused(
        "QGemm", o.integers(np.uint8), *LEVELS, o.integers(np.int8), *WEIGHT_LEVELS
    ),
    **{name: partial(binary, name) for name in ("QLinearAdd", "QLinearMul")},
    **{name: partial(unary, name) for name in ("QLinearLeakyRelu", "QLinearSigmoid")},
    "QLinearGlobalAveragePool": partial(unary, "QLinearGlobalAveragePool"),
    "QLinearAveragePool": partial(unary, "QLinearAveragePool", kernel_shape=[3, 3], strides=[2, 2]),
    "QLinearSoftmax": lambda o: fused(
        "QLinearSoftmax",
        o.integers(np.uint8),
        *LEVELS,
        scalar(1 / 256),
        scalar(0, np.uint8),
        opset=13,
    ),
    "QLinearConcat": lambda o: Node(
        "QLinearConcat",
        byte_pair(o),
        COARSER + LEVELS * 2,
        {"axis": 1},
        domain=MICROSOFT,
        places=[2, 5],
    ),
    "QLinearWhere": lambda o: Node(
        "QLinearWhere",
        [o.matrix(bool), *byte_pair(o)],
        LEVELS * 2 + COARSER,
        domain=MICROSOFT,
        places=[0, 1, 4],
    ),
}
