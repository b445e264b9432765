"""The neural workloads, laid out as torch.onnx.export lays out the matching modules.

The exporter's transposes, reshapes and computed initial states are kept: users' models have them.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from .graph import Graph
from .shapes import Encoder, Perceptron, Step, Window

GATES = {"LSTM": 4, "GRU": 3}
STATES = {"LSTM": "hc", "GRU": "h"}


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


def activate(graph: Graph, value: str, activation: str) -> str:
    if activation != "Gelu":
        return graph.node(activation, value)
    root_two, one, half = (graph.constant(each, np.float32) for each in (2**0.5, 1, 0.5))
    gate = graph.node("Add", graph.node("Erf", graph.node("Div", value, root_two)), one)
    return graph.node("Mul", graph.node("Mul", value, gate), half)


def dense_layers(graph: Graph, value: str, widths: Sequence[int], activation: str) -> str:
    for layer, (inputs, outputs) in enumerate(pairwise(widths)):
        if layer > 0:
            value = activate(graph, value, activation)
        value = linear(graph, str(2 * layer), value, inputs, outputs)
    return value


def recurrent(
    graph: Graph, cell: str, value: str, state: Sequence[str], inputs: int, units: int
) -> list[str]:
    """One time-major layer. Returns the sequence and then the states."""
    gates = GATES[cell] * units
    weights = [
        graph.weight(f"onnx::{cell}_{len(graph.proto.initializer)}", shape, units**-0.5)
        for shape in ([1, gates, inputs], [1, gates, units], [1, 2 * gates])
    ]
    options = {"hidden_size": units} | ({"linear_before_reset": 1} if cell == "GRU" else {})
    sequence, *states = graph.nodes(cell, 1 + len(state), value, *weights, "", *state, **options)
    return [graph.node("Squeeze", sequence, graph.constant([1])), *states]


def zero_state(graph: Graph, time_major: str, units: int) -> str:
    """The default initial state, which the exporter sizes from the input's batch."""
    batch = graph.node("Gather", graph.node("Shape", time_major), graph.constant(1))
    batch = graph.node("Unsqueeze", batch, graph.constant([0]))
    shape = graph.node("Concat", graph.constant([1]), batch, graph.constant([units]), axis=0)
    return graph.node("Expand", graph.constant(np.zeros([1, 1, units]), np.float32), shape)


def last_step(graph: Graph, time_major: str) -> str:
    """output[:, -1] of a batch-first layer."""
    return graph.node("Gather", graph.transpose(time_major, 1, 0, 2), graph.constant(-1), axis=1)


def attention(graph: Graph, name: str, value: str, shape: Encoder) -> str:
    """Batch-first nn.MultiheadAttention of a sequence with itself."""
    batch, tokens, width, heads = shape.batch, shape.tokens, shape.width, shape.heads
    depth = width // heads
    packed = graph.transpose(value, 1, 0, 2)
    packed = batched_linear(graph, f"{name}.in_proj", packed, width, 3 * width)
    packed = graph.node(
        "Unsqueeze", graph.reshape(packed, tokens, batch, 3, width), graph.constant([0])
    )
    packed = graph.node("Squeeze", graph.transpose(packed, 3, 1, 2, 0, 4), graph.constant([3]))

    def by_head(index: int) -> str:
        part = graph.node("Gather", packed, graph.constant(index), axis=0)
        part = graph.transpose(graph.reshape(part, tokens, batch * heads, depth), 1, 0, 2)
        return graph.reshape(part, batch, heads, tokens, depth)

    def scaled(part: str) -> str:
        return graph.node("Mul", part, graph.constant([depth**-0.25], np.float32))

    queries, keys, values = by_head(0), by_head(1), by_head(2)
    scores = graph.node("MatMul", scaled(queries), scaled(graph.transpose(keys, 0, 1, 3, 2)))
    mixed = graph.node("MatMul", graph.node("Softmax", scores, axis=-1), values)
    mixed = graph.reshape(graph.transpose(mixed, 2, 0, 1, 3), tokens * batch, width)
    mixed = linear(graph, f"{name}.out_proj", mixed, width, width)
    return graph.transpose(graph.reshape(mixed, tokens, batch, width), 1, 0, 2)


def add_and_normalize(graph: Graph, name: str, value: str, update: str, width: int) -> str:
    scale = graph.weight(f"{name}.weight", [width], 0.1, centre=1)
    bias = graph.weight(f"{name}.bias", [width], 0.1)
    total = graph.node("Add", value, update)
    return graph.node("LayerNormalization", total, scale, bias, axis=-1, epsilon=1e-5)


def perceptron(graph: Graph, shape: Perceptron) -> None:
    value = graph.input(shape.input, [shape.batch, shape.widths[0]])
    value = dense_layers(graph, value, shape.widths, shape.activation)
    graph.output(shape.output, value, [shape.batch, shape.widths[-1]])


def step(graph: Graph, shape: Step) -> None:
    names, sizes = STATES[shape.cell], [1, shape.batch, shape.units]
    value = graph.transpose(graph.input("obs", [shape.batch, 1, shape.inputs]), 1, 0, 2)
    states = [graph.input(f"{name}_in", sizes) for name in names]
    value, *states = recurrent(graph, shape.cell, value, states, shape.inputs, shape.units)
    value = linear(graph, "head", last_step(graph, value), shape.units, shape.outputs)
    graph.output("actions", value, [shape.batch, shape.outputs])
    for name, state in zip(names, states, strict=True):
        graph.output(f"{name}_out", state, sizes)


def window(graph: Graph, shape: Window) -> None:
    value = graph.input("window", [shape.batch, shape.steps, shape.inputs])
    value = graph.transpose(value, 1, 0, 2)
    for inputs in [shape.inputs] + [shape.units] * (shape.layers - 1):
        states = [zero_state(graph, value, shape.units) for _ in STATES[shape.cell]]
        value = recurrent(graph, shape.cell, value, states, inputs, shape.units)[0]
    value = linear(graph, "head", last_step(graph, value), shape.units, 1)
    graph.output("signal", value, [shape.batch, 1])


def encoder(graph: Graph, shape: Encoder) -> None:
    width, hidden, sizes = shape.width, shape.hidden, [shape.batch, shape.tokens, shape.width]
    value = graph.input("tokens", sizes)
    for name in (f"layers.{layer}" for layer in range(shape.layers)):
        update = attention(graph, f"{name}.self_attn", value, shape)
        value = add_and_normalize(graph, f"{name}.norm1", value, update, width)
        update = batched_linear(graph, f"{name}.linear1", value, width, hidden)
        update = activate(graph, update, shape.activation)
        update = batched_linear(graph, f"{name}.linear2", update, hidden, width)
        value = add_and_normalize(graph, f"{name}.norm2", value, update, width)
    graph.output("encoded", value, sizes)


def build(graph: Graph, shape: Perceptron | Step | Window | Encoder) -> None:
    match shape:
        case Perceptron():
            perceptron(graph, shape)
        case Step():
            step(graph, shape)
        case Window():
            window(graph, shape)
        case Encoder():
            encoder(graph, shape)


def nothing(graph: Graph) -> None:
    """32 bytes in, and the same 32 bytes out."""
    graph.output("output", graph.node("Identity", graph.input("input", [1, 8])), [1, 8])


def slow(graph: Graph) -> None:
    """4.3 GFLOP: over 10 ms on any one core."""
    perceptron(graph, Perceptron([8, *[512] * 9, 1], "Relu", 1024, "rows", "scores"))
