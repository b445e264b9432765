"""Attention, as ONNX's operator and as the MatMul and Softmax nodes that exporters write."""

import numpy as np
import pytest
from fusion import count_steps
from onnx.reference import ReferenceEvaluator

from tests.support import (
    ISAS,
    check,
    check_node,
    graph_model,
    node,
    node_model,
    random_array,
    refusal,
)

BATCH, TOKENS, HEADS, DEPTH = 2, 53, 3, 10
WIDTH = HEADS * DEPTH

# Each makes q, k and v, as [batch, tokens, width], from x, which has all three.
SPLITS = {
    "split": [node("Split", "x", "q k v", axis=2, num_outputs=3)],
    "slice": [
        node("Slice", f"x start{i} start{i + 1} last_axis", name) for i, name in enumerate("qkv")
    ],
    "gather": [
        node("Reshape", "x thirds", "parts"),
        node("Transpose", "parts", "stacked", perm=[2, 0, 1, 3]),
        *(node("Gather", f"stacked index{i}", name) for i, name in enumerate("qkv")),
    ],
    "interleaved": [
        node("Reshape", "x triples", "parts"),
        *(node("Gather", f"parts index{i}", name, axis=3) for i, name in enumerate("qkv")),
    ],
    # Reshaping this across its axes leaves no strides that describe the heads.
    "scrambled": [
        node("Transpose", "x", "turned", perm=[2, 1, 0]),
        node("Reshape", "turned whole", "mixed"),
        node("Split", "mixed", "q k v", axis=2, num_outputs=3),
    ],
}


@pytest.mark.parametrize("split", SPLITS)
@pytest.mark.parametrize(
    ("mask_shape", "axis", "joining"),
    [
        (None, -1, [0, 2, 1, 3]),
        ((TOKENS, TOKENS), 3, [2, 0, 1, 3]),
        ((BATCH, 1, 1, TOKENS), -1, [0, 1, 3, 2]),
        ((TOKENS, 1), -1, [0, 1, 2, 3]),
        (None, 2, [0, 2, 1, 3]),
    ],
)
def test_spelled_out_attention(split, mask_shape, axis, joining):
    inputs = {"x": random_array((BATCH, TOKENS, 3 * WIDTH))}
    constants = {f"start{i}": np.array([i * WIDTH]) for i in range(4)}
    constants |= {f"index{i}": np.array(i - 3) for i in range(3)}
    constants |= {
        "last_axis": np.array([-1]),
        "whole": np.array([BATCH, TOKENS, 3 * WIDTH]),
        "thirds": np.array([BATCH, TOKENS, 3, WIDTH]),
        "triples": np.array([BATCH, TOKENS, WIDTH, 3]),
        "by_head": np.array([BATCH, TOKENS, HEADS, DEPTH]),
        "root": np.float32(DEPTH**0.25),
        "inverse_root": np.float32(DEPTH**-0.25),
    }
    nodes = [
        *SPLITS[split],
        *(node("Reshape", f"{name} by_head", f"{name}4") for name in "qkv"),
        node("Transpose", "q4", "queries", perm=[0, 2, 1, 3]),
        node("Transpose", "k4", "keys", perm=[0, 2, 3, 1]),
        node("Transpose", "v4", "values", perm=[0, 2, 1, 3]),
        node("Mul", "inverse_root queries", "scaled"),
        node("MatMul", "scaled keys", "product"),
        node("Div", "product root", "scores"),
        node("Add", "mask scores", "masked")
        if mask_shape
        else node("Identity", "scores", "masked"),
        node("Softmax", "masked", "weights", axis=axis),
        node("MatMul", "weights values", "heads"),
        node("Transpose", "heads", "y", perm=joining),
    ]
    if mask_shape:
        inputs["mask"] = random_array(mask_shape)
    model = graph_model(nodes, inputs, "y", constants)
    check(model, inputs)
    if split in ("split", "slice", "gather") and axis != 2 and joining[0] == 2:
        assert count_steps(model) == 1


@pytest.mark.parametrize(
    "shapes",
    [
        [(1, 9), (9, 20), (20, 1)],
        [(5, 1), (1, 7), (7, 3)],
        [(5, 4), (4, 1), (1, 3)],
        [(2, 1, 5, 4), (3, 4, 7), (7, 2)],
        [(5, 4), (4, 7), (3, 7, 2)],
    ],
)
def test_spelled_out_attention_with_broadcast_heads(shapes):
    inputs = {name: random_array(shape) for name, shape in zip("qkv", shapes, strict=True)}
    nodes = [node("MatMul", "q k", "s"), node("Softmax", "s", "p"), node("MatMul", "p v", "y")]
    check(graph_model(nodes, inputs, "y"), inputs)


