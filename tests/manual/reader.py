"""A reader's folder, with the files that the examples name, and their terminal."""

import os
import re
import subprocess
import sys
import time

import numpy as np
import onnx
import safetensors.numpy

from tests.support import BUILD, RINGSIDE, ROOT, graph_model, node, random_array

HANG_LIMIT = 120
OBS = random_array((1, 48))


def policy(seed=0):
    shapes = {"0.weight": (64, 48), "0.bias": (64,), "2.weight": (12, 64), "2.bias": (12,)}
    weights = {name: random_array(shape, seed=seed) for name, shape in shapes.items()}
    nodes = [
        node("Gemm", "obs 0.weight 0.bias", "hidden", transB=1),
        node("Relu", "hidden", "active"),
        node("Gemm", "active 2.weight 2.bias", "actions", transB=1),
    ]
    first, bias, second, last_bias = weights.values()
    actions = np.maximum(OBS @ first.T + bias, 0) @ second.T + last_bias
    return graph_model(nodes, {"obs": OBS}, "actions", weights), actions


def recurrent(inputs, states):
    """Adds its first input to each state."""
    nodes = [node("Mul", [next(iter(inputs)), "gain"], "y")]
    nodes += [node("Add", ["y", before], [after]) for before, after in states.items()]
    values = inputs | dict.fromkeys(states, random_array((1, 8)))
    return graph_model(nodes, values, ["y", *states.values()], {"gain": random_array((8,))})


def forecast():
    nodes = [node("MatMul", "prices weight", "y")]
    inputs = {"prices": random_array((1, 16, 1))}
    return graph_model(nodes, inputs, "y", {"weight": random_array((1, 4))})


def write_files(folder):
    row, rate = random_array((1, 8)), np.array(16000)
    voice = recurrent({"input": row, "sr": rate}, {"state": "stateN"})
    retrained, actions = policy(seed=1)
    models = {
        "policy": policy()[0],
        "retrained": retrained,
        "cell": recurrent({"x": row}, {"h_in": "h_out"}),
        "lstm": recurrent({"x": row}, {"h_in": "h_out", "c_in": "c_out"}),
        "forecast": forecast(),
        "silero": voice,
        "silero/model": voice,
    }
    for name in ("models/policy", "models/yunet", "detector", "model"):
        models[name] = models["lstm"]
    arrays = {"obs": OBS, "audio": row, "rate": rate}
    arrays |= {"recorded/input_0": OBS, "recorded/output_0": actions}
    for name in ("models", "silero", "recorded"):
        (folder / name).mkdir()
    for name, model in models.items():
        onnx.save(model, folder / f"{name}.onnx")
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)
    safetensors.numpy.save_file({"gain": row[0]}, folder / "trained.safetensors")


class Terminal:
    """Its socket is in its folder, so that no example can reach another runtime."""

    def __init__(self, folder):
        self.folder = folder
        self.variables = {
            "RINGSIDE_SOCKET": str(folder / "socket"),
            "PATH": f"{RINGSIDE.parent}:{os.path.dirname(sys.executable)}:{os.environ['PATH']}",
            "LD_LIBRARY_PATH": str(BUILD / "client"),
        }
        self.runtime = None

    def adapt(self, text):
        """An example's CPUs, group, system folders and patience become this machine's."""
        cpus = sorted(os.sched_getaffinity(0))
        text = re.sub(
            r"(--cpus |cpu = )(\d+)", lambda at: f"{at[1]}{cpus[int(at[2]) % len(cpus)]}", text
        )
        text = re.sub(r"(group = )\w+", rf"\g<1>{os.getgid()}", text)
        text = re.sub(r"/(?:var|run|etc)/[\w/-]*/", f"{self.folder}/", text)
        text = text.replace("client/examples/", f"{ROOT}/client/examples/")
        text = text.replace("$(pkg-config --cflags ringside)", f"-I{ROOT}/include")
        return re.sub(
            r"(ringside bench (?!.*--file)[^#\n]*)", r"\1 --requests 20 --warm-up 0 ", text
        )

    def attempt(self, command, environment=os.environ):
        return subprocess.run(
            command,
            shell=isinstance(command, str),
            cwd=self.folder,
            env={**environment, **self.variables},
            capture_output=True,
            text=True,
            timeout=HANG_LIMIT,
        )

    def run(self, command, environment=os.environ):
        result = self.attempt(command, environment)
        assert result.returncode == 0, f"{command}\n{result.stdout}{result.stderr}"
        return result.stdout

    def serve(self, command):
        self.stop()
        in_foreground = "exec " + re.sub(r" &( |$)", " ", command)
        self.runtime = subprocess.Popen(
            in_foreground, shell=True, cwd=self.folder, env=os.environ | self.variables
        )
        give_up = time.monotonic() + HANG_LIMIT
        while self.attempt(["ringside", "list"]).returncode != 0:
            assert self.runtime.poll() is None and time.monotonic() < give_up, command
            time.sleep(0.01)

    def stop(self):
        runtime, self.runtime = self.runtime, None
        if runtime:
            runtime.terminate()
            assert runtime.wait(HANG_LIMIT) == 0
