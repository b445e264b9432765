"""The kinds of workload, and the sizes that each comes in."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Perceptron:
    widths: Sequence[int]
    activation: str
    batch: int = 1
    input: str = "features"
    output: str = "signal"

    def __str__(self) -> str:
        return f"MLP {'-'.join(map(str, self.widths))}, {self.activation}"


@dataclass(frozen=True)
class Step:
    """One step of a recurrent cell, with its state in and out, and a linear head."""

    cell: str
    inputs: int
    units: int
    outputs: int = 12
    batch: int = 1

    def __str__(self) -> str:
        return f"{self.cell} step, {self.inputs} in, {self.units} units"


@dataclass(frozen=True)
class Window:
    """Recurrent layers over a whole sequence, and a head of 1 on the last step."""

    cell: str
    layers: int
    units: int
    steps: int
    inputs: int
    batch: int = 1

    def __str__(self) -> str:
        return f"{self.layers} x {self.cell} of {self.units}, {self.steps} steps of {self.inputs}"


@dataclass(frozen=True)
class Encoder:
    layers: int
    tokens: int
    width: int
    heads: int
    hidden: int
    activation: str = "Relu"
    batch: int = 1

    def __str__(self) -> str:
        sizes = f"{self.tokens} tokens of {self.width}, {self.heads} heads"
        return f"{self.layers} x {sizes}, {self.hidden} {self.activation}"


@dataclass(frozen=True)
class Forest:
    trees: int
    leaves: int
    depth: int
    features: int
    batch: int = 1

    def __str__(self) -> str:
        return f"{self.trees} x {self.leaves} leaves, depth {self.depth}, {self.features} features"


Shape = Perceptron | Step | Window | Encoder | Forest

REFERENCE: dict[str, Shape] = {
    "signal": Perceptron([32, 64, 64, 1], "Relu"),
    "policy": Perceptron([48, 512, 256, 128, 12], "Elu", input="obs", output="actions"),
    "lstm_step": Step("LSTM", inputs=64, units=128),
    "lstm_window": Window("LSTM", layers=2, units=96, steps=64, inputs=128),
    "encoder": Encoder(layers=2, tokens=32, width=64, heads=4, hidden=256),
    "trees": Forest(trees=300, leaves=63, depth=8, features=64),
}

OTHER_SIZES: dict[str, Shape] = {
    "signal_odd": Perceptron([37, 100, 50, 3], "Relu"),
    "signal_batch": Perceptron([20, 90, 45, 2], "Relu", batch=50),
    "policy_odd": Perceptron([45, 400, 200, 100, 19], "Tanh"),
    "policy_batch": Perceptron([48, 512, 256, 128, 12], "Elu", batch=6),
    "policy_wide": Perceptron([235, 1024, 512, 256, 29], "Elu"),
    "lstm_step_odd": Step("LSTM", inputs=47, units=75),
    "lstm_step_batch": Step("LSTM", inputs=64, units=128, batch=8),
    "lstm_step_wide": Step("LSTM", inputs=128, units=384),
    "gru_step": Step("GRU", inputs=60, units=200),
    "lstm_window_long": Window("LSTM", layers=1, units=50, steps=250, inputs=10),
    "lstm_window_batch": Window("LSTM", layers=2, units=64, steps=30, inputs=24, batch=8),
    "lstm_window_wide": Window("LSTM", layers=1, units=320, steps=40, inputs=80),
    "gru_window": Window("GRU", layers=2, units=128, steps=100, inputs=40),
    "encoder_odd": Encoder(3, tokens=21, width=72, heads=3, hidden=200, activation="Gelu"),
    "encoder_batch": Encoder(2, tokens=16, width=64, heads=8, hidden=128, batch=4),
    "encoder_long": Encoder(2, tokens=200, width=128, heads=4, hidden=512, activation="Gelu"),
    "trees_deep": Forest(trees=100, leaves=500, depth=24, features=30),
    "trees_full": Forest(trees=1000, leaves=64, depth=6, features=150),  # as XGBoost grows them
    "trees_batch": Forest(trees=100, leaves=31, depth=12, features=20, batch=64),
}
