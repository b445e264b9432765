"""A model of one node, and its operands at any size."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike, NDArray
from onnx import helper, numpy_helper

OPSET, IR_VERSION = 23, 10
ML, MICROSOFT = "ai.onnx.ml", "com.microsoft"
OTHER_OPSETS = {ML: 3, MICROSOFT: 1}

Array = NDArray[Any]


def dynamic_shape(array: Array) -> list[int | None]:
    return [None, array.shape[1], None, None] if array.ndim == 4 else [None] * array.ndim


@dataclass(frozen=True)
class Node:
    """Its operands are the inputs, and then the constants, of which None is left out."""

    operator: str
    inputs: list[Array]
    constants: Sequence[Array | None] = ()
    attributes: dict[str, Any] = field(default_factory=dict)
    outputs: int = 1
    domain: str = ""
    opset: int = 0  # of its domain, where the usual one does not have it
    takes_sizes: bool = False  # its inputs decide the output's shape, so theirs are always known
    is_random: bool = False
    places: Sequence[int] = ()  # of the inputs among the operands, if they do not come first
    captured: Sequence[Array] = ()  # further inputs, which only its subgraphs read

    @property
    def feed(self) -> dict[str, Array]:
        return {f"x{index}": array for index, array in enumerate([*self.inputs, *self.captured])}

    def model(self, is_dynamic: bool) -> onnx.ModelProto:
        """A dynamic model knows only the ranks of its inputs, and the channels of an image."""
        inputs = [
            helper.make_tensor_value_info(
                name,
                helper.np_dtype_to_tensor_dtype(array.dtype),
                dynamic_shape(array) if is_dynamic and not self.takes_sizes else array.shape,
            )
            for name, array in self.feed.items()
        ]
        names = ["" if each is None else f"c{index}" for index, each in enumerate(self.constants)]
        constants = [
            numpy_helper.from_array(array, name)
            for name, array in zip(names, self.constants, strict=True)
            if array is not None
        ]
        outputs = [f"y{index}" for index in range(self.outputs)]
        operands = [*names]
        for place, name in zip(self.places or range(len(self.inputs)), self.feed, strict=False):
            operands.insert(place, name)
        node = helper.make_node(
            self.operator, operands, outputs, domain=self.domain, **self.attributes
        )
        graph = helper.make_graph(
            [node],
            self.operator,
            inputs,
            [helper.make_empty_tensor_value_info(name) for name in outputs],
            constants,
        )
        versions = {"": OPSET, self.domain: self.opset or OTHER_OPSETS.get(self.domain, OPSET)}
        opsets = [helper.make_opsetid(*each) for each in versions.items()]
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
