"""Shape and movement operators."""

import itertools

import numpy as np
import pytest
from batches import Batch, ints

from tests.support import ISAS, Constant, node_model, random_array, refusal

# One type of each size.
SIZES = [np.float32, np.uint8, np.float16, np.int64]
LARGEST = np.iinfo(np.int64).max


def isas_for(dtype):
    return ISAS if dtype in (np.float32, np.uint8) else ISAS[-1:]


@pytest.mark.parametrize("dtype", SIZES)
def test_transpose(dtype):
    batch = Batch()
    for shape in (3, 17, 1, 35), (2, 0, 3):
        x = random_array(shape, dtype)
        for order in itertools.permutations(range(len(shape))):
            batch.add("Transpose", x, perm=order)
    for shape in (), (5,), (4, 4), (8, 8), (7, 9), (16, 32), (15, 49), (2, 70), (70, 3), (2,) * 8:
        batch.add("Transpose", random_array(shape, dtype))
    batch.check(isas_for(dtype))


@pytest.mark.parametrize("dtype", SIZES)
def test_runs_of_every_length(dtype):
    x = random_array((3, 2100), dtype)
    batch = Batch()
    for length in [*range(1, 20), 31, 32, 33, 63, 64, 65, 129, 2049]:
        batch.add("Slice", x, ints(1), ints(1 + length), ints(1))
    batch.check(isas_for(dtype))


def test_slice_bounds():
    x = random_array((3, 7, 2))
    bounds = [-LARGEST - 1, -8, -3, 0, 2, 7, 100]
    batch = Batch()
    for start, end, step in itertools.product(bounds, bounds, [1, 3, -1, -2]):
        batch.add("Slice", x, ints(start), ints(end), ints(-2), ints(step))
    batch.add("Slice", x, np.array([1, 5]), np.array([3, 0]), None, np.array([1, -2]))
    batch.add("Slice", random_array((0, 3)), ints(-1), ints(-9), ints(0), ints(-1))
    batch.check()


def test_slice_by_the_largest_steps():
    x = random_array((3, 7))
    batch = Batch()
    batch.add("Slice", x, ints(2), ints(LARGEST), ints(1), ints(LARGEST), expected=x[:, 2:3])
    batch.add("Slice", x, ints(2), ints(-9), ints(0), ints(-LARGEST - 1), expected=x[2:])
    batch.check()


@pytest.mark.parametrize("dtype", SIZES)
def test_joining_splitting_and_repeating(dtype):
    x = random_array((6, 6, 6), dtype)
    batch = Batch()
    for axis in 0, 1, -1:
        parts = batch.add("Split", x, ints(1, 0, 5), axis=axis, outputs=3)
        batch.add("Concat", *reversed(parts), x, axis=axis)
        batch.add("Concat", parts[2], parts[1], axis=axis)
    batch.add("Split", random_array((2, 7), dtype), axis=1, num_outputs=3, outputs=3)
    for shape, target in ((3, 1), (2, 1, 37)), ((), (4, 2)), ((2, 1, 3), (5, 1)), ((1, 3), (0, 1)):
        batch.add("Expand", random_array(shape, dtype), ints(*target))
    if dtype is not np.float16:
        batch.add("Tile", random_array((2, 1, 3), dtype), ints(2, 19, 3))
        batch.add("Tile", random_array((2, 3), dtype), ints(0, 1))
    batch.check(isas_for(dtype))


@pytest.mark.parametrize("opset", [9, 11])
def test_attributes_of_older_opsets(opset):
    x = random_array((2, 1, 6))
    batch = Batch(opset)
    batch.add("Squeeze", x, axes=[1])
    batch.add("Squeeze", x)
    batch.add("Unsqueeze", x, axes=[4, 0])
    batch.add("Split", x, axis=2, split=[2, 4], outputs=2)
    batch.add("Split", x, axis=2, outputs=3)
    batch.add("Flatten", x, axis=3)
    batch.add("Reshape", x, ints(0, -1, 2))
    batch.add("Shape", x)
    batch.add("Size", x)
    image = random_array((2, 8, 4, 6))
    batch.add("DepthToSpace", image, blocksize=2)
    batch.add("SpaceToDepth", image, blocksize=2)
    if opset == 9:
        batch.add("Slice", x, starts=[1, -4], ends=[9, -1], axes=[0, 2])
        batch.add("Slice", x, starts=[1], ends=[2])
        batch.add("Scatter", x, np.array([[[5, 0]]]), random_array((1, 1, 2)), axis=2)
    else:
        batch.add("DepthToSpace", image, blocksize=2, mode="CRD")
    batch.check()


