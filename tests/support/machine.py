"""The build under test, and what this machine offers it."""

import os
import platform
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("RINGSIDE_BUILD", "build/release")
RINGSIDE = BUILD / "runtime/cli/ringside"
SANITIZED = os.environ.get("RINGSIDE_SANITIZED") == "1"
SHARED_MODELS = ROOT.parent / "shared/models"

needs_shared_models = pytest.mark.skipif(
    not SHARED_MODELS.is_dir(), reason=f"the published models are not in {SHARED_MODELS}"
)


def _instruction_sets():
    if platform.machine() == "aarch64":
        return ("generic", "neon")
    flags = set(Path("/proc/cpuinfo").read_text().split())
    needs = {
        "generic": set(),
        "avx2": {"avx2", "fma"},
        "avx512": {"avx512f", "avx512bw", "avx512dq", "avx512vl"},
    }
    if os.environ.get("RINGSIDE_EMULATED") == "1":
        flags |= needs["avx512"]
    return tuple(name for name, needed in needs.items() if needed <= flags)


# The values of RINGSIDE_ISA that work here, the fastest last.
ISAS = _instruction_sets()
