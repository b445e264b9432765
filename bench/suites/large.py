"""Models beyond the caches, embedded and called from Python, on one core and on two."""

import hashlib
import logging
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from types import SimpleNamespace
from typing import Any

import numpy as np
import onnx
from onnxruntime import quantization

from ..cases import TOLERANCE, Tensors, open_session, published_case, without_zip_map
from ..host import cache_bytes
from ..lab import Figure, Lab
from ..processes import BenchmarkError, Unavailable
from ..report import Line, Row, alone, as_long, failed, faster, microseconds, multiple
from ..workloads import networks
from ..workloads.graph import Graph
from ..workloads.resnet import resnet18
from ..workloads.shapes import Perceptron
from .python import import_package, median_time, pinned

THREAD_HEADINGS = ["two threads", "one thread", "ONNX Runtime's two"]
FEEDS = 4
TOKENS = 32

MINILM = "https://huggingface.co/Xenova/all-MiniLM-L6-v2/resolve/main/onnx"
DIGESTS = {
    "model.onnx": "759c3cd2b7fe7e93933ad23c4c9181b7396442a2ed746ec7c1d46192c469c46e",
    "model_quantized.onnx": "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1",
}

# A value that rounds to another level changes all that follows it by a little.
QUANTIZED_TOLERANCE = 0.1
BFLOAT16_TOLERANCE = 0.02

# After a call, either side's threads poll for a while on the core that the other will need.
SETTLING_SECONDS = 0.05


@dataclass(frozen=True)
class Model:
    path: Path
    feeds: list[Tensors]
    tolerance: float = TOLERANCE


def download(lab: Lab, name: str) -> Path:
    path = lab.build.parent / "bench/downloads" / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(".part")
        try:
            urllib.request.urlretrieve(f"{MINILM}/{name}", unfinished)
        except OSError as error:
            raise Unavailable(f"cannot download {MINILM}/{name}: {error}") from None
        unfinished.rename(path)
    if hashlib.sha256(path.read_bytes()).hexdigest() != DIGESTS[name]:
        raise BenchmarkError(f"{path} is not the file that this benchmark was written for")
    return path


def minilm(name: str, tolerance: float, lab: Lab) -> Model:
    ones = np.ones([1, TOKENS], np.int64)
    sentences = np.random.default_rng(0).integers(1000, 30000, [FEEDS, 1, TOKENS])
    feeds = [
        {"input_ids": words, "attention_mask": ones, "token_type_ids": 0 * ones}
        for words in sentences
    ]
    return Model(download(lab, name), feeds, tolerance)


def generated(build: Callable[[Graph], None], lab: Lab) -> Model:
    graph, path = Graph("generated", np.random.default_rng(0)), lab.scratch / "generated.onnx"
    build(graph)
    onnx.save(graph.model(), path)
    (port,) = graph.proto.input
    shape = [axis.dim_value for axis in port.type.tensor_type.shape.dim]
    inputs = graph.random.standard_normal([FEEDS, *shape], np.float32)
    return Model(path, [{port.name: values} for values in inputs])


def quantized(build: Callable[[Graph], None], form: str, lab: Lab) -> Model:
    """Statically, with a scale for each filter. Unsigned levels are ONNX Runtime's fastest."""
    model, path = generated(build, lab), lab.scratch / "quantized.onnx"
    samples = SimpleNamespace(get_next=partial(next, iter(model.feeds), None))
    logging.disable(logging.WARNING)
    quantization.quantize_static(
        model.path,
        path,
        samples,
        quantization.QuantFormat[form],
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
    )
    logging.disable(logging.NOTSET)
    return Model(path, model.feeds, QUANTIZED_TOLERANCE)


