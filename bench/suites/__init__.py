"""The benchmarks by name. Each yields rows, and its docstring introduces their table."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from inspect import cleandoc

from ..lab import Lab
from ..report import Row
from . import backends, models, python, scheduling, state, swaps, transport


@dataclass(frozen=True)
class Benchmark:
    run: Callable[[Lab], Iterator[Row]]
    against: str = ""

    @property
    def description(self) -> str:
        function = self.run.func if isinstance(self.run, partial) else self.run
        return cleandoc(function.__doc__ or "")


PEER = "ONNX Runtime"

BENCHMARKS = {
    "workloads": Benchmark(models.workloads, PEER),
    "avx2": Benchmark(models.avx2, "with AVX-512"),
    "published": Benchmark(models.published, PEER),
    "backends": Benchmark(backends.backends, "in process"),
    "python": Benchmark(python.python, PEER),
    "statistics": Benchmark(transport.statistics, "without"),
    "transport": Benchmark(transport.transport, "peer"),
    "footprint": Benchmark(transport.footprint),
    "swaps": Benchmark(swaps.swaps, "without swaps"),
    "isolation": Benchmark(scheduling.isolation, "alone"),
    "channels": Benchmark(scheduling.channels, "alone"),
    "pipelined": Benchmark(scheduling.pipelined, PEER),
    "silence": Benchmark(scheduling.silence, "busy"),
    "ticks": Benchmark(state.ticks, PEER),
    "tick-rates": Benchmark(state.tick_rates, "at 1 kHz"),
    "tick-swaps": Benchmark(state.tick_swaps, "other ticks"),
}


def find(name: str, published: list[str]) -> Benchmark | None:
    """A benchmark, or the one workload or published model of that name."""
    if name in models.SPEEDUPS:
        return Benchmark(partial(models.workloads, names=[name]), PEER)
    if name in published:
        return Benchmark(partial(models.published, names=[name]), PEER)
    return BENCHMARKS.get(name)
