"""The option `threads`, embedded and served."""

import contextlib
import os
import re
import time
from pathlib import Path

import numpy as np
import onnx
import pytest

import ringside
from bench import workloads
from tests.support import graph_model, node, random_array
from tests.support.compare import assert_close, reference

CPUS = sorted(os.sched_getaffinity(0))
PATIENCE = 20

pytestmark = pytest.mark.skipif(len(CPUS) < 2, reason="a helper needs a second CPU")


def helpers(pid="self"):
    found = []
    for task in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(OSError):  # the thread has ended
            if (task / "comm").read_text() == "rs-helper\n":
                found.append(task)
    return found


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def sleeps(task):
    return "S (sleeping)" in (task / "status").read_text()


def times_slept(task):
    return re.search(r"^voluntary_ctxt_switches:.*", (task / "status").read_text(), re.MULTILINE)[0]


def bits(outputs):
    return [each.tobytes() for each in outputs.values()]


def single(op_type, inputs, weights, then=None, **attributes):
    """One node, whose first operands are inputs and whose others are weights."""
    feed = {f"x{i}": random_array(shape, seed=i) for i, shape in enumerate(inputs)}
    constants = {f"w{i}": random_array(shape, seed=9 + i) / 16 for i, shape in enumerate(weights)}
    nodes = [node(op_type, [*feed, *constants], ["z" if then else "y"], **attributes)]
    nodes += [node(then, ["z"], ["y"])] if then else []
    return graph_model(nodes, feed, ["y"], constants, opset=23), feed


def residual(side, channels, height=None):
    """Three convolutions in a row, which makes them worth having their channels last."""
    feed = {"x": random_array([1, channels, height or side, side])}
    weights = {f"w{i}": random_array([channels, channels, 3, 3], seed=i) / 32 for i in range(3)}
    nodes = [
        node("Conv", ["x", "w0"], ["a"], pads=[1] * 4),
        node("Conv", ["a", "w1"], ["b"], pads=[1] * 4),
        node("Add", ["a", "b"], ["c"]),
        node("Elu", ["c"], ["d"]),
        node("Conv", ["d", "w2"], ["y"], pads=[1] * 4, strides=[2, 2]),
    ]
    return graph_model(nodes, feed, ["y"], weights), feed


PADS = {"pads": [1] * 4}
CASES = {
    "vector": lambda: single("Gemm", [[1, 300]], [[300, 259], [259]], "Elu"),
    "columns": lambda: single("Gemm", [[7, 100]], [[100, 322], [322]], "Tanh"),
    "rows": lambda: single("Gemm", [[115, 70]], [[70, 50], [50]], "Relu"),
    "few columns": lambda: single("MatMul", [[1003, 100]], [[100, 3]]),
    "two inputs": lambda: single("MatMul", [[9, 200], [200, 139]], []),
    "transposed": lambda: single("Gemm", [[2, 200], [203, 200]], [], transB=1),
    "batch": lambda: single("MatMul", [[3, 2, 40, 50], [2, 50, 30]], []),
    "lstm": lambda: single("LSTM", [[9, 2, 40]], [[1, 400, 40], [1, 400, 100]], hidden_size=100),
    "gru": lambda: single("GRU", [[5, 1, 30]], [[1, 600, 30], [1, 600, 200]], hidden_size=200),
    "heads": lambda: single("Attention", [[3, 3, 20, 16]] * 3 + [[20, 20]], []),
    "queries": lambda: single("Attention", [[1, 1, 75, 16]] * 3, [], is_causal=1),
    "one query": lambda: single("Attention", [[1, 8, 1, 32], *[[1, 2, 90, 32]] * 2], []),
    "planes": lambda: single("Conv", [[1, 3, 30, 30]], [[75, 3, 3, 3], [75]], "Elu", **PADS),
    "groups": lambda: single("Conv", [[1, 12, 40, 40]], [[18, 2, 3, 3], [18]], group=6, **PADS),
    "depthwise": lambda: single("Conv", [[1, 21, 40, 40]], [[21, 1, 3, 3], [21]], group=21),
    "images": lambda: single("Conv", [[6, 4, 20, 20]], [[8, 4, 3, 3], [8]], **PADS),
    "phases": lambda: single("ConvTranspose", [[1, 32, 12, 12]], [[32, 64, 4, 4]], strides=[2, 2]),
    "one step": lambda: single("Sub", [[3, 170, 101], [3, 1, 101]], []),
    "chain": lambda: single("Mul", [[70, 1003]], [[1003]], "Tanh"),
    "bands": lambda: residual(60, 32, height=45),
    "one row": lambda: residual(900, 32, height=1),
    "channels": lambda: residual(12, 136),
}


