"""Builds an ONNX graph one node at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper

OPSETS = {"": 17, "ai.onnx.ml": 3}
IR_VERSION = 8


class Graph:
    """Values are names. Weights become initializers and literals Constant nodes, as in PyTorch."""

    def __init__(self, name: str, random: np.random.Generator) -> None:
        self.random = random
        self.proto = onnx.GraphProto(name=name)

    def input(self, name: str, shape: Sequence[int]) -> str:
        self.proto.input.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape))
        return name

    def output(self, name: str, value: str, shape: Sequence[int]) -> None:
        """Renames `value`, so call it once the graph's nodes are all there."""
        for node in self.proto.node:
            for names in (node.input, node.output):
                names[:] = [name if each == value else each for each in names]
        self.proto.output.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape))

    def weight(self, name: str, shape: Sequence[int], bound: float, centre: float = 0) -> str:
        values = self.random.uniform(centre - bound, centre + bound, shape).astype(np.float32)
        self.proto.initializer.append(numpy_helper.from_array(values, name))
        return name

    def constant(self, values: ArrayLike, dtype: type = np.int64) -> str:
        return self.node("Constant", value=numpy_helper.from_array(np.asarray(values, dtype)))

    def nodes(self, operator: str, count: int, *inputs: str, **attributes: Any) -> list[str]:
        """Adds a node with `count` outputs."""
        name = f"/{operator}_{len(self.proto.node)}"
        outputs = [f"{name}_output_{index}" for index in range(count)]
        self.proto.node.append(helper.make_node(operator, inputs, outputs, name, **attributes))
        return outputs

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        return self.nodes(operator, 1, *inputs, **attributes)[0]

    def reshape(self, value: str, *shape: int) -> str:
        return self.node("Reshape", value, self.constant(shape))

    def transpose(self, value: str, *order: int) -> str:
        return self.node("Transpose", value, perm=order)

    def model(self) -> onnx.ModelProto:
        domains = sorted({""} | {node.domain for node in self.proto.node})
        model = helper.make_model(
            self.proto,
            ir_version=IR_VERSION,
            opset_imports=[helper.make_opsetid(domain, OPSETS[domain]) for domain in domains],
            producer_name="ringside-bench",
        )
        onnx.checker.check_model(model, full_check=True)
        return model
