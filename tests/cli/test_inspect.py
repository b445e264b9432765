"""`ringside inspect`."""

import shlex
from pathlib import Path

import numpy as np
import onnx
import pytest
from safetensors.numpy import save_file

from tests.cli.support import (
    assert_mentions,
    by_name,
    failure,
    report,
    save_policy,
    save_recurrent,
    weights,
)
from tests.support import SHARED_MODELS, graph_model, needs_shared_models, node, ringside


def suggestions(path, *options):
    pairs = report("inspect", path, *options)["suggested_states"]
    return [f"{pair['input']}={pair['output']}" for pair in pairs]


def test_signature_metadata_and_constants():
    save_policy("policy.onnx", weights(1), joints="hip,knee")
    model = report("inspect", "policy.onnx")
    assert model["inputs"] == [{"name": "obs", "type": "float32", "shape": [1, 4]}]
    assert model["outputs"] == [{"name": "actions", "type": "float32", "shape": [1, 3]}]
    assert (model["backend"], model["metadata"]["joints"]) == ("native", "hip,knee")
    assert by_name(model["constants"])["w"]["bytes"] == 48
    text = ringside("inspect", "policy.onnx")
    assert_mentions(text, "native", "obs", "[1, 4]", "hip,knee", "[4, 3]", model["digest"])


def test_a_checkpoint_lists_its_tensors():
    save_file(weights(1), "new.safetensors")
    np.savez("new.npz", **weights(1))
    for path in (Path("new.safetensors"), Path("new.npz")):
        tensors = by_name(report("inspect", path)["tensors"])
        assert tensors.keys() == {"w", "b"}
        assert tensors["w"] == {"name": "w", "type": "float32", "shape": [4, 3], "bytes": 48}
        assert_mentions(ringside("inspect", path), "[4, 3]", "48 B")
        path.write_bytes(path.read_bytes()[:-5])
        assert_mentions(failure("inspect", path), path, "truncated")


def test_text_from_a_file_cannot_drive_the_terminal():
    name = "é\x1b[2J\n\x9b"
    model = graph_model([node("Relu", [name], "y")], {name: np.zeros(1, np.float32)}, "y")
    onnx.helper.set_model_props(model, {name: name})
    onnx.save(model, "odd.onnx")
    for text in (ringside("inspect", "odd.onnx"), failure("run", "--file", "odd.onnx")):
        assert "é\\x1b[2J\\x0a\\xc2\\x9b" in text and not set("\x1b\x9b") & set(text)
    assert report("inspect", "odd.onnx")["metadata"][name] == name


def test_a_chosen_state_leaves_the_signature():
    assert "--state h_in=h_out" in ringside("inspect", save_recurrent("cell.onnx"))
    assert 'fed by "h_out"' in ringside("inspect", "cell.onnx", "--state", "h_in=h_out")
    assert suggestions("cell.onnx", "--state", "h_in=h_out") == []


@pytest.mark.parametrize(
    ("inputs", "outputs", "expected"),
    [
        ("obs h0 c0", "cn hn actions", "h0=hn c0=cn"),
        ("x in_h_1 in_h_2", "y out_h_2 out_h_1", "in_h_1=out_h_1 in_h_2=out_h_2"),
        ("x prevHidden", "nextHidden y", "prevHidden=nextHidden"),
        ("ids past.0.key", "present.0.key logits", "past.0.key=present.0.key"),
        ("input", "output", ""),
        ("input_1", "output_1", ""),
    ],
)
def test_states_are_paired_by_name(inputs, outputs, expected):
    arrays = {name: np.zeros((1, 4), np.float32) for name in inputs.split()}
    nodes = [node("Relu", [a], [b]) for a, b in zip(arrays, outputs.split(), strict=True)]
    onnx.save(graph_model(nodes, arrays, outputs), "model.onnx")
    assert suggestions("model.onnx") == expected.split()


def test_a_suggestion_can_be_pasted_into_a_shell():
    source, result = "it's $h in", "it's $h out"
    inputs = {source: np.zeros(1, np.float32)}
    onnx.save(graph_model([node("Relu", [source], [result])], inputs, [result]), "model.onnx")
    (line,) = (line for line in ringside("inspect", "model.onnx").split("\n") if "--state" in line)
    assert shlex.split(line) == ["--state", f"{source}={result}"]


def test_tensors_of_other_types_or_shapes_are_not_paired():
    inputs = {"h_in": np.zeros((1, 4), np.float32), "c_in": np.zeros((2, 3), np.float32)}
    nodes = [node("Cast", "h_in", "h_out", to=7), node("Transpose", "c_in", "c_out")]
    onnx.save(graph_model(nodes, inputs, "h_out c_out"), "model.onnx")
    assert suggestions("model.onnx") == []


@needs_shared_models
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("eth_b2w_lstm", ["h_in=h_out", "c_in=c_out"]),
        ("silero_vad", ["state=stateN"]),
        ("dtln_1", ["input_3=tf_op_layer_stack_2"]),
        ("gtcrn", [f"{part}_cache={part}_cache_out" for part in ("conv", "tra", "inter")]),
        ("playground_go1", []),
    ],
)
def test_states_of_published_models(name, expected):
    assert suggestions(SHARED_MODELS / name / "model.onnx") == expected
