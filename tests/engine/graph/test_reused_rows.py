"""Work ahead that keeps what it computed for earlier requests, against runs on the whole window."""

import random

import numpy as np
import onnx
import pytest

from tests.engine.graph.driver import Engine, ints
from tests.engine.graph.test_any_window import LAYERS, MORE_MODELS, OTHER_LAYERS, conv
from tests.engine.graph.test_many_keys import with_weights
from tests.engine.graph.test_slices import filters
from tests.engine.graph.test_work_ahead import layer_weights, weights
from tests.support import assert_close, graph_model, node, random_array, reference

ROWS = 20
KEYS = 3
WIDTH = 96


def follow(model, shape, axis, changed, turns=14):
    """Ticks with skipped rows, resets and swaps, and with idle time that ends anywhere. A second
    engine has to rebuild everything for each tick. Gives the slices for that, and for one row."""
    name = model.graph.input[0].name
    (tensor,) = [each for each in model.graph.initializer if each.name == changed]
    values = onnx.numpy_helper.to_array(tensor)
    windows = np.zeros((KEYS, *shape), np.float32)
    script = random.Random(0)

    def push(key, turn):
        row = random_array(shape, seed=turn).take([0], axis)
        windows[key] = np.concatenate([np.delete(windows[key], 0, axis), row], axis)
        return {name: row}

    with (
        Engine(model, "window", f"{name}:{axis}") as engine,
        Engine(model, "window", f"{name}:{axis}") as fresh,
    ):
        engine.open(KEYS)
        rebuilding = engine.idle()["slices"] / KEYS
        for turn in range(shape[axis]):
            engine.skip(0, push(0, 1000 + turn))
        for turn in range(turns):
            key, event = script.randrange(KEYS) * (turn % 2), script.randrange(8)
            if event == 0:
                engine.reset(key)
                windows[key] = 0
            elif event == 1:
                values = -values
                model = with_weights(model, changed, values)
                for each in (engine, fresh):
                    each.update(changed, values)
            for skipped in range(script.choice([0, 0, 1, 3])):
                engine.idle(script.randrange(int(rebuilding)))
                engine.skip(key, push(key, 100 + 4 * turn + skipped))
            engine.idle(script.choice([0, 2, 3, 5, int(rebuilding)]))
            answer = engine.tick(key, push(key, turn))
            fresh.work_ahead({name: windows[key]})
            assert_close(answer, fresh.run({name: windows[key]})[0], 0)
        assert_close(answer, reference(model, {name: windows[key]})[0], 1e-4)
        engine.idle()
        engine.tick(0, push(0, 0))
        return rebuilding, engine.idle()["slices"]


def between_convolutions(layer):
    constants = {"w": filters(WIDTH, WIDTH, 3), "b": random_array((WIDTH,))}
    constants |= {"each": filters(WIDTH, 1, 5), "halves": ints(WIDTH, WIDTH), "unit": np.float32(1)}
    constants |= {"zero": ints(0), "one": ints(1), "two": ints(2), "back": ints(-1)}
    constants |= {"end": ints(99), "start": ints(-99), "chomp": ints(-4)}
    constants |= {"front": ints(0, 0, 4, 0, 0, 0), "around": ints(0, 0, 3, 0, 0, 3)}
    constants |= {"position": random_array((ROWS,)), "corner": ints(2, 1), "axes": ints(2, 1)}
    constants |= {"ends": ints(99, WIDTH), "margin": ints(0, 1, 0, 0, 0, 0)}
    nodes = [conv("x", "c0", pads=[2, 0]), node("Tanh", "c0", "t0")]
    nodes += [conv("t0", "c1", pads=[1, 1]), node("Relu", "c1", "a"), *layer]
    return graph_model([*nodes, conv("z", "y", pads=[2, 0])], {"x": window()}, "y", constants)


def window():
    return random_array((1, WIDTH, ROWS))


MORE_LAYERS = {
    "depthwise": [node("Conv", "a each", "z", group=WIDTH, pads=[4, 0])],
    "a weight for each position": [node("Add", "a position", "z")],
    "a slice of two axes": [node("Slice", "a corner ends axes", "s"), node("Pad", "s margin", "z")],
    "a path round": [node("Add", "a x", "z")],
}
ALL_LAYERS = LAYERS | OTHER_LAYERS | MORE_LAYERS


@pytest.mark.parametrize("layer", ALL_LAYERS)
def test_layers_between_convolutions(layer):
    model = between_convolutions(ALL_LAYERS[layer])
    rebuilding, one_row = follow(model, window().shape, 2, "w", turns=6)
    assert one_row < rebuilding / 2


def test_products_before_a_recurrent_layer_in_a_batch_of_windows():
    constants = layer_weights("GRU", 0, 16, 16) | {"gain": random_array((256,))}
    constants |= {
        "up": weights((40, 256)),
        "across": weights((256, 256)),
        "down": weights((256, 16)),
    }
    nodes = [
        node("MatMul", "x up", "wide"),
        node("LayerNormalization", "wide gain", "normal"),
        node("MatMul", "normal across", "mixed"),
        node("Relu", "mixed", "active"),
        node("MatMul", "active down", "narrow"),
        node("Transpose", "narrow", "steps", perm=[1, 0, 2]),
        node("GRU", "steps w0 r0 b0", ["", "y"], hidden_size=16),
    ]
    for shape in [(1, ROWS, 40), (2, ROWS, 40)]:
        model = graph_model(nodes, {"x": random_array(shape)}, "y", constants)
        rebuilding, one_row = follow(model, shape, 1, "across")
        assert one_row < rebuilding / 2


@pytest.mark.skipif(not MORE_MODELS.exists(), reason="../shared/more_models is not there")
def test_deeplob():
    model = onnx.load(MORE_MODELS / "deeplob_serve" / "model.onnx")
    first = next(each for each in model.graph.node if each.op_type == "Conv")
    rebuilding, one_row = follow(model, (1, 100, 40), 1, first.input[1])
    assert one_row < rebuilding / 3
