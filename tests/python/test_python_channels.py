import ctypes
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ringside
from tests.cli.support import eventually
from tests.python.samples import X, assert_affine
from tests.support import random_array

HANG_LIMIT = 60


def answered(channel, x):
    request = channel.acquire({"x": x.shape})
    request.inputs["x"][...] = x
    request.submit()
    request.wait()
    return request


def wait_until_busy(channel):
    give_up = time.monotonic() + HANG_LIMIT
    with pytest.raises(ringside.ConcurrentUseError):
        while time.monotonic() < give_up:
            assert channel.in_flight == 0
            time.sleep(0.001)


@pytest.mark.parametrize("wait", ["adaptive", "spin", "sleep"])
def test_wait_modes(client, wait):
    channel = client.open("affine", wait=wait, priority=2)
    assert channel.generation == 0
    assert_affine(channel.run({"x": X}))
    assert (channel.generation, channel.late) == (1, False)


def test_failures_of_a_request(client):
    with pytest.raises(ringside.NotFoundError, match="absent"):
        client.open("absent")
    channel = client.open("divide")
    with pytest.raises(ringside.ModelError):
        channel.run({"a": 1, "b": 0})
    for passed in (time.monotonic() - 1, 0):
        with pytest.raises(ringside.DeadlineError):
            channel.run({"a": 1, "b": 1}, deadline=passed)
    assert channel.run({"a": 6, "b": 3}, deadline=time.monotonic() + HANG_LIMIT)["y"] == 2


def test_pipelining_and_a_full_ring(client):
    channel = client.open("affine", slots=3)
    requests = [channel.submit({"x": X * scale}) for scale in range(3)]
    with pytest.raises(ringside.RingFullError):
        channel.submit({"x": X})
    for scale in (2, 0, 1):
        assert_affine(requests[scale].result(), X * scale)
    assert_affine(channel.run({"x": X}))


def test_a_timeout_leaves_the_request_in_flight(runtime, freezer):
    channel = runtime.open("affine")
    freezer.freeze()
    with pytest.raises(TimeoutError):
        channel.run({"x": 2 * X}, timeout=0.06)
    request = channel.submit({"x": X})
    with pytest.raises(ringside.TimedOutError):
        request.result(timeout=0)
    assert (channel.in_flight, request.done()) == (2, False)
    freezer.thaw()
    assert_affine(request.result())


def test_latest_only(runtime, freezer):
    channel = runtime.open("affine", latest_only=True)
    freezer.freeze()
    stale, fresh = channel.submit({"x": 2 * X}), channel.submit({"x": X})
    freezer.thaw()
    assert_affine(fresh.result())
    with pytest.raises(ringside.SupersededError):
        stale.wait()


def test_dynamic_inputs_grow_the_channel(client, descriptor_count):
    channel = client.open("negate")
    assert channel.inputs[0].shape == (None, None)
    before = descriptor_count()
    for shape in [(1, 1), (3, 5), (2, 2), (0, 7), (1, 50_000), (50_000, 1), (4, 6)]:
        x = random_array(shape)
        np.testing.assert_array_equal(channel.run({"x": x})["y"], -x, strict=True)
    assert descriptor_count() <= before


def test_outputs_that_depend_on_values_grow_it_too(client):
    channel = client.open("count")
    for count in (3, 100_000, 0):
        np.testing.assert_array_equal(channel.run({"n": count})["y"], np.arange(count))
    with pytest.raises(ringside.TooLargeError):
        channel.submit({"n": 500_000}).result()
    assert len(channel.submit({"n": 500_000}).result()["y"]) == 500_000


def test_a_refused_growth_leaves_the_channel_usable(model_files):
    with ringside.serve(model_files["negate"], max_user_memory="1MiB") as runtime:
        channel = runtime.open("negate")
        with pytest.raises(ringside.LimitError, match="max-user-memory"):
            channel.run({"x": np.zeros((1000, 1000))})
        np.testing.assert_array_equal(channel.run({"x": X})["y"], -X)


def test_state_and_order_survive_growth(client):
    channel = client.open("total", keys=2)
    channel.run({"x": [5]}, key=1)
    earlier = channel.submit({"x": [1]})
    assert channel.run({"x": np.ones(30_000)})["sum"] == 30_001
    assert channel.step == 2
    assert earlier.result()["sum"] == 1
    assert channel.run({"x": [1, 1]}, key=1)["sum"] == 7


def test_state_is_read_written_and_reset(client):
    channel = client.open("total", keys=3)
    channel.run({"x": [2]}, key=1)
    one, everything = channel.read_state(1), channel.read_state()
    channel.write_state(one, key=2)
    assert channel.run({"x": [1]}, key=2)["sum"] == 3
    channel.reset_state()
    assert (channel.run({"x": [1]}, key=1)["sum"], channel.step) == (1, 1)
    channel.write_state(bytearray(everything))
    assert (channel.run({"x": [1]}, key=1)["sum"], channel.step) == (3, 2)
    with pytest.raises(ringside.InvalidArgumentError, match="bytes"):
        channel.write_state(one)
    with pytest.raises(ringside.InvalidArgumentError, match="no state"):
        client.open("affine").read_state()


