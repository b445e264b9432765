"""Models from the training libraries' own converters, and the small ai.onnx.ml operators."""

import catboost
import lightgbm
import numpy as np
import onnx
import onnxmltools
import pytest
import skl2onnx
import xgboost
from onnx.reference import ReferenceEvaluator
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn import ensemble, impute, linear_model, pipeline, preprocessing, svm, tree

from tests.engine.ml.edges import edge_rows
from tests.support import (
    ISAS,
    assert_close,
    check_node,
    node_model,
    random_array,
    reference,
    refusal,
    run,
)

X = random_array((200, 5))
VALUES = X[:, 0] - X[:, 1] * X[:, 2]
TARGETS = {"regression": VALUES, "binary": (VALUES > 0) * 1, "multi": np.digitize(VALUES, [-1, 1])}
ML = {"domain": "ai.onnx.ml", "isas": ISAS[-1:]}


def check_converted(model, x):
    """A ZipMap's list of dictionaries is a plain tensor here."""
    expected = [
        np.array([list(row.values()) for row in out], np.float32) if isinstance(out, list) else out
        for out in reference(model, [x])
    ]
    assert_close(run(model, [x]), expected)


def check_classifier(fitted, model, scores=None):
    """Against the library that trained it."""
    x = random_array((400, 5)) * 1.01
    labels, probabilities = run(model, [x])
    np.testing.assert_array_equal(labels.ravel(), fitted.predict(x).ravel())
    np.testing.assert_allclose(probabilities, (scores or fitted.predict_proba)(x), atol=2e-6)


def threshold_rows(model):
    lists = [a.floats for n in model.graph.node for a in n.attribute if a.name == "nodes_values"]
    return edge_rows(np.concatenate(lists), X.shape[1], np.float32)


@pytest.mark.parametrize("task", TARGETS)
@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_boosters(library, task):
    kind = "Regressor" if task == "regression" else "Classifier"
    if library == "xgboost":
        estimator = getattr(xgboost, "XGB" + kind)(n_estimators=9, n_jobs=1)
    else:
        estimator = getattr(lightgbm, "LGBM" + kind)(n_estimators=9, n_jobs=1, verbose=-1)
    estimator.fit(np.where(X > 1.5, np.nan, X), TARGETS[task])
    convert = getattr(onnxmltools, f"convert_{library}")
    model = convert(estimator, initial_types=[("x", FloatTensorType([None, X.shape[1]]))])
    check_converted(model, threshold_rows(model))


@pytest.mark.parametrize(
    ("estimator", "task"),
    [
        (tree.DecisionTreeClassifier(random_state=0), "binary"),
        (ensemble.RandomForestClassifier(10, random_state=0), "binary"),
        (ensemble.ExtraTreesClassifier(10, random_state=0), "multi"),
        (ensemble.RandomForestRegressor(10, random_state=0), "regression"),
        (ensemble.GradientBoostingClassifier(n_estimators=9, random_state=0), "binary"),
        (ensemble.GradientBoostingClassifier(n_estimators=9, random_state=0), "multi"),
    ],
    ids=lambda value: str(value).split("(")[0],
)
def test_scikit_learn_trees(estimator, task):
    model = skl2onnx.to_onnx(estimator.fit(X, TARGETS[task]), X[:1])
    x = threshold_rows(model)
    if task == "regression":
        check_converted(model, x)
        return
    check_classifier(estimator, model)
    # ONNX Runtime's sums break ties between votes, so only its probabilities are held.
    expected = np.array([[*row.values()] for row in reference(model, [x])[1]], np.float32)
    assert_close(run(model, [x])[1], expected)


@pytest.mark.parametrize(
    "parameters",
    [
        {"objective": "multi:softprob", "num_class": 2},
        {"base_score": 0.02, "n_estimators": 3, "max_depth": 1},  # no leaf is negative
        {"base_score": 0.98, "n_estimators": 3},
    ],
    ids=str,
)
def test_xgboost_with_two_classes(parameters):
    fitted = xgboost.XGBClassifier(**{"n_estimators": 9, "n_jobs": 1} | parameters)
    fitted.fit(X, TARGETS["binary"])
    model = onnxmltools.convert_xgboost(fitted, initial_types=[("x", FloatTensorType([None, 5]))])
    labels, probabilities = run(model, [X])
    np.testing.assert_allclose(probabilities, fitted.predict_proba(X), atol=2e-6)
    np.testing.assert_array_equal(labels, fitted.predict_proba(X).argmax(1))


