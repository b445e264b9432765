"""What one run of a workload must at least do, counted from its graph and its inputs.

It counts the multiplications of matrix products and recurrent layers, except those by an input that
is zero. Activations, normalization and moving data count for nothing.
"""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from .cases import Case, Tensors, open_session

FLOAT_BYTES = 4
PRODUCTS, RECURRENT = ("MatMul", "Gemm"), ("LSTM", "GRU")
INITIAL_STATE = 5


@dataclass
class Work:
    flops: float = 0
    weight_bytes: float = 0  # that a run uses
    rereads: Counter[int] = field(default_factory=Counter)  # of recurrent matrices, by their bytes

    def bytes_beyond(self, capacity: int) -> float:
        """What must come from outside a cache, even if that always holds the most useful bytes."""
        again = sum(count * max(0, size - capacity) for size, count in self.rereads.items())
        return max(0, self.weight_bytes - capacity) + again


def attributes(node: onnx.NodeProto) -> dict[str, Any]:
    return {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}


def operands(model: onnx.ModelProto, case: Case) -> Tensors:
    """The products' inputs other than weights, each stacked over the case's inputs."""
    nodes = [node for node in model.graph.node if node.op_type in PRODUCTS + RECURRENT]
    known = {"", *case.inputs, *(each.name for each in model.graph.initializer)}
    names = sorted({name for node in nodes for name in node.input} - known)
    if not names:
        return case.inputs
    exposed = onnx.ModelProto()
    exposed.CopyFrom(model)
    exposed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    session = open_session(exposed.SerializeToString())
    runs = [
        session.run(names, dict(zip(case.inputs, values, strict=True)))
        for values in zip(*case.inputs.values(), strict=True)
    ]
    return case.inputs | dict(zip(names, map(np.stack, zip(*runs, strict=True)), strict=True))


def count_product(work: Work, left: NDArray[Any], columns: int, has_weights: bool) -> None:
    is_used = (left != 0).reshape(len(left), -1, left.shape[-1])
    work.flops += 2 * columns * is_used.sum() / len(left)
    if has_weights:
        work.weight_bytes += FLOAT_BYTES * columns * is_used.any(axis=1).sum() / len(left)


def count_recurrence(work: Work, steps: int, batch: int, weights: int) -> None:
    if steps:
        work.flops += 2 * steps * batch * weights
        work.weight_bytes += FLOAT_BYTES * weights
        work.rereads[FLOAT_BYTES * weights] += steps - 1


def nodes_visited(node: onnx.NodeProto, rows: NDArray[Any]) -> int:
    """The splits and leaves on the paths of all `rows` through all trees."""
    given = {name: np.array(value) for name, value in attributes(node).items()}
    trees, is_split = given["nodes_treeids"], given["nodes_modes"] != b"LEAF"
    roots = np.unique(trees, return_index=True)[1]
    if_true, if_false = (roots[trees] + given[f"nodes_{to}nodeids"] for to in ("true", "false"))
    row, at = np.repeat(np.arange(len(rows)), len(roots)), np.tile(roots, len(rows))
    visited = len(at)
    while (goes_on := is_split[at]).any():
        row, at = row[goes_on], at[goes_on]
        holds = rows[row, given["nodes_featureids"][at]] <= given["nodes_values"][at]
        at = np.where(holds, if_true[at], if_false[at])
        visited += len(at)
    return visited


def count(case: Case) -> Work:
    """The mean over the case's inputs. It knows only the layouts that bench/workloads writes."""
    model, work = onnx.load(case.model), Work()
    values = operands(model, case)
    weights = {each.name: each.dims for each in model.graph.initializer}
    for node in model.graph.node:
        if node.op_type in PRODUCTS:
            left, right = node.input[:2]
            shape = weights[right] if right in weights else values[right].shape
            columns = shape[0 if attributes(node).get("transB") else -1]
            count_product(work, values[left], columns, right in weights)
        elif node.op_type in RECURRENT:
            sequence, (_, gates, units) = values[node.input[0]], weights[node.input[2]]
            _, steps, batch, _ = sequence.shape
            count_product(work, sequence, gates, has_weights=True)
            starts_from_zero = not values[node.input[INITIAL_STATE]].any()
            count_recurrence(work, steps - starts_from_zero, batch, gates * units)
        elif node.op_type == "TreeEnsembleRegressor":
            first_rows = values[node.input[0]][:, 0]  # a batch's others could share their nodes
            work.weight_bytes += FLOAT_BYTES * nodes_visited(node, first_rows) / len(first_rows)
    return work
