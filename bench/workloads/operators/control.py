"""If, Loop and Scan, around so little arithmetic that their own cost shows."""

from dataclasses import replace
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


def long_branch(o: Operands) -> Node:
    """A trial runs on zeros, and so takes the other one. No two of these nodes can be fused."""
    steps = [helper.make_node("Neg", ["x1"], ["t0"])]
    for index in range(7):
        operands = [f"t{index}", "x1"] if index % 2 else [f"t{index}"]
        steps.append(
            helper.make_node("Add" if index % 2 else "Transpose", operands, [f"t{index + 1}"])
        )
    taken = helper.make_graph(steps, "body", [], [helper.make_empty_tensor_value_info("t7")])
    node = branch(o)
    return replace(node, attributes=node.attributes | {"then_branch": taken})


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
