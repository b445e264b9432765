"""Reductions, ArgMax, ArgMin, TopK and the cumulative operators."""

import itertools

import numpy as np
import pytest
from batches import FLOATS, NUMBERS, Batch, ints

from tests.support import ISAS, Constant, node_model, random_array, refusal

REDUCTIONS = ["Sum", "Mean", "L1", "L2", "SumSquare", "Prod", "Min", "Max", "LogSum", "LogSumExp"]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_set_of_axes(dtype):
    x = random_array((3, 2, 1, 5, 19), dtype)
    batch = Batch()
    for count in range(1, 6):
        for axes in itertools.combinations(range(5), count):
            for name in "ReduceMean", "ReduceMax":
                batch.add(name, x, ints(*axes), keepdims=count % 2)
    batch.check(ISAS)


@pytest.mark.parametrize(("opset", "dtype"), [(9, np.float32), (18, np.float32), (18, np.float64)])
def test_every_reduction_around_the_vector_widths(opset, dtype):
    batch = Batch(opset)
    for length in 1, 3, 16, 17, 64, 83, 300:
        x = 1 + random_array((19, length), dtype) / 16
        for name, axis in itertools.product(REDUCTIONS, [0, 1]):
            if opset == 9:
                batch.add("Reduce" + name, x, axes=[axis])
            else:
                batch.add("Reduce" + name, x, ints(axis))
    batch.add("ReduceSum", np.array(2, np.float32))
    batch.check(ISAS)


@pytest.mark.parametrize("dtype", NUMBERS)
def test_each_type(dtype):
    x = random_array((4, 300), dtype)
    wide = x.astype(np.float64) if dtype in FLOATS else x
    limits = (-np.inf, np.inf) if dtype in FLOATS else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    empty = x[:, :0]
    batch = Batch(26)
    for axis in 0, 1:
        reduced = {"axis": axis, "keepdims": True}
        batch.add("ReduceSum", x, ints(axis), expected=wide.sum(**reduced).astype(dtype))
        batch.add("ReduceMin", x, ints(axis), expected=wide.min(**reduced).astype(dtype))
        batch.add("ArgMax", x, axis=axis, expected=wide.argmax(**reduced))
        batch.add("ArgMin", x, axis=axis, expected=wide.argmin(**reduced))
        last = x.shape[axis] - 1 - np.flip(wide, axis).argmax(**reduced)
        batch.add("ArgMax", x, axis=axis, select_last_index=1, expected=last)
        batch.add("CumSum", x, Constant(np.array(axis)), expected=wide.cumsum(axis).astype(dtype))
    batch.add("CumProd", x, Constant(np.array(0)), expected=wide.cumprod(0).astype(dtype))
    batch.add("ReduceMax", empty, ints(1), expected=np.full((4, 1), limits[0], dtype))
    batch.add("ReduceMin", empty, ints(1), expected=np.full((4, 1), limits[1], dtype))
    batch.add("ReduceProd", empty, ints(1), expected=np.ones((4, 1), dtype))
    batch.add("ReduceSum", empty, ints(0), expected=np.ones((1, 0), dtype))
    batch.add("ReduceSum", x, noop_with_empty_axes=1, expected=x)
    batch.check()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_nan_propagates_from_any_position(dtype):
    x = random_array((70, 70), dtype)
    x[np.arange(0, 70, 3), np.arange(0, 70, 3)] = np.nan
    batch = Batch()
    for axis in 0, 1:
        for name, function in ("ReduceMax", np.max), ("ReduceMin", np.min):
            batch.add(name, x, ints(axis), keepdims=0, expected=function(x, axis))
        for name, function in ("ArgMax", np.argmax), ("ArgMin", np.argmin):
            batch.add(name, x, axis=axis, keepdims=0, expected=function(x, axis))
    batch.check(ISAS)


