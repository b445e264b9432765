"""A runtime of the test's own."""

import tempfile

import pytest

from tests.cli.support import Runtime


@pytest.fixture
def socket(tmp_path, monkeypatch):
    """Starts a runtime with no models, which the command finds through the environment."""
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/ringside.sock"
        monkeypatch.setenv("RINGSIDE_SOCKET", path)
        runtime = Runtime(tmp_path / "serve.log", "--poll-time=100us")
        try:
            runtime.wait_until_ready()
            yield path
        finally:
            runtime.stop()
