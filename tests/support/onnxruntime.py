"""ONNX Runtime's headers, which its wheel lacks."""

import os
from pathlib import Path

import pytest

from .machine import ROOT


def onnxruntime_headers():
    """The folders that hold them, the oldest release first. Skips the test if there is none."""
    given = filter(None, (os.environ.get(name) for name in ("ONNXRUNTIME_PREFIX", "CONDA_PREFIX")))
    prefixes = [*sorted((ROOT / "build/onnxruntime").glob("1.*")), *map(Path, given)]
    folders = [h.parent for p in prefixes for h in (p / "include").rglob("onnxruntime_c_api.h")]
    if not folders:
        pytest.skip("./dev found no headers of ONNX Runtime; set ONNXRUNTIME_PREFIX to its prefix")
    return folders
