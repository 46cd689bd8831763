"""The transformer parts that the video, CSI and fusion networks share. None looks across a batch."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

MLP_RATIO = 4
RHYTHM_HZ, RHYTHM_BINS = (0.5, 4.9), 89  # from a slow stride to twice a quick step, 0.05 Hz apart
RHYTHM_SPECTRA, RHYTHM_CHANNELS = 2, 8  # each spectrum sums the power of this many learnt signals


class Tokens(NamedTuple):
    """A sequence that begins with its class token."""

    values: Tensor
    real: Tensor
    """(batch, tokens): False where it is padding."""

    def select(self, rows: Tensor) -> "Tokens":
        return Tokens(self.values[rows], self.real[rows])

    def summary(self) -> Tensor:
        """The class token beside the mean of the real tokens."""
        weights = self.real / self.real.sum(dim=1, keepdim=True)
        return torch.cat([self.values[:, 0], (weights[..., None] * self.values).sum(dim=1)], dim=1)


def learnt(*shape: int) -> nn.Parameter:
    return nn.Parameter(0.02 * torch.randn(shape))


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))

    def forward(self, tokens: Tensor, context: Tensor, real: Tensor | None) -> Tensor:
        query, key, value = (
            part.unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for part in (self.query(tokens), self.key(context), self.value(context))
        )
        mask = None if real is None else real[:, None, None]
        return self.out(
            functional.scaled_dot_product_attention(query, key, value, mask).transpose(1, 2).flatten(2)
        )


class Block(nn.Module):
    """ViT's: normalisation comes before the attention and before the perceptron."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(width, 1e-6), nn.LayerNorm(width, 1e-6)
        self.attention = Attention(width, heads)
        self.widen, self.narrow = nn.Linear(width, MLP_RATIO * width), nn.Linear(MLP_RATIO * width, width)

    def forward(self, tokens: Tensor, real: Tensor | None, kept: int | None = None) -> Tensor:
        """With `kept`, only that many of the first tokens are worked out."""
        normal = self.norm1(tokens)
        tokens = tokens[:, :kept] + self.attention(normal[:, :kept], normal, real)
        return tokens + self.narrow(functional.gelu(self.widen(self.norm2(tokens))))


class Encoder(nn.Module):
    def __init__(self, width: int, heads: int, layers: int) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(Block(width, heads) for _ in range(layers))
        self.norm = nn.LayerNorm(width, 1e-6)

    def forward(self, tokens: Tensor, real: Tensor | None = None, kept: int | None = None) -> Tensor:
        for number, block in enumerate(self.blocks, 1):
            tokens = block(tokens, real, kept if number == len(self.blocks) else None)
        return self.norm(tokens)


class Rhythm(nn.Module):
    """A token made from the spectrum of a sequence in time, wherever in the stride it begins.

    Attention alone has to learn to count steps, which takes far more clips than a CPU gets through.
    """

    def __init__(self, width: int, rate_hz: float) -> None:
        super().__init__()
        self.rate_hz = rate_hz
        self.channels = nn.Linear(width, RHYTHM_SPECTRA * RHYTHM_CHANNELS, bias=False)
        self.token = nn.Linear(RHYTHM_SPECTRA * RHYTHM_BINS, width)

    def forward(self, steps: Tensor, real: Tensor) -> Tensor:
        numbers = torch.arange(real.shape[1], device=real.device) + 0.5
        taper = (torch.sin(math.pi * numbers / real.sum(dim=1, keepdim=True)) * real)[..., None]
        signals = self.channels(steps)
        signals = taper * (signals - (taper * signals).sum(1, keepdim=True) / taper.sum(1, keepdim=True))
        frequencies_hz = torch.linspace(*RHYTHM_HZ, RHYTHM_BINS, device=real.device)
        angles = 2 * math.pi * frequencies_hz[:, None] * numbers / self.rate_hz
        power = (angles.cos() @ signals).square() + (angles.sin() @ signals).square()
        power = power.unflatten(-1, (RHYTHM_SPECTRA, RHYTHM_CHANNELS)).sum(dim=-1) + 1e-4
        return self.token((power / power.mean(dim=1, keepdim=True)).sqrt().flatten(1) - 1)


class TemporalEncoder(nn.Module):
    """A class token and learnt positions, then attention in both directions of time."""

    def __init__(self, width: int, heads: int, layers: int, steps: int, rhythm: Rhythm | None) -> None:
        super().__init__()
        self.class_token, self.positions = learnt(width), learnt(steps, width)
        self.rhythm, self.encoder = rhythm, Encoder(width, heads, layers)

    def forward(self, steps: Tensor, real: Tensor) -> Tokens:
        first = self.class_token.expand(len(steps), -1)
        if self.rhythm is not None:
            first = first + self.rhythm(steps, real)
        tokens = torch.cat([first[:, None], steps + self.positions[: steps.shape[1]]], dim=1)
        real = torch.cat([real[:, :1], real], dim=1)
        return Tokens(self.encoder(tokens, real), real)


class Head(nn.Module):
    """To an embedding. In use it is scaled by statistics kept from the training, never by the batch's."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.linear, self.norm = nn.Linear(2 * width, width, bias=False), nn.BatchNorm1d(width, affine=False)

    def forward(self, summary: Tensor) -> Tensor:
        self.norm.train(self.training and len(summary) > 1)  # a lone row has no statistics
        return self.norm(self.linear(summary))