@pytest.mark.parametrize("wrap", [Constant, np.asarray])
@pytest.mark.parametrize("dtype", SIZES)
def test_gather_and_scatter(dtype, wrap):
    x = random_array((5, 6, 7), dtype)
    batch = Batch()
    patterns = [2, -1, [4, 3, 2], [0, 0, 0], [[0, 1, 2], [1, 2, 3]], [0, 1, 3, -2], [0, 1, 3], []]
    for axis, pattern in itertools.product(range(3), patterns):
        batch.add("Gather", x, wrap(np.array(pattern, np.int32)), axis=axis)
    for axis in range(3):
        places = np.argsort(random_array((5, 5, 5)), axis)[:4, :3, :2] - 2
        batch.add("GatherElements", x, wrap(places), axis=axis)
        batch.add("ScatterElements", x, wrap(places), random_array((4, 3, 2), dtype), axis=axis)
    block = np.stack(np.meshgrid([1, 2], [5, 3, 1], range(2, 6), indexing="ij"), -1)
    for tuples in block, block[:, :, 0, :2], np.array([[-1]]), np.array([[0], [1], [4]]):
        batch.add("GatherND", x, wrap(tuples))
        updates = random_array(tuples.shape[:-1] + x.shape[tuples.shape[-1] :], dtype)
        batch.add("ScatterND", x, wrap(tuples), updates)
    batch.add("GatherND", x, wrap(random_array((5, 3, 1), np.int64) % 6), batch_dims=1)
    batch.check()


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_scatter_reductions(dtype):
    x, updates = random_array((4, 300), dtype), random_array((3, 300), dtype)
    batch = Batch()
    for reduction in "add", "mul", "min", "max":
        batch.add("ScatterND", x, Constant(np.array([[1], [3], [1]])), updates, reduction=reduction)
        places = random_array((3, 300), np.int64) % 4
        batch.add("ScatterElements", x, places, updates, reduction=reduction)
    batch.check()


@pytest.mark.parametrize("wrap", [Constant, np.asarray])
@pytest.mark.parametrize("index", [3, -4, LARGEST, -LARGEST - 1])
def test_an_index_out_of_range_fails(index, wrap):
    x, indices, one = random_array((3,)), np.array([index]), random_array((1,))
    for name, operands in [
        ("Gather", [x, wrap(indices)]),
        ("GatherElements", [x, wrap(indices)]),
        ("GatherND", [x, wrap(indices)]),
        ("ScatterElements", [x, wrap(indices), one]),
        ("ScatterND", [x, wrap(indices[None]), one]),
    ]:
        assert f"index {index} is out of range" in refusal(*node_model(name, operands))


def test_generated_and_masked_tensors():
    x = random_array((3, 4, 5))
    batch = Batch()
    for dtype, bounds in [
        (np.int64, (5, -700, -2)),
        (np.int32, (3, 3, 1)),
        (np.int32, (-9, 1801, 7)),
        (np.int16, (3, 1, 1)),
        (np.float32, (0.5, 3, 0.25)),
        (np.float64, (1, -2, -0.7)),
    ]:
        batch.add("Range", *(np.array(bound, dtype) for bound in bounds))
    for value in np.array([1.5], np.float32), np.array([-3]), np.array([True]):
        batch.add("ConstantOfShape", np.array([3, 7]), value=value)
    for k in -9, -1, 0, 2, 9:
        batch.add("EyeLike", x[0], k=k)
        for upper in 0, 1:
            batch.add("Trilu", x, np.array(k), upper=upper)
    for axis in 0, 1, -1:
        indices, values = np.array([[0, -1, 4], [3, -5, 1]]), np.array([2, 7], np.float32)
        batch.add("OneHot", indices, Constant(np.array(4)), values, axis=axis)
        batch.add("Compress", x, np.array([True, False, True]), axis=axis)
    batch.add("Compress", x, np.array([False, False]))
    batch.add("NonZero", np.maximum(x, 0))
    batch.add("NonZero", x * 0)
    batch.add("ReverseSequence", x, np.array([1, 3, 2, 0]))
    batch.add("ReverseSequence", x, np.array([4, 1, 3]), batch_axis=0, time_axis=1)
    batch.check()


