"""The workloads: float32, and the same for the same seed."""

import zlib
from pathlib import Path

import numpy as np
import onnx

from . import networks, trees
from .graph import Graph
from .shapes import OTHER_SIZES, REFERENCE, Forest

DEFAULT_SEED = 1

SHAPES = REFERENCE | OTHER_SIZES
FIXTURES = {"nothing": networks.nothing, "slow": networks.slow}
NAMES = [*SHAPES, *FIXTURES]


def generate(name: str, folder: Path, seed: int = DEFAULT_SEED) -> Path:
    """Writes NAME.onnx, and for trees also LightGBM's own NAME.txt. Returns the former."""
    folder.mkdir(parents=True, exist_ok=True)
    graph = Graph(name, np.random.default_rng([seed, zlib.crc32(name.encode())]))
    shape = SHAPES.get(name)
    if shape is None:
        FIXTURES[name](graph)
    elif isinstance(shape, Forest):
        booster = trees.train(shape, graph.random)
        booster.save_model(folder / f"{name}.txt")
        trees.convert(booster, graph, shape.batch)
    else:
        networks.build(graph, shape)
    path = folder / f"{name}.onnx"
    onnx.save(graph.model(), path)
    return path
