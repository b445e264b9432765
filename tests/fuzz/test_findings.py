"""What fuzzing has found. Under the sanitizers, each of these once failed."""

import io
import struct
import zipfile

import numpy as np
import pytest

from tests.fuzz.replay import replay
from tests.support import Constant, check_node, node_model, random_array, refusal


@pytest.mark.parametrize(("op_type", "opset"), [("Clip", 9), ("Relu", 21), ("Softmax", 21)])
def test_surplus_empty_inputs_are_ignored(op_type, opset):
    x = np.float32([[0, 0], [1, 1]])
    expected = np.full_like(x, 0.5) if op_type == "Softmax" else x
    check_node(op_type, [x, None, None], opset=opset, expected=[expected])


@pytest.mark.parametrize("op_type", ["Conv", "ConvTranspose"])
def test_the_taps_of_empty_filters_count_as_work(op_type):
    x = np.empty((1, 0, 2**29, 2**29), np.float32)
    attributes = {} if op_type == "Conv" else {"output_shape": [1, 1]}
    filters = x if op_type == "Conv" else x.swapaxes(0, 1)
    assert "work-limit" in refusal(*node_model(op_type, [x, filters], **attributes))


@pytest.mark.parametrize("channels", [3, 16])
def test_a_convolution_whose_taps_all_lie_in_the_padding(channels):
    x, bias = random_array((1, channels, 4, 2)), random_array((16,))
    operands = [x, Constant(random_array((16, channels, 1, 1))), Constant(bias)]
    check_node("Conv", operands, pads=[0, 1, 0, 0], strides=[1, 27])


@pytest.mark.parametrize("transposed", ["transA", "transB"])
def test_a_product_of_no_depth_has_an_empty_scratch(transposed):
    a, b, c = np.empty((5, 0), np.float32), np.empty((0, 7), np.float32), random_array((5, 7))
    operands = [a.T, b, c] if transposed == "transA" else [a, b.T, c]
    check_node("Gemm", operands, expected=[c], **{transposed: 1})


def archive(method=zipfile.ZIP_DEFLATED, sizes=None):
    """`sizes` are what its directory lists: packed, and unpacked."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as written:
        written.writestr("m/data/aotinductor/m/w.npy", bytes(100))
    contents = bytearray(file.getvalue())
    if sizes:
        struct.pack_into("<II", contents, contents.index(b"PK\x01\x02") + 20, *sizes)
    return bytes(contents)


@pytest.mark.parametrize("target", ["npz", "pt2"])
def test_an_archive_cannot_claim_more_than_it_holds(target, tmp_path):
    claims = {
        "lists more bytes than it has": archive(sizes=(2**31, 2**32 - 2)),
        "6 bytes cannot unpack to": archive(sizes=(6, 2**32 - 2)),
        "compression method 12": archive(zipfile.ZIP_BZIP2),
    }
    log = replay(target, list(claims.values()), tmp_path).log
    assert all(cause in log for cause in claims)
