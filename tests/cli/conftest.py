"""Each test works in a folder of its own, with its own socket."""

import tempfile

import numpy as np
import pytest

from tests.cli.support import OBSERVATION, Runtime, save_policy, weights


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The current folder, with policy.onnx and its input obs.npy."""
    monkeypatch.chdir(tmp_path)
    save_policy("policy.onnx", weights(1))
    np.save("obs.npy", OBSERVATION)
    # pytest's folders can be too long for a socket's address.
    with tempfile.TemporaryDirectory() as sockets:
        monkeypatch.setenv("RINGSIDE_SOCKET", f"{sockets}/ringside.sock")
        monkeypatch.delenv("NOTIFY_SOCKET", raising=False)
        yield tmp_path


@pytest.fixture
def serve(folder):
    """Starts a runtime with these arguments, which must later stop cleanly."""
    started = []

    def start(*arguments, wait=True, **keywords):
        started.append(Runtime(folder / f"serve_{len(started)}.log", *arguments, **keywords))
        if wait:
            started[-1].wait_until_ready()
        return started[-1]

    yield start
    for runtime in started:
        runtime.stop()
