"""Runs the ringside command."""

import os
import subprocess
import tempfile
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx

from .machine import RINGSIDE

HANG_LIMIT_SECONDS = 300


class RunError(Exception):
    """The command failed in good order, with this message."""


def ringside(*arguments, isa=None, env=None):
    """Returns the command's output, or raises RunError. A crash fails the test."""
    environment = os.environ | (env or {}) | ({"RINGSIDE_ISA": isa} if isa else {})
    done = subprocess.run(
        [RINGSIDE, *map(str, arguments)],
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="replace",
        timeout=HANG_LIMIT_SECONDS,
        check=False,
    )
    sanitizer_spoke = "Sanitizer" in done.stderr or "runtime error:" in done.stderr
    if done.returncode not in (0, 1) or sanitizer_spoke:
        raise AssertionError(f"ringside ended with status {done.returncode}:\n{done.stderr}")
    if done.returncode:
        raise RunError(done.stderr.strip())
    return done.stdout


def _load_output(path):
    array = np.load(path)
    # NumPy has no bfloat16, and stores it as two opaque bytes.
    return array.view(ml_dtypes.bfloat16) if array.dtype.kind == "V" else array


def run_command(target, inputs, *options, isa=None, env=None):
    """`ringside run TARGET...` on arrays, in a list or by name in the model's order."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        arrays = inputs.values() if isinstance(inputs, dict) else inputs
        files = [folder / f"input_{i}.npy" for i in range(len(arrays))]
        for file, array in zip(files, arrays, strict=True):
            np.save(file, np.asarray(array, order="C"))
        ringside("run", *target, *files, "--output-dir", folder, *options, isa=isa, env=env)
        count = len(list(folder.glob("output_*.npy")))
        return [_load_output(folder / f"output_{i}.npy") for i in range(count)]


def run(model, inputs, *options, isa=None, env=None):
    """The native engine's outputs. `model` is a ModelProto, a file's bytes or a path."""
    if isinstance(model, onnx.ModelProto):
        model = model.SerializeToString()
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        if isinstance(model, bytes):
            file.write(model)
            file.flush()
            model = file.name
        target = ["--file", model, "--backend", "native"]
        return run_command(target, inputs, *options, isa=isa, env=env)


def refusal(model, inputs, *options):
    """The message with which loading or running fails."""
    try:
        outputs = run(model, inputs, *options)
    except RunError as error:
        return str(error)
    raise AssertionError(f"the model ran, and gave {outputs}")
