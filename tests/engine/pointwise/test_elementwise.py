"""Element-wise operators, casts and quantization."""

import itertools

import numpy as np
import pytest
from batches import FLOATS, INTEGERS, NUMBERS, SIGNED, TYPES, UNSIGNED, Batch
from onnx import helper

from tests.support import ISAS, Constant, node_model, random_array, reference, refusal, run

BROADCASTS = [
    ((), ()),
    ((1,), (5,)),
    ((33,), ()),
    ((3, 17), (17,)),
    ((8, 33), (8, 1)),
    ((7, 1), (1, 19)),
    ((2, 1, 5, 3), (4, 1, 3)),
    ((2, 1, 2, 1, 2, 1, 2, 1), (1, 2, 1, 2, 1, 2, 1, 2)),
    ((3, 4200), (3, 1)),
    ((700, 9), (9,)),
    ((0, 3), (1, 3)),
    ((2, 0, 3, 1), (2, 1, 1, 4)),
]
SPECIAL = np.array([0, -0.0, 1, -1, 0.5, -2.5, 3, np.inf, -np.inf, np.nan], np.float32)
UNARY = """Abs Neg Sign Reciprocal Sqrt Floor Ceil Round Exp Log Erf Sin Cos Tan Asin Acos Atan Sinh
    Cosh Asinh Acosh Atanh Relu LeakyRelu ThresholdedRelu Elu Selu Celu Sigmoid HardSigmoid
    HardSwish Tanh Softplus Softsign Mish Gelu Shrink"""
NUMPY_BINARY = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Min": np.minimum,
    "Max": np.maximum,
    "Equal": np.equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
}


