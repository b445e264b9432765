"""The benchmarks by name. Each yields lines, and its docstring introduces their table."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from inspect import cleandoc

from ..lab import Lab
from ..report import Line
from ..workloads.operators import NODES
from ..workloads.shapes import OTHER_SIZES
from . import (
    backends,
    boosters,
    embedding,
    floors,
    graphs,
    growth,
    large,
    loading,
    loops,
    models,
    operators,
    peers,
    python,
    recording,
    scheduling,
    state,
    swaps,
    torchscript,
    transport,
    upgrades,
)

PUBLISHED = "published"  # among a benchmark's models, it stands for each of those


@dataclass(frozen=True)
class Benchmark:
    function: Callable[..., Iterator[Line]]
    headings: Sequence[str]
    models: Collection[str] = ()  # that it can be narrowed to
    chosen: Sequence[str] = ()

    @property
    def description(self) -> str:
        return cleandoc(self.function.__doc__ or "")

    def run(self, lab: Lab) -> Iterator[Line]:
        return self.function(lab, self.chosen) if self.chosen else self.function(lab)


def against(other: str) -> list[str]:
    return ["Ringside", other, "result"]


PEER = against("ONNX Runtime")
WORKLOADS = list(models.SPEEDUPS)

BENCHMARKS = {
    "workloads": Benchmark(models.workloads, ["p50", "p99"], WORKLOADS),
    "avx2": Benchmark(models.avx2, ["AVX2", "AVX-512", "result"], WORKLOADS),
    "sizes": Benchmark(models.sizes, ["shape", *PEER], OTHER_SIZES),
    "published": Benchmark(models.published, PEER, [PUBLISHED]),
    "large": Benchmark(large.large, PEER, large.ON_ONE_CORE),
    "deployed": Benchmark(large.deployed, PEER),
    "narrow": Benchmark(large.narrow, PEER),
    "operators": Benchmark(operators.operators, operators.HEADINGS, NODES),
    "branches": Benchmark(operators.branches, against("once planned")),
    "threads": Benchmark(large.threads, large.THREAD_HEADINGS, large.MODELS),
    "crowded": Benchmark(large.crowded, ["two threads", "one thread", "result"], large.MODELS),
    "loops": Benchmark(loops.loops, loops.HEADINGS, [*WORKLOADS, PUBLISHED]),
    "real-loops": Benchmark(loops.real_loops, loops.HEADINGS),
    "loop-costs": Benchmark(loops.loop_costs, against("other")),
    "peers": Benchmark(peers.peers, peers.HEADINGS, [*WORKLOADS, *OTHER_SIZES, PUBLISHED]),
    "embedded": Benchmark(embedding.embedded, embedding.HEADINGS, WORKLOADS),
    "exec": Benchmark(embedding.unmodified, embedding.EXEC_HEADINGS, [*WORKLOADS, PUBLISHED]),
    "floors": Benchmark(floors.floors, floors.HEADINGS, [*WORKLOADS, *OTHER_SIZES]),
    "backends": Benchmark(backends.backends, against("in process")),
    "torchscript": Benchmark(torchscript.torchscript, torchscript.HEADINGS),
    "python": Benchmark(python.python, PEER),
    "boosters": Benchmark(boosters.boosters, boosters.HEADINGS),
    "statistics": Benchmark(transport.statistics, against("without")),
    "recording": Benchmark(recording.recording, against("without")),
    "nan-check": Benchmark(transport.nan_check, against("without")),
    "transport": Benchmark(transport.transport, against("peer")),
    "footprint": Benchmark(transport.footprint, against("")),
    "loading": Benchmark(loading.loading, loading.HEADINGS),
    "graphs": Benchmark(graphs.graphs, graphs.HEADINGS),
    "growth": Benchmark(growth.growth, growth.HEADINGS),
    "swaps": Benchmark(swaps.swaps, against("without swaps")),
    "take-over": Benchmark(upgrades.take_over, against("without one")),
    "isolation": Benchmark(scheduling.isolation, against("alone")),
    "channels": Benchmark(scheduling.channels, against("alone")),
    "pipelined": Benchmark(scheduling.pipelined, PEER),
    "silence": Benchmark(
        scheduling.silence, ["back to back", *(f"after {gap}" for gap in scheduling.SILENCES)]
    ),
    "ticks": Benchmark(state.ticks, ["p50", "p99", "p50 back to back"]),
    "windows": Benchmark(state.windows, ["p50", "p99", "p50 back to back"]),
    "tick-rates": Benchmark(
        state.tick_rates,
        [
            "1 kHz",
            *(f"{load:.0%}" for load in state.LOADS),
            "back to back",
            "its rate",
            "gain up to",
        ],
    ),
    "tick-swaps": Benchmark(state.tick_swaps, ["other ticks", "first tick", "first 20 ticks"]),
}


def choose(names: Sequence[str], published: Collection[str]) -> dict[str, Benchmark]:
    """Names of models narrow the named benchmarks, or else bring in the first that has them.

    Raises ValueError for a name that is neither.
    """
    if not names:
        return BENCHMARKS
    chosen = {name: BENCHMARKS[name] for name in names if name in BENCHMARKS}
    named = list(chosen)
    for model in dict.fromkeys(name for name in names if name not in BENCHMARKS):
        kind = PUBLISHED if model in published else model
        having = [name for name, benchmark in BENCHMARKS.items() if kind in benchmark.models]
        if not having:
            raise ValueError(f"there is no benchmark or model {model!r}; --help lists them")
        for name in [name for name in having if name in named] or having[:1]:
            benchmark = chosen.get(name, BENCHMARKS[name])
            chosen[name] = replace(benchmark, chosen=[*benchmark.chosen, model])
    return chosen
