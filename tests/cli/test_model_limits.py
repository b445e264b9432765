"""Beyond each limit of docs/limits.md, the refusal names it, within 1 GiB of address space."""

import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from tests.cli.scarcity import (
    GIB,
    X,
    capped_command,
    hollow_file,
    hollow_weights,
    reduced,
    saved,
    spread,
)
from tests.cli.support import (
    OBSERVATION,
    assert_mentions,
    assert_serves,
    failure,
    weights,
)
from tests.support import RINGSIDE, graph_model, node, ringside
from tests.support.package import CAN_IMPORT

GRAPH_TAG = b"\x3a"


def large_file():
    return hollow_file("large.onnx", 17 * GIB)


def large_external_data():
    hollow_file("weights.bin", 17 * GIB)
    return hollow_weights(1, 4)


def the_same_data_again_and_again():
    hollow_file("weights.bin", 1 << 24)
    return hollow_weights(1025, 1 << 24)


def many_nodes():
    """Encoded here, since the library takes seconds over a million."""
    graph = onnx.GraphProto(node=[{}]).SerializeToString() * 1_000_001
    with_length = TensorProto(raw_data=graph).SerializeToString()[1:]
    Path("many.onnx").write_bytes(Path("policy.onnx").read_bytes() + GRAPH_TAG + with_length)
    return "many.onnx"


def calls(depth, width, leaf):
    """Each function calls the next `width` times."""

    def function(level, nodes):
        return helper.make_function("own", f"f{level}", ["v0"], nodes[-1].output, nodes, [])

    functions = [function(depth, leaf)] + [
        function(
            level, [node(f"f{level + 1}", f"v{i}", f"v{i + 1}", domain="own") for i in range(width)]
        )
        for level in range(depth)
    ]
    model = graph_model([node("Neg", "x", "y")], X, "y")
    model.graph.node[0].CopyFrom(node("f0", "x", "y", domain="own"))
    model.functions.extend(functions)
    return model


def many_nodes_by_inlining():
    return calls(30, 2, [node("Neg", "v0", "v1")])


def deep_nesting():
    return calls(64, 1, [node("Neg", "v0", "v1")])


def many_bytes_by_inlining():
    return calls(11, 2, [node("Neg", "v0", "v1", doc_string="?" * (1 << 20))])


def large_sparse_tensor():
    model = graph_model([node("Add", "x w", "y")], X, "y")
    values = numpy_helper.from_array(np.float32([1]), "w")
    indices = numpy_helper.from_array(np.int64([0]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [GIB]))
    return model


def many_attributes():
    return graph_model([node("Neg", "x", "y", **{f"a{i}": i for i in range(1025)})], X, "y")


def many_function_inputs():
    model = calls(0, 0, [node("Neg", "v0", "v1")])
    model.functions[0].input.extend(f"unused{i}" for i in range(1024))
    return model


def many_operator_sets():
    model = graph_model([node("Neg", "x", "y")], X, "y")
    model.opset_import.extend(helper.make_opsetid(f"d{i}", 1) for i in range(1024))
    return model


def high_rank():
    return graph_model([node("Neg", "x", "y")], {"x": np.zeros((1,) * 9)}, "y")


def high_rank_inside():
    return graph_model([*spread("a", *[1] * 9), node("ReduceMax", "a", "y", keepdims=0)], X, "y")


def large_input():
    model = graph_model([node("Shape", "x", "y")], X, "y")
    model.graph.input[0].CopyFrom(helper.make_tensor_value_info("x", TensorProto.FLOAT, [2 * GIB]))
    return model


def large_output():
    return graph_model(spread("y", 2 * GIB), X, "y")


def large_arena():
    return reduced(spread("large", 2 * GIB))


def much_to_fold():
    nodes = [node("Constant", [], "shape", value=np.int64([1 << 24]))]
    nodes += [node("ConstantOfShape", "shape", "v0")]
    nodes += [node("Neg", f"v{i}", f"v{i + 1}") for i in range(100)]
    return reduced([*nodes, node("Neg", "v100", "large")])


def long_to_fold():
    nodes = spread("image", 1, 1, 4000, 4000, source="one")
    nodes += spread("filter", 1, 1, 2000, 2000, source="one")
    return reduced([*nodes, node("Conv", "image filter", "large")], constants={"one": X["x"]})


