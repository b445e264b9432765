"""ONNX's own operators, but for control flow and quantization."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from onnx import TensorProto

from .node import Array, Maker, Node, Operands, ints, scalar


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
    axes = scalar(axis, np.int64) if operator.startswith("Cum") else ints(axis)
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


def newer(opset: int, makers: dict[str, Maker]) -> dict[str, Maker]:
    def make(maker: Maker, o: Operands) -> Node:
        return replace(maker(o), opset=opset)

    return {name: partial(make, maker) for name, maker in makers.items()}


def drawn(operator: str, o: Operands, **given: Any) -> Node:
    return Node(operator, [o.matrix(np.float32)], attributes=given, opset=21, is_random=True)


def drawn_anew(operator: str, o: Operands) -> Node:
    return Node(operator, [], attributes={"shape": [o.n, o.n]}, opset=21, is_random=True)


def of_sizes(operator: str, *sizes: Array) -> Node:
    return Node(operator, [*sizes], takes_sizes=True)


def window(operator: str, o: Operands) -> Node:
    return of_sizes(operator, scalar(16 * o.n, np.int64))


def mel_weights(o: Operands) -> Node:
    counts = [scalar(count, np.int64) for count in (o.n // 4, 4 * o.n, 16000)]
    return of_sizes("MelWeightMatrix", *counts, scalar(0), scalar(8000))


def unpool(o: Operands) -> Node:
    image = o.image()
    indices = 4 * np.arange(image.size).reshape(image.shape)
    return Node("MaxUnpool", [image, indices], [], {"kernel_shape": [2, 2], "strides": [2, 2]})


def layer_norm(dtype: DTypeLike, o: Operands) -> Node:
    return Node("LayerNormalization", [o.floats().astype(dtype)], [o.floats(o.n).astype(dtype)] * 2)


def rotary(o: Operands) -> Node:
    angles = o.floats(1, o.n, 32)
    return Node("RotaryEmbedding", [o.floats(1, 4, o.n, 64), np.cos(angles), np.sin(angles)])


def linear_attention(o: Operands) -> Node:
    heads = {"q_num_heads": 4, "kv_num_heads": 4, "update_rule": "linear"}
    return Node("LinearAttention", [o.floats(1, o.n, 128) for _ in "QKV"], [], heads, 2, opset=27)


def top(axis: int, o: Operands) -> Node:
    return Node("TopK", [o.floats()], [ints(5)], {"axis": axis}, outputs=2)


def resize(mode: str, o: Operands) -> Node:
    return Node("Resize", [o.image()], [None, DOUBLED], {"mode": mode})


def einsum(equation: str, o: Operands) -> Node:
    sizes = {"g": 4, "i": o.n // 4, "j": o.n // 2, "k": o.n}
    terms = equation.partition("->")[0].split(",")
    operands = [o.floats(*(sizes[label] for label in term)) for term in terms]
    return Node("Einsum", operands, attributes={"equation": equation})


UNARY = """Abs Acos Asin Asinh Atan Atanh Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid
HardSwish IsInf IsNaN LeakyRelu Log Mish Neg Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin Sinh
Softplus Softsign Sqrt Tan Tanh ThresholdedRelu Hardmax LogSoftmax LpNormalization Softmax
Transpose Trilu Dropout EyeLike Flatten Identity Shape Size"""
BINARY = """Add Div Equal Greater GreaterOrEqual Less LessOrEqual Max Mean Min Mul Pow PRelu Sub Sum
MatMul"""
REDUCTIONS = """CumSum ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin
ReduceProd ReduceSum ReduceSumSquare"""
WINDOW: dict[str, Any] = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}
DOUBLED = np.array([1, 1, 2, 2], np.float32)
PADDED = {"pads": [1] * 4}

NODES: dict[str, Maker] = {
    **each(UNARY, 1),
    **each(BINARY, 2),
    **each("Exp Softmax Sqrt Tanh", 1, np.float64),
    **each("Add Div MatMul Mul", 2, np.float64),
    **each("Add BitwiseAnd BitwiseOr BitwiseXor Div Less Mod Mul", 2, np.int32),
    **each("BitwiseNot", 1, np.int32),
    **each("BitShift", 2, np.uint64, direction="RIGHT"),
    **each("Add Div Equal Mul", 2, np.int64),
    **each("And Or Xor", 2, bool),
    **each("Not NonZero", 1, bool),
    **each("ArgMax ArgMin LpNormalization Softmax", 1, axis=0),
    **each("ArgMax ArgMin", 1, axis=1),
    **each("Concat", 2, axis=1),
    **each("Gemm", 2, transB=1),
    **each("Cast", 1, np.int64, to=TensorProto.FLOAT),
    **each("Cast", 1, to=TensorProto.INT32),
    **each("Cast", 1, to=TensorProto.FLOAT16),
    **along_axes(REDUCTIONS),
    **along_axes("CumSum ReduceMax ReduceMean ReduceSum", np.float64),
    **along_axes("ReduceMax ReduceSum", np.int32),
    **along_axes("CumSum ReduceMax ReduceSum", np.int64),
    **newer(24, each("Swish", 1)),
    **newer(26, along_axes("CumProd") | each("BitCast", 1, to=TensorProto.INT32)),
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
    "Scatter": lambda o: Node("Scatter", [o.floats(), o.orders().T.copy(), o.floats()], opset=10),
    "TensorScatter": lambda o: Node(
        "TensorScatter", [o.floats(1, o.n, o.n), o.floats(1, 2, o.n), ints(3)], opset=24
    ),
    "CastLike": lambda o: Node("CastLike", [o.floats()], [scalar(0, np.float64)]),
    "CenterCropPad": lambda o: Node("CenterCropPad", [o.floats()], [ints(o.n - 4, o.n + 4)]),
    "Compress": lambda o: Node("Compress", [o.floats(), o.matrix(bool).ravel()]),
    "ConstantOfShape": lambda o: of_sizes("ConstantOfShape", ints(o.n, o.n)),
    "Range": lambda o: of_sizes("Range", *(scalar(each, np.int64) for each in (0, o.n**2, 1))),
    "Reshape": lambda o: Node("Reshape", [o.floats()], [ints(4, -1)]),
    "Squeeze": lambda o: Node("Squeeze", [o.floats(o.n, 1, o.n)], [ints(1)]),
    "Unsqueeze": lambda o: Node("Unsqueeze", [o.floats()], [ints(1)]),
    "ReverseSequence": lambda o: Node("ReverseSequence", [o.floats(), o.indices(o.n)]),
    "OneHot": lambda o: Node("OneHot", [o.indices(o.n)], [scalar(o.n, np.int64), o.floats(2)]),
    "DepthToSpace": partial(on_image, "DepthToSpace", blocksize=2),
    "SpaceToDepth": partial(on_image, "SpaceToDepth", blocksize=2),
    **{name: partial(on_image, name, **WINDOW) for name in ("AveragePool", "LpPool", "MaxPool")},
    **{name: partial(on_image, name) for name in ("GlobalAveragePool", "GlobalMaxPool")},
    "GlobalLpPool": lambda o: Node("GlobalLpPool", [o.image()], opset=21),
    "MaxPool-indices": lambda o: Node("MaxPool", [o.image()], [], WINDOW, 2),
    "MaxUnpool": unpool,
    "Upsample": lambda o: Node("Upsample", [o.image()], [DOUBLED], opset=9),
    **{f"Resize-{mode}": partial(resize, mode) for mode in ("nearest", "linear", "cubic")},
    "LRN": partial(on_image, "LRN", size=3),
    "BatchNormalization": lambda o: Node(
        "BatchNormalization", [o.image()], [o.floats(o.channels, low=0.5)] * 4
    ),
    "InstanceNormalization": lambda o: Node(
        "InstanceNormalization", [o.image()], [o.floats(o.channels)] * 2
    ),
    "GroupNormalization": lambda o: Node(
        "GroupNormalization", [o.image()], [o.floats(o.channels)] * 2, {"num_groups": 2}
    ),
    "MeanVarianceNormalization": partial(on_image, "MeanVarianceNormalization"),
    "LayerNormalization": partial(layer_norm, np.float32),
    "LayerNormalization-float64": partial(layer_norm, np.float64),
    "LayerNormalization-float16": partial(layer_norm, np.float16),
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
    "RotaryEmbedding": rotary,
    "LinearAttention": linear_attention,
    "CausalConvWithState": lambda o: Node(
        "CausalConvWithState", [o.floats(1, o.n, o.n)], [o.floats(o.n, 1, 4)], outputs=2, opset=27
    ),
    "LSTM": partial(recurrent, "LSTM", 4),
    "GRU": partial(recurrent, "GRU", 3),
    "RNN": partial(recurrent, "RNN", 1),
    "DFT": lambda o: Node("DFT", [o.floats(o.n, o.n, 1)]),
    "STFT": lambda o: Node(
        "STFT", [o.floats(1, o.n**2 // 4, 1)], [scalar(o.n // 4, np.int64), o.floats(o.n)]
    ),
    **{name: partial(window, name) for name in ("BlackmanWindow", "HammingWindow", "HannWindow")},
    "MelWeightMatrix": mel_weights,
    **{name: partial(drawn_anew, name) for name in ("RandomNormal", "RandomUniform")},
    **{
        name: partial(drawn, name)
        for name in ("Bernoulli", "RandomNormalLike", "RandomUniformLike")
    },
    "Multinomial": partial(drawn, "Multinomial", sample_size=4),
}
