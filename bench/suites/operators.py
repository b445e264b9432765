"""Single operators beside ONNX Runtime, to find slow paths."""

import time
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from functools import partial
from statistics import geometric_mean
from typing import Any

import numpy as np

from ..cases import TOLERANCE, open_session
from ..lab import Figure, Lab
from ..probing import Pace
from ..processes import BenchmarkError
from ..report import Line, Row, as_long, failed, multiple, number
from ..workloads.operators import NODES
from ..workloads.operators.control import long_branch
from ..workloads.operators.node import Array, Node, Operands
from .python import import_package, median_time, pinned

SIZES = {"small": 16, "large": 256}
SHAPES = {"static": False, "dynamic": True}
HEADINGS = [f"{size}, {shapes}" for size in SIZES for shapes in SHAPES]

TURN = Pace(duration=0.004, warm_up=0.001)
LIMIT = 1.25
WORST_SHOWN = 5

BRANCH_SIZES = [16, 256, 1024]
REPLAN_SECONDS = 0.05


def is_close(answer: Array, wanted: Array) -> bool:
    """Quantized results can be rounded to neighbouring levels."""
    is_level = wanted.dtype == np.uint8
    margin = TOLERANCE * np.abs(wanted).mean() if wanted.dtype.kind == "f" else int(is_level)
    return np.allclose(answer, wanted, TOLERANCE, margin)


def check(node: Node, answers: list[Array], expected: list[Array]) -> None:
    for answer, wanted in zip(answers, expected, strict=True):
        if answer.shape != wanted.shape or not (node.is_random or is_close(answer, wanted)):
            raise BenchmarkError(f"{node.operator}'s answer differs from ONNX Runtime's")


def compare(lab: Lab, node: Node, is_dynamic: bool) -> list[Figure]:
    model, feed = node.model(is_dynamic).SerializeToString(), node.feed
    session = open_session(model)
    expected = session.run(None, feed)
    binding = session.io_binding()
    for name, array in feed.items():
        binding.bind_cpu_input(name, array)
    for port, array in zip(session.get_outputs(), expected, strict=True):
        binding.bind_output(port.name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)

    shapes = {name: array.shape for name, array in feed.items()}
    with import_package(lab).open_file(model, shapes=shapes, slots=1) as channel:
        check(node, [*channel.run(feed).values()], expected)
        channel.run(feed)  # which fills the slot again, if the outputs took a larger ring

        def ours(given: dict[str, tuple[int, ...]] | None) -> None:
            with channel.acquire(given) as request:
                request.submit()
                request.wait()

        turns = (
            partial(median_time, ours, [shapes if is_dynamic else None], TURN),
            partial(median_time, session.run_with_iobinding, [binding], TURN),
        )
        return [Figure(rounds) for rounds in lab.alternate(*turns, rounds=5)]


def summary(ratios: dict[str, list[float]]) -> str:
    """A row counts by the greatest of its ratios."""
    worst = sorted(((max(row), name) for name, row in ratios.items()), reverse=True)
    over = sum(ratio > LIMIT for ratio, _ in worst)
    means = [number(geometric_mean(column), "x") for column in zip(*ratios.values(), strict=True)]
    slowest = [f"`{name}` {number(ratio, 'x')}" for ratio, name in worst[: max(over, WORST_SHOWN)]]
    return (
        f"Of {len(ratios)} rows, {over} take over {LIMIT} times ONNX Runtime's time. "
        f"The columns' geometric means are {', '.join(means)}. "
        f"The worst rows are {', '.join(slowest)}."
    )


def operators(lab: Lab, names: Collection[str] = ()) -> Iterator[Line]:
    """The p50 of one node, and how many times as long as ONNX Runtime's it is.

    Both sides are called from Python, on inputs and outputs that stay in place. A small matrix is
    16 by 16, so the calls take most of that time, and a large one is 256 by 256. Of random
    operators, only the time and the shape are compared.
    """
    ratios = {}
    for name in names or NODES:
        try:
            with pinned(lab.cpus.client):
                pairs = [
                    compare(lab, NODES[name](Operands(size)), is_dynamic)
                    for size in SIZES.values()
                    for is_dynamic in SHAPES.values()
                ]
        except BenchmarkError as error:
            yield failed(f"`{name}`", error)
        else:
            ratios[name] = [ours.over(peer) for ours, peer in pairs]
            yield Row(f"`{name}`", *(multiple(ours, peer, f"≤ {LIMIT}") for ours, peer in pairs))
    if ratios:
        yield summary(ratios)


def branches(lab: Lab) -> Iterator[Line]:
    """The p50 of a branch that the trial did not take, before the next plan and after it.

    It has eight nodes with dynamic shapes, which do little but pass over a square matrix.
    """
    for size in BRANCH_SIZES:
        node = long_branch(Operands(size))
        shapes = {name: array.shape for name, array in node.feed.items()}

        def call(channel: Any, shapes: dict[str, tuple[int, ...]] = shapes) -> None:
            with channel.acquire(shapes) as request:
                request.submit()
                request.wait()

        with lab.experiment(), ExitStack() as stack:
            path, turns = lab.scratch / "branch.onnx", []
            path.write_bytes(node.model(is_dynamic=True).SerializeToString())
            for interval in 0, REPLAN_SECONDS:
                flags = [f"--cpus={lab.cpus.worker}", f"--replan-interval={interval}s"]
                runtime = lab.launch([str(path), "--wait=sleep", "--record-size=0", *flags])
                runtime.wait_until_ready()
                client = stack.enter_context(import_package(lab).connect(runtime.socket))
                channel = client.open("branch", shapes=shapes, slots=1)
                channel.run(node.feed)
                turns.append(partial(median_time, call, [channel], lab.pace(0.05)))
            time.sleep(10 * REPLAN_SECONDS)
            with pinned(lab.cpus.client):
                before, after = (Figure(rounds) for rounds in lab.alternate(*turns, rounds=7))
        yield as_long(f"{size} by {size}", before, after, "< 2")
