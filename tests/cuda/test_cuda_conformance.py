"""ONNX's node tests and random networks: each is answered rightly, or refused for what it lacks.

A sample runs unless RINGSIDE_EVERY_CASE is set.
"""

import os

import numpy as np
import onnx
from node_cases import cases
from random_networks import random_network

from tests.support import SANITIZED, RunError, reference

STRIDE = 1 if os.environ.get("RINGSIDE_EVERY_CASE") else 61 if SANITIZED else 7


def share_answered(run_once, problems):
    """`problems` gives a label, a model, its inputs and its outputs."""
    outcomes = []
    for label, model, inputs, expected in problems:
        try:
            outputs = run_once(model, inputs)
        except RunError as error:
            assert "the cuda backend" in str(error), label
            outcomes.append(False)
            continue
        for actual, wanted in zip(outputs, expected, strict=True):
            margin = 1e-4 * np.abs(wanted[np.isfinite(wanted)], dtype=float).max(initial=0.1)
            np.testing.assert_allclose(actual, wanted, 1e-3, margin, err_msg=label, strict=True)
        outcomes.append(True)
    print(f"{sum(outcomes)} of {len(outcomes)} were answered")
    return np.mean(outcomes)


def node_problems():
    """Integer inputs, which are mostly axes and shapes, become constants as in exported models."""
    for name, case in list(cases("node").items())[::STRIDE]:
        if case.grounds_for_refusal:
            continue
        graph, inputs = case.model.graph, []
        for port, array in zip(list(graph.input), case.arrays("input"), strict=True):
            if array.dtype == np.int64:
                graph.initializer.append(onnx.numpy_helper.from_array(array, port.name))
                graph.input.remove(port)
            else:
                inputs.append(array)
        yield name, case.model, inputs, case.arrays("output")


def test_node_cases(run_once):
    assert share_answered(run_once, node_problems()) > 0.3


def test_random_networks(run_once):
    models = (
        (f"seed {seed}", *random_network(seed, dynamic=False)) for seed in range(600 // STRIDE)
    )
    problems = ((*problem, reference(*problem[1:])) for problem in models)
    assert share_answered(run_once, problems) > 0.1
