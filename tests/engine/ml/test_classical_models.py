"""The SVMs, the encoders and string labels, against scikit-learn and the specification."""

import json

import numpy as np
import pytest
import skl2onnx
from onnx import TensorProto, helper
from sklearn import (
    compose,
    ensemble,
    linear_model,
    naive_bayes,
    neighbors,
    pipeline,
    preprocessing,
    svm,
)

from tests.support import (
    ROOT,
    assert_close,
    graph_model,
    node,
    node_model,
    random_array,
    reference,
    refusal,
    ringside,
    run,
)

ML = {"domain": "ai.onnx.ml"}
X, NEW = random_array((120, 5)), random_array((90, 5))
VALUES = X[:, 0] - X[:, 1] * X[:, 2]
NAMES = np.array(["sell", "hold", "büy", "wait"])
SHARED = ROOT.parent / "shared"

TWO_CLASSES = {
    "support_vectors": X[:3].ravel().tolist(),
    "vectors_per_class": [1, 2],
    "coefficients": [1.0, -0.5, -0.5],
    "rho": [0.1],
    "kernel_type": "RBF",
    "kernel_params": [0.2, 0.0, 3.0],
    "classlabels_ints": [3, 8],
}


def classes(count):
    return np.digitize(VALUES, np.quantile(VALUES, np.arange(1, count) / count))


def convert(fitted, **options):
    return skl2onnx.to_onnx(fitted, X[:1], options=options or None)


def metadata(model, folder):
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    report = json.loads(ringside("inspect", folder / "model.onnx", "--json"))
    return {key: json.loads(text) for key, text in report["metadata"].items()}


def strings_model(nodes, outputs="y"):
    model = graph_model(nodes, {"x": np.int64([2, 0])}, outputs)
    model.graph.initializer.append(
        helper.make_tensor("s", TensorProto.STRING, [3], [b"1", b"2", b"1"])
    )
    return model


def small_models():
    """For the fuzzer too."""
    x, scored = X[:2], {"outputs": 2, **ML, **TWO_CLASSES}
    yield node_model("SVMClassifier", [x], **scored)[0]
    yield node_model("SVMClassifier", [x], prob_a=[-2.0], prob_b=[0.1], **scored)[0]
    yield node_model("SVMRegressor", [x], coefficients=X[0].tolist(), rho=[1.0], **ML)[0]
    yield node_model("LabelEncoder", [x], keys_floats=[0.0, 1.0], values_int64s=[4, 5], **ML)[0]
    yield node_model("OneHotEncoder", [x], cats_int64s=[0, 1], **ML)[0]
    yield strings_model([node("Gather", "s x", "y")])
    named = {"coefficients": X[0].tolist(), "intercepts": [0.1], "classlabels_strings": ["a", "b"]}
    yield node_model("LinearClassifier", [x], outputs=2, **named, **ML)[0]


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    ("kernel", "count"), [("rbf", 2), ("rbf", 4), ("poly", 3), ("sigmoid", 2), ("linear", 3)]
)
def test_support_vector_classifiers(kernel, count):
    options = {"kernel": kernel, "coef0": 0.3, "random_state": 0}
    fitted = svm.SVC(probability=True, **options).fit(X, 5 * classes(count) - 3)
    labels, probabilities = run(convert(fitted), [NEW])
    np.testing.assert_array_equal(labels, fitted.predict(NEW))
    np.testing.assert_allclose(probabilities, fitted.predict_proba(NEW), atol=2e-5)

    fitted = svm.NuSVC(**options).fit(X, classes(count))
    labels, scores = run(convert(fitted, raw_scores=True, zipmap=False), [NEW])
    np.testing.assert_array_equal(labels, fitted.predict(NEW))
    expected = fitted.decision_function(NEW)
    expected = np.outer(expected, [-1, 1]) if count == 2 else expected
    np.testing.assert_allclose(scores, expected, atol=2e-5 * abs(fitted.dual_coef_).max())


