"""The kernels, compiled for the host, give ONNX Runtime's answers through the ring."""

import numpy as np
import pytest

from tests.cuda import cases
from tests.cuda.bundle import checks
from tests.cuda.operators import Builder
from tests.support import SANITIZED, RunError, assert_close, node_model, random_array, reference


@pytest.mark.parametrize("name", cases.NAMES)
def test_recorded_answers(runtime, case, name):
    if not cases.is_available(name):
        pytest.skip(f"the published models are not in {cases.SHARED_MODELS}")
    if SANITIZED and name == "lstm_window":
        pytest.skip("it is slow here, and a_window_slides runs the same model")
    checks.gives_recorded_answers(runtime, case(name))


@pytest.mark.parametrize("scenario", checks.SCENARIOS, ids=lambda scenario: scenario.__name__)
def test_scenario(runtime, case, scenario):
    scenario(runtime, case)


def test_batch_first_recurrence(run_once):
    """ONNX Runtime lacks that layout, so it is given the same data time-major."""
    x, hidden = random_array((4, 3, 5)), random_array((2, 3, 6))

    def gru(layout, *inputs):
        model = Builder()
        weights = [model.weight(2, 18, width, scale=0.4) for width in (5, 6)]
        settings = {"hidden_size": 6, "direction": "bidirectional", "layout": layout}
        model.output("GRU", inputs[0], *weights, "", "", inputs[1], count=2, **settings)
        return model.finish()

    sequence, last = reference(*gru(0, x, hidden))
    outputs = run_once(*gru(1, x.swapaxes(0, 1), hidden.swapaxes(0, 1)))
    assert_close(outputs, [sequence.transpose(2, 0, 1, 3), last.swapaxes(0, 1)])


def test_empty_tensors(run_once):
    model = Builder()
    model.output("Relu", (0, 3))
    model.output("MatMul", (2, 0), (0, 3))
    model.output("ReduceSum", (2, 0), [1])
    empty, zeros = np.zeros((0, 3), np.float32), np.zeros((2, 3), np.float32)
    assert_close(run_once(*model.finish()), [empty, zeros, zeros[:, :1]])


def two_missing_operators():
    model = Builder()
    model.output("Atan", model.step("Conv", (1, 1, 4, 4), model.weight(1, 1, 2, 2)))
    return model.finish()


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (two_missing_operators(), "no kernel for this model's Conv, Atan"),
        (node_model("Relu", [random_array((2, 3))], dynamic=True), "needs fixed shapes"),
        (node_model("Neg", [random_array((2,), np.float64)]), '"x0" is float64'),
        (node_model("Cast", [random_array((2,))], to=10), '"y0" is float16'),
        (
            node_model("LayerNormalization", [random_array((2, 3)), random_array((3,))], outputs=2),
            "statistics",
        ),
    ],
)
def test_what_it_lacks_is_refused_by_name(run_once, model, words):
    with pytest.raises(RunError, match=words):
        run_once(*model)