@pytest.mark.parametrize(
    ("name", "operands", "attributes", "words"),
    [
        ("Reshape", [ints(5, -1)], {}, "[2, 3] cannot be reshaped to [5, -1]"),
        ("Reshape", [ints(LARGEST, LARGEST)], {}, "cannot be reshaped"),
        ("Squeeze", [ints(0)], {}, "cannot be squeezed"),
        ("Unsqueeze", [ints(*range(7))], {}, "rank 9"),
        ("Transpose", [], {"perm": [0, 0]}, "named twice"),
        ("Slice", [ints(0), ints(1), ints(0), ints(0)], {}, "steps is 0"),
        ("Slice", [ints(0), ints(1), ints(2)], {}, "axis 2"),
        ("Concat", [random_array((3, 3))], {"axis": 1}, "cannot be joined"),
        ("Split", [ints(1, 2)], {"outputs": 2}, "does not split"),
        ("Expand", [ints(LARGEST, 2, 3)], {}, "cannot have the shape"),
        ("Tile", [ints(LARGEST, 1)], {}, "cannot be repeated"),
        ("DepthToSpace", [], {"blocksize": 0}, "no blocks"),
        ("GatherElements", [np.zeros((1, 4), np.int64)], {}, "do not fit"),
        ("GatherND", [np.zeros((1, 3), np.int64)], {}, "do not fit"),
        ("ScatterND", [np.zeros((1, 1), np.int64), random_array((1, 2))], {}, "updates are"),
        ("ReverseSequence", [np.array([1, 2, 3])], {}, "length 3"),
        ("TensorScatter", [random_array((2, 2)), ints(0, 2)], {"axis": 1, "opset": 24}, "index 2"),
    ],
)
def test_what_does_not_fit_is_refused(name, operands, attributes, words):
    model, inputs = node_model(name, [random_array((2, 3)), *operands], **attributes)
    assert words in refusal(model, inputs)


@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.bool_])
def test_more_indices_than_a_block(dtype):
    x, batch = random_array((3, 7, 50), dtype), Batch()
    x[random_array(x.shape) > 0] = 0
    for axis, index_type in (0, np.int32), (1, np.int64), (2, np.int64):
        length = x.shape[axis]
        indices = random_array(x.shape, index_type) % (2 * length) - length
        expected = np.take_along_axis(x, indices, axis)
        batch.add("GatherElements", x, indices, axis=axis, expected=expected)
        batch.add("Gather", x, indices[0], axis=axis, expected=x.take(indices[0], axis))
    for values in x, x.reshape(-1, 1), np.zeros_like(x), x[:0]:
        batch.add("NonZero", values, expected=np.array(values.nonzero()))
    kept = random_array((350,), np.bool_)
    batch.add("Compress", x.reshape(3, -1), kept, axis=1, expected=x.reshape(3, -1)[:, kept])
    batch.add("Range", *np.int64([900, -5, -3]), expected=np.arange(900, -5, -3))
    batch.add("Range", *np.int32([-7, 600, 2]), expected=np.arange(-7, 600, 2, np.int32))
    batch.check()


@pytest.mark.parametrize("dtype", [np.float32, np.int16])
def test_every_other_element_around_the_vector_widths(dtype):
    batch = Batch()
    for length, start in itertools.product([9, 16, 17, 18, 33, 34, 67], [0, 1]):
        x = random_array((3, length, 4 // np.dtype(dtype).itemsize), dtype)
        batch.add("Slice", x, ints(start), ints(length), ints(1), ints(2), expected=x[:, start::2])
    batch.check(ISAS)