def onnx_type(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def extremes(dtype):
    if dtype in FLOATS:
        return SPECIAL.astype(dtype)
    limits = np.iinfo(dtype)
    values = [0, 1, 2, 7, limits.max, limits.max - 1]
    return np.array(values + ([-1, -7, limits.min] if limits.min else []), dtype)


def wrapped(function, a, b):
    """Python's unbounded arithmetic, cut down to the type."""
    table = [[function(int(x), int(y)) % 2**64 for y in b] for x in a.ravel()]
    return np.array(table, np.uint64).astype(a.dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
def test_broadcasting(dtype):
    batch = Batch()
    for left, right in BROADCASTS:
        a, b = random_array(left, dtype), random_array(right, dtype, seed=1)
        batch.add("Sub", a, b)
        batch.add("Sub", b, Constant(a))
        batch.add("Where", batch.add("Greater", a, b), b, a)
        batch.add("Where", random_array(right, bool), a, b)
        batch.add("Max", b, b, a)
    batch.check(ISAS if dtype is np.float32 else ISAS[-1:])


@pytest.mark.parametrize("dtype", FLOATS)
def test_unary_operators(dtype):
    x = (random_array((67,)) * 2).astype(dtype)
    single, batch = Batch(22), Batch(22)
    exact = x.astype(np.float32)
    for name in UNARY.split():
        single.add(name, exact)
    for name, expected in zip(UNARY.split(), reference(single.model(), [exact]), strict=True):
        batch.add(name, x, expected=expected.astype(dtype))
    batch.check(ISAS, 1e-5 if dtype is np.float64 else None)


@pytest.mark.parametrize("dtype", NUMBERS)
def test_extreme_values(dtype):
    b = extremes(dtype)
    a = b.reshape(-1, 1)
    batch = Batch()
    with np.errstate(all="ignore"):
        for name, function in NUMPY_BINARY.items():
            batch.add(name, a, b, expected=function(a, b))
        batch.add("Abs", b, expected=np.abs(b))
        batch.add("Sign", b, expected=np.sign(b))
        low, high = np.array(1, dtype), np.array(3, dtype)
        batch.add("Clip", b, low, high, expected=np.minimum(np.maximum(b, low), high))
        batch.add("Clip", b, low, expected=np.maximum(b, low))
        batch.add("Clip", b, None, high, expected=np.minimum(b, high))
        batch.add("Clip", b, expected=b)
    batch.check(ISAS if dtype is np.float32 else ISAS[-1:], tolerance=0)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_division_and_bits(dtype):
    a, b = extremes(dtype).reshape(-1, 1), extremes(dtype)[1:]

    def quotient(x, y):
        return abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)

    batch = Batch()
    batch.add("Div", a, b, expected=wrapped(quotient, a, b))
    batch.add("Mod", a, b, expected=wrapped(lambda x, y: x % y, a, b))
    batch.add("Mod", a, b, fmod=1, expected=wrapped(lambda x, y: x - y * quotient(x, y), a, b))
    batch.add("BitwiseXor", a, b, expected=a ^ b)
    batch.add("BitwiseNot", a, expected=~a)
    counts = np.array([0, 1, 7, 8, 31, 32, 63, 64, 127], dtype)
    batch.add("Pow", a, counts, expected=wrapped(pow, a, counts))
    if dtype in UNSIGNED:
        for direction, shift in ("LEFT", int.__lshift__), ("RIGHT", int.__rshift__):
            batch.add(
                "BitShift", a, counts, direction=direction, expected=wrapped(shift, a, counts)
            )
    if dtype in SIGNED:
        batch.add("Neg", a, expected=-a)
        batch.add("Relu", a, expected=np.maximum(a, 0))
    batch.check()


@pytest.mark.parametrize(("name", "attributes"), [("Div", {}), ("Mod", {}), ("Mod", {"fmod": 1})])
def test_integer_division_by_zero_fails(name, attributes):
    operands = [np.array([4, 5], np.int32), np.array([2, 0], np.int32)]
    assert "divided by zero" in refusal(*node_model(name, operands, **attributes))


def test_powers():
    batch = Batch()
    with np.errstate(all="ignore"):
        for exponent in [2, 3, 0.5, 1, 0, -1, 2.5]:
            power = np.array(exponent, np.float32)
            expected = np.power(SPECIAL, np.full_like(SPECIAL, exponent))
            batch.add("Pow", SPECIAL, power, expected=expected)
        batch.add("Pow", SPECIAL, np.array(3), expected=SPECIAL**3)
    bases = np.array([1, -1, 2, -2])
    batch.add("Pow", bases, np.array(-3), expected=[1, -1, 0, 0])
    batch.add("Pow", bases, np.array(2, np.float32), expected=bases**2)
    batch.check(ISAS)


def test_casts_between_all_types():
    batch = Batch()
    for source in TYPES:
        values = np.abs(random_array((3, 37)) * 20).astype(source)
        for target in TYPES:
            batch.add("Cast", values, to=onnx_type(target), expected=values.astype(target))
    for source, target in itertools.product(INTEGERS, [*INTEGERS, np.float32, np.float64, bool]):
        values = extremes(source)
        batch.add("CastLike", values, Constant(np.zeros(0, target)), expected=values.astype(target))
    batch.check(ISAS, tolerance=0)


def test_floats_beyond_an_integer_type_saturate():
    values = np.array([np.inf, 1e30, -np.inf, np.nan, -2.9], np.float32)
    batch = Batch()
    for dtype in np.int32, np.int64:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        expected = np.array([high, high, low, 0, -2], dtype)
        batch.add("Cast", values, to=onnx_type(dtype), expected=expected)
    batch.check()


def test_any_byte_but_zero_is_true():
    raw = np.array([0, 1, 2, 128, 255] * 9, np.uint8)
    truth, other = raw != 0, np.ones(raw.shape, bool)
    batch = Batch(26)
    odd = batch.step("BitCast", raw, to=onnx_type(bool))
    batch.add("Not", odd, expected=~truth)
    batch.add("And", odd, other, expected=truth)
    batch.add("Xor", odd, other, expected=~truth)
    batch.add("Equal", odd, other, expected=truth)
    for dtype in np.float32, np.int64:
        batch.add("Cast", odd, to=onnx_type(dtype), expected=truth.astype(dtype))
    batch.check(ISAS)


def test_attributes_of_older_opsets():
    x = random_array((4, 9))
    batch = Batch(9)
    batch.add("Clip", x, min=-0.5, max=0.25)
    batch.add("Clip", x, max=0.25)
    batch.add("Dropout", x, ratio=0.3)
    batch.add("PRelu", x, random_array((9,)))
    for name in "Sum", "Mean", "Min":
        batch.add(name, x)
        batch.add(name, *(random_array((9,), seed=i) for i in range(9)), x)
    batch.check()


def test_dropout_for_training_is_refused():
    operands = [random_array((4,)), Constant(np.float32(0.5)), Constant(np.array(True))]
    assert "training" in refusal(*node_model("Dropout", operands))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint16])
def test_quantization(dtype):
    x = random_array((3, 10, 5)) * 40
    batch = Batch()
    for shape, attributes in [
        ((), {}),
        ((10,), {}),
        ((5,), {"axis": -1}),
        ((3, 5, 5), {"block_size": 2}),
        ((3, 3, 5), {"block_size": 4}),
        ((3, 10, 2), {"block_size": 3, "axis": 2}),
    ]:
        scale = np.asarray(np.abs(random_array(shape)) + np.float32(0.1))
        zero = random_array(shape, dtype)
        levels = batch.add("QuantizeLinear", x, scale, zero, **attributes)
        batch.add("DequantizeLinear", levels, scale, zero, **attributes)
        batch.add("DequantizeLinear", levels, scale, **attributes)
    batch.add("DynamicQuantizeLinear", x, outputs=3)
    batch.add("DynamicQuantizeLinear", x * 0, outputs=3)
    batch.check(ISAS)


def test_shapes_that_do_not_broadcast_are_refused():
    model, inputs = node_model("Add", [random_array((2, 3)), random_array((4,))], dynamic=True)
    assert "[2, 3] and [4]" in refusal(model, inputs)


