"""Weights in 16 and 8 bits, from the file or by the option weight-type."""

import json

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto

from tests.engine.pointwise.batches import Batch
from tests.support import (
    ISAS,
    Constant,
    assert_close,
    graph_model,
    node,
    node_model,
    random_array,
    reference,
    refusal,
    ringside,
    run,
)

HALVES = {"float16": np.float16, "bfloat16": ml_dtypes.bfloat16}


def inspect(model, folder, *options):
    onnx.save(model, folder / "model.onnx")
    return json.loads(ringside("inspect", "--json", folder / "model.onnx", *options))


def largest_folded_bytes(report):
    return max(each["bytes"] for each in report["constants"] if each["folded"])


def add_layers(batch, weights, real, heights):
    """`weights` names what `real` holds. One row after a Relu skips its zeros."""
    bias = random_array(real.shape[:1])
    for rows in heights:
        x = random_array((rows, real.shape[1]))
        product = batch.step("Gemm", batch.step("Relu", x), weights, Constant(bias), transB=1)
        expected = np.tanh(np.maximum(x, 0) @ real.astype(np.float64).T + bias)
        batch.add("Tanh", product, expected=expected.astype(np.float32))
    x = random_array((1, real.shape[1]), seed=1)
    batch.add("MatMul", x, batch.step("Transpose", weights), expected=x @ real.T)


@pytest.mark.parametrize("dtype", HALVES.values())
def test_halves_in_a_file_stay_narrow(tmp_path, dtype):
    batch, w = Batch(), (random_array((171, 101)) / 8).astype(dtype)
    w[:, 0] = 1e-6  # a denormal in float16
    weights = batch.step("Cast", Constant(w), to=TensorProto.FLOAT)
    add_layers(batch, weights, w.astype(np.float32), [1, 2, 3, 5, 8, 13])
    batch.check(ISAS)
    assert largest_folded_bytes(inspect(batch.model(), tmp_path)) < 2.5 * w.size


@pytest.mark.parametrize(
    ("dtype", "scales", "has_zeros"),
    [(np.int8, (), True), (np.uint8, (421,), True), (np.int8, (421,), False)],
)
def test_bytes_in_a_file_stay_narrow(tmp_path, dtype, scales, has_zeros):
    batch, generator, limits = Batch(), np.random.default_rng(0), np.iinfo(dtype)
    w, zero = (
        np.asarray(generator.integers(limits.min, limits.max, shape, dtype, endpoint=True))
        for shape in [(421, 631), scales]
    )
    zero *= has_zeros
    scale = np.asarray(generator.uniform(1e-4, 5e-4, scales), np.float32)
    weights = batch.step("DequantizeLinear", *map(Constant, (w, scale, zero)), axis=0)
    add_layers(batch, weights, ((w.T.astype(np.float32) - zero) * scale).T, [1])
    batch.check(ISAS)
    assert largest_folded_bytes(inspect(batch.model(), tmp_path)) < 1.2 * w.size


def stored(batch, shape, kind, axis=0):
    """Weights as a file holds them in `kind`, and their values. Bytes have scales along `axis`."""
    real = random_array(shape) / 16
    if kind in HALVES:
        halves = real.astype(HALVES[kind])
        return batch.step("Cast", Constant(halves), to=TensorProto.FLOAT), halves.astype(np.float32)
    levels = (real * 500).clip(-128, 127).astype(np.int8)
    scales = np.linspace(1e-3, 2e-3, shape[axis], dtype=np.float32)
    weights = batch.step("DequantizeLinear", Constant(levels), Constant(scales), axis=axis)
    return weights, levels * scales.reshape(-1, *[1] * (len(shape) - axis - 1))


@pytest.mark.parametrize(
    ("op_type", "gates", "units", "entries", "kind", "direction"),
    [
        ("LSTM", 4, 101, 1, "float16", "forward"),
        ("LSTM", 4, 260, 1, "int8", "bidirectional"),
        ("GRU", 3, 260, 2, "bfloat16", "bidirectional"),
        ("GRU", 3, 515, 1, "int8", "reverse"),
        ("RNN", 1, 317, 3, "float16", "forward"),
    ],
)
def test_a_sequence_keeps_its_recurrent_weights_narrow(
    tmp_path, op_type, gates, units, entries, kind, direction
):
    batch, count = Batch(), 2 if direction == "bidirectional" else 1
    attributes = {"hidden_size": units, "direction": direction}
    x, w = random_array((4, entries, 5)), random_array((count, gates * units, 5))
    r, real = stored(batch, (count, gates * units, units), kind, axis=1)
    [expected] = reference(*node_model(op_type, [x, w, real], **attributes))
    batch.add(op_type, x, Constant(w), r, expected=expected, **attributes)
    batch.check(ISAS)
    size = 1 if kind == "int8" else 2
    assert largest_folded_bytes(inspect(batch.model(), tmp_path)) < 1.25 * size * real.size


