"""What the ring adds to a library that could be called in process."""

import importlib.util
import runpy
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from statistics import median

import numpy as np
import onnxruntime

from ..cases import INPUTS, Case
from ..lab import Lab, Side
from ..report import Line, Row, judged, microseconds

WORKLOADS = ["signal", "policy", "lstm_step", "encoder"]
PACKAGE_WIDTHS = [32, 64, 64, 1]
EXPORTER = Path(__file__).parents[2] / "client/python/ringside/aoti.py"


def added(lab: Lab, label: str, in_process: Side, ring: Side) -> Row:
    peer, ours = lab.medians(in_process, ring, pace=lab.pace(0.03), rounds=11)
    cost = median(a - b for a, b in zip(ours.rounds, peer.rounds, strict=True))
    allowed = max(1, 0.05 * peer.value)
    result = judged(cost, " µs more", f"< {allowed:.3g}")
    return Row(label, microseconds(ours), microseconds(peer), result)


def package_case(folder: Path) -> Case:
    """An MLP of the shape of `signal`, compiled once for each version of PyTorch."""
    torch = importlib.import_module("torch")
    path = folder / f"signal-{torch.__version__}.pt2"
    if not path.exists():
        layers = [torch.nn.Linear(*widths) for widths in pairwise(PACKAGE_WIDTHS)]
        steps = [step for layer in layers for step in (torch.nn.ReLU(), layer)]
        export = runpy.run_path(str(EXPORTER))["export_aoti"]
        example = torch.zeros(1, PACKAGE_WIDTHS[0])
        module = torch.nn.Sequential(*steps[1:])
        unfinished = folder / "unfinished.pt2"
        export(module, example, unfinished, input_names=["x"], output_names=["y"]).rename(path)
    rows = np.random.default_rng(0).standard_normal([INPUTS, 1, PACKAGE_WIDTHS[0]], np.float32)
    answer = np.zeros([1, PACKAGE_WIDTHS[-1]], np.float32)
    return Case("package", path, path, {"x": rows}, {"y": answer})


def backends(lab: Lab) -> Iterator[Line]:
    """The p50 of another backend's library through the ring, against the same one in process.

    The library runs on the worker's CPU in both, since two CPUs can differ by more than the ring.
    """
    flags = ["--backend=onnxruntime", f"--onnxruntime={Path(onnxruntime.__file__).parent}"]
    for name in WORKLOADS:
        with lab.experiment():
            case = lab.case(name)
            peer = lab.onnxruntime(case, cpu=lab.cpus.worker)
            ring = lab.ring(case, lab.serve(case, flags=flags))
            row = added(lab, f"ONNX Runtime, `{name}`", peer, ring)
        yield row

    label, torch = "AOTInductor, `signal`", importlib.util.find_spec("torch")
    if not torch or not torch.origin:
        yield "Skipped AOTInductor: it needs PyTorch."
        return
    library = Path(torch.origin).parent
    with lab.experiment():
        case = package_case(lab.build / "bench")
        peer = lab.peer("package", case, library, cpu=lab.cpus.worker)
        ring = lab.ring(case, lab.serve(case, flags=[f"--libtorch={library}"]))
        row = added(lab, label, peer, ring)
    yield row
