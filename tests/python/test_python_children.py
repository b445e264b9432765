"""Foreign code runs in a child process, and nothing that it does there reaches another model."""

import ctypes
import os
import re
import signal
import socket
import subprocess
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper

import ringside
from tests.cli.support import HANG_LIMIT_SECONDS, by_name, eventually, failure, needs, report
from tests.support import BUILD, ROOT, SANITIZED, graph_model, node
from tests.support import ringside as command

RECKLESS = BUILD / "tests/backends/reckless_plugin.so"
ADD, CRASH, ABORT, EXIT, HANG, HOARD, COUNT_FAULTS = ({"action": np.float32([i])} for i in range(7))
STATE = {"state": {"total": "next"}}
ONE = np.float32([1])


def serialized(*arguments, **keywords):
    return graph_model(*arguments, **keywords).SerializeToString()


def counter(step=1):
    """What the plugin does when it does no harm."""
    nodes = [node("Add", "total step", "next"), node("Add", "next action", "y")]
    return serialized(nodes, {"action": ONE, "total": ONE}, "y next", {"step": ONE * step})


def loop():
    def value(name, dtype):
        return helper.make_tensor_value_info(name, dtype, [])

    body = helper.make_graph(
        [node("Identity", "go", "on"), node("Sin", "a", "b")],
        "body",
        [
            value("i", TensorProto.INT64),
            value("go", TensorProto.BOOL),
            value("a", TensorProto.FLOAT),
        ],
        [value("on", TensorProto.BOOL), value("b", TensorProto.FLOAT)],
    )
    constants = {"yes": np.True_, "start": np.float32(0)}
    return serialized(
        [node("Loop", "n yes start", "y", body=body)], {"n": np.int64(0)}, "y", constants
    )


def count(channel, **options):
    return channel.run(ADD, **options)["y"].item()


def listed(runtime, name):
    return by_name(runtime.list()["models"])[name]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.fixture(autouse=True)
def environment(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)  # for core files
    monkeypatch.setenv("RINGSIDE_ONNXRUNTIME", onnxruntime.__path__[0])
    monkeypatch.setenv("RECKLESS_FUSE", str(tmp_path / "fuse"))
    plain_crashes = ":handle_segv=0:handle_sigfpe=0"
    monkeypatch.setenv("ASAN_OPTIONS", os.environ.get("ASAN_OPTIONS", "") + plain_crashes)


@pytest.fixture
def beside_native(runtime):
    """A runtime in which a native model's client checks every answer, on the same stream."""
    runtime.load("native", counter(), **STATE)
    channel, is_over, answers = runtime.open("native"), threading.Event(), []

    def tick():
        while not is_over.wait(0.002):
            answers.append(count(channel))

    def await_ticks():
        wanted = len(answers) + 3
        eventually(lambda: len(answers) >= wanted or not thread.is_alive())
        assert thread.is_alive()

    thread = threading.Thread(target=tick)
    thread.start()
    try:
        yield runtime, await_ticks
        await_ticks()
    finally:
        is_over.set()
        thread.join()
    assert answers == list(range(1, len(answers) + 1))


@pytest.mark.parametrize(
    ("action", "options", "cause"),
    [
        (CRASH, {}, "crashed with SIGSEGV"),
        (ABORT, {}, "crashed with SIGABRT"),
        (EXIT, {}, "exited with status 3"),
        (HANG, {"run_limit": "1s"}, "run-limit of 1 s"),
        (HOARD, {"arena_limit": "64MiB"}, "arena-limit of 64"),
    ],
)
def test_only_the_harmful_request_fails(beside_native, action, options, cause):
    runtime, _ = beside_native
    runtime.load("reckless", RECKLESS, **STATE, **options)
    channel, other = runtime.open("reckless", keys=2), runtime.open("reckless")
    assert [count(channel, key=1), count(channel, key=1), count(other)] == [1, 2, 1]
    with pytest.raises(ringside.Error, match=cause):
        channel.run(action, key=1)
    assert [count(channel, key=1), count(channel, key=0), count(other)] == [3, 1, 2]
    assert re.search(f"model reckless: its process .*{cause}", runtime.log())
    assert listed(runtime, "reckless")["process_failures"] == 1
    traffic = report("metrics", "--socket", runtime.socket)["traffic"]
    (ours,) = [entry for entry in traffic if entry["model"] == "reckless"]
    assert (ours["requests"], ours["errors"]) == (7, 1)


