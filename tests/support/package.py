"""The Python package of the build under test. Importing this puts it on the path."""

import os
import subprocess
import sys
import sysconfig

import pytest

from .machine import BUILD, SANITIZED

FOLDER = BUILD / "client/python"
IS_BUILT = (FOLDER / f"ringside/_core{sysconfig.get_config_var('EXT_SUFFIX')}").exists()

# A sanitized extension loads only into an interpreter that started with the sanitizer.
CAN_IMPORT = IS_BUILT and (not SANITIZED or "libasan" in os.environ.get("LD_PRELOAD", ""))

needs_package = pytest.mark.skipif(
    not IS_BUILT, reason=f"{BUILD} was not configured with -Dpython={sys.executable}"
)

sys.path.insert(0, str(FOLDER))


def interpreter_environment():
    """The environment in which a new interpreter can import the package."""
    variables = {"PYTHONPATH": str(FOLDER)}
    if SANITIZED:
        # The sanitizer must find the C++ library at its start, or onnx could throw no exception.
        libraries = [
            subprocess.check_output(["cc", f"-print-file-name={name}"], text=True).strip()
            for name in ("libasan.so", "libstdc++.so")
        ]
        variables |= {
            "LD_PRELOAD": " ".join(libraries),
            "PYTHONMALLOC": "malloc",
            "ASAN_OPTIONS": "abort_on_error=1:detect_leaks=0",  # Python frees little at exit
        }
    return os.environ | variables
