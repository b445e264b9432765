"""Models of one node each, at any size."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike, NDArray
from onnx import TensorProto, helper, numpy_helper

OPSET, IR_VERSION = 23, 10

Array = NDArray[Any]


def dynamic_shape(array: Array) -> list[int | None]:
    return [None, array.shape[1], None, None] if array.ndim == 4 else [None] * array.ndim


@dataclass(frozen=True)
class Node:
    """Its operands are the inputs, and then the constants."""

    operator: str
    inputs: list[Array]
    constants: list[Array] = field(default_factory=list)
    attributes: dict[str, Any] = field(default_factory=dict)
    outputs: int = 1

    @property
    def feed(self) -> dict[str, Array]:
        return {f"x{index}": array for index, array in enumerate(self.inputs)}

    def model(self, is_dynamic: bool) -> onnx.ModelProto:
        """A dynamic model knows only the ranks of its inputs, and the channels of an image."""
        inputs = [
            helper.make_tensor_value_info(
                name,
                helper.np_dtype_to_tensor_dtype(array.dtype),
                dynamic_shape(array) if is_dynamic else array.shape,
            )
            for name, array in self.feed.items()
        ]
        constants = [numpy_helper.from_array(c, f"c{i}") for i, c in enumerate(self.constants)]
        outputs = [f"y{index}" for index in range(self.outputs)]
        operands = [*self.feed, *(constant.name for constant in constants)]
        graph = helper.make_graph(
            [helper.make_node(self.operator, operands, outputs, **self.attributes)],
            self.operator,
            inputs,
            [helper.make_empty_tensor_value_info(name) for name in outputs],
            constants,
        )
        opsets = [helper.make_opsetid("", OPSET)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)


class Operands:
    """Makes them for a size `n`: a matrix is n by n, and an image has about as many elements."""

    def __init__(self, n: int) -> None:
        self.n, self.channels, self.side = n, max(4, n // 8), int((8 * n) ** 0.5) // 2 * 2
        self.random = np.random.default_rng(0)

    def floats(self, *shape: int, low: float = -1, high: float = 1) -> Array:
        return self.random.uniform(low, high, shape or (self.n, self.n)).astype(np.float32)

    def integers(self, dtype: DTypeLike, *shape: int, high: int = 60) -> Array:
        return self.random.integers(0, high, shape or (self.n, self.n)).astype(dtype)

    def matrix(self, dtype: DTypeLike) -> Array:
        if np.dtype(dtype).kind == "f":
            return self.floats(low=0.1, high=0.9).astype(dtype)
        return self.integers(bool, high=2) if dtype is bool else self.integers(dtype) + 1

    def image(self) -> Array:
        return self.floats(1, self.channels, self.side, self.side)

    def filters(self, inputs: int, side: int) -> Array:
        return self.floats(self.channels, inputs, side, side)

    def indices(self, *shape: int) -> Array:
        return self.integers(np.int64, *shape, high=self.n)

    def orders(self) -> Array:
        return np.argsort(self.floats())


Maker = Callable[[Operands], Node]


def ints(*values: int) -> Array:
    return np.array(values, np.int64)


def scalar(value: float, dtype: DTypeLike = np.float32) -> Array:
    return np.array(value, dtype)


def on_matrices(operator: str, count: int, dtype: DTypeLike, o: Operands, **given: Any) -> Node:
    return Node(operator, [o.matrix(dtype) for _ in range(count)], attributes=given)


def each(names: str, count: int, dtype: DTypeLike = np.float32, **given: Any) -> dict[str, Maker]:
    notes = [np.dtype(dtype).name] if dtype is not np.float32 else []
    notes += [f"{key}{value}" for key, value in given.items()]
    return {
        "-".join([name, *notes]): partial(on_matrices, name, count, dtype, **given)
        for name in names.split()
    }


def along(operator: str, axis: int, dtype: DTypeLike, o: Operands) -> Node:
    axes = scalar(axis, np.int64) if operator == "CumSum" else ints(axis)
    return Node(operator, [o.matrix(dtype)], [axes])


def along_axes(names: str, dtype: DTypeLike = np.float32) -> dict[str, Maker]:
    note = f"-{np.dtype(dtype).name}" if dtype is not np.float32 else ""
    return {
        f"{name}{note}-axis{axis}": partial(along, name, axis, dtype)
        for name in names.split()
        for axis in (0, 1)
    }


def on_image(operator: str, o: Operands, **given: Any) -> Node:
    return Node(operator, [o.image()], attributes=given)


def recurrent(operator: str, gates: int, o: Operands) -> Node:
    units = o.n // 2
    weights = [o.floats(1, gates * units, units) / units for _ in "WR"]
    return Node(operator, [o.floats(16, 1, units)], weights, {"hidden_size": units})


def top(axis: int, o: Operands) -> Node:
    return Node("TopK", [o.floats()], [ints(5)], {"axis": axis}, outputs=2)


def resize(mode: str, o: Operands) -> Node:
    scales = np.array([1, 1, 2, 2], np.float32)
    return Node("Resize", [o.image()], [np.empty(0, np.float32), scales], {"mode": mode})


def einsum(equation: str, o: Operands) -> Node:
    sizes = {"g": 4, "i": o.n // 4, "j": o.n // 2, "k": o.n}
    terms = equation.partition("->")[0].split(",")
    operands = [o.floats(*(sizes[label] for label in term)) for term in terms]
    return Node("Einsum", operands, attributes={"equation": equation})


UNARY = """Abs Acos Asin Asinh Atan Atanh Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid
HardSwish IsInf IsNaN LeakyRelu Log Mish Neg Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin Sinh
Softplus Softsign Sqrt Tan Tanh ThresholdedRelu Hardmax LogSoftmax LpNormalization Softmax
Transpose Trilu"""
BINARY = "Add Div Equal Greater Less Max Mean Min Mul Pow PRelu Sub Sum MatMul"
REDUCTIONS = """CumSum ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin
ReduceProd ReduceSum ReduceSumSquare"""
WINDOW: dict[str, Any] = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}
PADDED = {"pads": [1] * 4}
LEVELS = [scalar(0.01), scalar(100, np.uint8)]
WEIGHT_LEVELS = [scalar(0.01), scalar(0, np.int8)]

NODES: dict[str, Maker] = {
    **each(UNARY, 1),
    **each(BINARY, 2),
    **each("Exp Softmax Sqrt Tanh", 1, np.float64),
    **each("Add Div MatMul Mul", 2, np.float64),
    **each("Add BitwiseAnd Div Less Mod Mul", 2, np.int32),
    **each("Add Equal Mul", 2, np.int64),
    **each("And Or Xor", 2, bool),
    **each("Not NonZero", 1, bool),
    **each("ArgMax Softmax", 1, axis=0),
    **each("ArgMax", 1, axis=1),
    **each("Concat", 2, axis=1),
    **each("Gemm", 2, transB=1),
    **each("Cast", 1, np.int64, to=TensorProto.FLOAT),
    **each("Cast", 1, to=TensorProto.INT32),
    **each("Cast", 1, to=TensorProto.FLOAT16),
    **along_axes(REDUCTIONS),
    **along_axes("ReduceSum", np.float64),
    **along_axes("ReduceMax ReduceSum", np.int32),
    "TopK-axis0": partial(top, 0),
    "TopK-axis1": partial(top, 1),
    "Acosh": lambda o: Node("Acosh", [o.floats(low=1, high=9)]),
    "Clip": lambda o: Node("Clip", [o.floats()], [scalar(0), scalar(0.5)]),
    "Where": lambda o: Node("Where", [o.matrix(bool), o.floats(), o.floats()]),
    "Expand": lambda o: Node("Expand", [o.floats(o.n, 1)], [ints(o.n, o.n)]),
    "Tile": lambda o: Node("Tile", [o.floats()], [ints(1, 2)]),
    "Pad": lambda o: Node("Pad", [o.floats()], [ints(1, 1, 1, 1)]),
    "Slice": lambda o: Node("Slice", [o.floats()], [ints(1), ints(o.n), ints(1), ints(2)]),
    "Split": lambda o: Node("Split", [o.floats()], [], {"axis": 1, "num_outputs": 2}, 2),
    "Gather-axis0": lambda o: Node("Gather", [o.floats(), o.indices(o.n)]),
    "Gather-axis1": lambda o: Node("Gather", [o.floats(), o.indices(o.n)], [], {"axis": 1}),
    "GatherElements": lambda o: Node("GatherElements", [o.floats(), o.indices()]),
    "GatherND": lambda o: Node("GatherND", [o.floats(), o.indices(o.n, 1)]),
    "ScatterElements": lambda o: Node(
        "ScatterElements", [o.floats(), o.orders().T.copy(), o.floats()]
    ),
    "ScatterND": lambda o: Node("ScatterND", [o.floats(), o.orders()[:1].T.copy(), o.floats()]),
    "OneHot": lambda o: Node("OneHot", [o.indices(o.n)], [scalar(o.n, np.int64), o.floats(2)]),
    "DepthToSpace": partial(on_image, "DepthToSpace", blocksize=2),
    "SpaceToDepth": partial(on_image, "SpaceToDepth", blocksize=2),
    **{name: partial(on_image, name, **WINDOW) for name in ("AveragePool", "LpPool", "MaxPool")},
    **{name: partial(on_image, name) for name in ("GlobalAveragePool", "GlobalMaxPool")},
    **{f"Resize-{mode}": partial(resize, mode) for mode in ("nearest", "linear", "cubic")},
    "LRN": partial(on_image, "LRN", size=3),
    "BatchNormalization": lambda o: Node(
        "BatchNormalization", [o.image()], [o.floats(o.channels, low=0.5)] * 4
    ),
    "InstanceNormalization": lambda o: Node(
        "InstanceNormalization", [o.image()], [o.floats(o.channels)] * 2
    ),
    "LayerNormalization": lambda o: Node("LayerNormalization", [o.floats()], [o.floats(o.n)] * 2),
    "RMSNormalization": lambda o: Node("RMSNormalization", [o.floats()], [o.floats(o.n)]),
    "Conv": lambda o: Node("Conv", [o.image()], [o.filters(o.channels, 3)], PADDED),
    "Conv-depthwise": lambda o: Node("Conv", [o.image()], [o.filters(1, 3)], {"group": o.channels}),
    "ConvTranspose": lambda o: Node(
        "ConvTranspose", [o.image()], [o.filters(o.channels, 3)], WINDOW
    ),
    "MatMul-weights": lambda o: Node("MatMul", [o.floats()], [o.floats()]),
    "MatMul-deep": lambda o: Node("MatMul", [o.floats(o.n, 8 * o.n), o.floats(8 * o.n, o.n)]),
    "Einsum-grouped": partial(einsum, "igj,gjk->igk"),
    "Einsum-scores": partial(einsum, "gik,gjk->gij"),
    "Einsum-outer": partial(einsum, "ij,ik,ij->ijk"),
    "Attention": lambda o: Node("Attention", [o.floats(1, 4, o.n, 32) for _ in "QKV"]),
    "LSTM": partial(recurrent, "LSTM", 4),
    "GRU": partial(recurrent, "GRU", 3),
    "RNN": partial(recurrent, "RNN", 1),
    "DFT": lambda o: Node("DFT", [o.floats(o.n, o.n, 1)]),
    "QuantizeLinear": lambda o: Node("QuantizeLinear", [o.floats()], LEVELS),
    "DequantizeLinear": lambda o: Node("DequantizeLinear", [o.integers(np.uint8)], LEVELS),
    "DynamicQuantizeLinear": lambda o: Node("DynamicQuantizeLinear", [o.floats()], outputs=3),
    "MatMulInteger": lambda o: Node("MatMulInteger", [o.integers(np.uint8)], [o.integers(np.int8)]),
    "QLinearMatMul": lambda o: Node(
        "QLinearMatMul",
        [o.integers(np.uint8)],
        [*LEVELS, o.integers(np.int8), *WEIGHT_LEVELS, scalar(1), LEVELS[1]],
    ),
    "QLinearConv": lambda o: Node(
        "QLinearConv",
        [o.integers(np.uint8, *o.image().shape)],
        [
            *LEVELS,
            o.integers(np.int8, o.channels, o.channels, 3, 3),
            *WEIGHT_LEVELS,
            scalar(1),
            LEVELS[1],
        ],
    ),
}
