"""What the ring adds to a library that could be called in process."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import median

import numpy as np
import onnxruntime

from ..cases import INPUTS, Case
from ..lab import Lab, Side
from ..peers import installs
from ..processes import Unavailable
from ..report import Line, Row, judged, microseconds

WORKLOADS = ["signal", "policy", "lstm_step", "encoder"]


def added(lab: Lab, label: str, in_process: Side, ring: Side) -> Row:
    peer, ours = lab.medians(in_process, ring, pace=lab.pace(0.03), rounds=11)
    cost = median(a - b for a, b in zip(ours.rounds, peer.rounds, strict=True))
    allowed = max(1, 0.05 * peer.value)
    result = judged(cost, " µs more", f"< {allowed:.3g}")
    return Row(label, microseconds(ours), microseconds(peer), result)


def plugin_row(lab: Lab) -> Row:
    """The example plugin, with its mean and covariance sent in each request."""
    path, random = lab.build / "client/examples/kalman.so", np.random.default_rng(0)
    inputs = {
        "position": random.standard_normal([INPUTS, 2]),
        "mean": random.standard_normal([INPUTS, 4]),
        "covariance": random.uniform(1, 2, [INPUTS, 4, 1]) * np.eye(4),
    }
    outputs = {"estimate": np.zeros(4), "next_mean": np.zeros(4), "next_covariance": np.eye(4)}
    case = Case("kalman", path, path, inputs, outputs)
    with lab.experiment():
        peer = lab.reference("plugin", case, cpu=lab.cpus.worker)
        return added(lab, "a plugin, `kalman`", peer, lab.ring(case))


def package_row(lab: Lab) -> Row:
    library = installs.torch().folder
    with lab.experiment():
        case = lab.case("signal")
        case = replace(case, model=installs.package_compiler().compile(case.model, {}))
        peer = lab.peer("package", case, library=library, model=case.model, cpu=lab.cpus.worker)
        ring = lab.ring(case, lab.serve(case, flags=[f"--libtorch={library}"]))
        return added(lab, "AOTInductor, `signal`", peer, ring)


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
    yield plugin_row(lab)
    try:
        yield package_row(lab)
    except Unavailable as reason:
        yield f"Skipped AOTInductor: {reason}."
