"""Changing weights while requests flow."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from ..cases import Case
from ..lab import Figure, Lab, Side
from ..probing import Pace, Probe, Samples
from ..processes import BenchmarkError, Runtime
from ..report import Row, alone, as_long

RETRAINED_SEED = 2


def retraining_updater(lab: Lab, case: Case, runtime: Runtime) -> Probe:
    return lab.updater(case, runtime, case.model, lab.workload(case.name, RETRAINED_SEED))


def latency_under_swaps(side: Side, updater: Probe, period: float, pace: Pace) -> Samples:
    with side.turn() as probe:
        updater.start_latency(Pace(pace.duration, period, sleeps=True, warm_up=0))
        samples = probe.latency(pace)
        updater.finish_latency()
    if not samples.after_swaps().size:
        raise BenchmarkError("no new generation answered during a turn")
    return samples


def median_after_swaps(turns: Sequence[Samples], calls: int = 1) -> Figure:
    return Figure([float(np.median(turn.after_swaps(calls))) for turn in turns])


def checkpoint(model: Path, path: Path) -> Path:
    weights = {
        each.name: onnx.numpy_helper.to_array(each) for each in onnx.load(model).graph.initializer
    }
    np.savez(path, allow_pickle=False, **weights)
    return path


def swaps(lab: Lab) -> Iterator[Row]:
    """`policy` at 5 kHz, with 10 updates of its weights a second.

    The client sleeps between requests, which leaves a core for the updates.
    """
    with lab.experiment():
        case, pace = lab.case("policy"), lab.pace(1, 200e-6, sleeps=True)
        runtime = lab.serve(case)
        side, updater = lab.ring(case, runtime), retraining_updater(lab, case, runtime)
        swapping, steady = lab.alternate(
            partial(latency_under_swaps, side, updater, 0.1, pace),
            partial(side.latency, pace),
            rounds=7,
        )
        usual = Figure.percentile(steady, 50)
        yield as_long("p50", Figure.percentile(swapping, 50), usual)
        yield as_long(
            "p99", Figure.percentile(swapping, 99), Figure.percentile(steady, 99), "≤ 1.25"
        )
        yield as_long("first request on a generation", median_after_swaps(swapping), usual, "≤ 3")

        first = checkpoint(case.model, lab.scratch / "first.npz")
        second = checkpoint(lab.workload(case.name, RETRAINED_SEED), lab.scratch / "second.npz")
        for kind, probe in [("onnx", updater), ("npz", lab.updater(case, runtime, first, second))]:
            update = Side(probe, runtime).latency(lab.pace(1, 0.05, sleeps=True)).percentile(50)
            yield alone(f"an update from `.{kind}`", update / 1000, " ms", "< 20")
