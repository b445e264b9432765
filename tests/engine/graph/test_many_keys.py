"""The work ahead of many keys: in batches, in the order of their turns, and with the same bits."""

import random

import numpy as np
import pytest

from tests.engine.graph.driver import Engine, ints
from tests.engine.graph.test_slices import LONGEST_SLICE
from tests.engine.graph.test_work_ahead import CELLS, exported_cell, layer_weights, weights
from tests.support import assert_close, graph_model, node, random_array, reference

KEYS = 9
BATCH = 6
ROWS = 30  # more than one block of input products
FEATURES = 70


def recurrent(cell, attributes, direction="forward", batch=1):
    """A layer that reads the window where it lies, and one that reads that layer's output."""
    count = 1 + (direction == "bidirectional")
    constants = layer_weights(cell, 0, FEATURES, 200) | layer_weights(cell, 1, 200, 40, count)
    nodes = [
        node(cell, "x w0 r0 b0", "y0", hidden_size=200, **attributes),
        node("Squeeze", "y0 one", "s0"),
        node(cell, "s0 w1 r1 b1", ["", "y"], hidden_size=40, direction=direction, **attributes),
    ]
    x = random_array((ROWS, batch, FEATURES))
    return graph_model(nodes, {"x": x}, "y", constants | {"one": ints(1)}), x.shape


def play(engine, row_shape, changed, idles):
    """Ticks, resets and swaps. Gives each tick's key and row, its answer, and the weights."""
    script, pauses = random.Random(0), random.Random(1)
    engine.open(KEYS)
    engine.update("w0", changed)
    events, key = [], 0
    for turn in range(60):
        key = (key + 1) % KEYS if turn < 35 else script.randrange(KEYS)
        if script.random() < 0.1:
            changed = -changed
            engine.update("w0", changed)
        elif script.random() < 0.1:
            events.append((script.randrange(KEYS), None, None, None))
            engine.reset(events[-1][0])
        if idles:
            engine.idle(int(pauses.expovariate(1 / idles)))
        row = random_array(row_shape, seed=turn)
        events.append((key, row, engine.tick(key, {"x": row}), changed))
    return events


def with_weights(model, name, array):
    (tensor,) = [each for each in model.graph.initializer if each.name == name]
    tensor.raw_data = array.tobytes()
    return model


@pytest.mark.parametrize(
    "form",
    [*CELLS, ("LSTM", {}, "bidirectional"), ("GRU", {}, "reverse", 2)],
    ids=str,
)
def test_batches_change_no_bit_through_swaps_and_resets(form):
    model, shape = recurrent(*form)
    first = layer_weights(form[0], 0, FEATURES, 200)["w0"]
    with Engine(model, "window", "x") as engine:
        alone = play(engine, (1, *shape[1:]), first, idles=0)
        engine.update("w0", first)
        slices = engine.idle()["slices"]
        batched = play(engine, (1, *shape[1:]), first, idles=slices / 4)
    windows = np.zeros((KEYS, *shape), np.float32)
    for (key, row, answer, _), (_, _, again, _) in zip(alone, batched, strict=True):
        if row is None:
            windows[key] = 0
            continue
        windows[key] = np.concatenate([windows[key, 1:], row])
        assert_close([again], [answer], 0)
    key, _, answer, last = alone[-1]
    assert_close([answer], reference(with_weights(model, "w0", last), {"x": windows[key]}), 1e-4)


def fill(engine, row):
    engine.open(KEYS)
    for key in [*range(KEYS)] * 2:
        engine.tick(key, {"x": row * (key + 1)})


def test_a_batch_shares_its_products_and_gives_way_as_soon_as_one_key_does():
    model, shape = recurrent("LSTM", {})
    row = random_array((1, *shape[1:]))
    with Engine(model, "window", "x") as engine:
        fill(engine, row)
        report = engine.idle()
        assert report["largest_batch"] == BATCH and report["longest_pieces"] <= LONGEST_SLICE
        for key in range(KEYS):
            engine.tick(key, {"x": row})
            assert engine.last["was_ready"]


@pytest.mark.parametrize("form", ["two products", "Gemm of Concat"])
def test_states_go_in_batches_too(form):
    model, inputs = exported_cell(form, 200)
    with Engine(model, "state", "h=h2") as engine:
        answers = []
        for idles in (False, True):
            fill(engine, inputs["x"])
            assert not idles or engine.idle()["largest_batch"] == BATCH
            answers.append([engine.tick(key, inputs) for key in range(KEYS)])
    assert_close(*answers, 0)


def test_each_key_of_a_batch_has_its_own_history_in_the_models_order():
    x = random_array((1, 120))
    model = graph_model([node("MatMul", "x w", "y")], {"x": x}, "y", {"w": weights((120, 128))})
    with Engine(model, "history", "x=10:newest-first") as engine:
        fill(engine, x[:, :12])
        assert engine.idle()["largest_batch"] == BATCH
        for key in range(KEYS):
            flat = np.zeros_like(x)
            flat[0, :36] = np.concatenate([x[0, 12:24], *[x[0, :12] * (key + 1)] * 2])
            assert_close([engine.tick(key, {"x": x[:, 12:24]})], reference(model, {"x": flat}))


@pytest.mark.parametrize("cause", ["a burst", "a swap"])
def test_idle_time_for_one_key_a_tick_is_enough_to_get_ahead_again(cause):
    """If it went to the key that has just ticked, every tick would find its key out of date."""
    model, shape = recurrent("LSTM", {})
    row = {"x": random_array((1, *shape[1:]))}
    with Engine(model, "window", "x") as engine:
        fill(engine, row["x"])
        engine.idle()
        engine.tick(0, row)
        one_key = engine.idle()["slices"]
        for key in range(1, KEYS):
            engine.tick(key, row)
        if cause == "a swap":
            engine.update("w0", -layer_weights("LSTM", 0, FEATURES, 200)["w0"])
        engine.tick(0, row)
        for key in [*range(1, KEYS), *range(KEYS)]:
            engine.idle(one_key + 2)
            engine.tick(key, row)
            assert engine.last["was_ready"]