def long_to_find_a_shape():
    model = long_to_fold()
    shape = [
        node("Cast", "most", "sizes", to=TensorProto.INT64),
        node("Reshape", "sizes flat", "n"),
    ]
    nodes = [*model.graph.node[:-1], *shape, node("Expand", "x n", "y")]
    nodes.insert(0, node("Constant", [], "one", value=X["x"]))
    return graph_model(nodes, X, "y", {"flat": np.int64([1])})


def a_large_tree():
    lines = ["tree", "max_feature_idx=0", "num_tree_per_iteration=1", "Tree=0"]
    Path("tree.txt").write_text("\n".join([*lines, f"num_leaves={2**28 + 1}", "end of trees"]))
    return "tree.txt"


def long_to_run():
    return reduced([*spread("a", 12_000, 12_000), node("MatMul", "a a", "large")])


CASES = {
    large_file: ["size-limit of 16.0 GiB"],
    large_external_data: ['"weights.bin"', "size-limit of 16.0 GiB"],
    the_same_data_again_and_again: ["its weights", "size-limit of 16.0 GiB"],
    many_nodes: ["nodes", "limit of 1000000"],
    many_nodes_by_inlining: ["nodes", "limit of 1000000"],
    deep_nesting: ["nested", "limit of 64"],
    many_bytes_by_inlining: ["functions", "limit of 1.0 GiB"],
    large_sparse_tensor: ["sparse", "limit of 1.0 GiB"],
    many_attributes: ["1025 attributes", "limit is 1024"],
    many_function_inputs: ["1025 inputs", "limit is 1024"],
    many_operator_sets: ["operator sets", "limit is 1024"],
    high_rank: ["rank 9", "limit is 8"],
    high_rank_inside: ["9 entries", "ranks are limited to 8"],
    large_input: ['input "x" takes 8.0 GiB', "arena-limit of 4.0 GiB"],
    large_output: ['output "y" takes 8.0 GiB', "arena-limit of 4.0 GiB"],
    large_arena: ["working memory", "arena-limit of 4.0 GiB"],
    much_to_fold: ["folding", "arena-limit of 4.0 GiB"],
    long_to_fold: ["folding", "work-limit of 1e+12"],
    long_to_find_a_shape: ["folding", "work-limit of 1e+12"],
    a_large_tree: ["num_leaves", f"to {2**28}"],
    long_to_run: ["a run", "work-limit of 1e+12"],
}


@pytest.mark.parametrize("build", CASES)
def test_a_model_beyond_a_default_limit(serve, build):
    serve("policy.onnx", command=capped_command())
    assert_mentions(failure("load", f"policy={saved(build())}"), *CASES[build])
    assert_serves("policy", weights(1), 1)


SIDE = 40
IMAGE, SQUARE = spread("a", 1, 1, SIDE, SIDE), spread("a", SIDE, SIDE)
GATES = spread("w", 1, 4 * SIDE, SIDE)


@pytest.mark.parametrize(
    ("inputs", "operator", "operations"),
    [
        (SQUARE, node("MatMul", "a a", "large"), SIDE**3),
        (SQUARE, node("Gemm", "a a", "large", transA=1), SIDE**3),
        (SQUARE, node("Einsum", "a a a", "large", equation="ij,jk,kl->il"), SIDE**4),
        (IMAGE, node("Conv", "a a", "large", pads=[20, 20, 19, 19]), SIDE**4),
        (IMAGE, node("ConvTranspose", "a a", "large"), SIDE**4),
        (IMAGE, node("MaxPool", "a", "large", kernel_shape=[21, 21]), 20**2 * 21**2),
        (IMAGE, node("Attention", "a a a", "large"), 2 * SIDE**3),
        (spread("a", 1, 400, 1, 1), node("LRN", "a", "large", size=399), 400 * 399),
        (
            spread("a", SIDE, 1, SIDE) + GATES,
            node("LSTM", "a w w", "large", hidden_size=SIDE),
            8 * SIDE**3,
        ),
    ],
    ids=lambda value: getattr(value, "op_type", ""),
)
def test_work_is_counted_by_the_operators_definitions(inputs, operator, operations):
    path = saved(reduced([*inputs, operator], opset=23))
    ringside("inspect", path, "--work-limit", operations * 1.2)
    assert_mentions(failure("inspect", path, "--work-limit", operations), "work-limit")


