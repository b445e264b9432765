"""Results beside their targets, as Markdown tables that also read well in a terminal."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import floor, log10

from .lab import Figure

RELATIONS: dict[str, Callable[[float, float], bool]] = {
    "≥": operator.ge,
    ">": operator.gt,
    "≤": operator.le,
    "<": operator.lt,
}


@dataclass(frozen=True)
class Row:
    label: str
    ours: str = ""
    other: str = ""
    result: str = ""
    target: str = ""
    is_met: bool = True
    error: str = ""

    def cells(self) -> list[str]:
        verdict = ("met" if self.is_met else "**short**") if self.target else ""
        return [self.label, self.ours, self.other, self.result, self.target, verdict]


def number(value: float, unit: str = "") -> str:
    """Three significant digits, or all of a whole number."""
    decimals = max(0, 2 - floor(log10(abs(value)))) if value else 0
    return f"{value:,.{decimals}f}{unit}"


def judged(
    label: str, value: float, unit: str, target: str = "", ours: str = "", other: str = ""
) -> Row:
    """`target` is a relation and a number, as in "≥ 2.3"."""
    if not target:
        return Row(label, ours, other, number(value, unit))
    relation, limit = target.split()
    is_met = RELATIONS[relation](value, float(limit))
    return Row(label, ours, other, number(value, unit), target + unit, is_met)


def failed(label: str, error: Exception) -> Row:
    return Row(label, result="**failed**", error=str(error))


def microseconds(figure: Figure) -> str:
    return number(figure.value, " µs")


def faster(label: str, ours: Figure, other: Figure, target: str = "") -> Row:
    return judged(
        label, other.over(ours), "x faster", target, microseconds(ours), microseconds(other)
    )


def as_long(label: str, ours: Figure, other: Figure, target: str = "") -> Row:
    return judged(
        label, ours.over(other), "x as long", target, microseconds(ours), microseconds(other)
    )


def table(against: str, rows: Sequence[Row]) -> str:
    lines = [
        ["", "Ringside", against, "result", "target", "verdict"],
        *(row.cells() for row in rows),
    ]
    columns = [column for column in zip(*lines, strict=True) if any(column[1:])]
    widths = [max(map(len, column)) for column in columns]
    padded = [
        [cell.ljust(width) for cell, width in zip(cells, widths, strict=True)]
        for cells in zip(*columns, strict=True)
    ]
    padded.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in padded)
