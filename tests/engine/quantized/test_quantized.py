"""Integer sums against NumPy's, and ONNX Runtime's own operators against ONNX Runtime."""

import itertools

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator
from onnxruntime import quantization

from tests.engine.dense.fusion import count_steps
from tests.engine.pointwise.batches import Batch
from tests.engine.spatial.steps import operators
from tests.support import (
    ISAS,
    Constant,
    assert_close,
    check,
    graph_model,
    node,
    node_model,
    random_array,
    reference,
    refusal,
    run,
)
from tests.support.models import MICROSOFT_DOMAIN

BYTES = [np.uint8, np.int8]
MICROSOFT = {"domain": MICROSOFT_DOMAIN}


def levels(shape, dtype):
    limits = np.iinfo(dtype)
    return np.asarray(
        np.random.default_rng([len(shape), *shape, limits.max]).integers(
            limits.min, limits.max, shape, dtype, endpoint=True
        )
    )


def weights(shape):
    """Of 7 bits: without VNNI, ONNX Runtime saturates sums of larger ones."""
    return Constant(levels(shape, np.int8) // 2)


def scale(value, count=None):
    values = value if count is None else np.linspace(value, 2 * value, count)
    return Constant(np.asarray(values, np.float32))


def zero(value, dtype=np.uint8, count=()):
    return Constant(np.full(count, value, dtype))


def centered(array, zeros):
    return array.astype(np.int64) - (0 if zeros is None else zeros)


@pytest.mark.parametrize(("left", "right"), list(itertools.product(BYTES, BYTES)))
def test_products_are_exact(left, right):
    batch = Batch()
    shapes = [((m, k), (k, n)) for m in (1, 4, 7, 19) for k in (1, 64, 65) for n in (1, 4, 7)]
    shapes += [((5,), (5,)), ((5,), (2, 5, 3)), ((2, 3, 5), (5,)), ((3, 1, 2, 9), (4, 9, 5))]
    shapes += [((3, 0), (0, 2)), ((0, 4), (4, 2)), ((9, 2, 70), (70, 6))]
    for i, (a_shape, b_shape) in enumerate(shapes):
        a, b = levels(a_shape, left), levels(b_shape, right)
        zeros = (levels((), left), levels((), right)) if i % 3 else (None, None)
        expected = np.asarray(centered(a, zeros[0]) @ centered(b, zeros[1]), np.int32)
        batch.add("MatMulInteger", a, Constant(b) if i % 2 else b, *zeros, expected=expected)
    batch.check(ISAS)


def test_zero_points_for_each_row_and_column():
    batch = Batch()
    a, b = levels((2, 3, 5, 9), np.uint8), levels((3, 9, 6), np.int8)
    for rows, columns in [((5,), (6,)), ((2, 3, 5, 1), (3, 1, 6)), ((3, 1, 1), (1, 6))]:
        a_zeros, b_zeros = levels(rows, np.uint8), levels(columns, np.int8)
        left = centered(a, a_zeros[:, None] if len(rows) == 1 else a_zeros)
        expected = (left @ centered(b, b_zeros)).astype(np.int32)
        batch.add("MatMulInteger", a, b, a_zeros, b_zeros, expected=expected)
    batch.check()


@pytest.mark.parametrize("depth", [1001, 70001], ids=["beyond float32", "wraps round"])
def test_the_largest_sums(depth):
    a, b = np.full((5, depth), 255, np.uint8), np.full((depth, 5), -128, np.int8)
    model, inputs = node_model("MatMulInteger", [a, b, None, zero(127, np.int8)])
    check(model, inputs, expected=[np.full((5, 5), depth * 255 * -255).astype(np.int32)])


CONVOLUTIONS = [
    ((2, 3, 9), (4, 3, 3), {"pads": [2, 1], "dilations": [2]}),
    ((1, 28, 20, 20), (32, 28, 3, 3), {"pads": [1, 1, 1, 1]}),
    ((2, 64, 7, 6), (10, 32, 3, 3), {"group": 2, "strides": [2, 1], "pads": [0, 2, 1, 3]}),
    ((1, 6, 8, 8), (12, 1, 3, 3), {"group": 6, "auto_pad": "SAME_UPPER", "strides": [2, 2]}),
    ((1, 2, 4, 5, 3), (3, 2, 2, 3, 2), {"pads": [1, 0, 1, 0, 1, 1]}),
    ((1, 300, 5), (5, 300, 1), {}),
    ((2, 40, 5, 9), (35, 40, 2, 3), {"dilations": [2, 2], "pads": [4, 3, 0, 5]}),
    ((2, 21, 9, 11), (21, 1, 3, 5), {"group": 21, "pads": [1, 2, 1, 2], "strides": [1, 2]}),
    ((1, 32, 40), (32, 1, 3), {"group": 32, "pads": [4, 0], "dilations": [2]}),
    ((1, 70, 9, 6), (33, 70, 1, 1), {"strides": [2, 2]}),
    ((1, 3, 19, 23), (32, 3, 7, 7), {"strides": [2, 2], "pads": [3, 3, 3, 3]}),
]


@pytest.mark.parametrize("dtype", BYTES)
def test_convolutions_are_exact(dtype):
    batch = Batch()
    for x_shape, w_shape, attributes in CONVOLUTIONS:
        x, w = levels(x_shape, dtype), levels(w_shape, dtype)
        x_zero, w_zeros = levels((), dtype), levels(w_shape[:1], dtype)
        per_filter = w_zeros.reshape(-1, *[1] * (w.ndim - 1))
        floats = [centered(*pair).astype(np.float32) for pair in [(x, x_zero), (w, per_filter)]]
        # These sums stay far below 2^24, so float32 holds them exactly.
        [expected] = reference(*node_model("Conv", floats, **attributes))
        for filters in [(w, x_zero, w_zeros), (Constant(w), x_zero, Constant(w_zeros))]:
            batch.add("ConvInteger", x, *filters, expected=expected.astype(np.int32), **attributes)
    batch.check(ISAS)


def test_requantized_products():
    batch = Batch()
    result = scale(0.9), zero(120)
    for x_shape, w_shape, attributes in CONVOLUTIONS:
        x = levels(x_shape, np.uint8), scale(0.02), zero(101)
        count = w_shape[0]
        w = weights(w_shape), scale(0.03, count), zero(0, np.int8, count)
        bias = Constant(random_array((count,), np.int32) * 99)
        batch.add("QLinearConv", *x, *w, *result, bias, **attributes)
    a = levels((5, 70), np.uint8), scale(0.02), zero(101)
    for b in [(scale(0.03), zero(3, np.int8)), (scale(0.03, 6), zero(-2, np.int8, 6))]:
        batch.add("QLinearMatMul", *a, weights((70, 6)), *b, *result)
        bias = Constant(random_array((6,), np.int32) * 99)
        batch.add("QGemm", *a, weights((6, 70)), *b, bias, *result, transB=1, **MICROSOFT)
        batch.add("QGemm", *a, weights((5, 6)), *b, transA=1, alpha=0.7, **MICROSOFT)
        floats = random_array((2, 5, 70)), random_array((6,))
        batch.add("DynamicQuantizeMatMul", floats[0], weights((70, 6)), *b, floats[1], **MICROSOFT)
        operands = a[0], weights((70, 6)), a[1], b[0], a[2], b[1], floats[1]
        batch.add("MatMulIntegerToFloat", *operands, **MICROSOFT)
    batch.check(ISAS)


@pytest.mark.parametrize("dtype", BYTES)
def test_products_of_dequantized_operands(dtype):
    """Scales along the depth, and an alpha, leave the product in float32."""
    batch = Batch()
    a = levels((5, 70), dtype)
    left = batch.step("DequantizeLinear", a, scale(0.02), zero(101, dtype))
    for op_type, attributes, axis in [
        ("MatMul", {}, None),
        ("MatMul", {}, 1),
        ("MatMul", {}, 0),
        ("Gemm", {}, -1),
        ("Gemm", {"alpha": 0.5}, 1),
        ("Gemm", {"transB": 1}, -2),
        ("Gemm", {"transB": 1}, 1),
    ]:
        b, bias = levels((70, 70), dtype), random_array((70,))
        count = None if axis is None else 70
        scales, zeros = scale(0.03, count), levels((70,) if count else (), dtype)
        right = batch.step("DequantizeLinear", Constant(b), scales, Constant(zeros), axis=axis or 0)
        shape = (-1, 1) if axis in (0, -2) else (1, -1)
        real = centered(b, zeros.reshape(shape)) * scales.value.reshape(shape)
        product = centered(a, 101) * 0.02 @ (real.T if "transB" in attributes else real)
        more = [Constant(bias)] if op_type == "Gemm" else []
        expected = product * attributes.get("alpha", 1) + (bias if more else 0)
        batch.add(op_type, left, right, *more, expected=expected.astype(np.float32), **attributes)
    batch.check(ISAS)


def test_a_dequantized_product_is_one_step_with_exact_sums():
    batch = Batch()
    a, b = np.full((1, 2001), 255, np.uint8), np.full((2001, 3), 127, np.int8)
    b[1001:] = -127
    left = batch.step("DequantizeLinear", a, scale(1))
    right = batch.step("DequantizeLinear", Constant(b), scale(1))
    bias = Constant(np.full(3, 0.5, np.float32))
    batch.add("Gemm", left, right, bias, expected=np.full((1, 3), 255 * 127 + 0.5, np.float32))
    batch.check(ISAS, 0)
    assert count_steps(batch.model()) == 1


def bell(shape, centre, spread, dtype):
    """Like trained weights and their activations: most levels are near the centre."""
    limits = np.iinfo(dtype)
    values = np.random.default_rng(list(shape)).laplace(centre, spread, shape)
    return values.clip(limits.min, limits.max).astype(dtype)


def convolve(x, w, **attributes):
    """Exactly, in float64."""
    model, inputs = node_model("Conv", [x.astype(float), w.astype(float)], **attributes)
    return ReferenceEvaluator(model).run(None, inputs)[0]


@pytest.mark.parametrize("dtype", BYTES)
def test_a_dequantized_convolution_has_exact_sums(tmp_path, dtype):
    batch, lowest = Batch(), np.iinfo(dtype).min
    for x_shape, w_shape, attributes in CONVOLUTIONS:
        x, w = bell(x_shape, lowest + 20, 15, dtype), bell(w_shape, 0, 14, np.int8)
        scales = Constant(2 ** (np.arange(len(w), dtype=np.float32) % 3))
        image = batch.step("DequantizeLinear", x, scale(0.5), zero(lowest + 3, dtype))
        filters = batch.step("DequantizeLinear", Constant(w), scales, axis=0)
        bias, shape = np.arange(len(w), dtype=np.float32), (-1, *[1] * (w.ndim - 2))
        sums = convolve(centered(x, lowest + 3), w, **attributes)
        expected = sums * 0.5 * scales.value.reshape(shape) + bias.reshape(shape)
        expected = expected.astype(np.float32)
        batch.add("Conv", image, filters, Constant(bias), expected=expected, **attributes)
    batch.check(ISAS, 0)
    steps = operators(batch.model(), batch.inputs, tmp_path)
    assert sum(step.endswith("IntegerConv") for step in steps) == 6


def test_filters_with_scales_along_their_inputs_stay_in_floats():
    batch = Batch()
    image = batch.step("DequantizeLinear", levels((1, 32, 5, 5), np.uint8), scale(0.1))
    filters = batch.step("DequantizeLinear", weights((32, 32, 3, 3)), scale(0.1, 32), axis=1)
    batch.add("Conv", image, filters)
    batch.check()


def test_a_chain_of_quantized_convolutions_keeps_its_channels_last(tmp_path):
    batch, pads = Batch(), {"pads": [1, 1, 1, 1]}
    x = bell((2, 32, 14, 13), 20, 15, np.uint8)
    value, range_ = x, (scale(1), zero(9))
    for shape in [(48, 32, 3, 3), (130, 48, 3, 3), (40, 130, 3, 3)]:
        w = bell(shape, 0, 14, np.int8)
        filters = Constant(w), scale(2**-9), zero(0, np.int8)
        value = batch.step("QLinearConv", value, *range_, *filters, *range_, **pads)
        x = (np.rint(convolve(centered(x, 9), w, **pads) * 2**-9) + 9).clip(0, 255)
        if len(w) == 48:
            value = batch.step("MaxPool", value, kernel_shape=[2, 1], strides=[2, 1])
            x = np.maximum(x[:, :, ::2], x[:, :, 1::2])
    batch.add("Identity", value, expected=x.astype(np.uint8))
    batch.check(ISAS)
    assert_close(run(batch.model(), batch.inputs, "--threads", "3")[0], x.astype(np.uint8))
    steps = operators(batch.model(), batch.inputs, tmp_path)
    assert "ChannelsLastIntegerConv" in steps
    assert steps.count("Transpose") <= 2
    assert "UnsignedLevel" not in steps


def test_requantized_products_saturate():
    """Also far beyond 32 bits, and to the lowest level for NaN, as QuantizeLinear alone does."""
    a, b = levels((3, 20), np.uint8), levels((20, 35), np.int8)
    factors = np.resize(np.array([1e-3, 1, 1e30, -1e30, np.inf, np.nan], np.float32), 35)
    real = (a.astype(int) @ b).astype(np.float32) * factors
    for dtype in BYTES:
        batch = Batch()
        limits = np.iinfo(dtype)
        sums = batch.step("Cast", batch.step("MatMulInteger", a, Constant(b)), to=TensorProto.FLOAT)
        scaled = batch.step("Mul", sums, Constant(factors))
        expected = np.fmin(np.fmax(np.rint(real / np.float32(0.7)) + 5, limits.min), limits.max)
        batch.add(
            "QuantizeLinear", scaled, scale(0.7), zero(5, dtype), expected=expected.astype(dtype)
        )
        batch.check(ISAS)
        assert count_steps(batch.model()) == 1


def test_threads_share_a_convolution_by_positions_or_by_filters():
    batch = Batch()
    for x_shape, w_shape in [((1, 32, 17, 9), (64, 32, 3, 3)), ((2, 64, 5, 5), (200, 64, 3, 3))]:
        x, w = bell(x_shape, 20, 15, np.uint8), bell(w_shape, 0, 30, np.int8)
        batch.add("ConvInteger", x, Constant(w), expected=convolve(x, w).astype(np.int32))
    for threads in "2", "3":
        actual = run(batch.model(), batch.inputs, "--threads", threads)
        assert_close(actual, list(batch.expected.values()))


def test_a_large_bias_of_a_short_convolution_is_rounded_once():
    batch = Batch()
    x, w = levels((1, 4, 50), np.uint8), levels((3, 4, 1), np.int8)
    bias = np.array([[2**24 + 1], [-(2**28) - 77], [5]], np.int32)
    sums = batch.step("Add", batch.step("ConvInteger", x, Constant(w)), Constant(bias))
    floats = batch.step("Cast", sums, to=TensorProto.FLOAT)
    factors = np.array([[0.3], [0.7], [1.1]], np.float32)
    expected = (w[..., 0].astype(int) @ x + bias).astype(np.float32) * factors
    batch.add("Mul", floats, Constant(factors), expected=expected)
    batch.check(ISAS, 0)


@pytest.mark.parametrize("dtype", BYTES)
def test_operators_between_quantized_tensors(dtype):
    """ONNX Runtime orders its arithmetic otherwise, so a result near a tie can be a level off."""
    batch = Batch()
    x = levels((2, 3, 9, 8), dtype), scale(0.0213), zero(101, dtype)
    y = levels((3, 1, 8), dtype), scale(0.0171), zero(17, dtype)
    z = levels((2, 5, 9, 8), dtype), scale(0.0313), zero(77, dtype)
    result = scale(0.0297), zero(90, dtype)
    probability = scale(1 / 256), zero(np.iinfo(dtype).min, dtype)
    window = {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1], "strides": [2, 1]}
    for op_type, operands, attributes in [
        ("QLinearAdd", (*x, *y, *result), {}),
        ("QLinearMul", (*x, *y, *result), {}),
        ("QLinearSigmoid", (*x, *probability), {}),
        ("QLinearLeakyRelu", (*x, *result), {"alpha": 0.3}),
        ("QLinearLeakyRelu", (*x[:2], None, result[0], None), {}),
        ("QLinearAveragePool", (*x, *result), window),
        ("QLinearAveragePool", (*x, *result), window | {"count_include_pad": 1}),
        ("QLinearGlobalAveragePool", (*x, *result), {}),
        ("QLinearSoftmax", (*x, *probability), {"opset": 13, "axis": 2}),
        ("QLinearSoftmax", (*x, *probability), {"opset": 11, "axis": 2}),
        ("QLinearConcat", (*result, *x, *z, *x), {"axis": 1}),
        ("QLinearWhere", (random_array((9, 1), bool), *x, *y, *result), {}),
    ]:
        batch.add(op_type, *operands, **attributes, **MICROSOFT)
    expected = reference(batch.model(), batch.inputs)
    for model in batch.model(), batch.model(dynamic=True):
        actual = run(model, batch.inputs)
        for label, got, wanted in zip(batch.labels.values(), actual, expected, strict=True):
            assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), label
            errors = np.abs(got.astype(int) - wanted)
            assert errors.max() <= 1, label
            assert errors.mean() < 0.01, label


