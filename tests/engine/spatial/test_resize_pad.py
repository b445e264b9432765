"""Resize and Upsample against PyTorch and ONNX Runtime, and Pad against the latter and NumPy."""

import itertools

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from tests.engine.spatial.batch import check_cases
from tests.support import (
    ISAS,
    Constant,
    check,
    check_node,
    graph_model,
    node,
    node_model,
    random_array,
    refusal,
)

IMAGE = random_array((2, 3, 7, 10))
SCALES = [(2, 2), (3, 1), (0.5, 0.6), (1.7, 0.35), (0.2, 2.5)]
SIZES = [(14, 20), (3, 4), (1, 1), (11, 3), (7, 33)]
TRANSFORMS = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]


def floats(*values):
    return Constant(np.array(values, np.float32))


def targets(region=None, scale_pairs=SCALES, size_pairs=SIZES):
    yield from ([IMAGE, region, floats(1, 1, *scales)] for scales in scale_pairs)
    yield from ([IMAGE, region, None, Constant(np.array([2, 3, *sizes]))] for sizes in size_pairs)


def resizes(variants, transforms=TRANSFORMS, **keywords):
    combinations = itertools.product(targets(**keywords), transforms, variants)
    return [
        ("Resize", operands, {"coordinate_transformation_mode": transform} | variant)
        for operands, transform, variant in combinations
    ]


@pytest.mark.parametrize("rounding", ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])
def test_nearest(rounding):
    """float32 holds these scales exactly, so no rounding moves a coordinate across a boundary."""
    exact = {
        "scale_pairs": [(2, 2), (3, 1), (0.5, 0.625), (1.75, 0.375), (0.25, 2.5)],
        "size_pairs": [(14, 20), (7, 5), (21, 15)],
    }
    transforms = [*TRANSFORMS, "tf_half_pixel_for_nn"]
    check_cases(resizes([{"nearest_mode": rounding}], transforms, **exact), opset=18)