def perceptron_beyond_l2(graph: Graph) -> None:
    """Three wide layers, the first of which has as many inputs as make 1.7 times L2 in all."""
    weights, outputs = int(1.7 * cache_bytes(2) / 4), 12
    width = max(128, int((weights / 3) ** 0.5) // 128 * 128)
    inputs = weights // width - 2 * width - outputs
    networks.perceptron(graph, Perceptron([inputs, width, width, width, outputs], "Elu"))


def falcon(lab: Lab) -> Model:
    folder = lab.models.with_name("more_models") / "falcon_g1"
    if not folder.exists():
        raise Unavailable(f"there is no {folder}")
    case = published_case(folder, lab.scratch)
    feeds = [{name: stack[at] for name, stack in case.inputs.items()} for at in range(FEEDS)]
    return Model(case.model, feeds)


MODELS: dict[str, Callable[[Lab], Model]] = {
    "beyond_l2": partial(generated, perceptron_beyond_l2),
    "falcon_g1": falcon,
    "minilm": partial(minilm, "model.onnx", TOLERANCE),
    "minilm_quantized": partial(minilm, "model_quantized.onnx", QUANTIZED_TOLERANCE),
    "resnet18": partial(generated, resnet18),
    "resnet18_qdq": partial(quantized, resnet18, "QDQ"),
    "resnet18_qoperator": partial(quantized, resnet18, "QOperator"),
}
ON_ONE_CORE = ["minilm", "minilm_quantized", "resnet18", "resnet18_qdq", "resnet18_qoperator"]
ON_TWO_CORES = ["beyond_l2", "falcon_g1", "minilm", "resnet18"]


def check(model: Model, ours: Callable[[Tensors], Any], peer: Callable[[Tensors], Any]) -> None:
    for feed in model.feeds:
        for (name, answer), expected in zip(ours(feed).items(), peer(feed), strict=True):
            error = np.linalg.norm(answer - expected) / np.linalg.norm(expected)
            if not error <= model.tolerance:
                raise BenchmarkError(f'"{name}" differs from ONNX Runtime\'s by {error:.2%}')


def compare(lab: Lab, model: Model, teams: list[int], **options: str) -> list[Figure]:
    """Our time with each number of threads, and then the peer's with the first."""
    ringside, pace = import_package(lab), lab.pace(0.1)
    peer = partial(open_session(model.path, teams[0]).run, None)

    def turn(call: Callable[[Tensors], Any]) -> float:
        time.sleep(SETTLING_SECONDS)
        return median_time(call, model.feeds, pace)

    with ExitStack() as stack:
        channels = (ringside.open_file(model.path, threads=n, **options) for n in teams)
        ours = [stack.enter_context(channel).run for channel in channels]
        for call in ours:
            check(model, call, peer)
        turns = [partial(turn, call) for call in (*ours, peer)]
        return [Figure(rounds) for rounds in lab.alternate(*turns, rounds=11)]


def each_model(
    lab: Lab, names: Collection[str], row: Callable[[str, Model], Row]
) -> Iterator[Line]:
    for name in names:
        line: Line
        try:
            with lab.experiment():
                line = row(name, MODELS[name](lab))
        except Unavailable as reason:
            line = f"Skipped `{name}`: {reason}."
        except BenchmarkError as error:
            line = failed(f"`{name}`", error)
        yield line


def large(lab: Lab, names: Collection[str] = ()) -> Iterator[Line]:
    """The p50 of an embedded channel against ONNX Runtime, both from Python and on one core.

    `minilm` is `Xenova/all-MiniLM-L6-v2` at 32 tokens, which is downloaded once. `resnet18` takes
    an image of 224 by 224, and has random weights. ONNX Runtime's quantizer makes its two forms
    in bytes.
    """

    def row(name: str, model: Model) -> Row:
        with pinned(lab.cpus.client):
            ours, peer = compare(lab, model, [1])
        return faster(f"`{name}`", ours, peer, "≥ 1" if name.startswith("resnet18_") else "≥ 1.2")

    return each_model(lab, names or ON_ONE_CORE, row)


def threads(lab: Lab, names: Collection[str] = ()) -> Iterator[Line]:
    """The p50 of an embedded channel with `threads=2`, from Python, with two cores for each side.

    Each multiple is of the first column. `beyond_l2` is an MLP of 1.7 times the size of one L2.
    """

    def row(name: str, model: Model) -> Row:
        with pinned(lab.cpus.client, lab.cpus.worker):
            two, one, peer = compare(lab, model, [2, 1])
        cells = (
            multiple(one, two, "≥ 2" if name == "beyond_l2" else ""),
            multiple(peer, two, "≥ 1.3"),
        )
        return Row(f"`{name}`", microseconds(two), *cells)

    return each_model(lab, names or ON_TWO_CORES, row)


def mean_time(call: Callable[[Tensors], Any], model: Model, seconds: float) -> float:
    """In microseconds. Unlike the median, it counts every stall."""
    start, calls = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < seconds:
        call(model.feeds[calls % FEEDS])
        calls += 1
    return 1e6 * elapsed / calls


def crowded(lab: Lab, names: Collection[str] = ()) -> Iterator[Line]:
    """The mean time with `threads=2` on two cores, while another process spins on one of them."""
    ringside = import_package(lab)

    def row(name: str, model: Model) -> Row:
        with ExitStack() as stack:
            with pinned(lab.cpus.worker):
                rival = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while 1: 0"]))
            stack.callback(rival.kill)
            stack.enter_context(pinned(lab.cpus.client, lab.cpus.worker))
            sides = [stack.enter_context(ringside.open_file(model.path, threads=n)) for n in (2, 1)]
            turns = [partial(mean_time, side.run, model, lab.pace(0.25).duration) for side in sides]
            two, one = (Figure(rounds) for rounds in lab.alternate(*turns, rounds=7))
        return as_long(f"`{name}`", two, one, "≤ 1.2")

    return each_model(lab, names or ["falcon_g1", "minilm"], row)


def narrow(lab: Lab) -> Iterator[Line]:
    """`falcon_g1` with each `weight-type` against ONNX Runtime in float32, both from Python."""
    model = replace(falcon(lab), tolerance=BFLOAT16_TOLERANCE)
    for weight_type, target in {"": "", "float16": "≥ 2.5", "bfloat16": ""}.items():
        with pinned(lab.cpus.client):
            ours, peer = compare(lab, model, [1], weight_type=weight_type)
        yield faster(weight_type or "float32", ours, peer, target)


def check_recorded(folder: Path, answers: list[Any]) -> None:
    """Not against the peer, whose products of bytes saturate on some processors."""
    for path in folder.glob("output_*.npy"):
        answer, expected = answers[int(path.stem.removeprefix("output_"))], np.load(path)
        if expected.dtype.kind == "f":
            is_right = np.allclose(answer, expected, 0, TOLERANCE * np.abs(expected).max())
        else:
            is_right = np.array_equal(answer, expected)
        if not is_right:
            raise BenchmarkError(f"its answer is not that in {path.name}")


def compare_recorded(lab: Lab, folder: Path) -> list[Figure]:
    session = open_session(without_zip_map(folder / "model.onnx", lab.scratch))
    ports = enumerate(session.get_inputs())
    feed = {port.name: np.load(folder / f"input_{index}.npy") for index, port in ports}
    with import_package(lab).open_file(folder / "model.onnx") as channel, pinned(lab.cpus.client):
        check_recorded(folder, [*channel.run(feed).values()])
        calls = channel.run, partial(session.run, [port.name for port in session.get_outputs()])
        turns = [partial(median_time, call, [feed], lab.pace(0.03)) for call in calls]
        return [Figure(rounds) for rounds in lab.alternate(*turns, rounds=7)]


def deployed(lab: Lab) -> Iterator[Line]:
    """The p50 of an embedded channel against ONNX Runtime, both from Python on a recorded input.

    The models are the published ones, and those in the folder `more_models` beside theirs.
    """
    places = lab.models, lab.models.with_name("more_models")
    folders = [path.parent for place in places for path in sorted(place.glob("*/model.onnx"))]
    if not folders:
        raise Unavailable(f"{lab.models} holds no NAME/model.onnx; name a folder with --models")
    speedups = []
    for folder in folders:
        try:
            with lab.experiment():
                ours, peer = compare_recorded(lab, folder)
        except BenchmarkError as error:
            yield failed(f"`{folder.name}`", error)
        else:
            speedups.append(peer.over(ours))
            target = "≥ 2" if folder.name == "mlp_int8_dynamic" else "≥ 1"
            yield faster(f"`{folder.name}`", ours, peer, target)
    if len(speedups) == len(folders):
        yield alone("geometric mean", geometric_mean(speedups), "x faster", "≥ 3")
