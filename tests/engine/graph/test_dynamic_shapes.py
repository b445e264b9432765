"""Shapes that change from one run to the next, on one instance."""

import errno

import numpy as np
import pytest

from tests.engine.graph.driver import Engine, ints
from tests.support import assert_close, graph_model, node, random_array, reference


@pytest.fixture(scope="module")
def flattening():
    """Shape arithmetic, views, a product and two dynamic outputs."""
    nodes = [
        node("Tanh", "x", "t"),
        node("Shape", "t", "shape"),
        node("Gather", "shape first", "rows"),
        node("Concat", "rows rest", "target", axis=0),
        node("Reshape", "t target", "flat"),
        node("Transpose", "flat", "turned"),
        node("MatMul", "flat turned", "square"),
        node("ConstantOfShape", "rows", "ones", value=np.ones(1, np.float32)),
        node("Add", "square ones", "sum"),
        node("Unsqueeze", "sum first", "y"),
    ]
    constants = {"first": ints(0), "rest": ints(-1)}
    return graph_model(nodes, {"x": random_array((2, 3, 4))}, "y flat", constants, dynamic=True)


def expect(engine, model, inputs):
    assert_close(engine.run(inputs), reference(model, inputs))


def test_more_shapes_than_are_cached(flattening):
    shapes = [(1 + i % 5, 1 + i % 3, 2 + i % 4) for i in range(30)]
    with Engine(flattening) as engine:
        for index, shape in enumerate(shapes + shapes[::-1]):
            expect(engine, flattening, {"x": random_array(shape, seed=index)})
            if index % 7 == 0:
                engine.replan()


def test_a_run_that_outgrows_the_plan_is_counted_and_then_planned_for(flattening):
    small, large = {"x": random_array((2, 2, 2))}, {"x": random_array((40, 9, 9))}
    with Engine(flattening) as engine:
        expect(engine, flattening, small)
        assert engine.replan()
        expect(engine, flattening, small)
        before = engine.last
        assert before["allocations"] == 0
        assert not engine.replan()

        expect(engine, flattening, large)
        assert engine.last["overflows"] == before["overflows"] + 1
        expect(engine, flattening, small)
        assert engine.replan()
        for inputs in (large, small, large, {"x": random_array((7, 3, 5))}):
            expect(engine, flattening, inputs)
            assert engine.last["allocations"] == 0
        assert engine.last["overflows"] == before["overflows"] + 1
        assert engine.last["arena_bytes"] > before["arena_bytes"]


def test_a_little_temporary_memory_is_kept_until_the_next_plan(flattening):
    """Each larger shape replaces memory that the frames of the others point into."""
    shapes = [(3, 2, 2), (20, 4, 4), (40, 9, 9)]
    with Engine(flattening, "arena-limit", "16MiB") as engine:
        for count in range(1, len(shapes) + 1):
            expect(engine, flattening, {"x": random_array(shapes[count - 1])})
            for shape in shapes[:count] * 2:
                expect(engine, flattening, {"x": random_array(shape, seed=count)})
                assert engine.last["allocations"] == 0
        for _ in range(2):
            expect(engine, flattening, {"x": random_array((400, 20, 20))})
            assert engine.last["allocations"] > 0
        assert engine.replan()


def test_outputs_without_room_give_their_shapes(flattening):
    inputs = {"x": random_array((6, 2, 5))}
    with Engine(flattening) as engine:
        for _ in range(2):
            answer = engine.attempt(inputs, room=16)
            assert answer["status"] == -errno.EMSGSIZE
            assert answer["shapes"] == ["[1, 6, 6]", "[6, 10]"]
            engine.replan()
            expect(engine, flattening, inputs)


def test_empty_tensors():
    nodes = [node("Neg", "x", "n"), node("Concat", "n x", "c", axis=0), node("Exp", "c", "y")]
    model = graph_model(nodes, {"x": random_array((2, 3))}, "y", dynamic=True)
    with Engine(model) as engine:
        for rows in (0, 2, 0, 1):
            expect(engine, model, {"x": random_array((rows, 3))})


def test_shapes_that_do_not_fit_fail_that_run_alone():
    good = {"a": random_array((2, 3)), "b": random_array((3, 4))}
    nodes = [node("Relu", "a", "r"), node("MatMul", "r b", "y", name="product")]
    model = graph_model(nodes, good, "y", dynamic=True)
    with Engine(model) as engine:
        for _ in range(2):
            answer = engine.attempt(good | {"b": random_array((5, 4))})
            assert answer["status"] == -errno.EINVAL
            assert 'MatMul node "product"' in answer["message"]
            expect(engine, model, good)


def test_values_that_decide_shapes():
    nodes = [
        node("Slice", "x start end", "part"),
        node("Exp", "part", "grown"),
        node("Shape", "grown", "shape"),
        node("Expand", "one shape", "ones"),
        node("Add", "grown ones", "y"),
    ]
    inputs = {"x": random_array((9, 2)), "start": ints(0), "end": ints(9)}
    model = graph_model(nodes, inputs, "y", {"one": np.float32(1)})
    with Engine(model) as engine:
        engine.run(inputs)
        engine.replan()
        for start, end in [(0, 4), (0, 4), (1, 5), (1, 5), (2, 9), (3, 3), (0, 4)]:
            expect(engine, model, inputs | {"start": ints(start), "end": ints(end)})
            assert engine.last["allocations"] == 0


def test_a_bad_deciding_value_is_not_remembered():
    inputs = {"x": random_array((6,)), "shape": ints(2, 3)}
    model = graph_model([node("Reshape", "x shape", "r"), node("Neg", "r", "y")], inputs, "y")
    with Engine(model) as engine:
        for shape in (ints(2, 3), ints(3, 2), ints(3, 2)):
            for _ in range(2):
                assert engine.attempt(inputs | {"shape": ints(4, 4)})["status"] < 0
            expect(engine, model, inputs | {"shape": shape})


def test_a_huge_shape_fails_and_leaves_the_plan_alone():
    nodes = [node("ConstantOfShape", "shape", "zeros"), node("ReduceSum", "zeros", "y")]
    model = graph_model(nodes, {"shape": ints(2, 2)}, "y")
    with Engine(model) as engine:
        assert engine.attempt({"shape": ints(1 << 20, 1 << 20)})["status"] == -errno.EDOM
        engine.replan()
        expect(engine, model, {"shape": ints(2, 2)})
        assert engine.last["arena_bytes"] < 4096


def test_outputs_that_are_inputs_constants_or_repeated():
    nodes = [
        node("Identity", "x", "same"),
        node("Neg", "w", "constant"),
        node("Exp", "x", "a"),
        node("Exp", "x", "b"),
        node("Shape", "x", "shape"),
    ]
    inputs = {"x": random_array((2, 3))}
    for dynamic in (False, True):
        model = graph_model(
            nodes, inputs, "same constant a b shape", {"w": random_array((4,))}, dynamic=dynamic
        )
        with Engine(model) as engine:
            for seed in range(3):
                expect(engine, model, {"x": random_array((2, 3), seed=seed)})
