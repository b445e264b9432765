"""The reference workloads: float32, batch 1, and the same for the same seed."""

import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx

from . import networks, trees
from .graph import Graph

DEFAULT_SEED = 1

NETWORKS: dict[str, Callable[[Graph], None]] = {
    "signal": networks.signal,
    "policy": networks.policy,
    "lstm_step": networks.lstm_step,
    "lstm_window": networks.lstm_window,
    "encoder": networks.encoder,
    "nothing": networks.nothing,
    "slow": networks.slow,
}
NAMES = [*NETWORKS, "trees"]


def generate(name: str, folder: Path, seed: int = DEFAULT_SEED) -> Path:
    """Writes NAME.onnx, and for `trees` also LightGBM's own trees.txt. Returns the former."""
    folder.mkdir(parents=True, exist_ok=True)
    graph = Graph(name, np.random.default_rng([seed, zlib.crc32(name.encode())]))
    if name == "trees":
        booster = trees.train(graph.random)
        booster.save_model(folder / "trees.txt")
        trees.convert(booster, graph)
    else:
        NETWORKS[name](graph)
    path = folder / f"{name}.onnx"
    onnx.save(graph.model(), path)
    return path