def open_model(model, threads):
    return ringside.open_file(model.SerializeToString(), threads=threads, allow_nan=True)


def assert_same_bits(model, feed):
    """Returns the outputs. The first run of a new channel is always shared."""
    with open_model(model, 1) as alone:
        expected = alone.run(feed)
    for threads in (2, 3, 64):
        with open_model(model, threads) as channel:
            for _ in range(3):
                assert bits(channel.run(feed)) == bits(expected)
            eventually(helpers)
        eventually(lambda: not helpers())
    return expected


@pytest.mark.parametrize("name", CASES)
def test_any_number_of_threads_gives_the_same_bits(name):
    model, feed = CASES[name]()
    assert_close(assert_same_bits(model, feed)["y"], reference(model, feed)[0], 1e-3)


def test_integer_products_are_shared():
    generator = np.random.default_rng(0)
    weights = {
        "w": generator.integers(-60, 60, [200, 331], np.int8),
        "zeros": generator.integers(-3, 3, 331, np.int8),
        "scales": random_array([331]) / 64,
        "bias": random_array([331], seed=1),
    }
    feed = {"x": random_array([9, 200])}
    nodes = [node("DynamicQuantizeMatMul", "x w scales zeros bias", "y", domain="com.microsoft")]
    model = graph_model(nodes, feed, ["y"], weights)
    assert_close(assert_same_bits(model, feed)["y"], reference(model, feed)[0], 1e-3)


@pytest.mark.parametrize(("rows", "columns"), [(1, 400), (7, 322), (32, 50)])
def test_narrow_weights_are_shared(rows, columns):
    weights = {"halves": (random_array([400, columns]) / 16).astype(np.float16)}
    feed = {"x": random_array([rows, 400])}
    nodes = [node("Cast", "halves", "w", to=onnx.TensorProto.FLOAT), node("MatMul", "x w", "y")]
    model = graph_model(nodes, feed, ["y"], weights)
    assert_close(assert_same_bits(model, feed)["y"], feed["x"] @ weights["halves"])


def test_winograds_method_is_given_up_for_every_cores_channels_or_for_none():
    model, feed = residual(12, 128)
    filters = onnx.numpy_helper.to_array(model.graph.initializer[0]).copy()
    filters[:64, 0] = 0  # so only the second core's outputs have too wide a range
    model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(filters, "w0"))
    feed["x"][0, 0, 5, 5] = 1e5
    assert_same_bits(model, feed)


def test_shapes_can_change_between_runs():
    weights = {"w": random_array([64, 200])}
    model = graph_model(
        [node("MatMul", ["x", "w"], ["y"])], {"x": random_array([1, 64])}, ["y"], weights
    )
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "rows"
    with open_model(model, 1) as alone, open_model(model, 2) as shared:
        for rows in (1, 300, 0, 17, 33, 2):
            feed = {"x": random_array([rows, 64])}
            assert bits(shared.run(feed)) == bits(alone.run(feed))


