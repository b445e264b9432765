"""Today's runtime serves a client that knows only protocol 1, and refuses one that it cannot."""

import errno
import io
import json
import os
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.cli.support import OBSERVATION, assert_mentions, failure, save_recurrent, weights
from tests.compatibility import wire
from tests.compatibility.wire import FLOAT32, MAGIC, Connection, Message, Ring, Tensor
from tests.support import graph_model, node

FROM_BYTES, FROM_WEIGHTS = 1, 2


@pytest.fixture
def connection(serve):
    serve("policy.onnx", "--wait", "sleep")
    connection = Connection()
    assert connection.call(1, MAGIC, 1, 1).numbers(2) == (1, 1)
    return connection


def actions(values, observation=OBSERVATION):
    return observation @ values["w"] + values.get("b", 0)


def run(ring, values, **header):
    """The response header's fields, and the bytes of the slot from the first output on."""
    slot = ring.slot()
    slot[ring.inputs[0].offset :][: values.nbytes] = values.tobytes()
    return ring.exchange(**header), slot[ring.outputs[0].offset :]


def assert_answers(ring, expected, generation, step=0, observation=OBSERVATION, **header):
    response, output = run(ring, observation, **header)
    assert response == (generation, step, 0, 0)
    answer = np.frombuffer(output, np.float32, expected.size)
    np.testing.assert_allclose(answer, expected.ravel(), atol=1e-5)


def test_handshake_takes_a_common_version_or_names_both(connection):
    assert Connection().call(1, MAGIC, 1, 700, "a later field").number() >= 1
    for oldest, newest in (700, 900), (0, 0):
        refused = Connection()
        reply = refused.attempt(1, MAGIC, oldest, newest)
        assert reply.status == -errno.EPROTONOSUPPORT
        assert_mentions(reply.text(), f"version {oldest} to {newest}", "runtime version 1")
        assert refused.attempt(10).status == -errno.EPROTO


def test_library_offers_version_1_and_passes_a_refusal_on():
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.settimeout(wire.HANG_LIMIT_SECONDS)
        listener.bind(os.environ["RINGSIDE_SOCKET"])
        listener.listen()
        with ThreadPoolExecutor() as pool:
            message = pool.submit(failure, "list")
            with listener.accept()[0] as peer:
                hello = Message(peer)
                refusal = wire.encode("version 1 against version 700")
                wire.send(peer, 1, hello.id, refusal, status=-errno.EPROTONOSUPPORT)
                assert "version 1 against version 700" in message.result()
    assert (hello.call, *hello.numbers(2)) == (1, MAGIC, 1)


def test_what_a_later_version_may_define_is_refused(connection):
    flag = 1 << 30
    assert connection.attempt(39).status == -errno.ENOSYS
    assert connection.attempt(2, "policy", "", 0, 0, 0, flag, [], []).status == -errno.EINVAL
    assert connection.attempt(14, "policy", flag).status == -errno.EINVAL
    with pytest.raises(AssertionError, match="source"):
        connection.change(22, "policy", source=(99, ""), data=b"")
    with pytest.raises(AssertionError, match="flags"):
        connection.change(22, "policy", flags=flag, **in_memory(weights(2)))
    assert Ring(connection, "policy").exchange(flags=flag)[2] == -errno.EINVAL


@pytest.mark.parametrize("flags", [0, 1], ids=["in order", "latest only"])
def test_requests(connection, flags):
    ring = Ring(connection, "policy", flags=flags)
    assert [port.tensor for port in ring.inputs] == [Tensor("obs", FLOAT32, 16, (1, 4))]
    assert [port.tensor for port in ring.outputs] == [Tensor("actions", FLOAT32, 12, (1, 3))]
    for scale in range(5):
        observation = OBSERVATION * scale
        assert_answers(ring, actions(weights(1), observation), 1, observation=observation)
    assert ring.exchange(deadline=1)[2] == -errno.ETIME
    slot = ring.slot()
    assert ring.exchange(key=7)[2] == -errno.EINVAL
    assert b"key 7" in bytes(slot[ring.error_offset :][:256])
    connection.change(21, "policy")
    assert struct.unpack_from("=i", ring.memory, 8) == (-errno.ENOENT,)


def test_dynamic_shapes(connection):
    model = graph_model([node("Neg", "x", "y")], {"x": OBSERVATION}, "y", dynamic=True)
    connection.change(20, "neg", source=(FROM_BYTES, ""), data=model.SerializeToString())
    ring = Ring(connection, "neg", inputs=[Tensor("x", FLOAT32, 0, (5, 6))])
    (x,), (y,), slot = ring.inputs, ring.outputs, ring.slot()
    assert (x.tensor.dims, x.largest, x.capacity) == ((-1, -1), (5, 6), 120)
    struct.pack_into("=i4x2q", slot, x.shape_offset, 2, 1, 4)
    assert_answers(ring, -OBSERVATION, 1)
    assert struct.unpack_from("=i4x2q", slot, y.shape_offset) == (2, 1, 4)