# What PyTorch's exporter writes for each mode of interpolate().
PYTORCH_MODES = {
    "nearest": {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"},
    "nearest-exact": {"nearest_mode": "round_prefer_ceil"},
    "linear": {"mode": "linear"},
}


@pytest.mark.parametrize(
    ("mode", "length", "target", "expected"),
    [
        ("nearest", 9, 1 / 3, [0, 3, 6]),
        ("nearest", 26, 22, [i for i in range(25) if i not in (6, 13, 19)]),
        ("nearest", 5, 1.1, [0, 0, 1, 2, 3]),
        ("nearest", 5, 2.1, [0, 0, 0, 1, 1, 2, 2, 3, 3, 4]),
        ("nearest-exact", 10, 0.3, [1, 5, 8]),
        ("nearest-exact", 26, 11, [1, 3, 5, 8, 10, 12, 15, 17, 20, 22, 24]),
        ("linear", 5, 1.1, [0, 1, 2, 3, 4]),
    ],
    ids=str,
)
def test_coordinates_on_a_boundary_go_as_in_pytorch(mode, length, target, expected):
    """The answers are PyTorch 2.13's. A target is a scale or a size."""
    how = [floats(target)] if isinstance(target, float) else [None, Constant(np.array([target]))]
    operands = [np.arange(length, dtype=np.float32), None, *how]
    answers = [np.array(expected, np.float32)]
    check_node("Resize", operands, expected=answers, isas=ISAS[-1:], **PYTORCH_MODES[mode])


@pytest.mark.parametrize(
    ("width", "scale", "expected"),
    [
        (61, 1.19, [0, 1, 2, 3, 4]),
        (62, 1.19, [0, 0, 1, 2, 3]),
        (5, 2.19, [0, 0, 1, 1, 2, 2, 3, 3, 4, 4]),
        (100, 2.19, [0, 0, 0, 1, 1, 2, 2, 3, 3, 4]),
    ],
)
def test_only_a_small_image_goes_by_its_lengths_as_in_pytorch(width, scale, expected):
    """The answers are PyTorch 2.13's: the rows that it takes while it doubles the width."""
    image = random_array((1, 4, 5, width))
    operands, answers = [image, None, floats(1, 1, scale, 2)], [image[:, :, expected].repeat(2, 3)]
    check_node("Resize", operands, expected=answers, isas=ISAS[-1:], **PYTORCH_MODES["nearest"])


@pytest.mark.parametrize(
    ("producer", "version", "single", "length"),
    [
        ("pytorch", "2.9.0+cpu", 4.5, 210),
        ("pytorch", "1.10", 4.5, 210),
        ("pytorch", "1.9", 0, 209),
        ("tf2onnx", "2.0", 0, 209),
    ],
)
def test_a_file_from_pytorch_gets_its_answers(producer, version, single, length):
    """From 1.10 on, PyTorch shrinks to the centre. Other files get ONNX Runtime's answers."""
    legacy = {"mode": "linear", "coordinate_transformation_mode": "pytorch_half_pixel"}
    nodes = [
        node("Resize", ["x", "", "", "one"], "y", **legacy),
        node("Resize", ["z", "", "scale"], "long"),
    ]
    inputs = {"x": np.arange(10, dtype=np.float32), "z": np.ones(100, np.float32)}
    model = graph_model(nodes, inputs, "y long", {"one": np.array([1]), "scale": np.float32([2.1])})
    model.producer_name, model.producer_version = producer, version
    for output in model.graph.output:
        output.type.tensor_type.ClearField("shape")
    expected = [np.float32([single]), np.ones(length, np.float32)]
    check(model, inputs, expected=expected, isas=ISAS[-1:])


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_rows_around_the_vector_widths(mode):
    cases = [
        ("Resize", [random_array((2, length)), None, floats(1, scale)], {"mode": mode})
        for length in (4, 8, 17, 50)
        for scale in (0.375, 0.75, 1.25, 2, 6)
    ]
    check_cases(cases, opset=18)


@pytest.mark.parametrize("rounding", ["round_prefer_floor", "floor", "ceil"])
def test_other_boundaries_go_as_in_the_reference(rounding):
    for operands in targets():
        model, inputs = node_model("Resize", operands, nearest_mode=rounding)
        check(model, inputs, expected=ReferenceEvaluator(model).run(None, inputs), isas=ISAS[-1:])


@pytest.mark.parametrize(
    "variant",
    [
        {"mode": "linear"},
        {"mode": "cubic"},
        {"mode": "cubic", "cubic_coeff_a": -0.5, "exclude_outside": 1},
        {"mode": "linear", "antialias": 1},
        {"mode": "cubic", "antialias": 1, "exclude_outside": 1},
    ],
    ids=str,
)
def test_interpolation(variant):
    transforms = ["half_pixel"] if "antialias" in variant else TRANSFORMS
    check_cases(resizes([variant], transforms), opset=18)
    check_cases(resizes([variant], ["half_pixel_symmetric"]), opset=19)


def test_crop_and_resize():
    variants = [{"mode": mode, "extrapolation_value": 7.0} for mode in ("nearest", "linear")]
    region = floats(0, 0, 0.21, -0.23, 1, 1, 1.17, 0.83)
    cases = resizes(variants, ["tf_crop_and_resize"], region=region)
    # ONNX Runtime ignores the region along an axis whose scale is 1.
    check_cases([c for i, c in enumerate(cases) if i // 2 not in (1, 9)], opset=18)


def test_axes_and_aspect_ratio():
    operands = [IMAGE, None, None, Constant(np.array([15, 4]))]
    check_cases(
        [
            ("Resize", operands, {"axes": [3, 2], "keep_aspect_ratio_policy": policy, "mode": mode})
            for policy in ("stretch", "not_larger", "not_smaller")
            for mode in ("nearest", "linear")
        ],
        opset=18,
    )


def test_other_ranks_and_types():
    linear = {"mode": "linear"}
    check_cases(
        [
            ("Resize", [random_array((1, 2, 3, 4, 5)), None, floats(1, 1, 2, 0.5, 3)], linear),
            ("Resize", [random_array((1, 4, 5, 9)), None, floats(1, 2, 3, 1)], linear),
            ("Resize", [IMAGE.astype(np.float16), None, floats(1, 1, 2, 3)], linear),
            ("Resize", [random_array((5,)), None, floats(2.5)], {}),
            ("Resize", [random_array((4, 5, 3), np.uint8), None, floats(2, 2, 1)], {}),
            ("Resize", [IMAGE, None, np.array([1, 1, 2, 3], np.float32)], {}),
            ("Resize", [IMAGE, None, floats(1, 1, 1, 1)], linear),
        ]
    )


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_old_opsets(mode):
    cases = [("Resize", [IMAGE, floats(1, 1, *scales)], {"mode": mode}) for scales in SCALES]
    check_cases(cases, opset=10)
    check_cases([("Upsample", [IMAGE, floats(1, 1, 2, 2.5)], {"mode": mode})], opset=9)
    check_cases([("Upsample", [IMAGE], {"mode": mode, "scales": [1.0, 1.0, 3.0, 2.0]})], opset=7)


@pytest.mark.parametrize(
    ("operands", "cause"),
    [
        ([floats(1, 1, 0, 2)], "scaled by 0"),
        ([floats(1, 1, np.nan, 2)], "scaled by nan"),
        ([floats(1, 1, 1e30, 2)], "scaled by 1e+30"),
        ([floats(2, 2)], "2 scales"),
        ([None, np.array([2, 3, -1, 4])], "resized to -1"),
    ],
)
def test_resize_refusals(operands, cause):
    assert cause in refusal(*node_model("Resize", [IMAGE, None, *operands]))


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
def test_pad_and_crop(mode):
    random = np.random.default_rng(0)
    check_cases(
        [
            (
                "Pad",
                [
                    random_array((7, 8, 9), dtype),
                    Constant(random.integers(-2, 3, 6) * random.integers(0, 2, 6)),
                    Constant(dtype(3)),
                ],
                {"mode": mode},
            )
            for dtype in (np.float32, np.float64, np.int64, np.uint8)
            for _ in range(8)
        ]
    )


@pytest.mark.parametrize("mode", ["reflect", "edge", "wrap"])
def test_pads_longer_than_the_input(mode):
    x = random_array((1, 3, 2), np.int16)
    expected = [np.pad(x, [(2, 1), (7, 8), (0, 5)], mode)]
    pads = np.array([2, 7, 0, 1, 8, 5])
    check_node("Pad", [x, pads], mode=mode, expected=expected, isas=ISAS[-1:])


def test_pad_attributes_axes_and_empty_input():
    check_cases([("Pad", [IMAGE], {"pads": [0, 0, 1, 2, 0, 1, 0, 3], "value": 1.5})], opset=9)
    check_cases(
        [
            ("Pad", [IMAGE, np.array([1, 2, 3, 0]), None, np.array([-1, 1], np.int32)], {}),
            ("Pad", [random_array((2, 0)), np.array([1, 1, 0, 2]), np.float32(4)], {}),
        ]
    )


@pytest.mark.parametrize(
    ("shape", "pads", "cause"),
    [
        ((3,), [1, 1, 1], "pads has 3 entries"),
        ((3,), [-2, -2], "cannot have the shape"),
        ((3,), [2**62, 2**62], "too large"),
        ((0,), [1, 1], "nothing to pad from"),
    ],
)
def test_pad_refusals(shape, pads, cause):
    assert cause in refusal(*node_model("Pad", [random_array(shape), np.array(pads)], mode="edge"))
