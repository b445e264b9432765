"""The memory and the time that large weights take to load."""

import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import numpy as np
import onnx

from ..lab import Lab
from ..processes import HANG_LIMIT_SECONDS, BenchmarkError, Unavailable
from ..report import Row, judged, number
from ..workloads.graph import Graph

HEADINGS = ["peak memory", "time", "a tenth of the weights"]

LAYERS = 16
WIDTH, QUICK_WIDTH = 4096, 1448  # 1 GiB and 128 MiB
MIB = 2**20
ROOM_NEEDED = 6  # times the weights: two generations, a file, and some to spare

CHANGES = {
    "a load from one file": ["load", "large=whole.onnx"],
    "a load with external data": ["load", "large=external.onnx"],
    "an update from safetensors": ["weights", "update", "large", "weights.safetensors"],
    "an update from `.npz`": ["weights", "update", "large", "weights.npz"],
}


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_bytes: int


def weight_bytes(width: int) -> int:
    return 4 * LAYERS * width**2


def write_files(folder: Path, width: int) -> None:
    """Linear layers as PyTorch exports them, and what they make of an input."""
    graph = Graph("large", np.random.default_rng(1))
    value = graph.input("x", [1, width])
    answer = graph.random.standard_normal((1, width), np.float32)
    np.save(folder / "x.npy", answer)
    weights = {}
    for layer in range(LAYERS):
        weight = weights[f"w{layer}"] = graph.random.random((width, width), np.float32)
        weight -= 0.5
        weight *= (12 / width) ** 0.5
        value, answer = graph.node("Gemm", value, f"w{layer}", transB=1), answer @ weight.T
        graph.proto.initializer.add(
            name=f"w{layer}", data_type=onnx.TensorProto.FLOAT, dims=weight.shape
        )
        graph.proto.initializer[-1].data_location = onnx.TensorProto.EXTERNAL
    graph.output("y", value, [1, width])
    np.save(folder / "answer.npy", answer)
    np.savez(folder / "weights.npz", allow_pickle=False, **weights)

    model = onnx.helper.make_model(graph.proto, opset_imports=[onnx.helper.make_opsetid("", 17)])
    with (folder / "weights.bin").open("wb") as data:
        for tensor in model.graph.initializer:
            tensor.external_data.add(key="location", value="weights.bin")
            tensor.external_data.add(key="offset", value=str(data.tell()))
            length = data.write(weights.pop(tensor.name).data)
            tensor.external_data.add(key="length", value=str(length))
    onnx.save(model, folder / "external.onnx")
    (folder / "whole.onnx").write_bytes(onnx.load(folder / "external.onnx").SerializeToString())


def kernel_figure(path: str, key: str) -> int:
    return 1024 * int(Path(path).read_text().partition(f"{key}:")[2].split()[0])


class Session:
    """A runtime, and the command in the folder of the files."""

    def __init__(self, lab: Lab) -> None:
        self.program = (lab.build / "runtime/cli/ringside").resolve()
        self.folder = lab.scratch
        self.runtime = lab.launch([f"--cpus={lab.cpus.worker}", "--wait=sleep"])
        self.runtime.wait_until_ready()

    def command(self, *words: str) -> None:
        command = [str(self.program), *words, f"--socket={self.runtime.socket}", "--timeout=10min"]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        if done.returncode:
            raise BenchmarkError(done.stderr)

    def measure(self, words: list[str]) -> Cost:
        process = f"/proc/{self.runtime.child.pid}"
        Path(process, "clear_refs").write_text("5")  # resets the peak
        before, start = self.runtime.resident_bytes(), time.monotonic()
        self.command(*words)
        cost = Cost(time.monotonic() - start, kernel_figure(f"{process}/status", "VmHWM") - before)
        self.command("run", "large", "x.npy")
        ours, answer = np.load(self.folder / "output_0.npy"), np.load(self.folder / "answer.npy")
        if not np.allclose(ours, answer, atol=1e-3 * np.abs(answer).max()):
            raise BenchmarkError(f"after {' '.join(words)}, the answer is not NumPy's")
        return cost

    def round(self) -> list[Cost]:
        """Each change starts from no model, or from one generation."""
        costs: list[Cost] = []
        for words in CHANGES.values():
            if words[0] == "load" and costs:
                self.command("unload", "large")
            self.wait_until_freed(generations=words[0] != "load")
            costs.append(self.measure(words))
            self.command("weights", "free", "large")
            if not (self.folder / "weights.safetensors").exists():
                self.command("weights", "export", "large", "weights.safetensors")
        self.command("unload", "large")
        return costs

    def wait_until_freed(self, generations: int) -> None:
        """Else the peak would hide behind memory that is on its way out."""
        size = (self.folder / "weights.bin").stat().st_size
        deadline = time.monotonic() + HANG_LIMIT_SECONDS
        status = f"/proc/{self.runtime.child.pid}/status"
        while kernel_figure(status, "RssShmem") > (2 * generations + 0.5) * size:
            if time.monotonic() > deadline:
                raise BenchmarkError("the runtime has not freed a generation")
            time.sleep(0.01)


def costs_at(lab: Lab, width: int, rounds: int) -> list[Cost]:
    with lab.experiment():
        write_files(lab.scratch, width)
        session = Session(lab)
        return [
            Cost(median(each.seconds for each in costs), max(each.peak_bytes for each in costs))
            for costs in zip(*(session.round() for _ in range(rounds)), strict=True)
        ]


def loading(lab: Lab) -> Iterator[Row]:
    """A model with 1 GiB of weights in 16 linear layers, and one with a tenth of that.

    The peak is what the runtime's resident memory grows by, shared memory included, as a multiple
    of the weights. A generation keeps 2: the weights, and their packed form. With --quick the model
    has 128 MiB.
    """
    width = QUICK_WIDTH if lab.quick else WIDTH
    size = weight_bytes(width)
    if kernel_figure("/proc/meminfo", "MemAvailable") < ROOM_NEEDED * size:
        raise Unavailable(f"it needs {ROOM_NEEDED * size // MIB} MiB of memory")
    small, large = costs_at(lab, round(width / 10**0.5), rounds=3), costs_at(lab, width, rounds=1)
    for label, tenth, whole in zip(CHANGES, small, large, strict=True):
        peak = f"{number(whole.peak_bytes / MIB, ' MiB')}, "
        yield Row(
            label,
            judged(whole.peak_bytes / size, "x", "< 3", peak),
            number(whole.seconds, " s"),
            judged(
                whole.seconds / tenth.seconds,
                "x faster",
                "≤ 13",
                f"{number(tenth.seconds, ' s')}, ",
            ),
        )
