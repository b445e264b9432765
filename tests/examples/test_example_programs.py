"""The strategy and the robot, against a real runtime."""

import signal
import subprocess
import threading

import lightgbm
import pytest

from bench.workloads import generate
from tests.cli.support import HANG_LIMIT_SECONDS, Runtime
from tests.support import BUILD, random_array, ringside

EXAMPLES = BUILD / "client/examples"
STATES = ["--state", "h_in=h_out", "--state", "c_in=c_out"]


@pytest.fixture
def strategy(serve, folder):
    rows = random_array((500, 16))
    parameters = {"objective": "regression", "verbosity": -1, "num_threads": 1}
    lightgbm.train(parameters, lightgbm.Dataset(rows, rows.sum(axis=1)), 5).save_model("trees.txt")
    serve(generate("lstm_step", folder))
    ringside("load", "trees.txt", "--input-type", "float32")
    ringside("load", "lstm=lstm_step.onnx", *STATES)

    def run(lstm, *numbers):
        command = [EXAMPLES / "strategy", "trees", lstm, *map(str, numbers)]
        return subprocess.run(command, capture_output=True, text=True, timeout=HANG_LIMIT_SECONDS)

    return run


def columns(done):
    assert done.returncode == 0, done.stderr
    heading, *rows = (line.split()[1:] for line in done.stdout.splitlines())
    return {name: [int(row[index]) for row in rows] for index, name in enumerate(heading)}


def test_strategy_keeps_a_state_for_each_symbol(strategy):
    table = columns(strategy("lstm", 200, HANG_LIMIT_SECONDS * 10**6))
    assert sum(table["ticks"]) == 200
    assert table["steps"] == table["ticks"]
    assert not any(table["missed"])
    assert any(table["position"])


def test_strategy_does_not_trade_on_answers_past_their_deadline(strategy):
    table = columns(strategy("lstm", 50, 0))
    assert table["missed"] == table["ticks"]
    assert not any(table["position"] + table["steps"])


def test_strategy_explains_a_model_without_state(strategy):
    done = strategy("lstm_step")
    assert done.returncode == 1
    assert "--state" in done.stderr


@pytest.fixture
def robot():
    with subprocess.Popen([EXAMPLES / "robot", "policy"], stdout=subprocess.PIPE, text=True) as run:
        watchdog = threading.Timer(HANG_LIMIT_SECONDS, run.kill)
        watchdog.start()
        yield run
        watchdog.cancel()
        run.kill()


def test_robot_rides_out_a_stall_and_a_crash(robot, serve, folder):
    def expect(words):
        assert any(line.startswith(words) for line in robot.stdout), f"it never said {words!r}"

    model = generate("policy", folder)
    expect("waiting")
    doomed = Runtime(folder / "doomed.log", model)
    try:
        expect("now fresh")
        doomed.process.send_signal(signal.SIGSTOP)
        expect("now late")
    finally:
        doomed.process.kill()
        doomed.process.wait()
    expect("now gone")
    serve(model)
    expect("connected")
    expect("now fresh")

    robot.send_signal(signal.SIGINT)
    counts = dict(line.split(" ticks: ") for line in robot.stdout if " ticks: " in line)
    assert robot.wait() == 0
    assert counts.keys() == {"fresh", "late", "gone"}
    assert all(int(count) > 0 for count in counts.values())
