"""`ringside run`, in its own process and through a runtime."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.cli.support import (
    OBSERVATION,
    assert_mentions,
    assert_policy_output,
    failure,
    report,
    save_policy,
    save_recurrent,
    weights,
)
from tests.support import graph_model, node, random_array, ringside

POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"


@pytest.fixture(params=["file", "served"])
def target(request, serve):
    """The words that start `run` for a model, which is a path or a ModelProto."""

    def prepare(model, *options):
        if isinstance(model, onnx.ModelProto):
            onnx.save(model, "model.onnx")
            model = "model.onnx"
        if request.param == "file":
            return ["run", "--file", model, *options]
        serve(f"it={model}", *options)
        return ["run", "it"]

    return prepare


def difference(left, right, dtype=np.float32):
    inputs = {name: np.zeros(2, dtype) for name in (left, right)}
    return graph_model([node("Sub", [left, right], "y")], inputs, "y")


def test_outputs_are_written_and_reported(target):
    command = target("policy.onnx")
    assert_mentions(ringside(*command, "obs.npy"), "output_0.npy", "actions", "[1, 3]")
    assert_policy_output(weights(1))
    path = "new/é folder/output_0.npy"
    assert report(*command, "obs.npy", "--output-dir", "new/é folder/")["outputs"] == [
        {"name": "actions", "type": "float32", "shape": [1, 3], "file": path}
    ]
    assert_policy_output(weights(1), path)


def test_inputs_in_order_by_name_or_in_an_archive(target):
    left, right = "scope/x:0", "a=b"
    command = target(difference(left, right))
    os.mkdir("lr=0.1")
    np.save("lr=0.1/é 5.npy", [5, 7])
    np.save("one.npy", [1, 1])
    np.savez_compressed("both.npz", **{right: [1, 1], left: [5, 7]})
    for words in (
        ["lr=0.1/é 5.npy", "one.npy"],
        [f"{right}=one.npy", f"{left}=lr=0.1/é 5.npy"],
        ["one.npy", f"{left}=lr=0.1/é 5.npy"],
        ["both.npz"],
    ):
        ringside(*command, *words)
        assert np.load("output_0.npy").tolist() == [4, 6]
        os.remove("output_0.npy")


def test_an_existing_path_is_a_file_even_if_it_starts_like_a_name():
    np.save("obs=other.npy", OBSERVATION)
    np.save("other.npy", OBSERVATION * 2)
    ringside("run", "--file", "policy.onnx", "obs=other.npy")
    assert_policy_output(weights(1))


def test_wider_and_big_endian_input_is_converted(target):
    np.save("obs.npy", np.asfortranarray(OBSERVATION.astype(">f8")))
    ringside(*target("policy.onnx"), "obs.npy")
    assert_policy_output(weights(1))


def test_wrong_inputs_are_explained(target):
    command = target(difference("a", "b", np.int32))
    np.save("fits.npy", [1, 2])
    np.save("long.npy", [1, 2, 3])
    np.save("fraction.npy", [1, 2.5])
    np.save("huge.npy", [1, 2**31])
    Path("table.csv").write_text("1,2\n")
    for words, causes in {
        "fits.npy long.npy": ['"b"', "shape [2]", "long.npy", "shape [3]"],
        "fits.npy fraction.npy": ['"b"', "int32", "float64", "2.5"],
        "huge.npy fits.npy": ['"a"', "int32", "2147483648"],
        "fits.npy": ['"b" has no file', '"a" (int32 [2])'],
        "fits.npy long.npy huge.npy": ["huge.npy", "too many"],
        "c=fits.npy": ['no input "c"', '"a"', '"b"'],
        "a=fits.npy a=fits.npy": ['"a"', "twice"],
        "a=absent.npy": ["cannot open absent.npy", "No such file"],
        "table.csv": ["table.csv", "not a .npy file"],
    }.items():
        assert_mentions(failure(*command, *words.split()), *causes)
    assert not Path("output_0.npy").exists()


def test_dynamic_shapes_follow_the_files(target):
    values = weights(1)
    nodes = [node("MatMul", "x w", "y"), node("Relu", "x", "z")]
    command = target(graph_model(nodes, {"x": OBSERVATION}, "y z", values, dynamic=True))
    for rows in (1, 300, 0):
        x = random_array((rows, 4))
        np.save("x.npy", x)
        ringside(*command, "x.npy")
        np.testing.assert_allclose(np.load("output_0.npy"), x @ values["w"], atol=1e-5)
        np.testing.assert_array_equal(np.load("output_1.npy"), np.maximum(x, 0), strict=True)


def test_outputs_whose_size_depends_on_values_get_room(target):
    nodes = [node("Range", "zero n one", "up"), node("Range", "n zero minus", "down")]
    constants = {"zero": np.int64(0), "one": np.int64(1), "minus": np.int64(-1)}
    command = target(graph_model(nodes, {"n": np.int64(0)}, "up down", constants))
    np.save("n.npy", 300_000)
    ringside(*command, "n.npy")
    np.testing.assert_array_equal(np.load("output_0.npy"), np.arange(300_000))
    np.testing.assert_array_equal(np.load("output_1.npy"), np.arange(300_000, 0, -1))


def test_states_start_from_zeros_and_are_hidden(target):
    command = target(save_recurrent("cell.onnx"), "--state", "h_in=h_out")
    assert [output["name"] for output in report(*command, "obs.npy")["outputs"]] == ["actions"]
    assert_policy_output(weights(1) | {"b": 0})


def test_an_output_folder_that_cannot_be_made():
    message = failure("run", "--file", "policy.onnx", "obs.npy", "--output-dir", "obs.npy/out")
    assert_mentions(message, "obs.npy/out", "Not a directory")


def test_an_unknown_model(serve):
    serve("policy.onnx")
    assert_mentions(failure("run", "polcy", "obs.npy"), '"polcy"')
    assert_mentions(failure("run", "policy.onnx", "obs.npy"), "--file")


@pytest.mark.parametrize("words", ["run policy obs.npy", "list", "load policy.onnx"])
def test_an_absent_runtime(words):
    assert_mentions(failure(*words.split()), os.environ["RINGSIDE_SOCKET"], "ringside serve")


def write_bad_models():
    """Each path, with what a message about it must say."""
    whole = Path(save_policy("whole.onnx", weights(1))).read_bytes()
    Path("cut.onnx").write_bytes(whole[: len(whole) // 2])
    Path("blank.onnx").touch()
    Path("notes.onnx").write_text("These are not the weights.\n")
    Path("pointer.onnx").write_text(POINTER)
    os.mkdir("saved_model")
    nodes = [node("Det", "x", "d", name="first"), node("Celebrate", "d", "y", name="second")]
    onnx.save(graph_model(nodes, {"x": np.eye(2, dtype=np.float32)}, "y"), "exotic.onnx")
    return {
        "absent.onnx": ["No such file"],
        "cut.onnx": ["truncated"],
        "blank.onnx": ["empty"],
        "notes.onnx": ["ONNX"],
        "pointer.onnx": ["Git LFS", "git lfs pull"],
        "saved_model": ["folder"],
        "obs.npy": [".npy"],
        "exotic.onnx": ["Det", "first", "Celebrate", "second"],
    }


@pytest.mark.parametrize("command", ["run --file", "inspect", "serve", "load"])
def test_a_bad_model_is_explained(serve, command):
    if command == "load":
        serve()
    for path, causes in write_bad_models().items():
        assert_mentions(failure(*command.split(), path, "--backend", "native"), path, *causes)


def test_shapes_whose_run_exceeds_the_memory_limit_are_refused(serve):
    nodes = [
        node("Transpose", "x", "row"),
        node("MatMul", "x row", "scores"),
        node("Sigmoid", "scores", "shares"),
        node("MatMul", "shares x", "y"),
    ]
    model = graph_model(nodes, {"x": random_array((2, 1))}, "y")
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "rows"
    model.graph.output[0].type.tensor_type.ClearField("shape")
    onnx.save(model, "model.onnx")
    serve("model.onnx", "--max-user-memory", "1MiB")
    np.save("large.npy", random_array((2000, 1)))
    np.save("small.npy", random_array((20, 1)))
    assert_mentions(failure("run", "model", "large.npy"), "--max-user-memory")
    assert report("list")["models"][0]["arena_bytes"] < 2**20
    ringside("run", "model", "small.npy")
