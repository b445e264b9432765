"""Recurrent models whose state or window the runtime keeps, and on which it works ahead."""

from collections.abc import Iterator
from functools import partial

from ..cases import resident_case
from ..lab import Figure, Lab
from ..report import Row, as_long, faster, judged, number
from .swaps import latency_under_swaps, median_after_swaps, retraining_updater

TICK = 0.001
MANY_KEYS = 500
SPEEDUPS = {"lstm_step": 4, "lstm_window": 50}

LOADS = [0.25, 0.5, 0.7, 0.8, 0.9, 1.0]  # as shares of the rate back to back
LEAST_GAIN = 1.1


def ticks(lab: Lab) -> Iterator[Row]:
    """Ticks 1 ms apart, with `--state` or `--window`, against a peer paced the same way.

    The gain depends on idle time between ticks: the rows back to back have none.
    """
    for name, speedup in SPEEDUPS.items():
        for keys in (1, MANY_KEYS):
            with lab.experiment():
                case = resident_case(lab.workload(name), keys)
                sides = lab.onnxruntime(case), lab.ring(case)
                peer, ours = lab.latencies(*sides, pace=lab.pace(0.25, TICK), rounds=7)
                busy_peer, busy = lab.medians(*sides, pace=lab.pace(0.05), rounds=7)
            label = f"`{name}`" + (f", {keys} keys" if keys > 1 else "")
            for percent, target in [(50, f"≥ {speedup}" if keys == 1 else ""), (99, "")]:
                figures = Figure.percentile(ours, percent), Figure.percentile(peer, percent)
                yield faster(f"{label}, p{percent}", *figures, target)
            yield faster(f"{label}, back to back, p50", busy, busy_peer)


def tick_rates(lab: Lab) -> Iterator[Row]:
    """The p50 as ticks come faster.

    The gain has ended once the time is nearer to that back to back than to that at 1 kHz.
    """
    for name in SPEEDUPS:
        with lab.experiment():
            side = lab.ring(resident_case(lab.workload(name), 1))
            most = side.rate(lab.pace(0.2))
            rates = [load * most for load in LOADS]
            intervals = [TICK, *(1 / rate for rate in rates), 0]
            turns = [partial(side.latency, lab.pace(0.06, interval)) for interval in intervals]
            results = lab.alternate(*turns, rounds=5)
        idle, *loaded, busy = (Figure.percentile(each, 50) for each in results)
        holds_until, has_ended = 1 / TICK, False
        for rate, figure in zip(rates, loaded, strict=True):
            has_ended |= figure.over(idle) > (1 + busy.over(idle)) / 2
            holds_until = holds_until if has_ended else rate
            yield as_long(f"`{name}` at {number(rate / 1000)} kHz", figure, idle)
        yield as_long(f"`{name}` back to back", busy, idle)
        if busy.over(idle) < LEAST_GAIN:
            yield Row(f"`{name}` gains nothing from idle time here")
        else:
            yield judged(f"`{name}` keeps its gain up to", holds_until / 1000, " kHz")


def tick_swaps(lab: Lab) -> Iterator[Row]:
    """The median of the ticks that follow a swap, which discards the work done ahead.

    Ticks are 1 ms apart, and the client sleeps between them.
    """
    for name in SPEEDUPS:
        for keys in (1, MANY_KEYS):
            with lab.experiment():
                case, pace = resident_case(lab.workload(name), keys), lab.pace(1, TICK, sleeps=True)
                runtime = lab.serve(case)
                side, updater = lab.ring(case, runtime), retraining_updater(lab, case, runtime)
                turn = partial(latency_under_swaps, side, updater, 0.25, pace)
                (turns,) = lab.alternate(turn, rounds=1 if lab.quick else 3)
            label = f"`{name}`" + (f", {keys} keys" if keys > 1 else "")
            usual = Figure.percentile(turns, 50)
            yield as_long(f"{label}, first tick", median_after_swaps(turns), usual)
            yield as_long(f"{label}, first 20 ticks", median_after_swaps(turns, 20), usual)
