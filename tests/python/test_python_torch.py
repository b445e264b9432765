import collections
import copy
import importlib.util
import sys
import threading

import pytest

import ringside
from tests.manual.conftest import terminal  # noqa: F401
from tests.manual.pages import examples, script
from tests.support.package import interpreter_environment

torch = pytest.importorskip("torch", reason="it needs PyTorch; run ./dev test torch")
nn = torch.nn


class Actor(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(6, 8), nn.BatchNorm1d(8), nn.Dropout(0.5), nn.ELU(), nn.Linear(8, 3)
        )

    def forward(self, obs):
        return self.layers(obs)


class Cell(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(4, 5)

    def forward(self, x, state):
        return self.lstm(x, state)


class TwoFaced(nn.Module):
    def forward(self, obs):
        return obs[:, :3] + float(torch.onnx.is_in_onnx_export())


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.calls = 0

    def forward(self, x):
        self.calls += 1
        return x + self.calls // 5


class Remembering(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(4, 5)
        self.register_buffer("hidden", torch.randn(1, 2, 5))

    def forward(self, x):
        y, hidden = self.gru(x[None], self.hidden)
        self.hidden.copy_(hidden)
        return y[0]


class Delaying(nn.Module):
    """On zeros, neither its attribute's values nor its answers change."""

    def __init__(self):
        super().__init__()
        self.past = torch.zeros(4, 2, 4)

    def forward(self, x, gain: float = 2.0):
        self.past = torch.cat([self.past[1:], x[None]])
        return self.past[0] * gain


class Queueing(nn.Module):
    def __init__(self):
        super().__init__()
        self.past = collections.deque([torch.zeros(2, 4)] * 3, 3)

    def forward(self, x):
        self.past.append(x)
        return self.past[0] + x


class Watched(Actor):
    """It keeps what only a person looks at, and what cannot be copied."""

    def __init__(self):
        super().__init__()
        self.lock = threading.Lock()

    def forward(self, obs):
        self.last = self.layers(obs)
        return self.last


@pytest.fixture(params=["with onnxscript", "without"], autouse=True)
def exporter(request, monkeypatch):
    torch.manual_seed(0)
    if request.param == "without":
        find = importlib.util.find_spec
        monkeypatch.setattr(
            importlib.util,
            "find_spec",
            lambda name, *rest: None if name == "onnxscript" else find(name, *rest),
        )


def assert_same(found, expected):
    torch.testing.assert_close(torch.from_numpy(found), expected.detach(), rtol=1e-4, atol=1e-5)


def test_a_module_is_exported_in_eval_mode_and_left_as_it_was(runtime):
    actor, obs = Actor(), torch.randn(1, 6, requires_grad=True)
    actor.layers[0].eval()
    before = copy.deepcopy(actor)
    assert runtime.load("actor", actor, torch.randn(1, 6)) == 1
    assert [m.training for m in actor.modules()] == [m.training for m in before.modules()]
    torch.testing.assert_close(actor.state_dict(), before.state_dict())
    assert_same(runtime.open("actor").run({"obs": obs})["output"], actor.eval()(obs))


def test_an_update_takes_the_served_names_and_dynamic_axes(runtime, tmp_path):
    obs, names = torch.randn(5, 6), {"input_names": ["in"], "output_names": ["out"]}
    path, shapes = tmp_path / "actor.onnx", ({0: "rows"},)
    torch.onnx.export(Actor().eval(), (obs,), path, dynamic_shapes=shapes, **names)
    runtime.load("actor", path)
    channel, retrained = runtime.open("actor"), Actor()
    assert runtime.update_weights("actor", retrained, obs[:1].numpy()) == 2
    assert_same(channel.run({"in": obs})["out"], retrained.eval()(obs))


def test_a_recurrent_module_keeps_its_state_in_the_runtime(runtime):
    cell, state = Cell(), (torch.zeros(1, 1, 5), torch.zeros(1, 1, 5))
    example = torch.randn(1, 1, 4), (torch.randn(1, 1, 5), torch.randn(1, 1, 5))
    names = {"input_names": ["x", "h_in", "c_in"], "output_names": ["y", "h_out", "c_out"]}
    runtime.load("cell", cell, example, state={"h_in": "h_out", "c_in": "c_out"}, **names)
    channel = runtime.open("cell")
    for step, x in enumerate(torch.randn(4, 1, 1, 4)):
        if step == 2:
            cell = Cell()
            runtime.update_weights("cell", cell, example, on_swap="keep", **names)
        y, state = cell(x, state)
        assert_same(channel.run({"x": x})["y"], y)


@pytest.mark.parametrize("exporter", ["with onnxscript"], indirect=True)
@pytest.mark.parametrize("convert", [copy.copy, torch.jit.script])
@pytest.mark.parametrize("kind", [Counting, Remembering, Delaying])
@torch.no_grad()
def test_a_module_that_changes_itself_is_served_with_its_state(runtime, kind, convert):
    runtime.load("model", convert(kind()), torch.zeros(2, 4))
    module = convert(kind())
    runtime.update_weights("model", module, torch.zeros(2, 4))
    channel = runtime.open("model")
    for x in torch.randn(12, 2, 4):  # which agree only if loading has left the module alone
        assert_same(channel.run({"x": x})["output"], module(x))


@pytest.mark.parametrize("exporter", ["with onnxscript"], indirect=True)
def test_a_state_that_cannot_be_served_is_named(runtime):
    module = Queueing()
    with pytest.raises(ringside.InvalidArgumentError, match=r'its own "past\.\d".*scriptable'):
        runtime.load("model", module, torch.ones(2, 4))
    assert not any(each.any() for each in module.past)
    with pytest.raises(ringside.InvalidArgumentError, match=r'its own "hidden".*names'):
        runtime.load("model", Remembering(), torch.ones(2, 4), input_names=["obs"])


def test_what_a_module_only_stores_is_no_state(runtime):
    module, obs = Watched().eval(), torch.randn(1, 6)
    answer = module(obs)
    runtime.load("model", module, torch.randn(1, 6), input_names=["in"])
    assert module.last is answer
    assert_same(runtime.open("model").run({"in": obs})["output"], answer)


def test_an_export_that_differs_from_pytorch_is_refused(runtime):
    actor, obs = Actor().eval(), torch.randn(1, 6)
    runtime.load("actor", torch.jit.script(actor), obs, input_names=["obs"])
    with pytest.raises(ringside.ModelError):
        runtime.update_weights("actor", TwoFaced(), obs)
    with pytest.raises(ringside.InvalidArgumentError, match="example_inputs"):
        runtime.update_weights("actor", actor)
    with pytest.raises(ringside.InvalidArgumentError, match="has 1 outputs"):
        runtime.update_weights("actor", actor, obs, output_names=["a", "b"])
    assert_same(runtime.open("actor").run({"obs": obs})["output"], actor(obs))


@pytest.mark.parametrize("exporter", ["with onnxscript"], indirect=True)
def test_tensors_as_inputs_and_weights(runtime):
    weight = nn.Parameter(torch.randn(3, 4).bfloat16().T)
    runtime.update_weights("affine", {"weight": weight, "bias": torch.zeros(3)})
    x = torch.randn(4, 2).bfloat16().T
    assert_same(runtime.open("affine").run({"x": x})["y"], x.float() @ weight.float())


@pytest.mark.parametrize("exporter", ["with onnxscript"], indirect=True)
def test_the_examples_in_the_manual(terminal):  # noqa: F811
    blocks = [example for example in examples("python") if "import torch" in example.text]
    assert blocks
    for page in {block.page for block in blocks}:
        (terminal.folder / "page.py").write_text(script(b for b in blocks if b.page == page))
        terminal.run([sys.executable, "page.py"], interpreter_environment())
