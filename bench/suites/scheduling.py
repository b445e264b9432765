"""Streams, many channels, and waking up."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from statistics import median

import numpy as np

from ..cases import workload_case
from ..lab import WAIT_MODES, Figure, Lab, Side
from ..probing import Pace, Samples
from ..report import Result, Row, alone, as_long, judged, microseconds, multiple, number

TWO_STREAMS = """
[stream fast]
cpu = {cpus.worker}
wait = spin

[stream slow]
cpu = {cpus.spare}
wait = sleep
background = {shares_a_core}

[model policy]
file = {fast}
stream = fast

[model slow]
file = {slow}
stream = slow
"""

IDLE_CHANNELS = 256
SILENCES = {"1 ms": 0.001, "20 ms": 0.02, "1 s": 1.0}


def isolation(lab: Lab) -> Iterator[Row]:
    """`policy` at 1 kHz, while a slow model saturates another stream.

    The client sleeps between ticks. On two cores the slow stream shares its core, at `SCHED_IDLE`.
    """
    with lab.experiment():
        fast, slow = lab.case("policy"), workload_case(lab.workload("slow"), count=4)
        shares_a_core = lab.cpus.spare == lab.cpus.client
        configuration = lab.scratch / "streams.ini"
        configuration.write_text(
            TWO_STREAMS.format(
                cpus=lab.cpus, shares_a_core=shares_a_core, fast=fast.model, slow=slow.model
            )
        )
        runtime = lab.launch([f"--config={configuration}"])
        runtime.wait_until_ready()
        side = lab.ring(fast, runtime)
        neighbour = lab.ring(slow, runtime, "sleep", slots=2, cpu=lab.cpus.spare)
        pace, slow_rates = lab.pace(1, 0.001, sleeps=True), []

        def beside_the_slow_model() -> Samples:
            with neighbour.turn() as flooder, side.turn() as probe:
                flooder.start_throughput(Pace(pace.duration + 0.1, warm_up=0))
                samples = probe.latency(pace)
                slow_rates.append(flooder.finish_throughput()[0])
            return samples

        beside, undisturbed = lab.alternate(
            beside_the_slow_model, partial(side.latency, pace), rounds=7
        )
    for percent, target in [(50, ""), (99, "≤ 2")]:
        figures = Figure.percentile(beside, percent), Figure.percentile(undisturbed, percent)
        yield as_long(f"p{percent}", *figures, target)
    yield alone("each run of the slow model", 1000 / median(slow_rates), " ms", "≥ 10")


def channels(lab: Lab) -> Iterator[Row]:
    """Many channels on one polling worker.

    The 64 busy ones run `policy`, so that the worker is the limit. One of them keeps 128 requests
    in flight, and the others 8.
    """
    with lab.experiment():
        case = lab.case("signal")
        sides = lab.ring(case, channels=1 + IDLE_CHANNELS), lab.ring(case)
        crowded, single = lab.medians(*sides, pace=lab.pace(0.05), rounds=21)
    yield as_long(f"`signal` p50 beside {IDLE_CHANNELS} idle channels", crowded, single, "≤ 1.2")

    with lab.experiment():
        side = lab.ring(lab.case("policy"), channels=64, first_slots=128)
        with side.turn() as probe:
            rates = probe.throughput(lab.pace(2))
    worst = float(np.abs(rates / rates.mean() - 1).max())
    yield alone("64 busy channels: furthest from an equal share", 100 * worst, "%", "≤ 10")


def pipelined(lab: Lab) -> Iterator[Row]:
    """Answers a second for `signal`: one worker with 64 requests in flight, against one thread."""
    with lab.experiment():
        case = lab.case("signal")
        sides = lab.onnxruntime(case), lab.ring(case, slots=64)
        turns = [partial(side.rate, lab.pace(0.1)) for side in sides]
        peer, ours = map(Figure, lab.alternate(*turns, rounds=15))
    rates = number(ours.value / 1e6, " million"), number(peer.value / 1e6, " million")
    yield Row("`signal`", *rates, judged(ours.over(peer), "x the rate", "≥ 8"))


def first_calls(lab: Lab, side: Side, label: str, target: str = "") -> Row:
    busy = lab.pace(0.02)
    results: list[Result] = []
    usual_times: list[float] = []
    for gap in SILENCES.values():
        if lab.quick and gap >= 1:
            continue
        silent = replace(busy, duration=0.1, interval=gap)
        turns = partial(side.latency, silent), partial(side.latency, busy)
        first, usual = (Figure.percentile(each, 50) for each in lab.alternate(*turns, rounds=5))
        results.append(multiple(first, usual, target))
        usual_times += usual.rounds
    return Row(label, microseconds(Figure(usual_times)), *results)


def after_silences(lab: Lab, name: str, wait: str, idle_channels: int) -> Row:
    crowd = f", {idle_channels} idle channels" if idle_channels else ""
    target = "≤ 1.5" if wait == "spin" and not idle_channels else ""
    with lab.experiment():
        side = lab.ring(lab.case(name), wait=wait, channels=1 + idle_channels)
        return first_calls(lab, side, f"`{name}`, {wait}{crowd}", target)


def silence(lab: Lab) -> Iterator[Row]:
    """The first request after a silence, and how many times as long as one back to back it takes.

    The last rows show what the same silences do to a bare ping-pong and to a call in process.
    """
    for wait in WAIT_MODES:
        yield after_silences(lab, "policy", wait, 0)
    yield after_silences(lab, "policy", "spin", IDLE_CHANNELS)
    yield after_silences(lab, "signal", "spin", 0)
    yield after_silences(lab, "signal", "spin", IDLE_CHANNELS)
    with lab.experiment():
        yield first_calls(lab, lab.echo("ping-pong", lab.case("nothing")), "bare ping-pong")
    for name in "policy", "signal":
        with lab.experiment():
            yield first_calls(lab, lab.onnxruntime(lab.case(name)), f"`{name}` in ONNX Runtime")
