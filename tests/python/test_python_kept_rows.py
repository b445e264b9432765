"""A window whose positions are kept between requests, through all that can happen to a key."""

import random
import time
from contextlib import ExitStack

import numpy as np
import onnx
import pytest

import ringside
from tests.engine.graph.test_many_keys import with_weights
from tests.engine.graph.test_reused_rows import ALL_LAYERS, ROWS, WIDTH, between_convolutions
from tests.support import assert_close, random_array, reference

KEYS = 4
EVENTS = ["tick"] * 6 + ["pause", "nan", "expire", "reset", "reset all", "copy", "warm", "swap"]


class Windows:
    """What each key should hold."""

    def __init__(self, fills):
        self.fills, self.rows = fills, [[] for _ in range(KEYS)]

    def whole(self, key):
        rows = self.rows[key]
        padding = rows[0] if self.fills else np.zeros_like(rows[0])
        return np.concatenate(([padding] * ROWS + rows)[-ROWS:], 2)


@pytest.mark.parametrize("fills", [False, True])
@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("is_served", [True, False])
def test_every_answer_is_that_of_the_whole_window(is_served, threads, fills, tmp_path):
    model = between_convolutions(ALL_LAYERS["depthwise"])
    onnx.save(model, path := tmp_path / "model.onnx")
    script, windows = random.Random(threads + 2 * fills), Windows(fills)
    options = {"window": "x:2", "threads": threads}
    with ExitStack() as stack:
        if is_served:
            runtime = stack.enter_context(ringside.serve(path, **options))
            channel = runtime.open("model", keys=KEYS, fill_window=fills)
        else:
            channel = ringside.open_file(path, keys=KEYS, fill_window=fills, **options)
        stack.enter_context(channel)
        for turn in range(150):
            event, key = script.choice(EVENTS), script.randrange(KEYS)
            row = random_array((1, WIDTH, 1), seed=turn)
            if event == "tick":
                windows.rows[key].append(row)
                expected = reference(model, {"x": windows.whole(key)})[0]
                assert_close(channel.run({"x": row}, key=key)["y"], expected, 1e-4)
            elif event == "pause":
                time.sleep(script.choice([1e-5, 1e-3]))
            elif event == "nan":
                with pytest.raises(ringside.ModelError):
                    channel.run({"x": row * np.nan}, key=key)
            elif event == "expire":
                with pytest.raises(ringside.DeadlineError):
                    channel.run({"x": row}, key=key, deadline=time.monotonic() - 1)
                windows.rows[key].append(row)
            elif event == "reset":
                channel.reset_state(key)
                windows.rows[key] = []
            elif event == "reset all":
                channel.reset_state()
                windows = Windows(fills)
            elif event == "copy":
                channel.write_state(channel.read_state((key + 1) % KEYS), key)
                windows.rows[key] = [*windows.rows[(key + 1) % KEYS]]
            elif event == "warm":
                rows = [
                    row * scale
                    for scale in np.linspace(1, 2, script.choice([2, ROWS + 3]), dtype=np.float32)
                ]
                channel.warm_state({"x": np.stack(rows)}, key)
                windows.rows[key] += rows
            elif is_served:
                bias = random_array((WIDTH,), seed=turn)
                model = with_weights(model, "b", bias)
                runtime.update_weights("model", {"b": bias}, partial=True)
