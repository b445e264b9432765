"""A channel that Python can tick, and ONNX Runtime to hold its answers against."""

import struct
import subprocess
import time
from dataclasses import dataclass

import numpy as np
import onnx
import onnxruntime

from tests.support import BUILD

DRIVER = BUILD / "tests/system/driver"
SLOTS = 32
BURST = 10


@dataclass
class Answer:
    generation: int
    step: int
    outputs: list  # flat float32 arrays


class Channel:
    """Speaks to support/driver.c. `examples` maps the name of each input to an array like it."""

    def __init__(self, socket, model, examples, keys=1):
        words = [DRIVER, socket, model, keys]
        for name, value in examples.items():
            words += [name, onnx.helper.np_dtype_to_tensor_dtype(value.dtype), value.ndim]
            words += value.shape
        self.driver = subprocess.Popen(
            list(map(str, words)), stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.driver.communicate()
        assert self.driver.returncode == 0

    def _command(self, letter, key=0, data=b""):
        self.driver.stdin.write(struct.pack("II", ord(letter), key) + data)

    def _number(self):
        self.driver.stdin.flush()
        return struct.unpack("Q", self.driver.stdout.read(8))[0]

    def _bytes(self):
        return self.driver.stdout.read(self._number())

    def submit(self, inputs, key=0):
        """Goes out with the next call that waits, so that several make a burst."""
        self._command("s", key, b"".join(value.tobytes() for value in inputs.values()))

    def collect(self):
        self._command("c")
        generation, step, count = self._number(), self._number(), self._number()
        return Answer(
            generation, step, [np.frombuffer(self._bytes(), np.float32) for _ in range(count)]
        )

    def burst(self, ticks, key=0):
        assert len(ticks) <= SLOTS
        for inputs in ticks:
            self.submit(inputs, key)
        return [self.collect() for _ in ticks]

    def reset(self, key=0):
        self._command("z", key)
        self.read_state(key)  # waits for it

    def read_state(self, key=0):
        self._command("r", key)
        return self._bytes()

    def write_state(self, record, key=0):
        self._command("w", key, record)


class Peer:
    """ONNX Runtime, with states fed back and windows slid by hand."""

    def __init__(self, path, states=None, windows=None):
        """`states` maps inputs to outputs, and `windows` maps inputs to their axes of time."""
        self.states, self.windows = states or {}, windows or {}
        self.load(path)
        self.reset()

    def load(self, path):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        self.session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])

    def reset(self):
        self.carried = {
            info.name: np.zeros([n if isinstance(n, int) else 1 for n in info.shape], np.float32)
            for info in self.session.get_inputs()
            if info.name in self.states | self.windows
        }

    def tick(self, inputs):
        for name, axis in self.windows.items():
            past = np.delete(self.carried[name], 0, axis)
            self.carried[name] = np.concatenate([past, inputs[name]], axis)
        names = [info.name for info in self.session.get_outputs()]
        outputs = dict(zip(names, self.session.run(None, inputs | self.carried), strict=True))
        for name, output in self.states.items():
            self.carried[name] = outputs.pop(output)
        return [value.ravel() for value in outputs.values()]

    def options(self):
        """What makes the runtime carry the same inputs."""
        return [f"--state={name}={output}" for name, output in self.states.items()]


def stacked(outputs_of_ticks):
    """One array for each output, with a row for each tick."""
    return [np.stack(rows) for rows in zip(*outputs_of_ticks, strict=True)]


def in_bursts(channel, ticks):
    return [
        answer.outputs
        for first in range(0, len(ticks), BURST)
        for answer in channel.burst(ticks[first : first + BURST])
    ]


def with_idle_time(channel, ticks):
    outputs = []
    for inputs in ticks:
        time.sleep(0.002)
        outputs.append(channel.burst([inputs])[0].outputs)
    return outputs


def assert_same_bits(actual, expected):
    for ours, theirs in zip(stacked(actual), stacked(expected), strict=True):
        np.testing.assert_array_equal(ours.view(np.uint32), theirs.view(np.uint32))
