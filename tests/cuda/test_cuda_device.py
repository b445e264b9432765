"""What the backend asks of a device, and what it does when the device is slow or fails."""

import errno
import itertools

import numpy as np
import pytest

from tests.cuda.bundle import checks
from tests.cuda.bundle.serving import Client, eventually
from tests.support import RunError, ringside


def events_of(double, action):
    before = double.events()
    action()
    return double.events() - before


def test_a_request_is_one_graph_launch_in_place(runtime, double, case):
    policy = case("policy")
    runtime.load("policy", policy)
    events = events_of(double, lambda: policy.assert_answers(runtime.ask("policy", policy)))
    assert events["launch"] == len(policy.requests)
    assert not {"copy", "copy_now", "allocate", "create_graph"} & set(events)


def test_only_large_tensors_go_by_dma(runtime, double, case):
    large = case("large_tensors")
    runtime.load("large", large)
    events = events_of(double, lambda: large.assert_answers(runtime.ask("large", large)))
    assert (events["launch"], events["copy"]) == (1, 4)


def test_states_stay_on_the_device(runtime, double, case):
    carried = case("carried_state")
    runtime.load("cell", carried, *checks.STATES)
    events = events_of(double, lambda: carried.assert_answers(runtime.ask("cell", carried)))
    assert (events["copy"], events["copy_now"]) == (0, 1)  # the first state's zeros


@pytest.mark.parametrize("allowed", [False, True])
def test_tf32_is_used_only_when_allowed(runtime, double, case, allowed):
    runtime.load("products", case("large_products"), *["--allow-tf32"] * allowed)
    events = double.events()
    assert (events["tf32_product"] > 0, events["product"] > 0) == (allowed, not allowed)


def test_a_ring_that_cannot_be_pinned_is_staged(runtime, double, case):
    double.set("fail-pin")
    checks.gives_recorded_answers(runtime, case("large_tensors"))
    assert "will be copied" in runtime.log()


@pytest.mark.parametrize("can_signal", [True, False])
def test_a_sleeping_worker_is_woken(serve, double, case, can_signal):
    runtime = serve("--wait", "sleep")
    if not can_signal:
        double.set("fail-signal")
    step = case("lstm_step")
    runtime.load("step", step)
    step.assert_answers(runtime.ask("step", step))
    assert (double.events()["signal"] > 0) == can_signal


def start_held(runtime, double, model, recorded, requests=None):
    double.set("hold")
    client = Client(runtime, model, recorded, requests)
    double.wait_until_held()
    return client


def test_a_slow_run_holds_up_only_its_own_channel(runtime, double, case):
    step = case("lstm_step")
    runtime.load("step", step, "--instances", 3)
    finished = double.events()["finish"]
    held = start_held(runtime, double, "step", step)
    eventually(lambda: double.events()["finish"] > finished)  # a later one overtook it
    step.assert_answers(runtime.ask("step", step))
    assert held.process.poll() is None
    double.clear("held")
    step.assert_answers(held.answers())


def test_a_generation_outlives_its_last_run(runtime, double, case):
    old, new = case("policy"), case("retrained_policy")
    runtime.load("policy", old, "--instances", 2)
    held = start_held(runtime, double, "policy", old, old.requests[:1])
    runtime.call("weights", "update", "policy", new.weights)
    runtime.call("weights", "free", "policy")
    new.assert_answers(runtime.ask("policy", new))
    allocations = double.alive()["allocate"]
    double.clear("held")
    old.assert_answer(held.answers()[0], 0)
    eventually(lambda: double.alive()["allocate"] < allocations)


def test_a_dead_client_s_ring_stays_pinned_until_the_device_is_done(runtime, double, case):
    step = case("lstm_step")
    runtime.load("step", step, "--instances", 2)
    start_held(runtime, double, "step", step, step.requests[:1]).kill()
    step.assert_answers(runtime.ask("step", step))
    eventually(lambda: double.events()["unpin"] > 0)
    assert double.alive()["pin"] == 1
    double.clear("held")
    eventually(lambda: double.alive()["pin"] == 0)


def test_a_generation_that_disagrees_with_the_cpu_is_refused(runtime, double, case):
    policy = case("policy")
    runtime.load("policy", policy)
    double.set("skew")
    update = "weights", "update", "policy", case("retrained_policy").weights
    assert "disagrees with the CPU" in runtime.refusal(*update)
    assert "disagrees with the CPU" in runtime.refusal("load", f"b={policy.model}", "--device=cuda")
    policy.assert_answers(runtime.ask("policy", policy))


def test_running_out_of_memory_is_an_error_and_no_move_to_the_cpu(runtime, double, case):
    policy = case("policy")
    runtime.load("policy", policy)
    double.set("fail-allocate")
    assert "cuda:0" in runtime.refusal("load", f"other={policy.model}", "--device=cuda")
    assert "cuda:0" in runtime.refusal(
        "weights", "update", "policy", case("retrained_policy").weights
    )
    assert [model["name"] for model in runtime.call("list")["models"]] == ["policy"]
    policy.assert_answers(runtime.ask("policy", policy))


@pytest.mark.parametrize("call", ["copy", "launch", "record"])
def test_a_failed_call_fails_one_request(runtime, double, case, call):
    large = case("large_tensors")
    runtime.load("large", large)
    double.set(f"fail-{call}")
    client = Client(runtime, "large", large)
    assert client.answers()[0].status == -errno.EIO
    assert f"failure of {call}" in client.messages
    double.clear(f"fail-{call}")
    large.assert_answers(runtime.ask("large", large))


def test_a_fault_fails_only_that_device(serve, double, case):
    runtime = serve("--wait", "sleep")
    step = case("lstm_step")
    devices = {"victim": "cuda", "neighbour": "cuda:0", "second": "cuda:1", "host": "cpu"}
    for name, device in devices.items():
        runtime.load(name, step, "--instances", 1, device=device)
    held = start_held(runtime, double, "victim", step)
    double.set("fault")
    double.clear("held")
    for answers in (held.answers(), runtime.ask("neighbour", step)):
        assert [answer.status for answer in answers] == [-errno.EIO] * len(step.requests)
    for name in ("second", "host"):
        step.assert_answers(runtime.ask(name, step))
    assert "faulted" in runtime.refusal("load", f"late={step.model}", "--device=cuda")


def test_every_failure_while_loading_is_reported_and_leaks_nothing(double, case):
    model = case("signal").model
    for failing in itertools.count(1):
        environment = double.environment | {"RINGSIDE_DOUBLE_FAIL": str(failing)}
        target = "run", "--file", model, model.with_name("features.npy"), "--device=cuda"
        np.save(target[3], case("signal").requests[0][0])
        try:
            ringside(*target, "--output-dir", double.folder, env=environment)
            break
        except RunError as error:
            assert "injected failure" in str(error)
        assert not any(double.alive().values())
    assert failing > 10
