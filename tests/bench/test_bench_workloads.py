"""The reference workloads, and the statistics and checks of the benchmarks that use them."""

import lightgbm
import numpy as np
import onnx
import pytest

from bench import work, workloads
from bench.cases import workload_case
from bench.lab import Figure
from bench.probing import Samples
from bench.processes import BenchmarkError
from bench.report import faster
from bench.workloads.shapes import Forest
from tests.support import assert_close, check, random_array, reference

NETWORKS = [name for name, shape in workloads.SHAPES.items() if not isinstance(shape, Forest)]


def random_inputs(path):
    return [
        random_array(tuple(size.dim_value for size in each.type.tensor_type.shape.dim), seed=index)
        for index, each in enumerate(onnx.load(path).graph.input)
    ]


@pytest.mark.parametrize("name", [*NETWORKS, "nothing"])
def test_network_matches_onnx_runtime(name, folder):
    path = workloads.generate(name, folder)
    check(path, random_inputs(path), tolerance=1e-4)


def test_the_seed_decides_the_weights(folder):
    files = [workloads.generate("signal", folder, seed).read_bytes() for seed in (1, 1, 2)]
    assert files[0] == files[1] != files[2]


def test_converted_trees_agree_with_lightgbm_even_on_thresholds(folder, monkeypatch):
    monkeypatch.setitem(workloads.SHAPES, "trees", Forest(5, leaves=63, depth=8, features=64))
    path = workloads.generate("trees", folder)
    booster = lightgbm.Booster(model_file=folder / "trees.txt")
    for index, tree in enumerate(booster.dump_model()["tree_info"]):
        root, row = tree["tree_structure"], random_array((1, 64), seed=index)
        for value in (root["threshold"], np.nan):
            row[0, root["split_feature"]] = value
            expected = booster.predict(row).astype(np.float32).reshape(1, 1)
            assert_close(reference(path, [row])[0], expected, 1e-4)


def test_a_ratio_is_the_median_of_the_pairs_and_decides_the_verdict():
    ours, peer = Figure([1, 10, 100]), Figure([4, 20, 400])
    assert faster("", ours, peer, "≥ 4").verdicts == [True]
    assert faster("", ours, peer, "> 4").verdicts == [False]


def test_finds_the_calls_that_follow_a_swap():
    samples = Samples(np.arange(6.0), np.array([1, 1, 2, 2, 2, 3]))
    assert samples.after_swaps().tolist() == [2, 5]
    assert samples.after_swaps(2).tolist() == [2, 3, 5]


@pytest.mark.parametrize("wrong", [1.01, np.nan])
def test_one_wrong_answer_fails_the_benchmark(folder, wrong):
    case = workload_case(workloads.generate("policy", folder))
    expected = np.ones(256, case.answer_layout())
    answers = expected.copy()
    case.check(answers, expected, "ring")
    answers["actions"][200, 0, 7] = wrong
    with pytest.raises(BenchmarkError, match="input 200"):
        case.check(answers, expected, "ring")


def counted(name, folder):
    return work.count(workload_case(workloads.generate(name, folder), count=8))


def test_a_floor_counts_every_weight_of_a_dense_network(folder):
    weights = 48 * 512 + 512 * 256 + 256 * 128 + 128 * 12
    assert counted("policy", folder) == work.Work(2 * weights, 4 * weights)


def test_a_floor_leaves_out_weights_that_meet_a_zero(folder):
    first, after_relu = 32 * 64, 64 * 64 + 64
    assert 0.3 < (counted("signal", folder).flops / 2 - first) / after_relu < 0.7


def test_a_floor_rereads_a_recurrent_matrix_only_beyond_the_cache(folder):
    inputs, recurrent = 384 * (128 + 96), 384 * 96
    needed, once = counted("lstm_window", folder), 4 * (inputs + 2 * recurrent + 96)
    assert needed.flops == 2 * (64 * inputs + 2 * 63 * recurrent + 96)
    assert needed.bytes_beyond(once) == 0
    assert needed.bytes_beyond(4 * recurrent) == once - 4 * recurrent
    assert needed.bytes_beyond(0) == once + 2 * 62 * 4 * recurrent