@pytest.mark.parametrize("task", ["binary", "multi"])
def test_catboost_s_own_export(task, tmp_path):
    options = {"verbose": False, "thread_count": 1, "allow_writing_files": False}
    fitted = catboost.CatBoostClassifier(9, boost_from_average=task == "binary", **options)
    fitted.fit(X, TARGETS[task]).save_model(tmp_path / "model.onnx", "onnx")
    check_classifier(fitted, onnx.load(tmp_path / "model.onnx"))


def test_raw_scores_of_two_classes_are_margins():
    fitted = ensemble.GradientBoostingClassifier(n_estimators=9).fit(X, TARGETS["binary"])
    model = skl2onnx.to_onnx(fitted, X[:1], options={"raw_scores": True})
    check_classifier(fitted, model, lambda x: np.outer(fitted.decision_function(x), [-1, 1]))


@pytest.mark.parametrize(
    ("steps", "task"),
    [
        ([preprocessing.StandardScaler(), linear_model.LogisticRegression()], "binary"),
        ([preprocessing.RobustScaler(), linear_model.LogisticRegression()], "multi"),
        ([preprocessing.Normalizer(), linear_model.Ridge()], "regression"),
        ([preprocessing.MaxAbsScaler(), svm.LinearSVR()], "regression"),
        ([preprocessing.Binarizer(), linear_model.RidgeClassifier()], "binary"),
    ],
    ids=lambda value: str(value).split("(")[0],
)
def test_scikit_learn_pipelines(steps, task):
    x = np.where(X > 1.5, np.nan, X)
    fitted = pipeline.make_pipeline(impute.SimpleImputer(), *steps).fit(x, TARGETS[task])
    check_converted(skl2onnx.to_onnx(fitted, X[:1]), x)


@pytest.mark.parametrize("transform", ["NONE", "LOGISTIC", "SOFTMAX"])
def test_linear_classifier_with_one_score(transform):
    attributes = {"coefficients": X[0].tolist(), "intercepts": [0.1], "classlabels_ints": [5, 7]}
    attributes |= {"outputs": 2, "post_transform": transform, "domain": "ai.onnx.ml"}
    model, inputs = node_model("LinearClassifier", [X], **attributes)
    assert_close(run(model, inputs), ReferenceEvaluator(model).run(None, inputs))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
def test_a_linear_model_of_many_rows_features_and_targets(dtype):
    x, weights = random_array((7, 21), dtype), random_array((5, 21))
    given = {"coefficients": weights.ravel().tolist(), "targets": 5}
    check_node("LinearRegressor", [x], expected=[np.float32(x @ weights.T)], **given, **ML)


def test_one_value_fills_every_gap():
    x = random_array((3, 21))
    x[x > 0.5] = np.nan
    given = {"imputed_value_floats": [7.0], "replaced_value_float": np.nan}
    check_node("Imputer", [x], expected=[np.nan_to_num(x, nan=7)], **given, **ML)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64])
def test_preprocessing_types(dtype):
    x = random_array((4, 3), dtype)
    x[0] = 0
    check_node("Scaler", [x], offset=[1.0, 2.0, 3.0], scale=[0.5, 2.0, -1.0], **ML)
    check_node("ArrayFeatureExtractor", [x, np.array([[2, 0]])], **ML)
    check_node("ArrayFeatureExtractor", [x[1], np.array([2, 2, 1, 0])], **ML)
    for norm in ("MAX", "L1", "L2"):
        expected = preprocessing.normalize(x, norm.lower()).astype(np.float32)
        check_node("Normalizer", [x], norm=norm, expected=[expected], **ML)
    imputed = [7, 8, 9]
    attributes = {"imputed_value_int64s": imputed}
    if np.dtype(dtype).kind == "f":
        attributes = {"imputed_value_floats": [float(value) for value in imputed]}
    expected = np.where(x == 0, imputed, x).astype(dtype)
    check_node("Imputer", [x], expected=[expected], **attributes, **ML)
    check_node("Binarizer", [x], expected=[(x > 0.5).astype(dtype)], threshold=0.5, **ML)


@pytest.mark.parametrize(
    ("op_type", "operands", "attributes", "cause"),
    [
        ("ArrayFeatureExtractor", [X, np.array([5])], {}, "index 5"),
        ("Scaler", [X], {"offset": [1.0, 2.0], "scale": [1.0, 2.0]}, "2 entries for 5 features"),
        ("Imputer", [X], {}, "imputed_value_floats"),
        ("LinearRegressor", [X], {"coefficients": [1.0] * 4}, "the model reads 4"),
        ("LinearRegressor", [X], {"coefficients": [1.0] * 5, "targets": 2}, "2 equal rows"),
    ],
)
def test_refusals(op_type, operands, attributes, cause):
    assert cause in refusal(*node_model(op_type, operands, domain="ai.onnx.ml", **attributes))
