"""What is within its limits but does not fit in memory is refused, and the runtime goes on."""

import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.cli.scarcity import (
    GIB,
    MIB,
    X,
    capped_command,
    hollow_file,
    hollow_weights,
    reduced,
    saved,
    spread,
    wrapped_command,
)
from tests.cli.support import assert_mentions, assert_serves, failure, weights
from tests.support import SANITIZED, graph_model, node, ringside
from tests.support.package import CAN_IMPORT

# In a mount namespace of its own, the command sees these files in place of the host's cgroups.
CGROUP_FILES = {
    "memory.max": GIB,
    "memory.current": GIB - 64 * MIB,
    "memory/memory.limit_in_bytes": GIB,
    "memory/memory.usage_in_bytes": GIB - 64 * MIB,
}
IN_A_MOCK_CGROUP = [
    "unshare",
    "--mount",
    "sh",
    "-c",
    'mount --bind mock /sys/fs/cgroup && exec "$@"',
    "sh",
]


@pytest.fixture(params=["address space", "cgroup"])
def scarce(request):
    """The command, a size that it has no room for, and the words for its limit."""
    if request.param == "address space":
        if SANITIZED:
            pytest.skip("AddressSanitizer cannot start under an address-space limit")
        return capped_command(), GIB, "address-space limit (ulimit -v) of 1.0 GiB"
    Path("mock/memory").mkdir(parents=True)
    for name, value in CGROUP_FILES.items():
        Path("mock", name).write_text(f"{value}\n")
    if subprocess.run([*IN_A_MOCK_CGROUP, "true"], capture_output=True).returncode:
        pytest.skip("it needs the right to make a mount namespace")
    return wrapped_command(*IN_A_MOCK_CGROUP), 64 * MIB, "cgroup's memory limit of 1.0 GiB"


def a_file(size):
    return hollow_file("large.onnx", size)


def external_data(size):
    hollow_file("weights.bin", size)
    return saved(hollow_weights(1, 4))


def the_weights(size):
    hollow_file("weights.bin", MIB)
    return saved(hollow_weights(size // MIB, MIB))


def folded_constants(size):
    nodes = [each for i in range(size // MIB) for each in spread(f"c{i}", MIB // 4, source=f"w{i}")]
    constants = {f"w{i}": np.float32([i]) for i in range(size // MIB)}
    total = node("Sum", ["x", *(f"c{i}" for i in range(size // MIB))], "large")
    return saved(reduced([*nodes, total], constants=constants))


def an_arena(size):
    return saved(reduced(spread("large", size // 4)))


def an_output(size):
    return saved(graph_model(spread("y", size // 4), X, "y"))


def test_a_load(serve, scarce):
    command, size, limit = scarce
    serve("policy.onnx", command=command)
    np.save("x.npy", X["x"])
    for build in (a_file, external_data, the_weights, folded_constants, an_arena, an_output):
        path = build(size)
        assert_mentions(failure("load", f"large={path}"), limit)
        assert_mentions(failure("run", "--file", path, "x.npy", command=command), limit)
    assert_serves("policy", weights(1), 1)


def test_a_start(scarce):
    command, size, limit = scarce
    assert_mentions(failure("serve", an_arena(size), command=command), limit)


def test_an_update(serve, scarce):
    command, size, limit = scarce
    serve("policy.onnx", command=command)
    assert_mentions(failure("weights", "update", "policy", a_file(size)), limit)
    assert_serves("policy", weights(1), 1)


def test_a_request(serve, scarce):
    command, size, limit = scarce
    nodes = [node("Expand", "x shape", "large"), node("ReduceMax", "large", "y")]
    serve(saved(graph_model(nodes, X | {"shape": np.int64([1])}, "y")), command=command)
    np.save("x.npy", X["x"])
    np.save("shape.npy", [size // 4])
    assert_mentions(failure("run", "model", "x.npy", "shape.npy"), limit)
    np.save("shape.npy", [1000])
    ringside("run", "model", "x.npy", "shape.npy")
    assert np.load("output_0.npy") == X["x"]


@pytest.mark.skipif(not CAN_IMPORT, reason="it needs the Python package")
def test_a_ring(serve, scarce):
    from ringside import LimitError, connect

    command, size, limit = scarce
    onnx.save(graph_model(spread("y", MIB // 4), X, "y"), "wide.onnx")
    serve("wide.onnx", "policy.onnx", command=command)
    with connect() as client, pytest.raises(LimitError) as refusal:
        client.open("wide", slots=size // MIB)
    assert_mentions(str(refusal.value), "ring", limit)
    assert_serves("policy", weights(1), 1)
