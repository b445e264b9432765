"""Random element-wise graphs and random sequences of movements, which the rewrites fuse."""

import math
import random

import numpy as np
import pytest
from batches import Batch, ints
from onnx import TensorProto

from tests.support import ISAS, Constant, random_array

UNARY = ["Neg", "Abs", "Relu", "Tanh", "Sigmoid", "Softsign", "Sin"]
BINARY = ["Add", "Sub", "Mul", "Min", "Max"]


def add_random_formula(batch, choices, shape):
    def leaf():
        kept = tuple(size if choices.random() < 0.7 else 1 for size in shape)
        seed = choices.randrange(1000)
        if choices.random() < 0.2:
            values = random_array(kept, choices.choice([bool, np.int8, np.int32, np.int64]), seed)
            return batch.step("Tanh", batch.step("Cast", values, to=TensorProto.FLOAT))
        values = random_array(kept[choices.randrange(2) :], seed=seed)
        return Constant(values) if choices.random() < 0.5 else values

    results = [batch.step("Neg", random_array(shape))]
    for _ in range(choices.randrange(2, 30)):
        last, other = results[-1], choices.choice([leaf(), choices.choice(results)])
        kind = choices.random()
        if kind < 0.3:
            results.append(batch.step(choices.choice(UNARY), last))
        elif kind < 0.85:
            results.append(batch.step(choices.choice(BINARY), *choices.sample([last, other], 2)))
        else:
            is_less = batch.step("Less", random_array(shape, seed=1), random_array(shape[-1:]))
            test = batch.step("Xor", is_less, random_array(shape[-1:], bool))
            results.append(batch.step("Where", test, last, other))
    batch.add("Abs", choices.choice(results))
    batch.add("Tanh", results[-1])
    batch.add("Not", batch.step("IsNaN", batch.step("Sqrt", random_array(shape))))


@pytest.mark.parametrize("shape", [(1, 5), (9, 33), (2, 3, 4, 5), (2, 4500), (3, 170, 11)])
def test_random_formulas(shape):
    choices = random.Random(math.prod(shape))
    batch = Batch()
    for _ in range(8):
        add_random_formula(batch, choices, shape)
    batch.check(ISAS, tolerance=1e-4)


def random_factors(choices, total):
    factors = [1] * choices.randrange(1, 5)
    for prime in 2, 3, 5, 7:
        while total % prime == 0:
            factors[choices.randrange(len(factors))] *= prime
            total //= prime
    factors[0] *= total
    return factors


def add_random_movement(batch, choices, value, shape):
    """Returns the result's name and shape."""
    axis = choices.randrange(len(shape))
    size, before, after = shape[axis], shape[:axis], shape[axis + 1 :]
    kind = choices.choice(["Transpose", "Transpose", "Reshape", "Slice", "Gather", "Tile"])
    if kind == "Transpose":
        order = choices.sample(range(len(shape)), len(shape))
        return batch.step(kind, value, perm=order), [shape[i] for i in order]
    if kind == "Reshape":
        shape = random_factors(choices, math.prod(shape))
        return batch.step(kind, value, ints(*shape)), shape
    if kind == "Tile":
        repeats = [1] * len(before) + [2] + [1] * len(after)
        return batch.step(kind, value, ints(*repeats)), [*before, 2 * size, *after]
    start, step = choices.randrange(size), choices.choice([1, 1, 2, -1])
    picked = range(size)[start::step]
    if kind == "Gather":
        value = batch.step(kind, value, ints(*picked), axis=axis)
    else:
        value = batch.step(kind, value, ints(start), ints(step * 9999), ints(axis), ints(step))
    return value, [*before, len(picked), *after]


@pytest.mark.parametrize("seed", range(4))
def test_random_movements(seed):
    choices = random.Random(seed)
    x = np.arange(720, dtype=np.float32).reshape(4, 6, 5, 6)
    batch = Batch()
    for _ in range(150):
        value, shape = x, list(x.shape)
        for _ in range(choices.randrange(2, 7)):
            value, shape = add_random_movement(batch, choices, value, shape)
        batch.add("Neg", value)
    batch.check(tolerance=0)


def test_movements_that_cancel():
    x = random_array((4, 4, 4))
    batch = Batch()
    turned = batch.step("Transpose", x, perm=[1, 2, 0])
    batch.add("Transpose", turned, perm=[2, 0, 1])
    batch.add("Transpose", batch.step("Transpose", x, perm=[1, 2, 0]), perm=[1, 2, 0])
    batch.add("Reshape", batch.step("Flatten", turned), ints(4, 4, 4))
    batch.add("Squeeze", batch.step("Unsqueeze", batch.step("Identity", x), ints(1)), ints(1))
    batch.add("Slice", x, ints(0), ints(9))
    batch.add("Cast", x, to=TensorProto.FLOAT)
    batch.check(tolerance=0)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_products_with_one_hot_rows(dtype):
    index = np.array([[0, 4, 5], [-1, -7, 2]], dtype)[..., None]
    weights = random_array((5, 19))
    weights[2, 3] = np.inf
    batch = Batch()
    for classes in [0, 1, 2, 3, 4], [0, 1, 2, 4, 4]:
        for order in 1, -1:
            is_hot = batch.step("Equal", *[index, Constant(np.array(classes, dtype))][::order])
            rows = batch.step("Cast", is_hot, to=TensorProto.FLOAT)
            batch.add("MatMul", rows, Constant(weights))
    batch.check()


def test_reductions_of_squares():
    x, other = random_array((5, 37)), random_array((5, 37), seed=1)
    batch = Batch()
    for name in "ReduceSum", "ReduceMean":
        batch.add(name, batch.step("Mul", x, x), ints(1), keepdims=0)
        batch.add(name, batch.step("Mul", x, other), ints(1))
        for exponent in 2, 3, [[[2]]]:
            batch.add(name, batch.step("Pow", other, Constant(np.array(exponent, np.float32))))
    batch.check()


def test_shapes_that_are_known_in_part():
    x = random_array((3, 4, 6))
    batch = Batch()
    rows = batch.step("Cast", batch.step("Shape", x, end=1), to=TensorProto.INT32)
    for rest in [24], [2, -1], [0, 6]:
        joined = batch.step("Concat", rows, Constant(np.array(rest, np.int32)), axis=0)
        reshaped = batch.add("Reshape", x, batch.step("Cast", joined, to=TensorProto.INT64))
        for end in 2, 2**62, 2**63 - 1:
            batch.add("Slice", reshaped, ints(0, 0), ints(end, 24))
    target = batch.step("Concat", batch.step("Shape", x, end=1), ints(1, 5), axis=0)
    batch.add("Shape", batch.add("Expand", Constant(random_array((2, 1))), target))
    batch.add("ConstantOfShape", target)
    batch.check()


def test_centering_and_scaling_keep_their_bits_in_one_pass():
    x, batch = random_array((3, 70)), Batch()
    for seed, shape in enumerate([(3, 1), (), (70,)]):
        mean, factor = (random_array(shape, seed=2 * seed + i) for i in (1, 2))
        batch.add("Mul", batch.step("Sub", x, mean), factor, expected=(x - mean) * factor)
        centered = batch.step("Sub", x, factor)
        scaled = batch.step("Mul", centered, mean)
        batch.add("Add", scaled, centered, expected=(x - factor) * mean + (x - factor))
    batch.check(ISAS, tolerance=0)
