"""Fixtures that every Python test can use."""

import pytest

pytest.register_assert_rewrite("tests.support")

from tests.support import ISAS  # noqa: E402


@pytest.fixture(params=ISAS)
def isa(request):
    """Repeats a test for each instruction set that this machine has."""
    return request.param
