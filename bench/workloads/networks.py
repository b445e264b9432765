"""The neural workloads, laid out as torch.onnx.export lays out the matching modules.

The exporter's transposes, reshapes and computed initial states are kept: users' models have them.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from .graph import Graph


def linear(graph: Graph, name: str, value: str, inputs: int, outputs: int) -> str:
    """nn.Linear on a matrix. The weights keep the variance, so that deep outputs still vary."""
    weight = graph.weight(f"{name}.weight", [outputs, inputs], (3 / inputs) ** 0.5)
    bias = graph.weight(f"{name}.bias", [outputs], inputs**-0.5)
    return graph.node("Gemm", value, weight, bias, alpha=1.0, beta=1.0, transB=1)


def batched_linear(graph: Graph, name: str, value: str, inputs: int, outputs: int) -> str:
    """nn.Linear on more than two axes: the weight is transposed and loses its name."""
    renamed = f"onnx::MatMul_{len(graph.proto.node)}"
    weight = graph.weight(renamed, [inputs, outputs], (3 / inputs) ** 0.5)
    bias = graph.weight(f"{name}.bias", [outputs], inputs**-0.5)
    return graph.node("Add", bias, graph.node("MatMul", value, weight))


def perceptron(graph: Graph, value: str, widths: Sequence[int], activation: str) -> str:
    for layer, (inputs, outputs) in enumerate(pairwise(widths)):
        if layer > 0:
            value = graph.node(activation, value)
        value = linear(graph, str(2 * layer), value, inputs, outputs)
    return value


def lstm(graph: Graph, value: str, state: Sequence[str], inputs: int, units: int) -> list[str]:
    """One time-major layer. Returns the sequence, the hidden state and the cell state."""
    shapes = [[1, 4 * units, inputs], [1, 4 * units, units], [1, 8 * units]]
    weights = [
        graph.weight(f"onnx::LSTM_{len(graph.proto.initializer)}", shape, units**-0.5)
        for shape in shapes
    ]
    sequence, hidden, cell = graph.nodes("LSTM", 3, value, *weights, "", *state, hidden_size=units)
    return [graph.node("Squeeze", sequence, graph.constant([1])), hidden, cell]


def zero_state(graph: Graph, time_major: str, units: int) -> str:
    """The default initial state, which the exporter sizes from the input's batch."""
    batch = graph.node("Gather", graph.node("Shape", time_major), graph.constant(1))
    batch = graph.node("Unsqueeze", batch, graph.constant([0]))
    shape = graph.node("Concat", graph.constant([1]), batch, graph.constant([units]), axis=0)
    return graph.node("Expand", graph.constant(np.zeros([1, 1, units]), np.float32), shape)


def last_step(graph: Graph, time_major: str) -> str:
    """output[:, -1] of a batch-first layer."""
    return graph.node("Gather", graph.transpose(time_major, 1, 0, 2), graph.constant(-1), axis=1)


def attention(graph: Graph, name: str, value: str, tokens: int, width: int, heads: int) -> str:
    """Batch-first nn.MultiheadAttention of a sequence with itself."""
    depth = width // heads
    packed = graph.transpose(value, 1, 0, 2)
    packed = batched_linear(graph, f"{name}.in_proj", packed, width, 3 * width)
    packed = graph.node(
        "Unsqueeze", graph.reshape(packed, tokens, 1, 3, width), graph.constant([0])
    )
    packed = graph.node("Squeeze", graph.transpose(packed, 3, 1, 2, 0, 4), graph.constant([3]))

    def by_head(index: int) -> str:
        part = graph.node("Gather", packed, graph.constant(index), axis=0)
        part = graph.transpose(graph.reshape(part, tokens, heads, depth), 1, 0, 2)
        return graph.reshape(part, 1, heads, tokens, depth)

    def scaled(part: str) -> str:
        return graph.node("Mul", part, graph.constant([depth**-0.25], np.float32))

    queries, keys, values = by_head(0), by_head(1), by_head(2)
    scores = graph.node("MatMul", scaled(queries), scaled(graph.transpose(keys, 0, 1, 3, 2)))
    mixed = graph.node("MatMul", graph.node("Softmax", scores, axis=-1), values)
    mixed = graph.reshape(graph.transpose(mixed, 2, 0, 1, 3), tokens, width)
    mixed = linear(graph, f"{name}.out_proj", mixed, width, width)
    return graph.transpose(graph.reshape(mixed, tokens, 1, width), 1, 0, 2)


def add_and_normalize(graph: Graph, name: str, value: str, update: str, width: int) -> str:
    scale = graph.weight(f"{name}.weight", [width], 0.1, centre=1)
    bias = graph.weight(f"{name}.bias", [width], 0.1)
    total = graph.node("Add", value, update)
    return graph.node("LayerNormalization", total, scale, bias, axis=-1, epsilon=1e-5)


def signal(graph: Graph) -> None:
    features = graph.input("features", [1, 32])
    graph.output("signal", perceptron(graph, features, [32, 64, 64, 1], "Relu"), [1, 1])


def policy(graph: Graph) -> None:
    observation = graph.input("obs", [1, 48])
    graph.output("actions", perceptron(graph, observation, [48, 512, 256, 128, 12], "Elu"), [1, 12])


def lstm_step(graph: Graph) -> None:
    inputs, units = 64, 128
    step = graph.transpose(graph.input("obs", [1, 1, inputs]), 1, 0, 2)
    state = [graph.input(name, [1, 1, units]) for name in ("h_in", "c_in")]
    sequence, hidden, cell = lstm(graph, step, state, inputs, units)
    graph.output("actions", linear(graph, "head", last_step(graph, sequence), units, 12), [1, 12])
    graph.output("h_out", hidden, [1, 1, units])
    graph.output("c_out", cell, [1, 1, units])


def lstm_window(graph: Graph) -> None:
    features, units = 128, 96
    sequence = graph.transpose(graph.input("window", [1, 64, features]), 1, 0, 2)
    for inputs in (features, units):
        state = [zero_state(graph, sequence, units) for _ in range(2)]
        sequence = lstm(graph, sequence, state, inputs, units)[0]
    graph.output("signal", linear(graph, "head", last_step(graph, sequence), units, 1), [1, 1])


def encoder(graph: Graph) -> None:
    tokens, width, heads, hidden = 32, 64, 4, 256
    value = graph.input("tokens", [1, tokens, width])
    for name in ("layers.0", "layers.1"):
        update = attention(graph, f"{name}.self_attn", value, tokens, width, heads)
        value = add_and_normalize(graph, f"{name}.norm1", value, update, width)
        update = graph.node("Relu", batched_linear(graph, f"{name}.linear1", value, width, hidden))
        update = batched_linear(graph, f"{name}.linear2", update, hidden, width)
        value = add_and_normalize(graph, f"{name}.norm2", value, update, width)
    graph.output("encoded", value, [1, tokens, width])


def nothing(graph: Graph) -> None:
    """32 bytes in, and the same 32 bytes out."""
    graph.output("output", graph.node("Identity", graph.input("input", [1, 8])), [1, 8])


def slow(graph: Graph) -> None:
    """4.3 GFLOP: over 10 ms on any one core."""
    rows = graph.input("rows", [1024, 8])
    graph.output("scores", perceptron(graph, rows, [8, *[512] * 9, 1], "Relu"), [1024, 1])