def test_support_vector_regression_and_novelty():
    fitted = svm.SVR().fit(X, VALUES)
    np.testing.assert_allclose(run(convert(fitted), [NEW])[0][:, 0], fitted.predict(NEW), atol=1e-5)
    fitted = svm.OneClassSVM().fit(X)
    labels, scores = run(convert(fitted), [NEW])
    np.testing.assert_array_equal(labels[:, 0], fitted.predict(NEW))
    np.testing.assert_allclose(scores[:, 0], fitted.decision_function(NEW), atol=1e-5)


@pytest.mark.parametrize(
    ("op_type", "attributes"),
    [
        ("SVMRegressor", {"coefficients": X[0].tolist(), "one_class": 1}),
        ("SVMClassifier", {"coefficients": X[:3].ravel().tolist(), "classlabels_ints": [4, 2, 9]}),
        ("SVMClassifier", TWO_CLASSES),
    ],
)
def test_svms_that_no_converter_writes(op_type, attributes):
    attributes = {"rho": [0.2], "kernel_params": [0.0] * 3} | attributes
    count = 2 if op_type == "SVMClassifier" else 1
    model, inputs = node_model(op_type, [NEW], outputs=count, **ML, **attributes)
    assert_close(run(model, inputs), reference(model, inputs))


def test_an_isolation_forest():
    fitted = ensemble.IsolationForest(n_estimators=4, random_state=0).fit(X)
    model = skl2onnx.to_onnx(fitted, X[:1], target_opset={"": 18, "ai.onnx.ml": 3})
    labels, scores = run(model, [NEW])
    np.testing.assert_array_equal(labels[:, 0], fitted.predict(NEW))
    np.testing.assert_allclose(scores[:, 0], fitted.decision_function(NEW), atol=1e-5)


@pytest.mark.parametrize("dtype", [np.int16, np.int32, np.int64, np.float32, np.float64])
def test_a_label_encoder_takes_the_last_of_equal_keys(dtype):
    lists = {"keys_tensor": dtype([7, -3, 7, 0]), "values_tensor": np.int16([1, 2, 3, 4])}
    x = dtype([[7, -3, -0.0], [-4, 1, 8]])
    for default, given in (-1, {}), (9, {"default_tensor": np.int16([9])}):
        model, inputs = node_model("LabelEncoder", [x], opset=4, **ML, **lists, **given)
        assert_close(run(model, inputs), [np.int16([[3, 2, 4], [default] * 3])])


def test_a_label_encoder_with_many_keys():
    keys = np.unique(np.random.default_rng(0).integers(-(2**62), 2**62, 300)).tolist()
    x, lists = np.array([*keys, 0, 1]), {"keys_int64s": keys, "values_int64s": [*range(len(keys))]}
    (encoded,) = run(*node_model("LabelEncoder", [x], **ML, **lists))
    assert encoded.tolist() == [*range(len(keys)), -1, -1]


def test_a_label_encoder_knows_nan_denormals_and_large_integers():
    x = np.float32([-np.nan, 1e-45, 0, np.inf])
    lists = {
        "keys_floats": [np.nan, 0.0],
        "values_int64s": [2**60 + 1, 5],
        "default_int64": 2**61 + 1,
    }
    (encoded,) = run(*node_model("LabelEncoder", [x], **ML, **lists))
    assert encoded.tolist() == [2**60 + 1, 2**61 + 1, 5, 2**61 + 1]


@pytest.mark.parametrize("unknown", ["ignore", "error"])
def test_a_one_hot_encoder_in_a_pipeline(unknown):
    x = np.column_stack([X[:, 0], 10 * classes(3) + 10]).astype(np.float32)
    encoder = compose.make_column_transformer(
        (preprocessing.OneHotEncoder(handle_unknown=unknown), [1]), remainder="passthrough"
    )
    fitted = pipeline.make_pipeline(encoder, linear_model.Ridge()).fit(x, VALUES)
    model = skl2onnx.to_onnx(fitted, x[:1])
    if unknown == "ignore":
        x[:3, 1] = 0, 15, -1e30
    np.testing.assert_allclose(run(model, [x])[0][:, 0], fitted.predict(x), atol=1e-5)
    if unknown == "error":
        assert "15 is not among its categories" in refusal(model, [np.float32([[0, 15]])])