def test_sine_and_cosine_keep_their_relative_precision(isa):
    turns = np.arange(-20000, 20000, 7) * (np.pi / 2)
    sizes = np.geomspace(1e-30, 1e30, 3001)
    x = np.concatenate([turns, sizes, -sizes, np.linspace(-7, 7, 9001), SPECIAL], dtype=np.float32)
    for name, function in ("Sin", np.sin), ("Cos", np.cos):
        (actual,) = run(*node_model(name, [x]), isa=isa)
        with np.errstate(invalid="ignore"):
            np.testing.assert_allclose(actual, function(x.astype(np.float64)), rtol=3e-7)


@pytest.mark.parametrize("dtype", FLOATS[2:])
def test_every_half_widens_exactly_and_ties_round_to_even(dtype):
    halves = np.arange(2**16, dtype=np.uint16).view(dtype)
    with np.errstate(all="ignore"):
        singles = halves.astype(np.float32)
        midpoints = (singles[1:] / 2 + singles[:-1] / 2)[np.abs(singles[1:]) > 1e-30]
        nearby = np.concatenate([midpoints, np.nextafter(midpoints, np.float32(np.inf))])
        batch = Batch()
        batch.add("Cast", halves, to=onnx_type(np.float32), expected=singles)
        batch.add("Cast", nearby, to=onnx_type(dtype), expected=nearby.astype(dtype))
        batch.check(ISAS, tolerance=0)


@pytest.mark.parametrize("dtype", [np.float64, np.int32, np.int64, np.bool_])
def test_long_rows_of_other_types(dtype):
    functions = {"And": np.logical_and, "Or": np.logical_or, "Xor": np.logical_xor}
    if dtype is not np.bool_:
        functions = {name: NUMPY_BINARY[name] for name in ("Add", "Sub", "Mul", "Equal", "Greater")}
    batch, full = Batch(), random_array((2, 3, 67), dtype)
    for shape in [(2, 3, 67), (67,), (2, 1, 1), ()]:
        other = random_array(shape, dtype, seed=1)
        for name, function in functions.items():
            batch.add(name, full, other, expected=function(full, other))
            batch.add(name, other, full, expected=function(other, full))
    batch.check(ISAS, 0)


def test_the_error_of_the_circular_and_hyperbolic_functions():
    near = np.geomspace(1e-30, 1, 2000)
    ranges = [near, 1 - near, 1 + near, 1 / near, np.linspace(0, 3, 6001), np.linspace(3, 90, 2001)]
    x = np.concatenate([*ranges, [89.4, 3e38], SPECIAL])
    x = np.concatenate([x, -x]).astype(np.float32)
    batch, functions = Batch(), {"Tan": np.tan, "Sinh": np.sinh, "Cosh": np.cosh}
    for name in "sin", "cos", "tan", "sinh", "cosh", "tanh":
        functions[f"A{name}"] = getattr(np, f"arc{name}")
    for name in functions:
        batch.add(name, x)
    with np.errstate(all="ignore"):
        expected = [
            function(x.astype(np.float64)).astype(np.float32) for function in functions.values()
        ]
    for isa in ISAS:
        np.testing.assert_allclose(run(batch.model(), batch.inputs, isa=isa), expected, 5e-7)


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.uint64])
def test_division_on_both_sides_of_what_float64_divides(dtype):
    """Quotients just below a whole number are the ones that rounding could spoil."""
    batch, signs = Batch(), [1] if dtype is np.uint64 else [1, -1]
    for bits in (8, 31) if dtype is np.int32 else (8, 50, 51, 54):
        top = 2**bits - 1
        pairs = [(top // b * b - less, b) for b in (1, 3, 7, top // 3, top) for less in (0, 1)]
        a, b = np.array([(x * i, y * j) for x, y in pairs for i in signs for j in signs], dtype).T
        batch.add("Div", a, b, expected=(a - np.fmod(a, b)) // b)
        batch.add("Mod", a, b, expected=a % b)
        batch.add("Mod", a, b, fmod=1, expected=np.fmod(a, b))
    batch.check(ISAS)


def test_kernels_of_their_own_type_beyond_one_vector():
    x, batch = np.resize(np.float32(SPECIAL), 77), Batch()
    for positive, negative in (0, 0), (0, 1), (1, 0), (1, 1):
        expected = np.isinf(x) & np.where(x > 0, bool(positive), bool(negative))
        batch.add("IsInf", x, detect_positive=positive, detect_negative=negative, expected=expected)
    batch.add("Cast", x, to=11, expected=x.astype(np.float64))
    for edge in 2**31 - 1, 2**31, -(2**31), -(2**31) - 1, 2**62 + 2**38 + 1:
        counts = np.append(edge, random_array((76,), np.int64))
        batch.add("Cast", counts, to=1, expected=counts.astype(np.float32))
    a, b = (random_array((77,), np.int32, seed) for seed in (0, 1))
    for name, expected in ("And", a & b), ("Or", a | b), ("Xor", a ^ b):
        batch.add(f"Bitwise{name}", a, b, expected=expected)
    batch.add("BitwiseNot", a, expected=~a)
    batch.check(ISAS, tolerance=0)
