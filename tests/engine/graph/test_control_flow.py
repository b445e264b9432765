"""If, Loop and Scan."""

import errno

import numpy as np
import pytest

from tests.engine.graph.driver import Engine, ints, subgraph
from tests.support import assert_close, graph_model, node, random_array, reference

COUNTER = {"i": (np.int64, []), "go": (np.bool_, [])}


def expect_each(model, requests, *options):
    """Unplanned, then planned, when nothing may be allocated."""
    with Engine(model, *options) as engine:
        for planned in (False, True):
            for inputs in requests:
                assert_close(engine.run(inputs), reference(model, inputs))
                assert not planned or engine.last["allocations"] == 0
            engine.replan()


def branches(condition, outputs, then_nodes, then_outputs, else_nodes, else_outputs):
    return node(
        "If",
        condition,
        outputs,
        then_branch=subgraph(then_nodes, {}, then_outputs),
        else_branch=subgraph(else_nodes, {}, else_outputs),
    )


def test_branches_of_different_shapes_that_read_outer_values():
    nodes = [
        node("Exp", "x", "a"),
        node("Neg", "x", "b"),
        branches(
            "c",
            "chosen",
            [node("Concat", "a b", "both", axis=0), node("Tanh", "both", "t")],
            "t",
            [node("Identity", "b", "e")],
            "e",
        ),
        node("Abs", "chosen", "y"),
    ]
    x = random_array((2, 3))
    model = graph_model(nodes, {"x": x, "c": np.bool_(True)}, "y")
    expect_each(model, [{"x": x, "c": np.bool_(c)} for c in (True, True, False, True, False)])


def test_a_branch_that_the_plan_lacks_takes_memory_only_the_first_time():
    taken = [node("Transpose", "x", "a"), node("Add", "a x", "b"), node("Transpose", "b", "t")]
    nodes = [
        branches("c", "chosen", taken, "t", [node("ReduceSum", "x", "e")], "e"),
        node("Softmax", "chosen", "rows"),
        node("Softmax", "rows", "columns", axis=0),
        node("ReduceMax", "columns", "y"),
    ]
    inputs = {"x": random_array((600, 600)), "c": np.bool_(True)}
    model = graph_model(nodes, inputs, "y", dynamic=True)
    with Engine(model) as engine:
        engine.run(inputs | {"c": np.bool_(False)})
        engine.replan()
        for is_first in True, False, False:
            assert_close(engine.run(inputs), reference(model, inputs))
            assert (engine.last["allocations"] > 0) == is_first


@pytest.mark.parametrize(
    ("fault", "code"),
    [(node("MatMul", "x x", "e"), errno.EINVAL), (node("Gather", "w far", "e"), errno.EDOM)],
    ids=["shapes", "index"],
)
def test_a_faulty_branch_fails_only_when_taken(fault, code):
    nodes = [branches("c", "y", [node("Neg", "x", "t")], "t", [fault], "e")]
    x = random_array((2, 3))
    constants = {"w": random_array((2, 3)), "far": ints(7)}
    model = graph_model(nodes, {"x": x, "c": np.bool_(True)}, "y", constants)
    with Engine(model) as engine:
        for _ in range(2):
            assert_close(engine.run({"x": x, "c": np.bool_(True)}), [-x])
            assert engine.attempt({"x": x, "c": np.bool_(False)})["status"] == -code


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_condition_on_shapes(dynamic):
    inner = branches("wide", "t", [node("Exp", "x", "tt")], "tt", [node("Abs", "x", "te")], "te")
    nodes = [
        node("Size", "x", "size"),
        node("Greater", "size four", "wide"),
        branches("wide", "y", [inner], "t", [node("Neg", "x", "e")], "e"),
    ]
    x = random_array((2, 3))
    model = graph_model(nodes, {"x": x}, "y", {"four": np.int64(4)}, dynamic=dynamic)
    expect_each(model, [{"x": x}] + [{"x": random_array((1, 3))}, {"x": x}] * dynamic)