def test_work_ahead_is_shared_with_the_same_bits(tmp_path):
    path = workloads.generate("lstm_window", tmp_path)
    alone, shared = (ringside.open_file(path, window="window", threads=n) for n in (1, 2))
    with alone, shared:
        for tick in range(4):
            feed = {"window": random_array(alone.inputs[0].shape, seed=tick)}
            assert bits(shared.run(feed)) == bits(alone.run(feed))
        eventually(helpers)


def test_a_session_takes_its_threads_from_its_options():
    model, feed = CASES["vector"]()
    options = ringside.SessionOptions()
    options.intra_op_num_threads = 128
    session = ringside.InferenceSession(model.SerializeToString(), options)
    assert_close(session.run(None, feed), reference(model, feed))
    eventually(helpers)


def test_a_small_model_starts_no_thread(tmp_path):
    with ringside.open_file(workloads.generate("signal", tmp_path), threads=2) as channel:
        before = set(os.listdir("/proc/self/task"))
        channel.run({"features": np.ones([1, 32])})
        assert set(os.listdir("/proc/self/task")) <= before


@pytest.mark.parametrize("threads", [0, 65, "many"])
def test_a_bad_number_of_threads_is_named(model_files, threads):
    with pytest.raises(ringside.Error, match="threads"):
        ringside.open_file(model_files["affine"], threads=threads)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_has_helpers_of_its_own():
    model, feed = CASES["vector"]()
    with open_model(model, 2) as channel:
        expected = bits(channel.run(feed))
        child = os.fork()
        if child == 0:
            status = 1
            try:
                assert bits(channel.run(feed)) == expected
                eventually(helpers)
                channel.close()
                status = 0
            finally:
                os._exit(status)
        assert os.waitpid(child, 0)[1] == 0
        assert bits(channel.run(feed)) == expected
        eventually(lambda: helpers() and all(map(sleeps, helpers())))


@pytest.fixture
def on_one_cpu():
    """Gives a function that pins this thread, to be called once the runtime has started."""
    yield lambda cpu: os.sched_setaffinity(0, {cpu})
    os.sched_setaffinity(0, CPUS)


@pytest.mark.parametrize("wait", ["sleep", "spin"])
def test_a_workers_helpers_wait_as_it_does_and_keep_off_its_cpu(tmp_path, on_one_cpu, wait):
    model, feed = CASES["vector"]()
    onnx.save(model, tmp_path / "model.onnx")
    with open_model(model, 1) as alone:
        expected = bits(alone.run(feed))
    with ringside.serve(wait=wait, cpus=CPUS[0]) as runtime:
        runtime.load("model", tmp_path / "model.onnx", threads=2)
        pid = runtime.list()["pid"]
        on_one_cpu(CPUS[0])  # which leaves another free even on a host with two
        with runtime.open("model") as channel:

            def waits_as_its_worker():
                assert bits(channel.run(feed)) == expected
                time.sleep(0.01)
                return [sleeps(task) for task in helpers(pid)] == [wait == "sleep"]

            eventually(waits_as_its_worker)
            (helper,) = helpers(pid)
            assert CPUS[0] not in os.sched_getaffinity(int(helper.name))
        eventually(lambda: sleeps(helper))


def test_a_helper_wakes_ahead_of_a_tick_that_never_comes(tmp_path, on_one_cpu):
    model, feed = CASES["vector"]()
    onnx.save(model, tmp_path / "model.onnx")
    with ringside.serve(cpus=CPUS[0]) as runtime:
        runtime.load("model", tmp_path / "model.onnx", threads=2)
        pid = runtime.list()["pid"]
        on_one_cpu(CPUS[0])
        channel = runtime.open("model", period=0.05)

        def wakes_without_a_request():
            channel.run(feed)
            time.sleep(0.02)
            before = [(task, times_slept(task)) for task in helpers(pid) if sleeps(task)]
            time.sleep(0.06)
            return any(times_slept(task) != then for task, then in before)

        eventually(wakes_without_a_request)