def test_state_commands(connection):
    data = Path(save_recurrent("cell.onnx")).read_bytes()
    connection.change(20, "cell", options=["state=h_in=h_out"], source=(FROM_BYTES, ""), data=data)
    ring = Ring(connection, "cell", keys=2)
    assert (ring.keys, ring.record_bytes) == (2, 8 + OBSERVATION.nbytes)
    records = ring.memory[ring.record_offset :]
    cell = {"w": weights(1)["w"]}

    records[:32] = wire.encode(1, 40, OBSERVATION.tobytes())
    assert ring.exchange(key=1, flags=0x400)[2] == 0
    assert ring.exchange(key=0, flags=0x800)[2] == 0
    assert_answers(ring, actions(cell), 1, step=1, key=0)
    assert_answers(ring, actions(cell, 2 * OBSERVATION), 1, step=41, key=1)
    assert ring.exchange(key=1, flags=0x200)[2] == 0
    assert records[8:32] == wire.encode(41, (2 * OBSERVATION).tobytes())
    assert ring.exchange(key=1, flags=0x100)[2] == 0
    assert_answers(ring, actions(cell), 1, step=1, key=1)


def in_memory(values):
    w, b = Tensor("w", FLOAT32, 48, (4, 3)), Tensor("b", FLOAT32, 12, (3,))
    data = values["w"].tobytes() + values["b"].tobytes()
    return {"source": (FROM_WEIGHTS, "a label", [(w, 0), (b, 48)]), "data": data}


def test_changes(connection):
    ring = Ring(connection, "policy")
    assert connection.change(22, "policy", **in_memory(weights(2))) == (2, 0)
    assert connection.change(23, "policy", **in_memory(weights(3))) == (3, 0)
    assert connection.change(24, "policy") == (3, 0)
    assert_answers(ring, actions(weights(2)), 2)
    assert connection.change(25, "policy") == (3, 0)
    assert_answers(ring, actions(weights(3)), 3)
    assert connection.change(26, "policy") == (2, 0)
    assert_answers(ring, actions(weights(2)), 2)
    connection.change(27, "policy")
    with pytest.raises(AssertionError, match="previous"):
        connection.change(26, "policy")


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def test_files_and_long_bodies(connection):
    model, note = onnx.load("policy.onnx"), "long " * 15000
    onnx.helper.set_model_props(model, {note: note})
    onnx.save(model, "split.onnx", save_as_external_data=True, location="w.bin", size_threshold=0)
    files = {
        (40, "w.bin"): Path("w.bin").read_bytes(),
        (41, "input_0.npy"): npy(OBSERVATION),
        (41, "output_0.npy"): npy(actions(weights(1))),
    }
    data = Path("split.onnx").read_bytes()
    connection.change(20, "split", check="c", source=(0, "split.onnx"), data=data, files=files)
    assert_answers(Ring(connection, "split"), actions(weights(1)), 1)
    assert connection.call(12, "split", note).text() == note


def test_reports_and_weights(connection):
    assert json.loads(connection.call(10).text())["models"][0]["name"] == "policy"
    description = connection.call(11, "policy").text()
    digest = connection.call(13, "policy", 1).text()
    assert len(digest) == 64 and digest in description
    observation = (Tensor("obs", FLOAT32, 16, (1, 4)), 16, OBSERVATION.tobytes())
    assert json.loads(connection.call(17, "policy", [observation]).text())

    w = weights(1)["w"].tobytes()
    exported = connection.call(14, "policy", 0)
    assert os.pread(exported.fds[0], exported.number(), 0).count(w) == 1
    mapped = connection.call(15, "policy")
    generation, count, size = mapped.numbers(3)
    offsets = {mapped.tensor().name: mapped.number() for _ in range(count)}
    assert generation == 1 and os.pread(mapped.fds[0], size, 0)[offsets["w"] :].startswith(w)
    statistics = connection.call(16)
    assert struct.unpack("=I", os.pread(statistics.fds[0], 4, 0)) == statistics.numbers(1)


def test_streams(connection):
    index = connection.call(30, "extra", ["wait=sleep"]).number()
    for call in 33, 31:
        assert connection.call(call, "extra", []).number() == index
    assert connection.call(34, "extra", []).number() == 0
    connection.call(31, "0", [])
    assert connection.call(32, "extra", []).number() == index
