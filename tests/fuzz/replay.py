"""Runs a fuzz target without libFuzzer."""

import os
import re
import subprocess
from typing import NamedTuple

from tests.fuzz.seeds import write_session_files
from tests.support import BUILD
from tests.support.runner import HANG_LIMIT_SECONDS


class Outcome(NamedTuple):
    accepted_files: int
    accepted_mutants: int
    log: str  # with each refusal


def replay(target, inputs, folder, mutants=0):
    write_session_files(folder / "files")
    names = [str(number) for number in range(len(inputs))]
    for name, contents in zip(names, inputs, strict=True):
        (folder / name).write_bytes(contents)
    done = subprocess.run(
        [BUILD.absolute() / "tests/fuzz/fuzz", target, str(mutants), *names],
        cwd=folder,
        env=os.environ | {"FUZZ_FILES": "files", "FUZZ_SHOW_ERRORS": "1"},
        capture_output=True,
        errors="replace",
        timeout=HANG_LIMIT_SECONDS,
        check=False,
    )
    assert done.returncode == 0, done.stderr[-5000:]
    return Outcome(*map(int, re.findall(r"^\d+", done.stdout, re.MULTILINE)), done.stderr)