LEAST = np.iinfo(np.int64).min
DIVIDE = serialized(
    [node("Sub", "n one", "divisor"), node("Div", "least divisor", "y")],
    {"n": np.int64(0)},
    "y",
    {"one": np.int64(7), "least": np.int64(LEAST)},
)
RANGE = serialized(
    [
        node("Range", "zero n one", "all"),
        node("CumSum", "all zero", "sums"),
        node("ReduceMax", "sums", "y", keepdims=0),
    ],
    {"n": np.int64(0)},
    "y",
    {"zero": np.int64(0), "one": np.int64(1)},
)


@pytest.mark.parametrize(
    ("model", "options", "good", "bad", "cause"),
    [
        (DIVIDE, {}, (8, LEAST), 6, "SIGFPE"),
        (RANGE, {"arena_limit": "32MiB"}, (4, 6), 1 << 27, "arena-limit"),
        (loop(), {"run_limit": "1s"}, (3, 0), 1 << 60, "run-limit"),
    ],
    ids=["division", "range", "loop"],
)
def test_one_integer_ends_only_its_own_request(beside_native, model, options, good, bad, cause):
    runtime, _ = beside_native
    if cause == "SIGFPE" and os.uname().machine != "x86_64":
        pytest.skip("only x86 traps this division")
    runtime.load("foreign", model, backend="onnxruntime", **options)
    channel = runtime.open("foreign")
    with pytest.raises(ringside.Error, match=cause):
        channel.run({"n": np.int64(bad)})
    assert channel.run({"n": np.int64(good[0])})["y"] == good[1]
    assert "libonnxruntime" not in Path(f"/proc/{runtime.list()['pid']}/maps").read_text()


def submit(channel, inputs):
    request = channel.acquire()
    for name, value in inputs.items():
        request.inputs[name][...] = value
    request.submit()
    return request


def test_requests_behind_a_crash_run_in_order(runtime):
    runtime.load("reckless", RECKLESS, **STATE)
    channel = runtime.open("reckless")
    first, harmful, last = (submit(channel, action) for action in (ADD, CRASH, ADD))
    assert first.result()["y"] == 1
    with pytest.raises(ringside.Error, match="SIGSEGV"):
        harmful.result()
    assert last.result()["y"] == 2


def test_a_childs_worker_sleeps_and_counts_as_its_streams(runtime):
    def sleeps():
        return report("metrics", "--socket", runtime.socket)["streams"][0]["sleeps"]

    runtime.load("reckless", RECKLESS, **STATE)
    channel, before = runtime.open("reckless"), sleeps()
    eventually(lambda: count(channel) and sleeps() >= before + 5)


def test_a_crash_in_the_trial_of_an_update_refuses_it(runtime):
    runtime.load("foreign", DIVIDE, backend="onnxruntime")
    channel = runtime.open("foreign")
    nodes = [node("Sub", "n one", "divisor"), node("Div", "least divisor", "y")]
    fatal = serialized(
        nodes, {"n": np.int64(0)}, "y", {"one": np.int64(1), "least": np.int64(LEAST)}
    )
    if os.uname().machine != "x86_64":
        pytest.skip("only x86 traps this division")
    with pytest.raises(ringside.Error, match=r"in a trial on zeros, .*SIGFPE"):
        runtime.load("foreign", fatal, replace=True, backend="onnxruntime")
    assert channel.run({"n": np.int64(8)})["y"] == LEAST


def test_a_latest_only_channel_carries_on(runtime):
    runtime.load("reckless", RECKLESS, **STATE)
    channel = runtime.open("reckless", latest_only=True)
    assert count(channel) == 1
    with pytest.raises(ringside.Error, match="SIGSEGV"):
        channel.run(CRASH)
    assert count(channel) == 2
    assert runtime.list()["in_flight"] == 0


def test_restarts_back_off_and_a_failed_one_fails_requests(runtime):
    runtime.load("reckless", RECKLESS, **STATE)
    channel = runtime.open("reckless")
    for _ in range(3):
        with pytest.raises(ringside.Error, match="SIGSEGV"):
            channel.run(CRASH)
    assert re.findall(r"can start in (\S+) s", runtime.log()) == ["0", "0.05", "0.1"]
    assert count(channel) == 1

    def works():
        try:
            return count(channel)
        except ringside.Error:
            return None

    Path("fuse").touch()
    with pytest.raises(ringside.Error, match=r"while it loaded the model, .*SIGABRT"):
        runtime.load("second", RECKLESS)
    with pytest.raises(ringside.Error, match="SIGSEGV"):
        channel.run(CRASH)
    with pytest.raises(ringside.Error, match=r"cannot start again: .*SIGABRT"):
        count(channel)
    Path("fuse").unlink()
    assert eventually(works) == 2