@pytest.mark.parametrize(("left", "right"), list(itertools.product(BYTES, BYTES)))
def test_element_wise_nodes_on_bytes_round_as_their_steps_do(left, right):
    batch, steps = Batch(), np.array([0.0213, 0.0171, 0.0297], np.float32)

    def real(array, step):
        value = batch.step("DequantizeLinear", array, scale(step), zero(17, array.dtype))
        return value, (array.astype(np.float32) - 17) * step

    def add_quantized(value, expected):
        limits = np.iinfo(right)
        expected = (np.rint(expected / steps[2]) + 90).clip(limits.min, limits.max).astype(right)
        batch.add("QuantizeLinear", value, scale(steps[2]), zero(90, right), expected=expected)

    for shape, other in [((5,), (5,)), ((3, 347), (3, 347)), ((3, 347), (347,)), ((1100,), (1,))]:
        for op_type, function in [("Add", np.add), ("Mul", np.multiply), ("Sub", np.subtract)]:
            a, b = (
                real(levels(shape, left), steps[0]),
                real(np.flip(levels(other, right)).copy(), steps[1]),
            )
            add_quantized(batch.step(op_type, a[0], b[0]), function(a[1], b[1]))
        a = real(levels(shape, left), steps[0])
        add_quantized(batch.step("LeakyRelu", a[0], alpha=0.25), np.maximum(a[1], a[1] / 4))
        add_quantized(*[random_array(shape) * 3] * 2)
        value, expected = real(levels(shape, left), steps[1])
        batch.add("Identity", value, expected=expected)
    batch.check(ISAS, 0)