@pytest.mark.parametrize("command", ["inspect", "plan"])
@pytest.mark.parametrize("option", ["--size-limit", "--arena-limit", "--work-limit"])
def test_a_limit_is_an_option(command, option):
    path = saved(reduced(spread("large", 1000)))
    assert_mentions(failure(command, path, option, 100), option[2:], "of 100", "raise it")
    ringside(command, path, option, 10_000)
    assert_mentions(failure(command, path, option, "plenty", status=2), option[2:], '"plenty"')


def test_a_raised_limit_lets_a_large_model_through():
    assert "8.0 GiB" in ringside("plan", saved(large_arena()), "--arena-limit", "9GiB")


def test_a_request_beyond_the_arena_limit_fails_alone(serve):
    nodes = [node("Expand", "x shape", "large"), node("ReduceMax", "large", "y")]
    serve(saved(graph_model(nodes, X | {"shape": np.int64([1])}, "y")), command=capped_command())
    np.save("x.npy", X["x"])
    np.save("shape.npy", [2 * GIB])
    assert_mentions(failure("run", "model", "x.npy", "shape.npy"), "arena-limit of 4.0 GiB")
    np.save("shape.npy", [1000])
    ringside("run", "model", "x.npy", "shape.npy")
    assert np.load("output_0.npy") == X["x"]


def test_an_update_keeps_the_models_size_limit(serve):
    Path("site.ini").write_text("[model policy]\nfile = policy.onnx\nsize-limit = 1 MiB\n")
    serve("--config", "site.ini")
    np.savez_compressed("packed.npz", w=np.zeros(1 << 20, np.uint8))
    for path, cause in [("packed.npz", "unpacks to"), (hollow_file("large", GIB), "takes")]:
        assert_mentions(
            failure("weights", "update", "policy", path), cause, "size-limit of 1.0 MiB"
        )
    assert_serves("policy", weights(1), 1)


def test_a_package_that_unpacks_beyond_the_size_limit():
    with zipfile.ZipFile("model.pt2", "w", zipfile.ZIP_DEFLATED) as package:
        package.writestr("model/data/aotinductor/model/a.wrapper.so", bytes(1 << 21))
    assert_mentions(
        failure("inspect", "model.pt2", "--size-limit", "1M"), "unpacks to", "size-limit"
    )


def test_inspect_bounds_a_checkpoint_too():
    np.savez_compressed("packed.npz", w=np.zeros(1 << 21, np.uint8))
    message = failure("inspect", "packed.npz", "--size-limit", "1M")
    assert_mentions(message, "unpacks to", "size-limit of 1.0 MiB")


@pytest.mark.skipif(not CAN_IMPORT, reason="it needs the Python package")
def test_python_raises_a_limit_error(serve):
    from ringside import LimitError, connect

    serve()
    with connect() as client, pytest.raises(LimitError, match="work-limit of 10;"):
        client.load("policy", "policy.onnx", work_limit=10)


def test_a_pipe_without_end(serve):
    serve("policy.onnx", "--size-limit", "1MiB")
    pipeline = 'yes | "$0" weights update policy /dev/stdin'
    message = failure("-c", pipeline, RINGSIDE, command="sh")
    assert_mentions(message, "size-limit of 1.0 MiB")


def test_a_large_configuration():
    message = failure(
        "serve", "--config", hollow_file("site.ini", 17 * GIB), command=capped_command()
    )
    assert_mentions(message, "site.ini", "limit of 16.0 MiB")


def test_an_input_of_too_high_a_rank():
    np.save("obs.npy", OBSERVATION.reshape(*[1] * 8, 4))
    assert_mentions(failure("run", "--file", "policy.onnx", "obs.npy"), "limit of 8 dimensions")


def test_a_large_safetensors_header(serve):
    serve("policy.onnx", command=capped_command())
    Path("new.safetensors").write_bytes((100_000_001).to_bytes(8, "little") + b"{")
    assert_mentions(failure("weights", "update", "policy", "new.safetensors"), "limit is 100000000")
