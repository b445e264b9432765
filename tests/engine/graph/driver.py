"""One instance of the native backend, called step by step through engine_driver."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from onnx import helper

from tests.support import BUILD

DRIVER = BUILD / "tests/engine/graph/engine_driver"


class Engine:
    """`options` are keys and values. Dead memory is poisoned unless `check` says otherwise."""

    def __init__(self, model, *options, check="poison"):
        self._folder = tempfile.TemporaryDirectory()
        self._path = Path(self._folder.name)
        self._output_count = len(model.graph.output)
        self._input_names = [port.name for port in model.graph.input]
        (self._path / "model").write_bytes(model.SerializeToString())
        self._process = subprocess.Popen(
            [
                BUILD / "tests/engine/graph/engine_driver",
                self._path / "model",
                self._path,
                *options,
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | {"RINGSIDE_ARENA_CHECK": check},
        )
        self.ahead_bytes = self._read()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.communicate(timeout=300)
        self._folder.cleanup()
        assert self._process.returncode == 0

    def _read(self):
        line = self._process.stdout.readline()
        assert line, f"the driver ended with status {self._process.wait()}"
        return json.loads(line)

    def _ask(self, command):
        print(command, file=self._process.stdin, flush=True)
        return self._read()

    def _write(self, inputs):
        for index, name in enumerate(self._input_names):
            if name in inputs:
                np.save(self._path / f"input_{index}.npy", np.asarray(inputs[name], order="C"))

    def attempt(self, inputs, room=1 << 22):
        """What the run reports: status, message, shapes, allocations, overflows, arena_bytes."""
        self._write(inputs)
        self.last = self._ask(f"run {room}")
        return self.last

    def run(self, inputs):
        assert self.attempt(inputs)["status"] == 0, self.last["message"]
        return [np.load(self._path / f"output_{i}.npy") for i in range(self._output_count)]

    def work_ahead(self, inputs, restart=True, most=None):
        """Gives the number of slices that it took; with `most`, it can stop unfinished."""
        self._write(inputs)
        answer = self._ask(f"{'ahead' if restart else 'go_on'} {most or 1 << 30}")
        assert answer["status"] >= 0, answer["message"]
        assert answer["allocations"] == 0
        self.slice_costs = answer["arithmetic"]
        return len(self.slice_costs)

    def open(self, keys):
        """Starts a session, and gives its bytes."""
        return self._ask(f"open {keys}")

    def tick(self, key, inputs):
        """Gives the first output. `last` says whether the key `was_ready`."""
        self._write(inputs)
        self.last = self._ask(f"tick {key}")
        assert self.last["status"] == 0, self.last["message"]
        assert self.last["allocations"] == 0
        return np.load(self._path / "output_0.npy")

    def skip(self, key, inputs):
        self._write(inputs)
        assert self._ask(f"skip {key}")["status"] == 0

    def reset(self, key):
        self._ask(f"reset {key}")

    def idle(self, most=1 << 30):
        """What it reports: slices, largest_batch, longest_pieces."""
        answer = self._ask(f"idle {most}")
        assert answer["allocations"] == 0
        return answer

    def replan(self):
        return self._ask("replan")

    def starve(self):
        return self._ask("starve")

    def constants(self):
        return self._ask("constants")

    def kinds(self):
        return {constant["name"]: constant["kind"] for constant in self.constants()}

    def update(self, name, array):
        index = [constant["name"] for constant in self.constants()].index(name)
        np.save(self._path / "input_0.npy", array)
        self._ask(f"set {index}")


def subgraph(nodes, inputs, outputs):
    """`inputs` maps names to (dtype, shape or None), and `outputs` is names."""
    return helper.make_graph(
        nodes,
        "body",
        [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
            )
            for name, (dtype, shape) in inputs.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in outputs.split()],
    )


def ints(*values):
    return np.array(values, np.int64)
