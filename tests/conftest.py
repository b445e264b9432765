"""Fixtures that every Python test can use."""

import os

import pytest

# ONNX Runtime, our reference, otherwise reports its use over the network.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

pytest.register_assert_rewrite("tests.support", "tests.cli.support")

from tests.support import ISAS  # noqa: E402

# What the native engine refuses stays refused, unless a test names the library itself.
os.environ["RINGSIDE_ONNXRUNTIME"] = "/hidden-from-tests"


@pytest.fixture(params=ISAS)
def isa(request):
    """Repeats a test for each instruction set that this machine has."""
    return request.param