def test_a_loop_that_swaps_stacks_and_reads_outer_values():
    body = subgraph(
        [
            node("Identity", "go", "again"),
            node("Add", "p outer", "sum"),
            node("Tanh", "sum", "next"),
            node("Identity", "q", "moved"),
            node("Identity", "p", "kept"),
            node("Identity", "i", "index"),
        ],
        COUNTER | {"p": (np.float32, [3]), "q": (np.float32, [3]), "r": (np.float32, [3])},
        "again moved next kept sum index",
    )
    nodes = [
        node("Exp", "x", "outer"),
        node("Neg", "x", "second"),
        node("Loop", "n yes x second x", "a b c stack indices", body=body),
        node("Abs", "stack", "y"),
    ]
    x = random_array((3,))
    model = graph_model(nodes, {"x": x, "n": np.int64(1)}, "a b c y indices", {"yes": np.True_})
    expect_each(model, [{"x": x, "n": np.int64(n)} for n in (1, 5, 0, 70, 2, 2)])


def test_a_loop_whose_carried_value_grows_until_a_condition():
    body = subgraph(
        [
            node("Concat", "v x", "longer", axis=0),
            node("Size", "longer", "size"),
            node("Less", "size limit", "again"),
        ],
        COUNTER | {"v": (np.float32, ["n"])},
        "again longer",
    )
    nodes = [node("Loop", ["", "yes", "x"], "grown", body=body), node("Neg", "grown", "y")]
    x = random_array((3,))
    model = graph_model(nodes, {"x": x, "limit": np.int64(1)}, "y", {"yes": np.True_})
    expect_each(model, [{"x": x, "limit": np.int64(limit)} for limit in (1, 100, 10, 10)])


def nested_loops():
    inner = subgraph(
        [node("Identity", "go2", "again2"), node("Add", "u x", "u2")],
        {"j": (np.int64, []), "go2": (np.bool_, []), "u": (np.float32, [2])},
        "again2 u2",
    )
    outer = subgraph(
        [node("Identity", "go", "again"), node("Loop", "n yes v", "v2", body=inner)],
        COUNTER | {"v": (np.float32, [2])},
        "again v2",
    )
    inputs = {"x": random_array((2,)), "n": np.int64(3)}
    return graph_model([node("Loop", "n yes x", "y", body=outer)], inputs, "y", {"yes": np.True_})


def test_the_loop_limit_covers_nested_loops_and_starts_anew_for_each_request():
    model, x = nested_loops(), random_array((2,))
    expect_each(model, [{"x": x, "n": np.int64(3)}] * 3, "loop-limit", "12")
    with Engine(model, "loop-limit", "11") as engine:
        answer = engine.attempt({"x": x, "n": np.int64(3)})
        assert answer["status"] == -errno.EDOM
        assert "loop-limit" in answer["message"]
        assert_close(engine.run({"x": x, "n": np.int64(2)}), [5 * x])


def test_slices_that_change_their_shape_are_refused():
    body = subgraph(
        [node("Identity", "go", "again"), node("Range", "zero i one", "row")], COUNTER, "again row"
    )
    constants = {"yes": np.True_, "zero": np.int64(0), "one": np.int64(1)}
    model = graph_model([node("Loop", "n yes", "y", body=body)], {"n": np.int64(3)}, "y", constants)
    with Engine(model) as engine:
        assert engine.attempt({"n": np.int64(3)})["status"] == -errno.EDOM


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"scan_input_directions": [1, 0], "scan_output_directions": [0, 1]},
        {"scan_input_axes": [1, -1], "scan_output_axes": [-1, 0], "scan_input_directions": [0, 1]},
    ],
)
def test_scan(attributes, dynamic):
    body = subgraph(
        [node("Mul", "a b", "product"), node("Add", "s product", "t"), node("Neg", "s", "old")],
        dict.fromkeys("sab", (np.float32, None)),
        "t product old",
    )
    nodes = [node("Scan", "first p q", "last y z", body=body, num_scan_inputs=2, **attributes)]

    def request(size):
        square = (size, size)
        first = random_array((size,))
        return {"first": first, "p": random_array(square), "q": random_array(square, seed=1)}

    model = graph_model(nodes, request(4), "last y z", dynamic=dynamic)
    expect_each(model, [request(size) for size in ((4, 2, 5, 5) if dynamic else (4,))])
