"""Results beside their targets, as Markdown tables that also read well in a terminal."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from math import floor, log10

from .lab import Figure

RELATIONS: dict[str, Callable[[float, float], bool]] = {
    "≥": operator.ge,
    ">": operator.gt,
    "≤": operator.le,
    "<": operator.lt,
}


@dataclass(frozen=True)
class Result:
    text: str
    is_met: bool | None = None  # None without a target

    def __str__(self) -> str:
        return self.text


class Row:
    def __init__(self, label: str, *cells: str | Result, error: str = "") -> None:
        self.texts = [label, *map(str, cells)]
        self.verdicts = [
            cell.is_met for cell in cells if isinstance(cell, Result) and cell.is_met is not None
        ]
        self.error = error


Line = Row | str  # a string is a remark, which follows the table


def number(value: float, unit: str = "") -> str:
    """Three significant digits, or all of a whole number."""
    decimals = max(0, 2 - floor(log10(abs(value)))) if value else 0
    return f"{value:,.{decimals}f}{unit}"


def microseconds(figure: Figure) -> str:
    return number(figure.value, " µs")


def judged(value: float, unit: str, target: str = "", prefix: str = "") -> Result:
    """`target` is a relation and a number, as in "≥ 2.3"."""
    text = prefix + number(value, unit)
    if not target:
        return Result(text)
    relation, limit = target.split()
    is_met = RELATIONS[relation](value, float(limit))
    return Result(f"{text} ({target}{'' if is_met else ': **short**'})", is_met)


def multiple(figure: Figure, usual: Figure, target: str = "") -> Result:
    """A time, and how many times as long as `usual` it is."""
    return judged(figure.over(usual), "x", target, f"{microseconds(figure)}, ")


def speedup(ours: Figure, other: Figure, target: str = "") -> Result:
    """Both times and their ratio in one cell."""
    times = f"{number(ours.value)} vs {microseconds(other)}, "
    return judged(other.over(ours), "x faster", target, times)


def faster(label: str, ours: Figure, other: Figure, target: str = "") -> Row:
    result = judged(other.over(ours), "x faster", target)
    return Row(label, microseconds(ours), microseconds(other), result)


def as_long(label: str, ours: Figure, other: Figure, target: str = "") -> Row:
    result = judged(ours.over(other), "x as long", target)
    return Row(label, microseconds(ours), microseconds(other), result)


def alone(label: str, value: float, unit: str, target: str = "") -> Row:
    """A result without two times, in a table of rows that have them."""
    return Row(label, "", "", judged(value, unit, target))


def failed(label: str, error: Exception) -> Row:
    return Row(label, "**failed**", error=str(error))


def table(headings: Sequence[str], rows: Sequence[Row]) -> str:
    """Leaves out a column that is empty in every row."""
    lines = [["", *headings], *(row.texts for row in rows)]
    columns = [column for column in zip_longest(*lines, fillvalue="") if any(column[1:])]
    widths = [max(map(len, column)) for column in columns]
    padded = [
        [cell.ljust(width) for cell, width in zip(cells, widths, strict=True)]
        for cells in zip(*columns, strict=True)
    ]
    padded.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in padded)
