"""Each workload against the least time that the hardware allows."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

from .. import work
from ..host import cache_bytes
from ..lab import Figure, Lab, Side
from ..report import Line, Row, judged, microseconds, number
from .models import SPEEDUPS

HEADINGS = ["Ringside", "floor", "ratio", "reading", "computing"]

# What one call of a limit's loop does: some tens of microseconds.
FLOPS, BYTES = 6 << 20, 4 << 20
REGISTER_BYTES = 2048  # all that AVX-512 has


@dataclass(frozen=True)
class Level:
    """A cache, measured on `size` bytes. The levels before it hold `nearer` bytes in all."""

    name: str
    size: int
    nearer: int

    @property
    def passes(self) -> int:
        return max(1, BYTES // self.size)

    def reader(self, lab: Lab) -> Side:
        return lab.limit("read", bytes=self.size, amount=self.passes)


def cache_levels() -> list[Level]:
    first, second = cache_bytes(1), cache_bytes(2)
    return [
        Level("L1", first // 2, REGISTER_BYTES),
        Level("L2", second // 2, REGISTER_BYTES + first),
        Level("L3", second * 3, REGISTER_BYTES + first + second),
    ]


def best(figure: Figure) -> float:
    return min(figure.rounds)


def floors(lab: Lab, names: Collection[str] = ()) -> Iterator[Line]:
    """The p50 against its floor: a bare ping-pong, plus the longer of reading and computing."""
    levels = cache_levels()
    with lab.experiment():
        cases = [lab.case(name) for name in names or SPEEDUPS]
        needs = [work.count(case) for case in cases]
        sides = [lab.echo("ping-pong", lab.case("nothing")), lab.limit("multiply", amount=FLOPS)]
        sides += [level.reader(lab) for level in levels]
        sides += [lab.ring(case) for case in cases]
        echo, multiplying, *rest = lab.medians(*sides, pace=lab.pace(0.03))

    # Rates are for a microsecond.
    flop_rate = FLOPS / best(multiplying)
    byte_rates = {
        level: level.size * level.passes / best(figure)
        for level, figure in zip(levels, rest, strict=False)
    }
    for case, needed, ours in zip(cases, needs, rest[len(levels) :], strict=True):
        reading, slowest = max(
            (needed.bytes_beyond(level.nearer) / rate, level.name)
            for level, rate in byte_rates.items()
        )
        computing = needed.flops / flop_rate
        floor = best(echo) + max(reading, computing)
        yield Row(
            f"`{case.name}`",
            microseconds(ours),
            number(floor, " µs"),
            judged(ours.value / floor, "x", "≤ 1.5" if computing else ""),
            number(reading, f" µs from {slowest}"),
            number(computing, " µs") if computing else "",
        )

    def rates(time: Callable[[Figure], float]) -> str:
        reads = [
            number(level.size * level.passes / time(figure) / 1000, f" GB/s from {level.name}")
            for level, figure in zip(levels, rest, strict=False)
        ]
        flops = number(FLOPS / time(multiplying) / 1000, " GFLOP/s")
        return ", ".join([number(time(echo), " µs for the ping-pong"), flops, *reads])

    yield f"The best turns: {rates(best)}.\nThe median turns: {rates(lambda figure: figure.value)}."