def test_the_slot_interface(client):
    channel = client.open("negate", shapes={"x": (2, 4)})
    with channel.acquire() as request:
        view = request.inputs["x"]
        view[:] = X
        with pytest.raises(TypeError):
            request.inputs["x"] = X
        with pytest.raises(ringside.InvalidArgumentError, match="wait"):
            assert request.outputs
        assert not request.done()
        request.submit()
        with pytest.raises(ValueError, match="read-only"):
            view[:] = 0
        request.wait()
        answer = request.outputs["y"]
        assert not (answer.flags.owndata or answer.flags.writeable or view.flags.owndata)
        np.testing.assert_array_equal(answer, -X)
    assert request.generation == 1
    with pytest.raises(ringside.ClosedError, match="released"):
        request.wait()
    for shapes in ({"z": (1, 1)}, {"x": (1,)}, {"x": (-2, 1)}, {"x": (1, -1)}, {"x": None}):
        with pytest.raises(ringside.InvalidArgumentError):
            channel.acquire(shapes)


def test_a_loop_over_slots_stays_on_one_ring(client):
    channel, addresses, kept = client.open("affine", slots=2), set(), []
    for _ in range(20):
        with answered(channel, X) as request:
            view = request.outputs["y"]
        addresses.add(view.ctypes.data)
        kept.append(request)
    assert len(addresses) == 2


def test_a_kept_view_never_meets_a_later_request(client):
    channel = client.open("total", slots=2)
    with answered(channel, np.ones(1, np.float32)) as request:
        kept = request.outputs["sum"][:]
    with channel.acquire() as request:
        unsent = request.inputs["x"][:]
        unsent[:] = -1
    for step in range(2, 10):
        assert channel.run({"x": [1]})["sum"] == step
    assert (kept, unsent) == (1, -1)


def test_views_outlast_everything_else(runtime, descriptor_count):
    before = descriptor_count()
    with ringside.connect(runtime.socket) as client:
        channel = client.open("affine")
        request = answered(channel, X)
        outputs = request.outputs
    for use in (lambda: channel.run({"x": X}), request.wait, channel.acquire, client.list):
        with pytest.raises(ringside.ClosedError):
            use()
    request.release()
    assert_affine(outputs)
    del outputs
    assert descriptor_count() <= before


def test_views_keep_their_values_when_the_runtime_takes_the_pages(client):
    x = random_array((100, 333))
    channel = client.open("negate", shapes={"x": x.shape})
    with answered(channel, x) as request:
        unviewed = ctypes.c_float.from_address(request.outputs["y"].ctypes.data)
    with answered(channel, x) as request:
        output = request.outputs["y"]
    with channel.acquire({"x": x.shape}) as request:
        unsent = request.inputs["x"]
        unsent[...] = x
    assert unviewed.value == -x[0, 0]
    channel.close()
    eventually(lambda: unviewed.value == 0)
    np.testing.assert_array_equal(output, -x)
    np.testing.assert_array_equal(unsent, x)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_gets_exceptions(runtime):
    channel = runtime.open("affine")
    request = answered(channel, X)
    outputs = request.outputs
    if (child := os.fork()) == 0:
        try:
            for use in (lambda: channel.run({"x": X}), request.wait, runtime.list):
                with pytest.raises(ringside.ForkError):
                    use()
            runtime.close()
            assert_affine(outputs)
            assert_affine(ringside.connect(runtime.socket).open("affine").run({"x": X}))
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    assert_affine(channel.run({"x": X}))


def test_a_second_thread_is_refused_but_can_release_and_close(runtime, freezer):
    channel = runtime.open("affine")
    held = answered(channel, X)
    freezer.freeze()
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(channel.run, {"x": X}, timeout=HANG_LIMIT)
        wait_until_busy(channel)
        with pytest.raises(ringside.ConcurrentUseError):
            channel.run({"x": X})
        held.release()
        channel.close()
        assert isinstance(waiting.exception(), ringside.ClosedError)


def test_threads_share_a_client(client):
    def work(scale):
        with client.open("affine") as channel:
            for _ in range(50):
                assert_affine(channel.run({"x": X * scale}), X * scale)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(8)))


@pytest.mark.parametrize("call", ["run", "list"])
def test_ctrl_c_ends_a_wait(runtime, freezer, call):
    channel = runtime.open("affine")
    freezer.freeze()
    timer = threading.Timer(0.1, signal.pthread_kill, [threading.get_ident(), signal.SIGINT])
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        channel.run({"x": 2 * X}, timeout=HANG_LIMIT) if call == "run" else runtime.list()
    signal.signal(signal.SIGINT, before)
    freezer.thaw()
    assert_affine(channel.run({"x": X}))
    assert runtime.list()["ready"]


def test_the_death_of_the_runtime(runtime, freezer):
    channel = runtime.open("affine")
    freezer.freeze()
    request = channel.submit({"x": X})
    freezer.kill()
    for use in (request.wait, runtime.list):
        with pytest.raises(ringside.DisconnectedError):
            use()
