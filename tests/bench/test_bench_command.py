"""`ringside bench`: what it counts and reports. How fast the answers come is not tested here."""

import json
import signal
import subprocess
import time

import numpy as np
import onnx
import pytest

from tests.cli.support import HANG_LIMIT_SECONDS, assert_mentions, failure, report
from tests.support import RINGSIDE, Constant, node_model, random_array, ringside

PERCENTILES = ["min", "p50", "p90", "p99", "p99.9", "p99.99", "max"]


def start_bench(*arguments):
    command = [RINGSIDE, "bench", "policy", "--json", "--warm-up", "0", *arguments]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def wait_until_timing(bench):
    """Its second thread is the client's."""
    limit = time.monotonic() + HANG_LIMIT_SECONDS
    with open(f"/proc/{bench.pid}/status") as status:
        while "Threads:\t1\n" in status.read():
            assert bench.poll() is None and time.monotonic() < limit
            status.seek(0)
            time.sleep(0.005)


@pytest.mark.parametrize("wait", ["spin", "adaptive", "sleep"])
def test_counts_every_request_of_every_client(serve, wait):
    serve("policy.onnx")
    result = report("bench", "policy", "--requests", 200, "--clients", 3, "--wait", wait)
    assert (result["requests"], result["clients"], result["wait"]) == (600, 3, wait)
    times = [result["latency_ns"][name] for name in PERCENTILES]
    assert times[0] > 0 and times == sorted(times)

    rows = result["histogram"]
    assert sum(row["count"] for row in rows) == 600
    assert [row["from_ns"] for row in rows[1:]] == [row["below_ns"] for row in rows[:-1]]
    assert rows[0]["from_ns"] <= times[0] and times[-1] < rows[-1]["below_ns"]


def test_prints_percentiles_and_a_histogram(serve):
    serve("policy.onnx")
    text = ringside("bench", "policy", "--duration", "50ms")
    assert_mentions(text, "policy: 1 client, closed loop", *PERCENTILES, "#" * 40)


def test_a_fixed_rate_accounts_for_each_request_that_was_due(serve):
    serve("policy.onnx")
    result = report("bench", "policy", "--rate", 500, "--duration", "200ms", "--clients", 2)
    assert result["requests"] + result["unsent"] == 200


def test_a_rate_that_cannot_be_kept_ends_on_time_and_says_so(serve):
    serve("policy.onnx")
    assert "not kept" in ringside("bench", "policy", "--rate", "1e9", "--duration", "50ms")


def test_a_stall_counts_against_every_request_that_it_delays(serve):
    runtime = serve("policy.onnx")
    bench = start_bench("--rate", "1000", "--requests", "1500")
    wait_until_timing(bench)
    runtime.process.send_signal(signal.SIGSTOP)
    time.sleep(0.5)
    runtime.process.send_signal(signal.SIGCONT)
    result = json.loads(bench.communicate(timeout=HANG_LIMIT_SECONDS)[0])
    assert result["requests"] == 1500
    assert result["latency_ns"]["p90"] > 100e6


def test_a_runtime_that_stops_fails_the_run(serve):
    runtime = serve("policy.onnx")
    bench = start_bench("--duration", "10min", "--rate", "1000")
    wait_until_timing(bench)
    runtime.stop()
    output, message = bench.communicate(timeout=HANG_LIMIT_SECONDS)
    assert (bench.returncode, output) == (1, "")
    assert message.startswith("ringside: ")


def test_ctrl_c_ends_a_long_pause(serve):
    serve("policy.onnx")
    bench = start_bench("--duration", "60min", "--rate", "0.001")
    wait_until_timing(bench)
    time.sleep(0.2)
    bench.send_signal(signal.SIGINT)
    output, message = bench.communicate(timeout=HANG_LIMIT_SECONDS)
    assert "interrupted before" in message or json.loads(output)["requests"] == 1


@pytest.mark.parametrize("dtype", [np.float16, np.float64, np.int64, np.bool_])
def test_makes_up_inputs_of_any_type_and_dynamic_shape(serve, dtype):
    onnx.save(node_model("Transpose", [random_array((2, 3), dtype)], dynamic=True)[0], "any.onnx")
    serve("any.onnx")
    assert report("bench", "any", "--requests", 300)["requests"] == 300


def test_takes_files_where_made_up_inputs_do_not_fit(serve):
    rows = random_array((2, 3))
    onnx.save(node_model("Gather", [rows, Constant(np.int64(1))], dynamic=True)[0], "second.onnx")
    np.save("rows.npy", rows)
    serve("second.onnx")
    assert ".npy" in failure("bench", "second")
    assert report("bench", "second", "rows.npy", "--requests", 5)["requests"] == 5


def test_names_an_unknown_model(serve):
    serve("policy.onnx")
    assert "polcy" in failure("bench", "polcy")


@pytest.mark.parametrize(
    ("flag", "value"),
    [
        ("--rate", "fast"),
        ("--rate", "nan"),
        ("--rate", "0"),
        ("--clients", "0"),
        ("--requests", "-1"),
        ("--wait", "spinn"),
        ("--duration", "soon"),
        ("--cpus", "first"),
    ],
)
def test_wrong_usage_names_the_flag_and_the_value(flag, value):
    assert_mentions(failure("bench", "policy", f"{flag}={value}", status=2), flag, value)