def test_sixteen_bits_in_the_microsoft_domain():
    batch = Batch(opset=17)
    range_ = scale(0.001, 3), zero(30000, np.uint16, 3)
    stored = batch.add("QuantizeLinear", random_array((2, 3, 4)), *range_, axis=1, **MICROSOFT)
    batch.add("DequantizeLinear", stored, *range_, axis=1, **MICROSOFT)
    batch.check()


@pytest.mark.parametrize("per_column", [False, True])
def test_dynamically_quantized_lstm(per_column):
    batch = Batch()
    units, features = 5, 67
    for direction, entries, lengths in [
        ("forward", 1, None),
        ("forward", 3, None),
        ("reverse", 1, [3]),
        ("bidirectional", 2, None),
    ]:
        count = 2 if direction == "bidirectional" else 1
        shape = (count, 4 * units) if per_column else (count,)
        scales = Constant(np.abs(random_array(shape)) / 500 + 0.001)
        batch.add(
            "DynamicQuantizeLSTM",
            random_array((4, entries, features)),
            weights((count, features, 4 * units)),
            weights((count, units, 4 * units)),
            Constant(random_array((count, 8 * units))),
            lengths and np.array(lengths, np.int32),
            random_array((count, entries, units)),
            random_array((count, entries, units), seed=1),
            Constant(random_array((count, 3 * units))) if entries > 1 else None,
            *(scales, zero(0, np.int8, shape)) * 2,
            outputs=3,
            hidden_size=units,
            direction=direction,
            **MICROSOFT,
        )
    batch.check(ISAS)


