"""The operators of ai.onnx.ml, on n rows."""

from dataclasses import replace
from typing import Any

import numpy as np
from onnx import numpy_helper

from .node import ML, Array, Maker, Node, Operands

CLASSES = [0, 1, 2]
CATEGORIES = 16
TREE_DEPTH = 4
BRANCHES = 2**TREE_DEPTH - 1


def ml(operator: str, operand: Array, outputs: int = 1, **given: Any) -> Node:
    lists = {key: each.tolist() for key, each in given.items() if isinstance(each, np.ndarray)}
    return Node(operator, [operand], [], given | lists, outputs, ML)


def with_gaps(o: Operands) -> Array:
    values = o.floats()
    return np.where(values > 0.8, np.float32(np.nan), values)


def linear(operator: str, o: Operands, outputs: int, **given: Any) -> Node:
    weights = {"coefficients": o.floats(len(CLASSES) * o.n), "intercepts": o.floats(len(CLASSES))}
    return ml(operator, o.floats(), outputs, **weights, **given)


def machine(operator: str, o: Operands, outputs: int, **given: Any) -> Node:
    return ml(
        operator,
        o.floats(),
        outputs,
        kernel_type="RBF",
        kernel_params=[1 / o.n, 0.0, 3.0],
        support_vectors=o.floats(o.n * o.n),
        coefficients=o.floats(o.n),
        rho=[0.1],
        **given,
    )


def forest(operator: str, prefix: str, o: Operands, outputs: int, **given: Any) -> Node:
    """n / 4 full trees, numbered breadth first. They take turns to score the three targets."""
    trees, nodes = np.divmod(np.arange(o.n // 4 * (2 * BRANCHES + 1)), 2 * BRANCHES + 1)
    is_leaf = nodes >= BRANCHES
    leaves = {
        "treeids": trees[is_leaf],
        "nodeids": nodes[is_leaf],
        "ids": trees[is_leaf] % len(CLASSES),
        "weights": o.floats(is_leaf.sum()),
    }
    return ml(
        operator,
        o.floats(),
        outputs,
        nodes_treeids=trees,
        nodes_nodeids=nodes,
        nodes_modes=np.where(is_leaf, "LEAF", "BRANCH_LEQ"),
        nodes_featureids=o.indices(nodes.size),
        nodes_values=o.floats(nodes.size),
        nodes_truenodeids=np.where(is_leaf, 0, 2 * nodes + 1),
        nodes_falsenodeids=np.where(is_leaf, 0, 2 * nodes + 2),
        **{f"{prefix}_{key}": column for key, column in leaves.items()},
        **given,
    )


def ensemble(o: Operands) -> Node:
    """The same trees in the newer form, which numbers branches and leaves apart."""
    count = o.n // 4
    trees, nodes = np.divmod(np.arange(count * BRANCHES), BRANCHES)
    children = {}
    for side, child in ("true", 2 * nodes + 1), ("false", 2 * nodes + 2):
        is_leaf = child >= BRANCHES
        leaf = trees * (BRANCHES + 1) + child - BRANCHES
        children[f"nodes_{side}leafs"] = is_leaf.astype(int)
        children[f"nodes_{side}nodeids"] = np.where(is_leaf, leaf, trees * BRANCHES + child)
    node = ml(
        "TreeEnsemble",
        o.floats(),
        1,
        n_targets=1,
        tree_roots=np.arange(count) * BRANCHES,
        nodes_featureids=o.indices(nodes.size),
        nodes_modes=numpy_helper.from_array(np.zeros(nodes.size, np.uint8)),
        nodes_splits=numpy_helper.from_array(o.floats(nodes.size)),
        leaf_targetids=np.zeros(count * (BRANCHES + 1), int),
        leaf_weights=numpy_helper.from_array(o.floats(count * (BRANCHES + 1))),
        **children,
    )
    return replace(node, opset=5)


NODES: dict[str, Maker] = {
    "ArrayFeatureExtractor": lambda o: Node(
        "ArrayFeatureExtractor", [o.floats()], [o.indices(o.n // 2)], domain=ML
    ),
    "Binarizer": lambda o: ml("Binarizer", o.floats(), threshold=0.1),
    "Imputer": lambda o: ml(
        "Imputer", with_gaps(o), imputed_value_floats=o.floats(o.n), replaced_value_float=np.nan
    ),
    "Normalizer": lambda o: ml("Normalizer", o.floats(), norm="L2"),
    "Scaler": lambda o: ml("Scaler", o.floats(), offset=o.floats(o.n), scale=o.floats(o.n)),
    "LabelEncoder": lambda o: ml(
        "LabelEncoder", o.indices(), keys_int64s=np.arange(o.n), values_floats=o.floats(o.n)
    ),
    "OneHotEncoder": lambda o: ml(
        "OneHotEncoder",
        o.integers(np.int64, o.n, o.n // CATEGORIES, high=CATEGORIES),
        cats_int64s=np.arange(CATEGORIES),
    ),
    "LinearRegressor": lambda o: linear("LinearRegressor", o, 1, targets=len(CLASSES)),
    "LinearClassifier": lambda o: linear(
        "LinearClassifier", o, 2, classlabels_ints=CLASSES, post_transform="SOFTMAX"
    ),
    "SVMRegressor": lambda o: machine("SVMRegressor", o, 1, n_supports=o.n),
    "SVMClassifier": lambda o: machine(
        "SVMClassifier", o, 2, classlabels_ints=[0, 1], vectors_per_class=[o.n // 2] * 2
    ),
    "TreeEnsembleRegressor": lambda o: forest(
        "TreeEnsembleRegressor", "target", o, 1, n_targets=len(CLASSES)
    ),
    "TreeEnsembleClassifier": lambda o: forest(
        "TreeEnsembleClassifier",
        "class",
        o,
        2,
        classlabels_int64s=CLASSES,
        post_transform="SOFTMAX",
    ),
    "TreeEnsemble": ensemble,
}
