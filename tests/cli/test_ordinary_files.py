"""Files, paths and names as users' tools make them, through each command that takes them."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from safetensors.numpy import load_file, save_file

from tests.cli.support import assert_mentions, by_name, failure, report
from tests.support import graph_model, node, random_array, ringside
from tests.support.package import CAN_IMPORT

X, INDEX, Y = "serving/x:0", "index=é", "head/y=out:0"
KERNEL, ORDER = "dense/kernel:0", "../table=1"
INPUTS = {X: random_array((2, 4)), INDEX: np.int32([[2, 0], [1, 1]])}

# The second has its accent apart, as macOS writes it, and the third is Latin-1, not UTF-8.
FOLDERS = ["mes modèles (copie 2)", "lr=0.1, e\u0301te\u0301", os.fsdecode(b"caf\xe9")]


def values(seed):
    return {KERNEL: random_array((4, 3), seed=seed), ORDER: random_array((3, 2), np.int32, seed)}


def expected(weights):
    return (INPUTS[X] @ weights[KERNEL]).T + weights[ORDER][INPUTS[INDEX]].sum()


def save_model(path, weights, **options):
    nodes = [
        node("MatMul", [X, KERNEL], "product"),
        node("Transpose", "product", "columns"),
        node("Gather", [ORDER, INDEX], "picked"),
        node("ReduceSum", "picked", "whole", keepdims=0),
        node("Cast", "whole", "offset", to=onnx.TensorProto.FLOAT),
        node("Add", "columns offset", [Y]),
    ]
    onnx.save(graph_model(nodes, INPUTS, [Y], weights), path, **options)
    return path


def widened(array):
    return array.astype(np.float64 if array.dtype.kind == "f" else np.int64)


def awkward(array):
    """Wider, big-endian and in Fortran order."""
    return np.asfortranarray(widened(array), widened(array).dtype.newbyteorder(">"))


def save_array(path, array, version=None):
    with open(path, "wb") as file:
        np.lib.format.write_array(file, array, version)
    return path


def assert_answers(weights, *command, path="output_0.npy"):
    ringside("run", *command)
    np.testing.assert_allclose(np.load(path), expected(weights), atol=1e-4)
    os.remove(path)


@pytest.fixture(autouse=True)
def inputs(folder):
    np.savez_compressed("inputs.npz", **{name: awkward(each) for name, each in INPUTS.items()})


def test_inputs_in_each_form(serve):
    serve(save_model("model.onnx", values(1)))
    forms = [(np.asfortranarray, (1, 0)), (widened, (2, 0)), (awkward, (3, 0))]
    for target in (["model"], ["--file", "model.onnx"]):
        assert_answers(values(1), *target, "inputs.npz")
        for form, version in forms:
            index = save_array("index.npy", form(INPUTS[INDEX]), version)
            x = save_array("x.npy", form(INPUTS[X]), version)
            assert_answers(values(1), *target, f"{INDEX}={index}", f"{X}={x}")


def test_weights_in_each_form(serve):
    serve(save_model("model.onnx", values(1)))
    np.savez("2.npz", **values(2))
    np.savez_compressed("3.npz", **{name: awkward(each) for name, each in values(3).items()})
    wide = {name: widened(each) for name, each in values(4).items()}
    save_file(wide, "4.safetensors", metadata={"format": "pt", "note": 'été "2"\n'})
    for seed, path in enumerate(["2.npz", "3.npz", "4.safetensors"], 2):
        ringside("weights", "update", "model", path)
        assert_answers(values(seed), "model", "inputs.npz")
        ringside("weights", "export", "model", "out.safetensors")
        np.testing.assert_equal(load_file("out.safetensors"), values(seed))
    assert {KERNEL, ORDER} <= set(by_name(report("weights", "list", "model")["constants"]))


def test_weights_that_do_not_fit_are_refused(serve):
    serve(save_model("model.onnx", values(1)))
    for name, value in [(KERNEL, 1e300), (ORDER, 2**31)]:
        np.savez("new.npz", **values(2) | {name: np.full(values(2)[name].shape, value)})
        assert_mentions(failure("weights", "update", "model", "new.npz"), f'"{name}"', "32")
    assert_answers(values(1), "model", "inputs.npz")


@pytest.mark.parametrize("name", FOLDERS, ids=["spaces", "signs", "latin-1"])
def test_paths(serve, name):
    os.mkdir("plain")
    external = {"save_as_external_data": True, "location": "poids été.bin", "size_threshold": 0}
    save_model("plain/modèle 1.onnx", values(1), **external)
    np.savez("plain/époque 2.npz", **values(2))
    for i, array in enumerate(INPUTS.values()):
        save_array(f"plain/input_{i}.npy", awkward(array))
    save_array("plain/output_0.npy", awkward(expected(values(2))))
    Path("plain/mon site.ini").write_text(
        "[runtime]\nstate-dir = état gardé\n[model du site]\nfile = modèle 1.onnx\n", "utf-8"
    )
    here = Path("plain").rename(name)
    model, files = here / "modèle 1.onnx", [here / "input_0.npy", f"{INDEX}={here}/input_1.npy"]

    results = ["--output-dir", here / "résultats 1"]
    path = results[1] / "output_0.npy"
    assert_answers(values(1), "--file", model, *files, *results, path=path)
    assert report("run", "--file", model, *files, *results)["outputs"][0]["name"] == Y
    first = serve(model, "--config", here / "mon site.ini")
    ringside("load", f"chargé={model}")
    ringside("weights", "update", "modèle 1", here / "époque 2.npz", "--check", here)
    ringside("weights", "export", "modèle 1", here / "copie 3.safetensors")
    ringside("weights", "update", "chargé", here / "copie 3.safetensors")
    first.stop()

    serve(model, "--config", here / "mon site.ini")
    for served, seed in [("du site", 1), ("modèle 1", 2), ("chargé", 2)]:
        assert_answers(values(seed), served, *files)


def test_names_in_options(serve):
    state, next_state, rows = "rnn/h=in:0", "rnn/h=out:0", "feed/x=1:0"
    nodes = [node("ReduceSum", [rows], "total"), node("Add", ["total", state], [next_state])]
    nodes += [node("Neg", [next_state], [Y])]
    inputs = {rows: np.zeros((3, 2), np.float32), state: np.zeros((1, 1), np.float32)}
    onnx.save(graph_model(nodes, inputs, [Y, next_state]), "model.onnx")
    np.save("row.npy", [[1, 2]])
    for window in [f"{rows}:0", f"{rows}:0=3"]:
        options = ["--state", f"{state}={next_state}", "--window", window]
        ringside("run", "--file", "model.onnx", *options, f"{rows}=row.npy")
        assert np.load("output_0.npy") == -3, window
    serve("model.onnx", *options)
    ringside("run", "model", f"{rows}=row.npy")
    assert np.load("output_0.npy") == -3

    onnx.save(
        graph_model([node("Neg", [rows], "y")], {rows: inputs[rows]}, "y", dynamic=True),
        "free.onnx",
    )
    planned = report("plan", "free.onnx", "--shape", f"{rows}=5,7")
    assert planned["inputs"][0]["shape"] == [5, 7]


@pytest.mark.skipif(not CAN_IMPORT, reason="it needs the Python package")
@pytest.mark.parametrize("name", FOLDERS, ids=["spaces", "signs", "latin-1"])
def test_python(name):
    import ringside as package

    os.mkdir(name)
    here = Path(name)
    given = {name: awkward(each) for name, each in INPUTS.items()}
    new = {name: awkward(each) for name, each in values(2).items()}
    np.savez_compressed(here / "époque 2.npz", **new)
    save_file(values(3), "3.safetensors", metadata={"format": "pt"})
    updates = [(2, here / "époque 2.npz"), (3, Path("3.safetensors").read_bytes()), (2, new)]
    with package.serve(save_model(here / "modèle 1.onnx", values(1)), wait="sleep") as runtime:
        runtime.load("chargé", here / "modèle 1.onnx")
        for model in ["modèle 1", "chargé"]:
            np.testing.assert_allclose(
                runtime.open(model).run(given)[Y], expected(values(1)), atol=1e-4
            )
        for seed, source in updates:
            runtime.update_weights("chargé", source)
            np.testing.assert_allclose(
                runtime.open("chargé").run(given)[Y], expected(values(seed)), atol=1e-4
            )
        runtime.export_weights("chargé", here / "copie 3")
    np.testing.assert_equal(load_file((here / "copie 3").rename("copy")), values(2))