def test_a_nan_is_not_quantized_away():
    x = random_array((1, 40))
    x[0, 21] = np.nan
    operands = [x, weights((40, 3)), scale(0.1)]
    model, inputs = node_model("DynamicQuantizeMatMul", operands, **MICROSOFT)
    for isa in ISAS:
        assert np.isnan(run(model, inputs, isa=isa)[0]).all()


def test_an_expansion_in_a_loop_whose_shapes_grow():
    ports = [("step", TensorProto.INT64), ("go", TensorProto.BOOL), ("rows", TensorProto.FLOAT)]
    body = helper.make_graph(
        [
            node("DynamicQuantizeMatMul", "rows w s", "more", **MICROSOFT),
            node("Concat", "rows more", "all", axis=0),
        ],
        "body",
        [helper.make_tensor_value_info(*port, None if port[0] == "rows" else []) for port in ports],
        [helper.make_empty_tensor_value_info(name) for name in ("go", "all")],
    )
    inputs = {"x": random_array((1, 6))}
    constants = {"w": weights((6, 6)).value, "s": np.float32(0.01), "n": np.int64(3), "yes": True}
    nodes = [
        node("DynamicQuantizeMatMul", "x w s", "first", **MICROSOFT),
        node("Loop", "n yes first", "y", body=body),
    ]
    check(graph_model(nodes, inputs, "y", constants), inputs, isas=ISAS[-1:])


