"""The command as a user's script sees it, and small models to give it."""

import json
import os
import re
import shutil
import signal
import subprocess
import time

import numpy as np
import onnx
import pytest

from tests.support import RINGSIDE, graph_model, node, random_array, ringside

HANG_LIMIT_SECONDS = 120
OBSERVATION = random_array((1, 4))


def failure(*arguments, status=1, env=None, command=RINGSIDE):
    """The message of a command that ends with `status`."""
    done = subprocess.run(
        [command, *map(str, arguments)],
        env=os.environ | (env or {}),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="replace",
        timeout=HANG_LIMIT_SECONDS,
    )
    assert done.returncode == status, done.stdout + done.stderr
    assert "Sanitizer" not in done.stderr and "runtime error:" not in done.stderr, done.stderr
    return done.stderr


def report(*arguments, **keywords):
    return json.loads(ringside(*arguments, "--json", **keywords))


def assert_mentions(message, *parts):
    assert all(str(part) in message for part in parts), message


def help_texts(*path):
    """Each command that runs, with its help."""
    text = ringside(*path, "--help")
    assert text.startswith(" ".join(["Usage: ringside", *path]))
    if "\nCommands:\n" not in text:
        yield path, text
    for name in re.findall(r"^  (\w+)  ", text.partition("\nCommands:\n")[2], re.MULTILINE):
        yield from help_texts(*path, name)


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


def eventually(condition):
    """The first result of `condition` that is true."""
    limit = time.monotonic() + HANG_LIMIT_SECONDS
    while not (result := condition()):
        assert time.monotonic() < limit
        time.sleep(0.01)
    return result


def by_name(entries):
    return {entry["name"]: entry for entry in entries}


def weights(seed):
    return {"w": random_array((4, 3), seed=seed), "b": random_array((3,), seed=seed)}


def save_policy(path, values, **metadata):
    """actions = obs @ w + b"""
    nodes = [node("MatMul", "obs w", "product"), node("Add", "product b", "actions")]
    model = graph_model(nodes, {"obs": OBSERVATION}, "actions", values)
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, path)
    return path


def save_recurrent(path, seed=1):
    nodes = [node("Add", "obs h_in", "h_out"), node("MatMul", "h_out w", "actions")]
    inputs = {"obs": OBSERVATION, "h_in": OBSERVATION}
    onnx.save(graph_model(nodes, inputs, "actions h_out", {"w": weights(seed)["w"]}), path)
    return path


def assert_policy_output(values, path="output_0.npy"):
    np.testing.assert_allclose(np.load(path), OBSERVATION @ values["w"] + values["b"], atol=1e-5)


def assert_serves(name, values, generation):
    assert report("run", name, "obs.npy")["generation"] == generation
    assert_policy_output(values)


class Runtime:
    """`ringside serve`, ready at $RINGSIDE_SOCKET."""

    def __init__(self, log_path, *arguments, command=RINGSIDE):
        self.log_path = log_path
        with log_path.open("w") as log:
            self.process = subprocess.Popen([command, "serve", *map(str, arguments)], stderr=log)

    def wait_until_ready(self):
        limit = time.monotonic() + HANG_LIMIT_SECONDS
        while subprocess.run([RINGSIDE, "list"], capture_output=True).returncode:
            assert self.process.poll() is None and time.monotonic() < limit, self.log()
            time.sleep(0.005)

    def log(self):
        return self.log_path.read_text(errors="replace")

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        try:
            assert self.process.wait(HANG_LIMIT_SECONDS) == 0, self.log()
        finally:
            self.process.kill()
