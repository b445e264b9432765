"""The time and the memory that graphs of very many nodes take to load."""

from collections.abc import Callable, Iterator

import numpy as np
import onnx
from numpy.typing import NDArray

from ..lab import Lab
from ..report import Row, judged, number
from ..workloads.graph import Graph
from .loading import MIB, Cost, Session

HEADINGS = ["time", "peak memory", "against a tenth of the nodes"]

NODES = 100_000
X = np.arange(12, dtype=np.float32).reshape(3, 4)

# Adds about that many nodes after a value, and gives the last one's output and what it holds.
Builder = Callable[[Graph, str, int], tuple[str, NDArray[np.float32]]]


def chain(graph: Graph, value: str, nodes: int) -> tuple[str, NDArray[np.float32]]:
    answer = X
    for i in range(nodes // 2):
        value = graph.node("Add", graph.transpose(value, 1, 0), graph.weight(f"w{i}", [1], 1))
        answer = answer.T + onnx.numpy_helper.to_array(graph.proto.initializer[-1])
    return value, answer


def fan(graph: Graph, value: str, nodes: int) -> tuple[str, NDArray[np.float32]]:
    one, values = graph.constant(1, np.float32), [value]
    for _ in range(nodes):
        values.append(graph.node("Add", values[-1], one))
    return graph.node("Concat", *values, axis=0), np.concatenate([X + i for i in range(nodes + 1)])


def cost_of(lab: Lab, build: Builder, nodes: int) -> Cost:
    with lab.experiment():
        graph = Graph("large", np.random.default_rng(1))
        value, answer = build(graph, graph.input("x", X.shape), nodes)
        graph.output("y", value, answer.shape)
        onnx.save(graph.model(), lab.scratch / "large.onnx")
        np.save(lab.scratch / "x.npy", X)
        np.save(lab.scratch / "answer.npy", answer)
        return Session(lab).measure(["load", "large=large.onnx"])


def graphs(lab: Lab) -> Iterator[Row]:
    """A graph of 100,000 nodes, loaded and planned by a running runtime."""
    for label, build in {"a chain": chain, "all results live to the end": fan}.items():
        tenth, whole = (cost_of(lab, build, nodes) for nodes in (NODES // 10, NODES))
        yield Row(
            label,
            judged(whole.seconds, " s", "< 5"),
            number(whole.peak_bytes / MIB, " MiB"),
            judged(whole.peak_bytes / tenth.peak_bytes, "x the memory", "≤ 13"),
        )
