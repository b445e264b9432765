"""Runs the command with an allocation failing at each site in turn.

`board` is the fixture of that name. No site is tried twice in one test module.
"""

import os
import shutil
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest

from .machine import BUILD
from .runner import HANG_LIMIT_SECONDS

COMMAND = BUILD / "tests/system/ringside-with-faults"
SOAKING = bool(os.environ.get("RINGSIDE_SOAK"))

# As in tests/system/support/fault_board.h.
BOARD_HEADER = struct.Struct("iiii")
BOARD_BYTES = BOARD_HEADER.size + 8 * 2**18
ALL_ALLOCATIONS, OWN_ALLOCATIONS = 1, 1 | 16
FAIL_ONCE, AT_A_NEW_SITE = 0, -1

long_form = pytest.mark.skipif(not SOAKING, reason="it is part of the long form")


def _set(board, calls):
    """Returns whether a fault has struck since the last time."""
    strikes = BOARD_HEADER.unpack_from(board)[-1]
    BOARD_HEADER.pack_into(board, 0, calls, FAIL_ONCE, AT_A_NEW_SITE, 0)
    return strikes > 0


def each_fault(board, *arguments, command=COMMAND, calls=ALL_ALLOCATIONS):
    """Yields the result of each attempt; the last met no fault. One that failed gave the cause."""
    was_struck = True
    while was_struck:
        _set(board, calls)
        done = subprocess.run(
            [command, *map(str, arguments)],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=HANG_LIMIT_SECONDS,
        )
        was_struck = _set(board, 0)
        assert done.returncode in (0, 1) and "Sanitizer" not in done.stderr, done.stderr
        assert done.returncode == 0 or (was_struck and "memory" in done.stderr), done.stderr
        yield done


def check_run(board, target, inputs, **options):
    """Each `ringside run` that succeeds writes the same bytes."""
    files = [f"input_{i}.npy" for i in range(len(inputs))]
    for file, array in zip(files, inputs, strict=True):
        np.save(file, array)
    answers = set()
    for done in each_fault(board, "run", *target, *files, "--output-dir", "out", **options):
        if done.returncode == 0:
            answers.add(tuple(path.read_bytes() for path in sorted(Path("out").iterdir())))
        shutil.rmtree("out", ignore_errors=True)
    assert len(answers) == 1