def with_transposed_heads(shapes, keys_order=(0, 2, 3, 1), dynamic=True):
    """Over [batch, tokens, heads, depth], as exporters write it for dynamic axes."""
    named = zip(["q", "k", "v", "mask"], shapes, strict=True)
    inputs = {name: random_array(shape, seed=seed) for seed, (name, shape) in enumerate(named)}
    nodes = [
        node("Transpose", "q", "queries", perm=[0, 2, 1, 3]),
        node("Transpose", "k", "keys", perm=keys_order),
        node("Transpose", "v", "values", perm=[0, 2, 1, 3]),
        node("Div", "keys root", "scaled"),
        node("MatMul", "queries scaled", "scores"),
        node("Add", "scores mask", "masked"),
        node("Softmax", "masked", "weights"),
        node("MatMul", "weights values", "heads"),
        node("Transpose", "heads", "y", perm=[2, 0, 1, 3]),
    ]
    return graph_model(nodes, inputs, "y", {"root": np.float32(3)}, dynamic=dynamic), inputs


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    "shapes",
    [
        [(2, 37, 3, 10), (2, 21, 3, 10), (2, 21, 3, 9), (2, 1, 1, 21)],
        [(2, 1, 3, 10), (1, 21, 1, 10), (2, 21, 1, 9), (21,)],
        [(1, 5, 3, 1), (1, 1, 3, 1), (1, 1, 3, 2), ()],
        # The mask makes more queries, keys or heads of one.
        [(1, 1, 3, 10), (1, 7, 3, 10), (1, 7, 3, 9), (6, 7)],
        [(1, 2, 3, 10), (1, 1, 3, 10), (1, 7, 3, 9), (2, 7)],
        [(1, 9, 3, 10), (1, 1, 3, 10), (1, 7, 3, 9), (9, 7)],
        [(1, 9, 1, 10), (1, 7, 1, 10), (1, 7, 1, 9), (2, 3, 1, 7)],
        [(1, 5, 3, 0), (1, 7, 3, 0), (1, 7, 3, 2), (7,)],
        [(1, 5, 3, 4), (1, 0, 3, 4), (1, 0, 3, 2), (1,)],
        [(1, 0, 3, 4), (1, 7, 3, 4), (1, 7, 3, 2), (7,)],
    ],
)
def test_spelled_out_attention_of_any_shapes(shapes, dynamic):
    model, inputs = with_transposed_heads(shapes, dynamic=dynamic)
    q, k, v, mask = (array.astype(np.float64) for array in inputs.values())
    weights = np.exp(q.transpose(0, 2, 1, 3) @ k.transpose(0, 2, 3, 1) / 3 + mask)
    heads = weights / weights.sum(-1, keepdims=True) @ v.transpose(0, 2, 1, 3)
    check(model, inputs, expected=[heads.transpose(2, 0, 1, 3).astype(np.float32)], tolerance=1e-5)
    if not dynamic and q.size and k.size:
        assert count_steps(model) == 1


def test_dynamic_attention_whose_keys_are_not_along_the_depth():
    shapes = [(2, 3, 4, 10), (2, 10, 4, 7), (2, 7, 4, 9), (7,)]
    check(*with_transposed_heads(shapes, keys_order=(0, 2, 1, 3)))


@pytest.mark.parametrize(
    ("keys", "mask", "order", "reason"),
    [
        ((1, 7, 3, 9), (7,), (0, 2, 3, 1), "inner dimensions"),
        ((1, 7, 3, 10), (6,), (0, 2, 3, 1), "broadcast"),
        ((1, 7, 3, 10), (7,), (0, 0, 3, 1), "twice"),
    ],
)
def test_dynamic_attention_that_does_not_fit_is_refused(keys, mask, order, reason):
    shapes = [(1, 5, 3, 10), keys, (1, 7, 3, 2), mask]
    assert reason in refusal(*with_transposed_heads(shapes, order))


@pytest.mark.parametrize("queries", [1, 50])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("outputs", [1, 3])
def test_operator_with_a_cache(queries, dtype, outputs):
    shapes = [
        (2, queries, 4 * 17),
        (2, queries, 2 * 17),
        (2, queries, 2 * 5),
        (queries, queries + 6),
    ]
    shapes += [(2, 2, 6, 17), (2, 2, 6, 5)]
    operands = [random_array(shape, dtype, seed) for seed, shape in enumerate(shapes)]
    attributes = {"q_num_heads": 4, "kv_num_heads": 2, "is_causal": 1, "softcap": 2.0}
    model, inputs = node_model("Attention", operands, outputs=outputs, opset=23, **attributes)
    check(model, inputs, expected=ReferenceEvaluator(model).run(None, inputs), tolerance=1e-5)


@pytest.mark.parametrize("mask_type", [np.float32, np.bool_])
@pytest.mark.parametrize(("mask_heads", "is_causal"), [(1, 0), (4, 0), (1, 1)])
def test_masks_over_several_blocks_of_queries(mask_type, mask_heads, is_causal):
    shapes = [(2, 4, 37, 12), (2, 2, 37, 12), (2, 2, 37, 5)]
    operands = [random_array(shape, seed=seed) for seed, shape in enumerate(shapes)]
    mask = random_array((1 if is_causal else 2, mask_heads, 37, 37), mask_type)
    mask[..., 0] = 1
    operands.append(mask[0, 0] if is_causal else mask)
    model, inputs = node_model("Attention", operands, opset=23, is_causal=is_causal)
    check(model, inputs, tolerance=1e-5)


def test_heads_that_do_not_fit_are_refused():
    operands = [random_array((1, heads, 2, 4)) for heads in (3, 2, 2)]
    assert "do not fit" in refusal(*node_model("Attention", operands, opset=23))


@pytest.mark.parametrize("position", [-1, 5])
def test_a_position_outside_the_rotary_cache_is_refused(position):
    cache = random_array((5, 2))
    operands = [random_array((1, 1, 2, 4)), cache, cache, np.array([[0, position]])]
    assert f"position {position}" in refusal(*node_model("RotaryEmbedding", operands, opset=23))


@pytest.mark.parametrize("interleaved", [0, 1])
def test_rotating_more_pairs_than_a_vector(interleaved):
    caches = [random_array((2, 3, 19), seed=seed) for seed in (0, 1)]
    given = {"interleaved": interleaved, "rotary_embedding_dim": 38, "opset": 23}
    check_node("RotaryEmbedding", [random_array((2, 2, 3, 44)), *caches], isas=ISAS[-1:], **given)
