"""Whole models against the optional peers."""

import sys
from collections.abc import Collection, Iterator, Sequence
from itertools import islice

from ..cases import Case
from ..lab import Lab, Side
from ..peers import PEERS, Peer
from ..processes import BenchmarkError, Unavailable
from ..report import Line, Result, Row, failed, judged, microseconds
from .models import SPEEDUPS

HEADINGS = ["Ringside", *(peer.name for peer in PEERS)]


def sides_of(lab: Lab, peer: Peer, case: Case) -> list[Side]:
    """Leaves out a way that fails or answers wrongly: that is the peer's fault, and not ours."""
    sides = []
    for settings in peer.ways:
        try:
            sides.append(peer.start(lab, case, settings))
        except BenchmarkError as error:
            print(f"{peer.name} with {settings} cannot run {case.name}: {error}", file=sys.stderr)
    return sides


def against(lab: Lab, case: Case, installed: Sequence[Peer]) -> Row | None:
    entrants = {peer.name: sides_of(lab, peer, case) for peer in installed if peer.takes(case)}
    if not entrants:
        return None
    sides = [lab.ring(case), *(side for ways in entrants.values() for side in ways)]
    figures = iter(lab.medians(*sides, pace=lab.pace(0.03), rounds=9))
    ours = next(figures)
    cells: dict[str, str | Result] = dict.fromkeys(entrants, "cannot run it")
    for name, ways in entrants.items():
        if ways:
            best = min(islice(figures, len(ways)), key=lambda figure: figure.over(ours))
            cells[name] = judged(best.over(ours), "x", "> 1", f"{microseconds(best)}, ")
    return Row(f"`{case.name}`", microseconds(ours), *(cells.get(peer.name, "") for peer in PEERS))


def peers(lab: Lab, names: Collection[str] = ()) -> Iterator[Line]:
    """The p50 of other libraries in process, and how many times as long as Ringside's it is."""
    installed, remarks = [], []
    for peer in PEERS:
        try:
            install = peer.install()
        except Unavailable as reason:
            remarks.append(f"Skipped {peer.name}: {reason}.")
        else:
            installed.append(peer)
            remarks.append(f"{peer.name} is `{install.folder.name}` {install.version}.")
    for name in (names or [*SPEEDUPS, *lab.published_names()]) if installed else []:
        try:
            with lab.experiment():
                row = against(lab, lab.case(name), installed)
        except BenchmarkError as error:
            row = failed(f"`{name}`", error)
        if row:
            yield row
    yield " ".join(remarks)
