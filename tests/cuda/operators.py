"""Models that put each kernel through sizes around a team and a block, and its odd layouts."""

import numpy as np

from tests.support import graph_model, node, random_array


class Builder:
    """Collects independent nodes into one model. A tuple stands for an input of that shape."""

    def __init__(self, opset=21):
        self.opset = opset
        self.nodes, self.inputs, self.constants, self.outputs = [], {}, {}, []

    def input(self, values):
        name = f"x{len(self.inputs)}"
        is_shape = isinstance(values, tuple)
        self.inputs[name] = random_array(values, seed=len(self.inputs)) if is_shape else values
        return name

    def constant(self, values):
        name = f"c{len(self.constants)}"
        self.constants[name] = values
        return name

    def weight(self, *shape, scale=1.0):
        return self.constant(random_array(shape, seed=len(self.constants)) * np.float32(scale))

    def name_of(self, operand):
        if isinstance(operand, list):
            return self.constant(np.array(operand, np.int64))
        return operand if isinstance(operand, str) else self.input(operand)

    def step(self, op_type, *operands, count=1, **attributes):
        results = [f"{op_type}_{len(self.nodes)}_{i}" for i in range(count)]
        self.nodes.append(node(op_type, [*map(self.name_of, operands)], results, **attributes))
        return results[0] if count == 1 else results

    def output(self, *arguments, **keywords):
        results = self.step(*arguments, **keywords)
        self.outputs += [results] if isinstance(results, str) else results

    def finish(self):
        parts = self.nodes, self.inputs, self.outputs, self.constants
        return graph_model(*parts, opset=self.opset), list(self.inputs.values())


def activations():
    model = Builder()
    x = model.input(np.linspace(-9, 9, 257, dtype=np.float32))
    plain = "Relu Sigmoid Tanh Softplus Softsign Mish Gelu HardSwish Exp Erf Neg Abs Sign Floor"
    for name in f"{plain} Ceil Round Sin Cos Selu HardSigmoid".split():
        model.output(name, x)
    for name in ("LeakyRelu", "ThresholdedRelu", "Elu", "Celu"):
        model.output(name, x, alpha=0.7)
    model.output("Gelu", x, approximate="tanh")
    for name in ("Log", "Sqrt", "Reciprocal"):
        model.output(name, model.step("Exp", x))
    low, high = (model.constant(np.float32(bound)) for bound in (-1, 2))
    for bounds in ((low, high), (low,), ("", high)):
        model.output("Clip", x, *bounds)
    return model.finish()


def chains():
    model = Builder()
    for name in ("Add", "Sub", "Mul", "Div", "Min", "Max", "Less", "GreaterOrEqual", "Equal"):
        model.output(name, (3, 1, 5, 7), (4, 1, 7))
    model.output("Pow", model.step("Abs", (255,)), ())
    model.output("PRelu", (2, 3, 4), model.weight(3, 1))
    model.output("Sum", (5,), (2, 1), (2, 5))
    flags = model.input(random_array((7,), bool))
    both = model.step("And", model.step("Greater", (3, 7), (7,)), model.step("Not", flags))
    model.output("Where", both, model.step("Tanh", (3, 1)), (3, 7))
    model.output("Xor", flags, random_array((2, 7), bool))
    model.output("Cast", flags, to=1)
    value = model.input((4, 65))
    for name in ("Add", "Mul", "Sub") * 7:
        value = model.step(name, value, model.weight(65))
    model.output("Identity", value)
    variance = model.constant(np.float32([0.5, 1, 2]))
    model.output("BatchNormalization", (2, 3, 5), *(model.weight(3) for _ in "sbm"), variance)
    return model.finish()


def non_finite():
    model = Builder()
    x = model.input(np.float32([[1, np.nan, -2], [np.inf, 0, 3], [-np.inf, 4, 5]]))
    for name in ("Relu", "Sigmoid", "Tanh", "IsNaN", "Neg"):
        model.output(name, x)
    model.output("ReduceSum", x, [1])
    model.output("MatMul", x, model.weight(3, 2))
    return model.finish()


def movement():
    model = Builder()
    x = model.input((3, 4, 5, 6))
    model.output("Transpose", x, perm=[2, 0, 3, 1])
    model.output("Slice", x, [3, 1], [-9, 6], [1, 3], [-1, 2])
    model.output("Slice", x, [1], [2], [0])
    model.output("Gather", x, [4, 2, 0], axis=2)
    model.output("Expand", (3, 1, 2), [2, 3, 5, 2])
    model.output("Tile", (2, 3), [3, 2])
    model.output("DepthToSpace", x, blocksize=2)
    model.output("Reshape", x, [-1, 9])
    model.output("Split", x, [1, 4], axis=2, count=2)
    model.output("Split", x, [2, 1], axis=0, count=2)
    model.output("Concat", x, (3, 0, 5, 6), model.weight(3, 2, 5, 6), x, axis=-3)
    model.output("Concat", *[(2, 1 + i % 3) for i in range(35)], axis=1)
    model.output("Concat", random_array((3, 2), bool), random_array((3, 5), bool), axis=1)
    model.output("Transpose", random_array((3, 5), bool))
    model.output("Identity", model.weight(5))
    return model.finish()