@pytest.mark.parametrize("stage", ["load", "fold"])
def test_a_load_that_hangs_fails_and_frees_the_name(monkeypatch, stage):
    monkeypatch.setenv("RECKLESS_HANG", stage)
    cause = "while it (loaded the model|took the weights), .*load-timeout of 1 s"
    with ringside.serve(load_timeout="1s") as runtime:
        with pytest.raises(ringside.Error, match=cause):
            runtime.load("m", RECKLESS)
        runtime.load("m", counter(), **STATE)
        assert count(runtime.open("m")) == 1


def test_a_long_run_shows_and_holds_up_no_other_model(beside_native):
    runtime, await_ticks = beside_native
    runtime.load("reckless", RECKLESS, **STATE)
    request = submit(runtime.open("reckless"), HANG)
    eventually(lambda: listed(runtime, "reckless")["running_seconds"] > 0.1)
    await_ticks()
    where = "--socket", runtime.socket
    assert "reckless has been in one run for" in command("list", *where)
    seconds = re.search(r'running_seconds{model="reckless"} (\S+)', command("metrics", *where))
    assert float(seconds[1]) > 0.1
    assert re.search(r"RUNNING\n(.*\n)*reckless .* [\d.]+m?s\n", command("top", "--once", *where))
    os.kill(listed(runtime, "reckless")["process"], signal.SIGKILL)
    with pytest.raises(ringside.Error, match="SIGKILL"):
        request.result()


def test_a_child_has_only_its_own_rings_and_ends_with_the_runtime(runtime):
    def rings(pid):
        maps = Path(f"/proc/{pid}/maps").read_text()
        return set(re.findall(r"/dev/shm/ringside-segment\S+", maps))

    native = runtime.open("affine")
    before = rings(os.getpid())
    runtime.load("reckless", RECKLESS, **STATE)
    channel = runtime.open("reckless")
    assert count(channel) == 1
    child = listed(runtime, "reckless")["process"]
    assert native and rings(child) == rings(os.getpid()) - before != set()
    os.kill(child, signal.SIGSTOP)
    os.kill(runtime.list()["pid"], signal.SIGKILL)
    eventually(lambda: not is_running(child))
    with pytest.raises(ringside.DisconnectedError):
        count(channel)


@pytest.mark.parametrize("wait", ["sleep", "spin"])
def test_states_follow_a_channel_between_processes(wait):
    with ringside.serve(wait=wait) as runtime:
        runtime.load("m", counter(), **STATE)
        channel = runtime.open("m")
        totals = [count(channel)]
        for change in (
            lambda: runtime.load("m", RECKLESS, replace=True, on_swap="keep"),
            lambda: runtime.update_weights("m", {"step": 10 * ONE}, on_swap="keep"),
            lambda: runtime.rollback_weights("m", on_swap="reset"),
            lambda: runtime.update_weights("m", {"step": ONE}, on_swap="reset"),
            lambda: runtime.load("m", counter(100), replace=True, on_swap="keep"),
        ):
            change()
            totals += [count(channel), count(channel)]
        assert totals == [1, 2, 3, 13, 23, 1, 2, 1, 2, 102, 202]
        runtime.rollback_weights("m")
        child = listed(runtime, "m")["process"]
        runtime.unload("m")
        with pytest.raises(ringside.NotFoundError):
            count(channel)
        eventually(lambda: not Path(f"/proc/{child}").exists())


def test_a_tick_stays_with_the_children_of_its_epoch(runtime):
    runtime.load("a", RECKLESS, on_swap="keep", **STATE)
    runtime.load("b", counter(), on_swap="keep", **STATE)
    a, b = runtime.open("a"), runtime.open("b")
    with ringside.tick(a, b):
        assert count(b) == 1
        runtime.update_together({name: {"step": 10 * ONE} for name in "ab"})
        assert count(a) == 1
    with ringside.tick(a, b):
        assert (count(a), count(b)) == (11, 11)