@pytest.mark.parametrize(
    ("estimator", "count", "zipmap"),
    [
        (ensemble.RandomForestClassifier(5, random_state=0), 3, True),
        (ensemble.BaggingClassifier(n_estimators=3, random_state=0), 3, False),
        (linear_model.LogisticRegression(), 2, False),
        (naive_bayes.GaussianNB(), 4, True),
        (neighbors.KNeighborsClassifier(3), 2, True),  # has a Scan
        (svm.SVC(), 3, False),
    ],
    ids=lambda value: str(value).split("(")[0],
)
def test_a_string_label_is_an_index(estimator, count, zipmap, tmp_path):
    model = convert(estimator.fit(X, NAMES[classes(count)]), zipmap=zipmap)
    names = estimator.classes_.tolist()
    expected = {"class_labels": names, "output_labels": {model.graph.output[0].name: names}}
    assert metadata(model, tmp_path) == expected
    np.testing.assert_array_equal(np.take(names, run(model, [NEW])[0]), estimator.predict(NEW))


@pytest.mark.parametrize("zipmap", [True, False])
def test_integer_labels_are_in_the_metadata(zipmap, tmp_path):
    fitted = linear_model.LogisticRegression().fit(X, classes(3) - 1)
    assert metadata(convert(fitted, zipmap=zipmap), tmp_path) == {"class_labels": [-1, 0, 1]}


def test_strings_can_only_be_moved():
    x, pick = [np.int64([2, 1])], node("Gather", "s x", "t")
    assert run(strings_model([pick], "t"), x)[0].tolist() == [0, 1]
    cast = node("Cast", "t", "y", to=TensorProto.INT64)
    branch = helper.make_graph([cast], "branch", [], [helper.make_empty_tensor_value_info("y")])
    choice = node("If", "x", "y", then_branch=branch, else_branch=branch)
    for reader in cast, node("Concat", "t x", "y", axis=0), choice:
        for nodes in [pick, reader], [reader, pick]:
            assert "can read strings" in refusal(strings_model(nodes), x)


@pytest.mark.parametrize(
    ("op_type", "attributes", "cause"),
    [
        ("SVMClassifier", TWO_CLASSES | {"rho": [1.0, 2.0]}, "rho has 2 entries, not 1"),
        ("SVMClassifier", TWO_CLASSES | {"vectors_per_class": [4, -1]}, "vectors_per_class has -1"),
        ("SVMClassifier", TWO_CLASSES | {"prob_a": [1.0]}, "prob_b has 0 entries"),
        ("SVMRegressor", {"coefficients": [1.0] * 4, "rho": [0.0]}, "[rows, 4 features]"),
        ("LabelEncoder", {"keys_floats": [1.0], "values_strings": ["a"]}, "values_strings"),
        ("LabelEncoder", {"keys_floats": [1.0], "values_int64s": [1, 2]}, "1 keys and 2 values"),
        ("LabelEncoder", {"keys_int64s": [1], "values_int64s": [1]}, "keys are not float32"),
        ("OneHotEncoder", {"cats_strings": ["a"]}, "cats_strings"),
    ],
)
def test_refusals(op_type, attributes, cause):
    model, inputs = node_model(op_type, [X], **ML, **attributes)
    model.graph.output[0].ClearField("type")
    assert cause in refusal(model, inputs)


def test_a_published_classifier_with_two_columns():
    folder = SHARED / "cases/xgboost_two_class_softprob"
    if not folder.is_dir():
        pytest.skip(f"there is no {folder}")
    (path,) = folder.glob("model.*")
    for index, output in enumerate(run(path, [np.load(folder / "input_0.npy")])):
        expected = np.load(folder / f"output_{index}.npy")
        np.testing.assert_allclose(output.reshape(expected.shape), expected, atol=1e-5)
