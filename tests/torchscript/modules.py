"""The modules that make_files.py saves. They need PyTorch; the tests of their files do not."""

import enum
import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Policy(nn.Module):
    """With parts that only eval mode makes usable, and one that forward() never calls."""

    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.randn(1, 6))
        self.gain = torch.rand(3) + 1
        self.actor = nn.Sequential(
            nn.Linear(6, 8),
            nn.BatchNorm1d(8),
            nn.Dropout(0.5),
            nn.ELU(inplace=True),
            nn.Linear(8, 3),
        )
        self.actor[1].running_mean.normal_()
        self.critic = nn.Linear(6, 1)

    def forward(self, obs):
        return self.actor(obs - self.mean) * self.gain


class Memory(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(5, 4, num_layers=2)
        self.head = nn.Linear(4, 2)
        self.register_buffer("hidden", torch.randn(2, 1, 4))
        self.register_buffer("cell", torch.randn(2, 1, 4))

    def forward(self, x):
        out, (hidden, cell) = self.lstm(x.unsqueeze(0), (self.hidden, self.cell))
        self.hidden[:] = hidden
        self.cell.copy_(cell)
        return self.head(out.squeeze(0))


class History(nn.Module):
    """A history in an attribute, another shifted in place, and a ring with an int for its place."""

    def __init__(self):
        super().__init__()
        self.frames = torch.randn(1, 3, 4)
        self.register_buffer("shifted", torch.randn(3, 4))
        self.register_buffer("ring", torch.zeros(5, 4))
        self.register_buffer("calls", torch.tensor(7))
        self.recent = [torch.randn(1, 4), torch.randn(1, 4)]
        self.place = 2
        self.time = 0.5
        self.for_debugging = torch.zeros(0)
        self.head = nn.Linear(12, 2)

    def forward(self, x):
        self.frames = torch.cat([self.frames[:, 1:], x.unsqueeze(1)], 1)
        self.shifted[:-1] = self.shifted[1:].clone()
        self.shifted[-1] = x[0]
        self.ring[self.place] = x[0]
        self.place = (self.place + 1) % 5
        self.calls += 1
        self.time += 0.02
        oldest = self.recent.pop(0)
        self.recent.append(x)
        self.for_debugging = x
        phase = oldest * math.sin(self.time) + self.calls
        return self.head(self.frames.flatten(1)), self.shifted.clone(), self.ring.clone(), phase


class Nested(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(2, 3, num_layers=2, batch_first=True)
        self.register_buffer("scale", torch.rand(2))

    def forward(self, x, state: tuple[Tensor, Tensor]):
        return self.lstm(x * self.scale, state)


class Sliced(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Linear(12, 3)
        self.actor = nn.Linear(8, 2)

    def forward(self, obs):
        latent = F.normalize(self.encoder(obs[:, 5:].reshape(-1, 4, 3).flatten(1)), dim=-1)
        return self.actor(torch.cat([obs[:, :5], latent], 1))


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(3, 4, num_layers=2, batch_first=True, bidirectional=True, dropout=0.3)
        self.lstm = nn.LSTM(3, 2, bias=False, bidirectional=True)
        self.rnn = nn.RNN(3, 2, nonlinearity="relu")
        self.lstm_cell, self.gru_cell, self.rnn_cell = (
            nn.LSTMCell(3, 2),
            nn.GRUCell(3, 2),
            nn.RNNCell(3, 2),
        )

    def forward(self, x):
        hidden, cell = self.lstm_cell(x[:, 0])
        for step in range(1, x.size(1)):
            hidden = self.gru_cell(x[:, step], hidden)
        return self.gru(x), self.lstm(x), self.rnn(x), hidden, self.rnn_cell(x[:, -1], cell)


class Window(nn.Module):
    """Any number of steps will do."""

    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(3, 4, batch_first=True)
        self.head = nn.Linear(4, 1)

    def forward(self, bars):
        return self.head(self.gru(bars)[0][:, -1])


class Temporal(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(
            nn.ConstantPad1d((4, 0), 0.0), nn.Conv1d(3, 4, 3, dilation=2), nn.ReLU(),
            nn.Conv1d(4, 2, 2), nn.Flatten(), nn.Linear(14, 2),
        )  # fmt: skip

    def forward(self, x):
        return self.layers(x)


class Layers(nn.Module):
    def __init__(self):
        super().__init__()
        self.on_rows = nn.ModuleList([
            nn.Conv1d(4, 2, 4, padding="same"), nn.Conv1d(4, 4, 3, 2, 1, groups=2, bias=False),
            nn.Conv1d(4, 2, 3, padding=1, padding_mode="circular"),
            nn.ConvTranspose1d(4, 2, 3, 2, 1, 1), nn.ReflectionPad1d((2, 1)),
            nn.ReplicationPad1d(2), nn.ConstantPad1d((-1, 2), 1.5),
            nn.MaxPool1d(3, 2, 1, ceil_mode=True), nn.AvgPool1d(3, 2, 1, count_include_pad=False),
            nn.AvgPool1d(4, ceil_mode=True), nn.AdaptiveAvgPool1d(4), nn.AdaptiveMaxPool1d(1),
            nn.Upsample(scale_factor=2.0), nn.Upsample(9, mode="linear"), nn.LayerNorm([4, 6]),
            nn.LayerNorm(6, elementwise_affine=False), nn.GroupNorm(2, 4), nn.RMSNorm(6),
            nn.InstanceNorm1d(4, affine=True), nn.BatchNorm1d(4, affine=False), nn.PReLU(4),
            nn.Linear(6, 2, bias=False), nn.GLU(), nn.GELU(), nn.GELU("tanh"), nn.SiLU(), nn.Mish(),
            nn.SELU(), nn.CELU(0.7), nn.ELU(0.3), nn.LeakyReLU(0.2), nn.ReLU6(),
            nn.Hardtanh(-0.5, 2.0), nn.Hardsigmoid(), nn.Hardswish(), nn.Softplus(),
            nn.Softplus(2.0, 1.0), nn.Softsign(), nn.LogSigmoid(), nn.Threshold(0.2, -3.0),
            nn.Softshrink(), nn.Hardshrink(), nn.Tanhshrink(), nn.Softmax(1), nn.LogSoftmax(-1),
            nn.Sigmoid(),
        ])  # fmt: skip
        self.on_images = nn.ModuleList([
            nn.Conv2d(1, 2, (1, 2), (1, 2)), nn.MaxPool2d(2), nn.AvgPool2d((2, 3), 1),
            nn.AdaptiveAvgPool2d(1), nn.ZeroPad2d((1, 0, 2, 1)), nn.BatchNorm2d(1),
        ])  # fmt: skip
        self.embedding = nn.Embedding(6, 2)
        self.bilinear = nn.Bilinear(6, 6, 2)

    def forward(self, x):
        results = [self.embedding(x.argmax(-1)), self.bilinear(x, x)]
        for layer in self.on_rows:
            results.append(layer(x))
        for layer in self.on_images:
            results.append(layer(x.unsqueeze(1)))
        return results


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        layer = nn.TransformerEncoderLayer(4, 2, 6, batch_first=True, activation="gelu")
        self.encoder = nn.TransformerEncoder(layer, 1, enable_nested_tensor=False)
        self.first = nn.TransformerEncoderLayer(4, 2, 6, batch_first=True, norm_first=True)
        self.heads = nn.MultiheadAttention(4, 2, batch_first=True)
        self.register_buffer("future", torch.ones(3, 3, dtype=torch.bool).triu(1))

    def forward(self, x):
        mixed, weights = self.heads(x, x, x, attn_mask=self.future)
        assert weights is not None
        q = x.view(2, 3, 2, 2).transpose(1, 2)
        return [
            self.encoder(x, mask=self.future), self.first(x), mixed, weights,
            F.scaled_dot_product_attention(q, q, q, is_causal=True),
            F.scaled_dot_product_attention(q, q, q, self.future, scale=0.3),
            F.scaled_dot_product_attention(q, q[:, :1], q[:, :1], enable_gqa=True),
        ]  # fmt: skip


class Arithmetic(nn.Module):
    def forward(self, x):
        y, p = x.flip(1) + 0.25, x.abs() + 0.1
        n = (x * 4).long()
        return [
            x + 2, torch.add(x, y, alpha=3), 1 - x, 2 / p, x**2, 2**x, p**y, -x, x % 0.7, x % -0.7,
            torch.fmod(x, 0.7), x // 0.3, torch.div(x, y, rounding_mode="trunc"), n // 3, n % -3,
            n / 2, n * 1.5, n + x, x.double() + x, x + x.sum().double(), n.int() + 1, x > y,
            x <= 0.5, n == 1, n != 0, (x > 0) & (y > 0), (x > 0) | ~(y > 0), (x > 0) + (y > 0),
            (x > 0) * x, x.floor(), x.ceil(), x.round(), x.trunc(), x.frac(), x.sign(), x.square(),
            p.sqrt(), p.rsqrt(), p.log(), p.log2(), p.log10(), x.exp(), x.exp2(), x.erf(), x.sin(),
            x.cos(), x.atan(), x.tanh().asin(), torch.atan2(x, y),
            torch.atan2(n.float(), n.flip(1).float()), x.clamp(-0.5, 0.5), x.clamp(max=0.1),
            x.clamp_min(0.0), x.clamp(-p, p * 0.5), torch.max(x, y), torch.minimum(x, y),
            torch.where(x > 0, x, y), torch.where(x > 0, 1.0, 0.0), x.masked_fill(y > 0, -2.0),
            x.log().nan_to_num(3.0), (x / n).nan_to_num(0.0, 5.0, -5.0), x.log().isnan(),
            (x / n).isfinite(), torch.lerp(x, y, 0.3), torch.addcmul(x, y, p, value=2), x.sum(),
            x.sum(1, keepdim=True), (x > 0).sum(0), x.mean([0, 1]), x.prod(1), x.amax(1), x.min(),
            x.max(1)[0], x.min(0, True)[1], x.argmax(), x.argmin(1, True), (x > 0).any(1),
            (x > -2).all(), x.logsumexp(1), x.norm(2, 1), torch.linalg.norm(x),
            x.norm(3.0, [1], True), torch.linalg.vector_norm(x, math.inf, 0), x.var(), x.var(False),
            x.std(1, keepdim=True), x.var(0, correction=0), torch.std_mean(x, 1)[1], x.cumsum(1),
            x.cumprod(0), x.topk(2)[0], x.sort(1, True)[1], F.cosine_similarity(x, y), x @ y.t(),
            x[0] @ y[1], x.mv(y[0]), torch.addmm(x[:, :2], x, y.t(), beta=0.5, alpha=2),
            torch.outer(x[0], y[1]), torch.einsum("ij,kj->ik", x, y),
            torch.bmm(x[None], y.t()[None]), torch.cross(x, y, dim=1),
        ]  # fmt: skip


class Movement(nn.Module):
    def __init__(self):
        super().__init__()
        self.order = torch.tensor([3, 0, -2])
        self.register_buffer("kept", torch.tensor([True, False, True, True]))
        self.register_buffer("table", torch.randn(4, 3).t()[1:])

    def forward(self, x):
        best = x.argmax(2, keepdim=True)
        return [
            x[1], x[:, -1, 1:], x[..., ::2], x[:, None, 5:], x.narrow(2, -3, 2),
            x[:, :, self.order], x[:, :, self.kept], x[:, best[0, :, 0] % 3, self.order],
            x[best[0] % 2, :, self.order], x.index_select(1, best[0, :, 0] % 3), x.gather(2, best),
            x.scatter(2, best, 9.0), x.scatter_add(2, best, x), F.one_hot(best, 4), x.view(-1, 6),
            x.permute(2, 0, 1).reshape(4, 6), x.flatten(), x.unflatten(2, (2, 2)), x[:1].squeeze(),
            x.movedim(0, 2), x[0].T, x.mT, x[:, :1].expand(-1, 2, -1), x.repeat(1, 2, 1),
            x[0].tile([2]), x.repeat_interleave(2, 1), x.roll(1, 2), x.roll(-5), x.flip([0, 2]),
            x.tril(), x.diff(), x.unfold(2, 2, 1), x.split(3, 2)[1], x.split([1, 2], 1)[1],
            x.chunk(3, 2)[1], x.unbind(1)[2], torch.stack([x, -x], -1), torch.hstack([x, x]),
            torch.vstack([x[0, 0], x[1, 1]]), torch.zeros_like(x), x.new_full([2], 1.5),
            torch.ones(2, 2, dtype=torch.int32) + best[0, 0], torch.arange(1, 9, 2) * x,
            torch.linspace(-1, 1, 4) * x, torch.eye(3, 4) + x,
            torch.tensor([[1.0], [2.0], [3.0]]) * x, x.to(torch.float16), best.type_as(x),
            x[:, 1:] + self.table,
        ]  # fmt: skip


class Formulas(nn.Module):
    def forward(self, x):
        y, holes, n = x.flip(0) + 0.25, x.log(), x.round()
        bounds = torch.tensor([-1.0, 0.0, 1.0])
        return [
            x.abs().log1p(), x.expm1(),
            torch.atleast_1d(x.sum()), torch.atleast_2d(x[0]), torch.atleast_2d(x), x.fliplr(),
            x.flipud(), x.mH, holes.diag_embed(), x.select_scatter(y[:, 0], 1, -1),
            x.sigmoid().logit(), x.logit(0.01), x.hypot(y), (x * 1e30).hypot(y), n.sinc(), x.sinc(),
            n.xlogy(y), x.logaddexp(y[0]), holes.fmax(y), y.fmin(holes), n.heaviside(y),
            torch.bucketize(n, bounds), torch.bucketize(n, bounds, right=True),
            torch.bucketize(holes, bounds), n.count_nonzero(), n.count_nonzero(1), holes.nansum(1),
            x.aminmax()[0], x.aminmax(dim=1, keepdim=True)[1], x.inner(y),
            torch.linalg.vecdot(x, y), F.pairwise_distance(x, y), torch.cdist(x, y, 1.0),
            torch.broadcast_tensors(x[:, :1], y[0])[0], torch.broadcast_tensors(x[:, :1], y[0])[1],
        ]  # fmt: skip


class InPlace(nn.Module):
    """Each write must show in exactly the tensors that share its memory."""

    def forward(self, x):
        y = x.clone()
        row, column, flat, turned = y[0], y[:, 1], y.view(-1), y.t()
        copied, reshaped = turned.contiguous(), turned.reshape(-1)
        row.mul_(2)
        column += 1
        flat[::5] = 0.5
        turned[2].relu_()
        y[y < -0.5] = -7.0
        y[:, torch.tensor([3, 0])] += x[:, :2]
        copied.neg_()
        z = torch.zeros(3, 6)
        z[1:, 1:5] = x[:2]
        z.narrow(1, 4, 2).fill_(3.0)
        z.chunk(2, 1)[0].clamp_(-0.2, 0.2)
        z[0].zero_()
        return y, row, column, flat, turned, copied, reshaped, z


class Mode(enum.Enum):
    PLAIN = 1
    SCALED = 2


class Answer(NamedTuple):
    action: Tensor
    value: Tensor


class Language(nn.Module):
    def __init__(self):
        super().__init__()
        self.mode = Mode.SCALED
        self.scales = {"joints": 0.5, "grüße": 2.0}
        self.sizes = [1, 3]
        self.heads = nn.ModuleDict({"a": nn.Linear(4, 4), "b": nn.Linear(4, 4)})

    def forward(self, x, gain: float, extra: Tensor | None = None, rounds: int = 3):
        assert x.dim() == 2 and x.shape[-1] == sum(self.sizes), "x has the wrong shape"
        with torch.no_grad():
            for head in self.heads.values():
                x = head(x)
        if extra is not None:
            x = x + extra
        done = 0
        while True:
            done += 1
            if done == rounds:
                break
            x = x.tanh() * done
        for i in range(7, 0, -3):
            x = x + i / 2 + i // 2 + (-i) % 3
        parts = [part * 2 for part in x.split(self.sizes, 1)]
        if self.mode == Mode.SCALED and "grüße" in self.scales:
            x = torch.cat(parts[::-1], 1) * self.scales["grüße"] / math.sqrt(max(x.size(1), 2))
        return Answer(x * gain, x.sum(1) * float(x[0, 0]))

    @torch.jit.export
    def never_called(self, x):
        return torch.fft.fft(x)


class Keyed(nn.Module):
    def forward(self, obs: dict[str, Tensor]):
        return {"sum": obs["a"] + obs["b"], "first": obs["a"]}


class Tokens(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(3, 4)
        self.position = nn.Parameter(torch.randn(5, 4))
        self.head = nn.Linear(4, 3, bias=False)
        self.head.weight = self.embedding.weight

    def forward(self, tokens):
        return self.head(self.embedding(tokens) + self.position)


class Resizing(nn.Module):
    """Outputs of length 1, and factors that keep or just double a length."""

    def __init__(self):
        super().__init__()
        self.on_rows = nn.ModuleList([
            nn.Upsample(1, mode="linear"), nn.Upsample(1, mode="linear", align_corners=True),
            nn.Upsample(scale_factor=1.1), nn.Upsample(scale_factor=2.1),
            nn.Upsample(scale_factor=0.3, mode="linear"),
            nn.Upsample(scale_factor=1.1, mode="linear"),
        ])  # fmt: skip
        self.on_images = nn.ModuleList([
            nn.Upsample((1, 3)), nn.Upsample((1, 1), mode="bilinear"),
            nn.Upsample(scale_factor=(1.4, 2.1)), nn.Upsample(scale_factor=(2.4, 1.1)),
            nn.Upsample(scale_factor=(1.4, 26.0)),
            nn.Upsample(scale_factor=(0.5, 1.1), mode="bilinear"),
        ])  # fmt: skip

    def forward(self, x):
        results = []
        for layer in self.on_rows:
            results.append(layer(x))
        for layer in self.on_images:
            results.append(layer(x.unsqueeze(1)))
        return results


class Sampling(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros(1))

    def forward(self, x):
        self.calls += 1
        odds = torch.tensor([1.0, 0.0, 3.0]).repeat(x.size(0), 1)
        return {
            "calls": self.calls.clone(),
            "randn": torch.randn_like(x) - torch.randn(x.size()),
            "rand": torch.rand(x.size()),
            "normal": torch.normal(x + 1, x + 2),
            "normal_": x.clone().normal_(0.5),
            "uniform_": x.clone().uniform_(-1.0, 3.0),
            "bernoulli": torch.bernoulli(x + 0.25),
            "bernoulli_": x.clone().bernoulli_(),
            "exponential_": x.clone().exponential_(2.0),
            "multinomial": torch.multinomial(odds, 2)[:, 0],
            "replacement": torch.multinomial(odds[0], x.size(0), True),
            "gumbel": F.gumbel_softmax(odds.log(), hard=True)[:, 2],
        }


class Unsupported(nn.Module):
    def forward(self, x):
        return torch.linalg.inv(x)


class Branching(nn.Module):
    def forward(self, x):
        if x.sum() > 0:
            return x
        return -x


class LateState(nn.Module):
    last: Tensor | None

    def __init__(self):
        super().__init__()
        self.last = None

    def forward(self, x):
        last = self.last
        self.last = x
        return x if last is None else x - last


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(2, 2, bias=False), nn.Linear(2, 2, bias=False)
        self.second.weight = self.first.weight

    def forward(self, x):
        return self.second(self.first(x))


class SharedState(nn.Module):
    def __init__(self):
        super().__init__()
        self.whole = torch.zeros(4)
        self.part = self.whole[:2]

    def forward(self, x):
        self.part += 1
        return x + self.whole
