"""Work ahead through integer products, quantizers and an Einsum that stays one.

Integer sums are exact, so the plain graph gives the same bits. It is compared with ONNX Runtime.
"""

import numpy as np
import onnx
import pytest

from tests.engine.graph.driver import Engine
from tests.engine.graph.test_any_window import ROWS, check, expect_share
from tests.engine.graph.test_slices import LONGEST_SLICE
from tests.engine.graph.test_work_ahead import layer_weights, tick_share, weights
from tests.support import assert_close, graph_model, node, random_array, reference

WIDTH = 96  # with three taps, too deep for a convolution of bytes to run in float32


def levels(shape, seed=0):
    """Of 7 bits, since ONNX Runtime can saturate with more."""
    return np.random.default_rng(seed).integers(-64, 64, shape).astype(np.int8)


def quantized(nodes, x, filters):
    """The nodes lead from the bytes "q" to "y"."""
    channels = filters[0] if len(filters) > 2 else filters[1]
    constants = {"w": levels(filters), "scale": np.float32(0.03), "zero": np.uint8(120)}
    constants |= {"w_scales": np.linspace(1e-3, 2e-3, channels, dtype=np.float32)}
    constants |= {"w_zeros": levels(channels, 1) // 8, "w_zero": np.int8(3)}
    constants["w_scale"] = np.float32(1e-3)
    nodes = [node("QuantizeLinear", "x scale zero", "q"), *nodes]
    used = {name for each in nodes for name in each.input}
    constants = {name: value for name, value in constants.items() if name in used}
    inputs = {"x": random_array(x)}
    return graph_model(nodes, inputs, "y", constants), inputs


MATMUL_INTEGER = [node("MatMulInteger", "q w zero w_zeros", "y")]
CONV_INTEGER = [node("ConvInteger", "q w zero w_zero", "y", pads=[2, 0])]
Q_LINEAR = "scale zero w w_scales w_zeros scale zero"


def stacked(kind, inputs, **attributes):
    return [node(kind, f"{a} {inputs}", b, **attributes) for a, b in (("q", "r"), ("r", "y"))]


SQUARE, TAPS = (WIDTH, WIDTH), (WIDTH, WIDTH, 3)
CONV_INPUTS = "scale zero w w_scale w_zero scale zero"
CASES = {
    "MatMulInteger": (MATMUL_INTEGER, (1, ROWS, WIDTH), SQUARE, "window", "x:1"),
    "QLinearMatMul": (
        stacked("QLinearMatMul", Q_LINEAR),
        (2, ROWS, WIDTH),
        SQUARE,
        "window",
        "x:1",
    ),
    "ConvInteger": (CONV_INTEGER, (1, WIDTH, ROWS), TAPS, "window", "x"),
    "QLinearConv": (
        stacked("QLinearConv", CONV_INPUTS, pads=[1, 1]),
        (1, WIDTH, ROWS),
        TAPS,
        "window",
        "x:2",
    ),
    "a history": (MATMUL_INTEGER, (1, 240), (240, 70), "history", "x=10:terms=4,20"),
    "a history in bands": (MATMUL_INTEGER, (1, 1200), (1200, 700), "history", "x=10"),
    "time as channels": (CONV_INTEGER, (1, WIDTH, 9), (400, WIDTH, 3), "window", "x:1"),
}


@pytest.mark.parametrize("case", CASES)
def test_integer_products(case, tmp_path):
    *parts, key, value = CASES[case]
    model, inputs = quantized(*parts)
    with Engine(model) as plain, Engine(model, key, value) as engine:
        expected = plain.run(inputs)
        assert_close(expected, reference(model, inputs))
        engine.work_ahead(inputs)
        assert max(engine.slice_costs) <= LONGEST_SLICE
        assert_close(engine.run(inputs), expected, 0)
        assert engine.kinds()["w"] == "parameter"
        for each in (plain, engine):
            each.update("w", levels(parts[2], seed=2))
        engine.work_ahead(inputs)
        assert_close(engine.run(inputs), plain.run(inputs), 0)
    assert tick_share(model, tmp_path, f"--{key}", value) <= 0.25


def test_a_history_of_dequantized_weights_stays_in_bytes(tmp_path):
    nodes = [
        node("DequantizeLinear", "q scale zero", "a"),
        node("DequantizeLinear", "w w_scales w_zeros", "b", axis=1),
        node("MatMul", "a b", "y"),
    ]
    model, inputs = quantized(nodes, (1, 240), (240, 128))
    expect_share(model, inputs, tmp_path, 0.2, "history", "x=10")
    with Engine(model, "history", "x=10") as engine:
        assert engine.kinds()["w"] == "parameter"
        assert max(each["bytes"] for each in engine.constants()) < 2 * 240 * 128


def before_an_lstm(nodes, constants, dtype=np.float32):
    """The nodes lead from "x" to "z", both [ROWS, 1, 16]."""
    nodes = [
        *nodes,
        node("Cast", "z", "steps", to=onnx.TensorProto.FLOAT),
        node("LSTM", "steps w0 r0 b0", ["", "y"], hidden_size=16),
    ]
    inputs = {"x": random_array((ROWS, 1, 16)).astype(dtype)}
    return graph_model(
        nodes, inputs, "y", constants | layer_weights("LSTM", 0, 16, 16), opset=21
    ), inputs


@pytest.mark.parametrize(
    ("shape", "attributes", "is_split"),
    [
        ((16,), {"axis": -1}, True),
        ((ROWS,), {"axis": 0}, True),
        ((ROWS, 1, 4), {"axis": 2, "block_size": 4}, True),
        ((ROWS // 4, 1, 16), {"axis": 0, "block_size": 4}, False),
    ],
    ids=str,
)
def test_quantizers_with_many_scales(shape, attributes, is_split, tmp_path):
    nodes = [
        node("QuantizeLinear", "x scales zeros", "q", **attributes),
        node("DequantizeLinear", "q scales zeros", "z", **attributes),
    ]
    constants = {"scales": np.abs(random_array(shape)) / 9 + np.float32(0.02)}
    model, inputs = before_an_lstm(nodes, constants | {"zeros": levels(shape)})
    if is_split:
        expect_share(model, inputs, tmp_path, 0.1, "window", "x")
    else:
        check(model, inputs, "window", "x")


@pytest.mark.parametrize(
    ("equation", "shape", "dtype", "is_split"),
    [
        ("tbf,fg->tbg", (16, 16), np.float64, True),
        ("...f,...fg->...g", (ROWS, 1, 16, 16), np.float64, True),
        ("tbf,tfg->tbg", (1, 16, 16), np.float32, True),
        ("tbf,gff->tbg", (16, 16, 16), np.float32, True),
        ("tbf,ttg->tbg", (ROWS, ROWS, 16), np.float64, False),
        ("sbf,st->tbf", (ROWS, ROWS), np.float64, False),
    ],
    ids=str,
)
def test_einsum(equation, shape, dtype, is_split, tmp_path):
    nodes = [node("Einsum", "x m", "z", equation=equation)]
    model, inputs = before_an_lstm(nodes, {"m": weights(shape).astype(dtype)}, dtype)
    if is_split:
        expect_share(model, inputs, tmp_path, 0.1, "window", "x")
    else:
        check(model, inputs, "window", "x:0")


def test_a_quantized_lstm_on_a_state_keeps_its_own_kernel():
    constants = {"w": levels((1, 64, 512)), "r": levels((1, 128, 512), 1)}
    constants |= {"s": np.float32([2e-3]), "z": np.int8([0])}
    inputs = {"x": random_array((1,)), "h": random_array((30, 1, 64))}
    lstm = ["h", "w", "r", "", "", "", "", "", "s", "z", "s", "z"]
    nodes = [
        node("DynamicQuantizeLSTM", lstm, "known", hidden_size=128, domain="com.microsoft"),
        node("Add", "known x", "y"),
        node("Add", "h x", "h2"),
    ]
    model = graph_model(nodes, inputs, "y h2", constants)
    with Engine(model) as plain, Engine(model, "state", "h=h2") as engine:
        assert engine.ahead_bytes > 0
        engine.work_ahead(inputs)
        assert_close(engine.run(inputs), plain.run(inputs), 0)