def test_log_sum_exp_does_not_overflow():
    x = np.array([[1000, 1000], [-np.inf, -np.inf], [np.inf, 0]], np.float32)
    batch = Batch()
    batch.add("ReduceLogSumExp", x, ints(1), keepdims=0, expected=np.logaddexp(*x.T))
    batch.check()


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_top_k_and_cumulative_sums(dtype):
    x = random_array((3, 300, 4), dtype)
    batch = Batch()
    for (axis, k), largest in itertools.product([(0, 3), (1, 1), (1, 37), (1, 0), (-1, 2)], [0, 1]):
        batch.add("TopK", x, ints(k), axis=axis, largest=largest, outputs=2)
    for axis, exclusive, reverse in itertools.product([0, 1, -1], [0, 1], [0, 1]):
        for values in x, x.reshape(15, 12, 20):
            batch.add("CumSum", values, np.array(axis), exclusive=exclusive, reverse=reverse)
    batch.check()


def test_top_k_by_attribute():
    batch = Batch(9)
    batch.add("TopK", random_array((3, 9)), k=4, outputs=2)
    batch.check()


def test_what_does_not_fit_is_refused():
    x = random_array((2, 3))
    assert "up to 3" in refusal(*node_model("TopK", [x, ints(4)], outputs=2))
    assert "axis 2" in refusal(*node_model("ReduceSum", [x, ints(2)]))
    assert "no element" in refusal(*node_model("ArgMax", [x[:0]]))


@pytest.mark.parametrize("dtype", [np.float64, np.int32, np.int64])
def test_rows_of_other_types_around_the_vector_widths(dtype):
    batch = Batch()
    for length in 2, 7, 16, 33, 70:
        x = random_array((2, 3, length), dtype)
        x[0, 0], x[0, 1] = -abs(x[0, 0]) - 1, abs(x[0, 1]) + 1
        for name, function in ("Sum", np.sum), ("Min", np.min), ("Max", np.max):
            expected = function(x, -1).astype(dtype)
            batch.add(f"Reduce{name}", x, ints(-1), keepdims=0, expected=expected)
    batch.check(ISAS)


def test_extremes_of_columns_with_ties_infinities_and_nan():
    batch = Batch()
    for width in 2, 9, 261:
        x = np.round(random_array((2, 11, width)))
        x[0, :, 0], x[1, :, 0], x[1, [3, 8], -1] = -np.inf, np.inf, np.nan
        for name, function in ("ArgMax", np.argmax), ("ArgMin", np.argmin):
            batch.add(name, x, axis=1, keepdims=0, expected=function(x, 1))
            last = 10 - function(x[:, ::-1], 1)
            batch.add(name, x, axis=1, keepdims=0, select_last_index=1, expected=last)
        for axis, values in itertools.product([1, 2], [x, x.astype(np.float16)]):
            hot = np.indices(x.shape)[axis] == x.argmax(axis, keepdims=True)
            batch.add("Hardmax", values, axis=axis, expected=hot.astype(values.dtype))
    batch.check(ISAS)


@pytest.mark.parametrize("largest", [0, 1])
def test_top_k_takes_the_first_of_equals_and_nan_as_the_greatest(largest):
    x = np.round(2 * random_array((5, 300)))
    x[1, [0, 7, 280]], x[2], x[3, ::2], x[4, :9] = np.nan, np.nan, np.inf, -np.inf
    keys = np.nan_to_num(x, nan=99, posinf=98, neginf=-98)
    order, batch = np.argsort(-keys if largest else keys, kind="stable"), Batch()
    for k in 1, 6, 290:
        values, indices = batch.step("TopK", x, ints(k), largest=largest, outputs=2)
        batch.add("Identity", values, expected=np.take_along_axis(x, order[:, :k], 1))
        batch.add("Identity", indices, expected=order[:, :k])
    batch.check()


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16, np.int32, np.int64])
def test_running_totals_down_many_columns(dtype):
    x, batch = random_array((2, 5, 261), dtype), Batch(26)
    kinds = ("CumSum", np.cumsum, 0), ("CumProd", np.cumprod, 1)
    for (name, function, start), exclusive, step in itertools.product(kinds, [0, 1], [1, -1]):
        terms = np.pad(x[:, ::step], [(0, 0), (exclusive, 0), (0, 0)], constant_values=start)
        expected = function(terms, 1)[:, :5][:, ::step].astype(dtype)
        given = {"exclusive": exclusive, "reverse": int(step < 0)}
        batch.add(name, x, Constant(np.array(1)), expected=expected, **given)
    batch.check(ISAS)