@pytest.mark.parametrize(
    ("image", "filters", "kind", "attributes"),
    [
        ((2, 45, 3), (127, 45, 3), "float16", {}),
        ((1, 345, 9), (255, 345, 3), "int8", {"dilations": [4]}),
        ((1, 45, 5), (127, 45, 3), "bfloat16", {"pads": [2, 0], "strides": [2]}),
        ((1, 131, 3, 1), (127, 131, 1, 1), "float16", {}),
        ((1, 23, 2, 4), (127, 23, 2, 3), "float16", {"auto_pad": "SAME_UPPER", "strides": [2, 2]}),
    ],
)
def test_a_convolution_of_few_windows_keeps_its_filters_narrow(
    tmp_path, image, filters, kind, attributes
):
    batch, x, bias = Batch(), random_array(image), random_array(filters[:1])
    w, real = stored(batch, filters, kind)
    [expected] = reference(*node_model("Conv", [x, real, bias], **attributes))
    result = batch.step("Conv", x, w, Constant(bias), **attributes)
    batch.add("Relu", result, expected=np.maximum(expected, 0))
    batch.check(ISAS)
    size = 1 if kind == "int8" else 2
    assert largest_folded_bytes(inspect(batch.model(), tmp_path)) < 1.1 * size * real.size


def test_bytes_with_scales_along_the_depth_are_widened():
    batch, x = Batch(), random_array((1, 512, 1))
    w, real = stored(batch, (512, 512, 1), "int8", axis=1)
    batch.add("Conv", x, w, expected=real[..., 0] @ x)
    batch.check()


def test_the_option_rounds_recurrent_weights_and_filters():
    for op_type, x, constants in [
        ("RNN", (3, 1, 2), [random_array((1, 192, 2)), random_array((1, 192, 192)) / 16]),
        ("Conv", (1, 64, 2), [random_array((128, 64, 2))]),
    ]:
        x, sizes = random_array(x), {"hidden_size": 192} if op_type == "RNN" else {}
        rounded = [*constants[:-1], constants[-1].astype(HALVES["bfloat16"]).astype(np.float32)]
        model, inputs = node_model(op_type, [x, *map(Constant, constants)], **sizes)
        expected = reference(*node_model(op_type, [x, *rounded], **sizes))
        assert_close(run(model, inputs, "--weight-type", "bfloat16"), expected, 1e-5)


def test_zeros_are_not_skipped_under_an_infinite_half():
    batch, w, x = Batch(), np.ones((256, 64), np.float16), np.full((1, 256), -1, np.float32)
    w[7, 9] = np.inf
    expected = np.where(np.arange(64) == 9, np.nan, 0).astype(np.float32)[None]
    weights = batch.step("Cast", Constant(w), to=TensorProto.FLOAT)
    batch.add("MatMul", batch.step("Relu", x), weights, expected=expected)
    batch.check(ISAS)


def layer(w):
    inputs = {"x": random_array((1, len(w)))}
    return graph_model([node("MatMul", "x w", "y")], inputs, "y", {"w": w}), inputs


@pytest.mark.parametrize("name", HALVES)
def test_the_option_rounds_weights_and_reports_what_that_changes(tmp_path, name):
    w = np.zeros((200, 128), np.float32)
    w[3] = random_array((128,))
    rounded = w.astype(HALVES[name]).astype(np.float32)
    model, inputs = layer(w)
    assert inspect(model, tmp_path)["weight_type_change"] is None
    change = inspect(model, tmp_path, "--weight-type", name)["weight_type_change"]
    worst = np.abs(rounded - w).max()
    assert 0.49 * worst < change["absolute"] < 2.01 * worst  # the inputs reach 0.5 to 2
    assert change["relative"] == pytest.approx(worst / np.abs(w).max(), rel=0.01)

    assert_close(run(model, inputs, "--weight-type", name)[0], inputs["x"] @ rounded, 1e-6)


def test_a_weight_that_would_overflow_is_refused():
    w = random_array((200, 128))
    w[199, 127] = -70000
    assert "-70000 is too large" in refusal(*layer(w), "--weight-type", "float16")
    assert np.isfinite(run(*layer(w), "--weight-type", "bfloat16")[0]).all()
