from pathlib import Path

import pytest

from tests.cli.conftest import folder, serve  # noqa: F401


@pytest.fixture(params=sorted(Path(__file__).parent.glob("released/*")), ids=lambda path: path.name)
def release(request):
    """What record.py kept of each release."""
    return request.param