def test_a_stream_that_stops_runs_what_was_submitted(runtime):
    runtime.create_stream("other")
    runtime.load("reckless", RECKLESS, **STATE)
    channel = runtime.open("reckless", stream="other")
    assert count(channel) == count(runtime.open("reckless")) == 1
    child = listed(runtime, "reckless")["process"]
    os.kill(child, signal.SIGSTOP)
    requests = [submit(channel, ADD) for _ in range(3)]
    runtime.stop_stream("other")
    os.kill(child, signal.SIGCONT)
    assert [request.result()["y"].item() for request in requests] == [2, 3, 4]
    with pytest.raises(ringside.ShutdownError):
        count(channel)


@pytest.mark.skipif(SANITIZED, reason="the sanitizer has an allocator of its own")
def test_what_a_run_frees_is_not_faulted_in_again(runtime):
    runtime.load("reckless", RECKLESS, **STATE)
    channel = runtime.open("reckless")
    faults = [channel.run(COUNT_FAULTS)["y"].item() for _ in range(4)]
    assert min(faults[1:]) == 0 < faults[0]


@needs("g++")
def test_a_rebuilt_plugin_answers_with_its_own_numbers(runtime):
    """g++ makes such an array STB_GNU_UNIQUE, which a process binds once for all libraries."""
    source = """
        #include <ringside/plugin.h>
        struct Table { static constexpr float values[2] = {NUMBER, NUMBER}; };
        static int run(const ringside_plugin_call *call) {
            *(float *)call->outputs[0].data = Table::values[*(float *)call->inputs[0].data > 0];
            return 0;
        }
        extern "C" const ringside_plugin *ringside_plugin_describe() {
            static ringside_tensor x{"action", RINGSIDE_FLOAT32, {1, {1}}, 0}, y = x;
            y.name = "y";
            static ringside_plugin plugin{RINGSIDE_PLUGIN_VERSION, &x, 1, &y, 1};
            plugin.run = run;
            return &plugin;
        }"""
    Path("table.cpp").write_text(source)
    for number in (1, 2, 3):
        flags = "-std=c++17", "-shared", "-fPIC", f"-I{ROOT}/include", f"-DNUMBER={number}"
        subprocess.run(["g++", *flags, "table.cpp", "-o", "table.so"], check=True)
        if number == 3:
            runtime.unload("table")
        runtime.load("table", "table.so", replace=True)
        assert count(runtime.open("table")) == number


@contextmanager
def halted(thread):
    """Stops one thread of the runtime, as a hung driver would."""
    seize, interrupt, detach, any_thread = 0x4206, 0x4207, 17, 0x40000000
    ptrace = ctypes.CDLL(None).ptrace
    ptrace.argtypes = [ctypes.c_long] * 4
    if ptrace(seize, thread, 0, 0) != 0:
        pytest.skip("this host denies ptrace")
    try:
        ptrace(interrupt, thread, 0, 0)
        os.waitpid(thread, any_thread)
        yield
    finally:
        ptrace(detach, thread, 0, 0)


def test_a_stuck_worker_fails_the_probe_and_stops_the_heartbeat(monkeypatch):
    def beats_within(seconds):
        systemd.settimeout(seconds)
        try:
            return bool(systemd.recv(256))
        except (TimeoutError, BlockingIOError):
            return False

    def is_stuck_once_halted():
        request = submit(channel, {"n": np.int64(1 << 19)})
        eventually(
            lambda: listed(runtime, "loop")["running_seconds"] or not runtime.list()["in_flight"]
        )
        with halted(worker):
            is_in_run = listed(runtime, "loop")["running_seconds"] > 0
            if is_in_run:
                eventually(lambda: "gets no heartbeat" in runtime.log())
                message = failure("list", "--socket", runtime.socket)
                assert "a worker is stuck: a run of model loop" in message
                while beats_within(0):
                    pass
                assert not beats_within(0.3)
        with suppress(ringside.Error):
            request.result()
        request.release()
        return is_in_run

    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        address = f"ringside-test-{os.getpid()}"
        systemd.bind("\0" + address)
        monkeypatch.setenv("NOTIFY_SOCKET", "@" + address)
        monkeypatch.setenv("WATCHDOG_USEC", "200000")
        with ringside.serve(cpus=str(max(os.sched_getaffinity(0))), wait="sleep") as runtime:
            runtime.load("loop", loop(), run_limit="200ms")
            channel = runtime.open("loop")
            names = Path(f"/proc/{runtime.list()['pid']}/task").glob("*/comm")
            (worker,) = [int(n.parent.name) for n in names if n.read_text().startswith("rs-cpu")]
            eventually(is_stuck_once_halted)
            assert beats_within(HANG_LIMIT_SECONDS) and runtime.list()["ready"]
