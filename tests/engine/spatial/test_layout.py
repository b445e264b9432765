"""Networks that run with their channels last, against ONNX Runtime."""

import numpy as np
import onnx
import pytest

from tests.engine.spatial.steps import HAS_WIDE_VECTORS, operators
from tests.engine.spatial.test_conv import random_convolution
from tests.support import (
    ISAS,
    assert_close,
    check,
    graph_model,
    node,
    random_array,
    reference,
    ringside,
)
from tests.support.runner import run_command


class Network:
    """Each method adds nodes and returns the name of their result."""

    def __init__(self):
        self.nodes, self.inputs, self.constants = [], {}, {}

    def input(self, *shape):
        name = f"x{len(self.inputs)}"
        self.inputs[name] = random_array(shape, seed=len(self.inputs))
        return name

    def constant(self, value):
        name = f"k{len(self.constants)}"
        self.constants[name] = np.asarray(value)
        return name

    def add(self, op_type, *operands, outputs=1, **attributes):
        names = [x if isinstance(x, str) else self.constant(x) for x in operands]
        results = [f"y{len(self.nodes)}_{i}" for i in range(outputs)]
        self.nodes.append(node(op_type, names, results, **attributes))
        return results if outputs > 1 else results[0]

    def conv(self, image, *filters, **attributes):
        seed = len(self.nodes)
        weights = random_array(filters, seed=seed) / np.float32(np.prod(filters[1:]) ** 0.5)
        bias = random_array(filters[:1], seed=seed)
        attributes.setdefault("pads", [size // 2 for size in filters[2:]] * 2)
        return self.add("Conv", image, weights, bias, **attributes)

    def separable(self, image, channels, outputs, rank=2):
        image = self.conv(image, channels, 1, *[3] * rank, group=channels)
        return self.conv(image, outputs, channels, *[1] * rank)

    def planar(self, image, rank=2):
        return self.add("Transpose", image, perm=[0, rank + 1, *range(1, rank + 1)])

    def channels_last(self, image, rank=2):
        return self.add("Transpose", image, perm=[0, *range(2, rank + 2), 1])

    def model(self, outputs, **keywords):
        return graph_model(self.nodes, self.inputs, outputs, self.constants, **keywords)


@pytest.mark.parametrize("op_type", ["Conv", "ConvTranspose"])
@pytest.mark.parametrize("rank", [1, 2])
def test_random_geometries(op_type, rank, tmp_path):
    """As exported from TensorFlow, where the model's own transpositions cancel."""
    random, net, outputs = np.random.default_rng(10 + rank), Network(), []
    for _ in range(24):
        _, (image, *weights), attributes = random_convolution(random, op_type, rank)
        weights = [getattr(x, "value", x) for x in weights if x is not None]
        image = net.planar(net.input(*np.moveaxis(image, 1, -1).shape), rank)
        outputs.append(net.channels_last(net.add(op_type, image, *weights, **attributes), rank))
    check(net.model(outputs), net.inputs)
    check(net.model(outputs, dynamic=True), net.inputs, isas=ISAS[-1:])
    assert operators(net.model(outputs), net.inputs, tmp_path).count(f"ChannelsLast{op_type}") > 8


def floats(*values):
    return np.array(values, np.float32)


def old_or_new(opset, since, op_type, **lists):
    """Lists that were attributes before an opset, and are inputs from then on."""
    if opset < since:
        return lambda net, x: net.add(op_type, x, **lists)
    return lambda net, x: net.add(op_type, x, *map(np.array, lists.values()))


def nodes_between(opset):
    """Each takes and gives an image of 32 channels."""
    window = {"kernel_shape": [3, 2], "strides": [2, 1], "pads": [1, 0, 1, 1]}
    resize = ["Upsample"] if opset < 10 else ["Resize"]
    scales = [floats(1, 1, 2, 1.5)] if opset < 11 else [floats(), floats(1, 1, 2, 1.5)]
    squeeze = old_or_new(opset, 13, "Squeeze", axes=[3])
    unsqueeze = old_or_new(opset, 13, "Unsqueeze", axes=[2])
    column = old_or_new(opset, 10, "Slice", starts=[2], ends=[3], axes=[3])
    last_half = old_or_new(opset, 10, "Slice", starts=[0, -32], ends=[9, 99])
    return [
        lambda net, x: net.add("MaxPool", x, **window),
        lambda net, x: net.add("AveragePool", x, **window),
        lambda net, x: net.add("AveragePool", x, count_include_pad=1, **window),
        lambda net, x: net.add("Mul", x, net.add("Sigmoid", net.add("GlobalAveragePool", x))),
        lambda net, x: net.add("Sub", net.add("GlobalMaxPool", x), x),
        lambda net, x: net.add("Sub", x, old_or_new(opset, 18, "ReduceMean", axes=[1, 3])(net, x)),
        lambda net, x: net.add("PRelu", x, random_array((32, 1, 1))),
        lambda net, x: net.add("Max", random_array((7,)), x),
        lambda net, x: net.add("Mul", net.add("Tanh", x), random_array((6, 1))),
        lambda net, x: net.add(*resize, x, *scales),
        lambda net, x: net.add(*resize, x, *scales, mode="linear"),
        old_or_new(opset, 11, "Pad", pads=[0, 0, 1, 2, 0, 0, 3, 0]),
        lambda net, x: last_half(net, net.add("Concat", x, net.add("Abs", x), axis=1)),
        lambda net, x: net.add("Concat", x, x, axis=2),
        lambda net, x: unsqueeze(net, net.separable(squeeze(net, column(net, x)), 32, 32, rank=1)),
        lambda net, x: net.add(
            "Concat", *net.add("Split", x, axis=1, outputs=2, **halves(opset))[::-1], axis=1
        ),
    ]


def halves(opset):
    return {"num_outputs": 2} if opset >= 18 else {}


@pytest.mark.parametrize("opset", [11, 21])
def test_reductions_that_drop_their_axes_keep_the_layout(opset, tmp_path):
    net = Network()
    image = net.separable(net.planar(net.input(2, 6, 7, 32)), 32, 32)

    def reduced(name, axes):
        if opset < 18:
            return net.add(name, image, axes=axes, keepdims=0)
        return net.add(name, image, axes, keepdims=0)

    outputs = [reduced(f"Reduce{name}", [-1, 2]) for name in ("Max", "Mean", "Min", "Sum")]
    outputs += [net.channels_last(reduced("ReduceMean", [axis]), 1) for axis in (2, 3)]
    model = net.model(outputs, opset=opset)
    check(model, net.inputs)
    assert not {"Transpose", "DirectConv"} & set(operators(model, net.inputs, tmp_path))
    outputs += [reduced("ReduceMax", axes) for axes in ([1], [0, 3], [-3, 2])]
    check(net.model(outputs, opset=opset, dynamic=True), net.inputs, isas=ISAS[-1:])


@pytest.mark.parametrize("opset", [9, 10, 13, 21])
def test_nodes_between_convolutions_keep_the_layout(opset, tmp_path):
    net = Network()
    image = net.separable(net.planar(net.input(2, 6, 7, 32)), 32, 32)
    outputs = [
        net.channels_last(net.separable(between(net, image), 32, 16))
        for between in nodes_between(opset)
    ]
    model = net.model(outputs, opset=opset)
    check(model, net.inputs, isas=ISAS if opset == 21 else ISAS[-1:])
    check(net.model(outputs, opset=opset, dynamic=True), net.inputs, isas=ISAS[-1:])
    # A Window is a Slice that has taken in a Transpose.
    assert not {"Transpose", "Window", "DirectConv"} & set(operators(model, net.inputs, tmp_path))


@pytest.mark.parametrize("count", [1, 2, 3, 4])
@pytest.mark.parametrize("steps", [False, True])
def test_a_slice_without_axes_cuts_the_first_ones(count, steps, tmp_path):
    net = Network()
    image = net.separable(net.planar(net.input(2, 6, 7, 32)), 32, 32)
    starts, ends = np.array([1, 0, 2, -5][:count]), np.array([2, 32, 6, 99][:count])
    rest = ["", np.array([1, 1, 2, 1][:count])] if steps else []
    output = net.channels_last(net.separable(net.add("Slice", image, starts, ends, *rest), 32, 16))
    check(net.model(output), net.inputs)
    check(net.model(output, dynamic=True), net.inputs)
    assert set(operators(net.model(output), net.inputs, tmp_path)) <= {"ChannelsLastConv", "Slice"}


def residual_network(activation):
    net = Network()
    image = net.add("Relu", net.conv(net.input(2, 3, 22, 26), 32, 3, 3, 3, strides=[2, 2]))
    for _ in range(2):
        inner = net.add(activation, net.conv(image, 32, 32, 3, 3))
        image = net.add(activation, net.add("Add", image, net.separable(inner, 32, 32)))
    return net, image


@pytest.mark.parametrize("activation", ["Relu", "HardSwish"])
def test_residuals_and_activations_are_fused(activation, tmp_path):
    net, image = residual_network(activation)
    check(net.model(image), net.inputs)
    assert operators(net.model(image), net.inputs, tmp_path) == ["ChannelsLastConv"] * 7 + [
        "Transpose"
    ]


def test_packed_filters_follow_an_update(serve):
    net, image = residual_network("Relu")
    onnx.save(net.model(image), "net.onnx")
    serve("net.onnx")
    net.constants = {name: np.flip(value).copy() for name, value in net.constants.items()}
    np.savez("new.npz", **net.constants)
    ringside("weights", "update", "net", "new.npz")
    [actual], [expected] = run_command(["net"], net.inputs), reference(net.model(image), net.inputs)
    assert_close(actual, expected)


def test_other_users_see_planar_images():
    net, image = residual_network("Relu")
    pooled, indices = net.add("MaxPool", image, kernel_shape=[2, 2], outputs=2)
    outputs = [image, pooled, indices, net.add("Shape", image), net.add("Shape", image, start=1)]
    outputs += [net.add("Softmax", image, axis=1), net.add("Transpose", image)]
    outputs += [net.add("Transpose", image, perm=[2, 0, 3, 1]), net.add("Flatten", image)]
    outputs += [net.add("ReduceMean", image, [2], keepdims=0), net.add("Squeeze", pooled)]
    outputs += [net.add("Add", net.conv(image, 32, 32, 1, 1), net.input(1, 32, 1, 13))]
    for dynamic in (False, True):
        check(net.model(outputs, dynamic=dynamic), net.inputs, isas=ISAS[-1:])


@pytest.mark.skipif(not HAS_WIDE_VECTORS, reason="two channels fill enough of a narrower vector")
def test_few_channels_stay_planar(tmp_path):
    net = Network()
    model = net.model(net.conv(net.conv(net.input(1, 2, 40, 64), 2, 2, 3, 3), 1, 2, 3, 3))
    assert operators(model, net.inputs, tmp_path) == ["DirectConv"] * 2


def test_bands_passes_and_winograd_tiles():
    net = Network()

    def conv(shape, *filters, **attributes):
        rank = len(shape) - 2
        image = net.conv(net.planar(net.input(*shape), rank), *filters, **attributes)
        return net.channels_last(net.add("Elu", image), rank)

    outputs = [conv((1, 300, 17), 33, 17, taps) for taps in range(2, 9)]
    outputs += [
        conv((1, 61, 50, 24), 65, 24, 3, 3, dilations=[3, 2]),
        conv((2, 59, 47, 16), 20, 16, 2, 5, strides=[2, 1]),
        conv((1, 2500, 40), 31, 40, 3, dilations=[7], pads=[14, 0]),
        conv((1, 200, 1, 16), 48, 16, 5, 1),  # one column
        conv((1, 20, 30, 16), 16, 16, 5, 1),
        conv((1, 70, 70, 40), 40, 1, 5, 5, group=40),
        conv((1, 3, 3, 200), 100, 200, 3, 3),  # filters in passes
        conv((1, 5, 1, 32), 32, 32, 3, 3),  # taps that only see padding
        conv((0, 5, 5, 32), 32, 32, 3, 3),
    ]
    check(net.model(outputs), net.inputs)
    check(net.model(outputs, dynamic=True), net.inputs, isas=ISAS[-1:])


@pytest.mark.parametrize("outlier", [np.nan, np.inf, 1e12])
def test_an_outlier_stays_within_its_windows(outlier):
    net = Network()
    image = net.conv(net.planar(net.input(1, 300, 16), 1), 16, 16, 3)
    output = net.add("Clip", net.channels_last(image, 1), np.float32(-3), np.float32(3))
    net.inputs["x0"][0, 100, 5] = outlier
    check(net.model(output), net.inputs)