class Samples(quantization.CalibrationDataReader):
    def __init__(self, inputs):
        self.left = iter([inputs])

    def get_next(self):
        return next(self.left, None)


@pytest.mark.parametrize("form", ["dynamic", "QOperator", "QDQ"])
def test_what_the_quantizer_writes(tmp_path, form):
    nodes = [
        node("Conv", "x w b", "c", pads=[1, 1, 1, 1]),
        node("LeakyRelu", "c", "l"),
        node("Sigmoid", "l", "s"),
        node("Mul", "l s", "m"),
        node("MaxPool", "m", "p", kernel_shape=[2, 2], strides=[2, 2]),
        node("AveragePool", "l", "a", kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 0, 0]),
        node("Add", "p a", "sum"),
        node("Concat", "sum p", "both", axis=1),
        node("GlobalAveragePool", "both", "g"),
        node("Flatten", "g", "f"),
        node("MatMul", "f u", "h"),
        node("Gemm", "h v d", "y", transB=1),
    ]
    shapes = {"w": (8, 3, 3, 3), "b": (8,), "u": (16, 12), "v": (5, 12), "d": (5,)}
    inputs = {"x": random_array((2, 3, 8, 8))}
    source, path = tmp_path / "float.onnx", tmp_path / "bytes.onnx"
    constants = {name: random_array(shape) for name, shape in shapes.items()}
    onnx.save(graph_model(nodes, inputs, "y", constants), source)
    if form == "dynamic":
        quantization.quantize_dynamic(source, path, weight_type=quantization.QuantType.QUInt8)
    else:
        quantization.quantize_static(
            source,
            path,
            Samples(inputs),
            quantization.QuantFormat[form],
            per_channel=True,
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
        )
    assert_close(run(path, inputs), reference(path, inputs), 1e-5)


@pytest.mark.parametrize(
    ("op_type", "operands", "attributes", "message"),
    [
        ("MatMulInteger", [(2, 3), (4, 2)], {}, "inner dimensions"),
        ("MatMulInteger", [(2, 3), (3, 4), (3,)], {}, "one for each row"),
        ("MatMulInteger", [(2, 3), (3, 4), (), (4, 1)], {}, "one for each column"),
        ("MatMulInteger", [(2, 3), ()], {}, "scalar"),
        ("ConvInteger", [(1, 2, 5), (3, 2, 2), (2,)], {}, "instead of a scalar"),
        ("ConvInteger", [(1, 2, 5), (3, 2, 2), (), (2,)], {}, "3 channels"),
        ("ConvInteger", [(1, 2, 5), (3, 2, 2)], {"group": 2}, "2 groups"),
    ],
)
def test_shapes_that_do_not_fit(op_type, operands, attributes, message):
    arrays = [levels(shape, np.uint8) for shape in operands]
    assert message in refusal(*node_model(op_type, arrays, **attributes))


def test_operands_that_are_not_bytes():
    operands = [levels((2, 3), np.uint8), random_array((3, 2))]
    assert "must be int8 or uint8" in refusal(*node_model("MatMulInteger", operands))