def large_tensors():
    """Either side of the size from which a copy engine moves them."""
    model = Builder()
    for count in (8191, 8192, 20000):
        model.output("Add", (count,), (1,))
    return model.finish()


def small_products():
    model = Builder()
    for depth in (1, 31, 32, 33, 100):
        model.output("MatMul", (3, depth), model.weight(depth, 9))
    for left, right in [
        ((5,), (5,)),
        ((5,), (2, 5, 3)),
        ((2, 3, 5), (5,)),
        ((2, 1, 3, 5), (4, 5, 2)),
    ]:
        model.output("MatMul", left, right)
    for trans_a, trans_b, addend in [(0, 0, (4,)), (0, 1, (3, 1)), (1, 0, (3, 4)), (1, 1, ())]:
        left, right = (7, 3) if trans_a else (3, 7), (4, 7) if trans_b else (7, 4)
        settings = {"transA": trans_a, "transB": trans_b, "alpha": 0.5, "beta": -2.0}
        model.output("Gemm", left, right, addend, **settings)
        model.output("Elu", model.step("Gemm", left, model.weight(*right), addend, **settings))
    for rows in ((6,), (2, 3, 6)):
        product = model.step("MatMul", rows, model.weight(6, 5))
        model.output("Relu", model.step("Add", model.weight(5), product))
    unbiased = model.step("Gemm", (2, 6), model.weight(6, 5), beta=0.0)
    model.output("Add", unbiased, model.weight(5))
    return model.finish()


def large_products():
    """Those that go to cuBLASLt, with no two sides alike, and one from an unaligned view."""
    model = Builder()
    for trans_a, trans_b in [(0, 0), (0, 1), (1, 0), (1, 1)]:
        left, right = (91, 45) if trans_a else (45, 91), (70, 91) if trans_b else (91, 70)
        model.output(
            "Gemm", left, right, (70,), transA=trans_a, transB=trans_b, alpha=0.5, beta=3.0
        )
    model.output("MatMul", (2, 3, 33, 40), (2, 3, 40, 36))
    model.output("Relu", model.step("MatMul", (2, 32, 64), model.weight(64, 72)))
    view = model.step("Reshape", model.step("Slice", (4097,), [1], [4097]), [64, 64])
    model.output("MatMul", view, (64, 64))
    return model.finish()


def lines():
    model = Builder(opset=23)
    for length in (1, 31, 33, 300):
        model.output("Softmax", model.step("Mul", (9, length), model.constant(np.float32(30))))
        model.output("LayerNormalization", (9, length), (length,), model.weight(length))
    x = model.input((3, 4, 5, 6))
    model.output("LogSoftmax", x, axis=1)
    model.output("LayerNormalization", x, model.weight(5, 6), axis=2, epsilon=0.1)
    model.output("RMSNormalization", x, model.weight(6))
    for name in ("Sum", "Mean", "Min", "Max", "Prod", "L1", "L2", "SumSquare"):
        model.output(f"Reduce{name}", x, [0, -2], keepdims=0)
        model.output(f"Reduce{name}", x, [3])
    model.output("ReduceLogSum", model.step("Abs", x))
    return model.finish()


def old_opset():
    model = Builder(opset=11)
    model.output("Softmax", (2, 3, 4))
    model.output("ReduceSum", (2, 3, 4), axes=[1])
    model.output("Split", (2, 6), axis=1, split=[2, 4], count=2)
    return model.finish()


def recurrent():
    model = Builder()
    batch, width, units = 3, 5, 7
    variants = [
        ("LSTM", 4, {}),
        ("LSTM", 4, {"clip": 0.6, "input_forget": 1}),
        ("GRU", 3, {}),
        ("GRU", 3, {"linear_before_reset": 1}),
        ("RNN", 1, {}),
    ]
    for name, gates, attributes in variants:
        for steps, direction in [(1, "forward"), (4, "reverse"), (3, "bidirectional")]:
            passes = 2 if direction == "bidirectional" else 1
            operands = [(steps, batch, width)]
            operands += [model.weight(passes, gates * units, n, scale=0.4) for n in (width, units)]
            if direction != "reverse":
                operands += [model.weight(passes, 2 * gates * units), "", (passes, batch, units)]
                if name == "LSTM":
                    operands += [(passes, batch, units), model.weight(passes, 3 * units)]
            settings = {"hidden_size": units, "direction": direction} | attributes
            model.output(name, *operands, count=2 + (name == "LSTM"), **settings)
    weights = [model.weight(2, units, n, scale=0.4) for n in (width, units)]
    settings = {"direction": "bidirectional", "activations": ["Relu", "Sigmoid"]}
    model.output("RNN", (2, batch, width), *weights, hidden_size=units, **settings)
    return model.finish()


MODELS = {
    make.__name__: make
    for make in (
        activations,
        chains,
        non_finite,
        movement,
        large_tensors,
        small_products,
        large_products,
        lines,
        old_opset,
        recurrent,
    )
}
