"""If, Loop and Scan, around so little arithmetic that their own cost shows."""

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

from .node import Maker, Node, Operands, scalar

Port = tuple[int, list[int | None]]
VECTOR: Port = (TensorProto.FLOAT, [None])


def body(inputs: dict[str, Port], *nodes: tuple[str, str, str]) -> onnx.GraphProto:
    """Each node is an operator, its operands and its result, which is an output."""
    return helper.make_graph(
        [helper.make_node(name, operands.split(), [result]) for name, operands, result in nodes],
        "body",
        [helper.make_tensor_value_info(name, *port) for name, port in inputs.items()],
        [helper.make_empty_tensor_value_info(result) for _, _, result in nodes],
    )


def branch(o: Operands) -> Node:
    branches = {
        "then_branch": body({}, ("Mul", "x1 x1", "squared")),
        "else_branch": body({}, ("Neg", "x1", "negated")),
    }
    return Node("If", [scalar(True, bool)], [], branches, captured=[o.floats()])


def loop(o: Operands) -> Node:
    ports = {"count": (TensorProto.INT64, []), "goes": (TensorProto.BOOL, []), "sum": VECTOR}
    steps = body(ports, ("Identity", "goes", "goes_on"), ("Add", "sum x2", "next"))
    inputs = [scalar(o.n, np.int64), scalar(True, bool), o.floats(o.n)]
    return Node("Loop", inputs, [], {"body": steps})


def scan(o: Operands) -> Node:
    ports = {"sum": VECTOR, "row": VECTOR}
    steps = body(ports, ("Add", "sum row", "next"), ("Mul", "next row", "weighted"))
    given: dict[str, Any] = {"body": steps, "num_scan_inputs": 1}
    return Node("Scan", [o.floats(o.n), o.floats()], [], given, outputs=2)


NODES: dict[str, Maker] = {"If": branch, "Loop": loop, "Scan": scan}
