"""ViFi-ReID's network: a factorised ViViT, a WiFormer, and their fusion by merged attention."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from crbtrack.reid.embedding import CSI, FUSED, VIDEO
from crbtrack.reid.network.inputs import csi_features
from crbtrack.reid.network.layers import Attention, Encoder, Head, Rhythm, TemporalEncoder, Tokens, learnt
from crbtrack.reid.network.resnet import Neck, ResNet
from crbtrack.reid.network.samples import Steps
from crbtrack.reid.network.settings import Architecture

FUSION_WEIGHT = 0.5  # against 1 for each stream
STILL_CHANGE = 0.01  # of the half range of a pixel: changes under this are the sensor's noise


class Output(NamedTuple):
    embeddings: Tensor
    rows: Tensor
    """The windows of the batch that they belong to."""


class SpatialEncoder(nn.Module):
    """A ViT: from images (n, channels, height, width) to each one's class token."""

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        width, self.patch_px = shape.spatial_width, shape.patch_px
        self.patches = nn.Linear((4 if shape.gait_cues else 3) * shape.patch_px**2, width)
        self.class_token = learnt(width)
        self.positions = learnt(shape.crop_px[0] * shape.crop_px[1] // shape.patch_px**2, width)
        self.encoder = Encoder(width, shape.spatial_heads, shape.spatial_layers)

    def forward(self, images: Tensor) -> Tensor:
        side = self.patch_px
        patches = images.unfold(2, side, side).unfold(3, side, side).permute(0, 2, 3, 1, 4, 5)
        tokens = self.patches(patches.flatten(3).flatten(1, 2)) + self.positions
        tokens = torch.cat([self.class_token.expand(len(images), 1, -1), tokens], dim=1)
        return self.encoder(tokens, kept=1)[:, 0]


class ViViT(nn.Module):
    """Attention within each frame, and then among the frames."""

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.gait_cues, self.spatial = shape.gait_cues, SpatialEncoder(shape)
        self.project = nn.Linear(shape.spatial_width, shape.width)
        rhythm = Rhythm(shape.width, shape.frame_rate_hz) if shape.gait_cues else None
        self.temporal = TemporalEncoder(shape.width, shape.heads, shape.temporal_layers, shape.frames, rhythm)

    def forward(self, frames: Tensor, real: Tensor) -> Tokens:
        images = frames.permute(0, 1, 4, 2, 3).contiguous().float().div_(127.5).sub_(1)
        if self.gait_cues:
            images = torch.cat([images, _motion(images, real)], dim=2)
        steps = self.project(self.spatial(images.flatten(0, 1))).unflatten(0, real.shape)
        return self.temporal(steps, real)


def _motion(images: Tensor, real: Tensor) -> Tensor:
    """How much each pixel changed since the frame before, against the clip's usual change."""
    change = images.diff(dim=1, prepend=images[:, :1]).abs_().mean(dim=2, keepdim=True)
    usual = (change.mean(dim=(2, 3, 4)) * real).sum(dim=1) / real.sum(dim=1) + STILL_CHANGE
    return change.div_(usual[:, None, None, None, None]).sqrt_().sub_(0.7).mul_(3)


class WiFormer(nn.Module):
    """Normalised CSI tokens, embedded one by one, and then attention among them."""

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(csi_features(shape)))
        self.register_buffer("spread", torch.ones(csi_features(shape)))
        self.project = nn.Linear(csi_features(shape), shape.width)
        rhythm = Rhythm(shape.width, shape.token_rate_hz) if shape.gait_cues else None
        self.temporal = TemporalEncoder(shape.width, shape.heads, shape.csi_layers, shape.csi_steps, rhythm)

    def forward(self, tokens: Tensor, real: Tensor) -> Tokens:
        return self.temporal(self.project((tokens - self.centre) / self.spread), real)


class Fusion(nn.Module):
    """Each stream attends to the other; the two are then merged into one sequence that attends to itself."""

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.cross = nn.ModuleList(Attention(shape.width, shape.heads) for _ in range(2))
        self.kinds = learnt(2, shape.width)
        self.encoder = Encoder(shape.width, shape.heads, shape.fusion_layers)

    def forward(self, video: Tokens, csi: Tokens) -> Tensor:
        """The two class tokens, side by side."""
        streams = [
            own.values + attend(own.values, *other) + kind
            for own, other, attend, kind in zip(
                (video, csi), (csi, video), self.cross, self.kinds, strict=True
            )
        ]
        merged = _class_tokens_first(*streams)
        return self.encoder(merged, _class_tokens_first(video.real, csi.real), kept=2).flatten(1)


def _class_tokens_first(video: Tensor, csi: Tensor) -> Tensor:
    return torch.cat([video[:, :1], csi[:, :1], video[:, 1:], csi[:, 1:]], dim=1)


class ViFiReid(nn.Module):
    """Gives a unit embedding for each modality that a window has, and a fused one if it has both.

    With a ResNet for the video, the two streams stay apart: clothes do not show in CSI.
    """

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        streams = {VIDEO: ResNet if architecture.resnet_blocks else ViViT, CSI: WiFormer}
        self.streams = nn.ModuleDict({name: streams[name](architecture) for name in architecture.modalities})
        self.fusion = (
            Fusion(architecture) if len(self.streams) == 2 and not architecture.resnet_blocks else None
        )
        outputs = [*self.streams, FUSED] if self.fusion else self.streams
        self.heads = nn.ModuleDict({name: Head(architecture.width) for name in outputs})
        self.widths = dict.fromkeys(outputs, architecture.width)
        if architecture.resnet_blocks:
            self.widths[VIDEO] = self.streams[VIDEO].features
            self.heads[VIDEO] = Neck(self.widths[VIDEO])

    def forward(self, batch: Mapping[str, Steps]) -> dict[str, Output]:
        tokens = {name: self.streams[name](steps.values, steps.real) for name, steps in batch.items()}
        summaries = {name: own.summary() if isinstance(own, Tokens) else own for name, own in tokens.items()}
        outputs = {name: self._output(name, summaries[name], batch[name].rows) for name in batch}
        if self.fusion is not None and len(batch) == 2:
            video, csi = (batch[VIDEO].rows[:, None] == batch[CSI].rows).nonzero(as_tuple=True)
            if len(video):
                summary = self.fusion(tokens[VIDEO].select(video), tokens[CSI].select(csi))
                merged, rows = self._output(FUSED, summary, batch[VIDEO].rows[video])
                # Fusion adds to what the streams found: alone, it learns its people by heart. The streams are
                # detached, or the identity losses would align them, which is the cross-modal losses' job.
                streams = (outputs[VIDEO].embeddings[video] + outputs[CSI].embeddings[csi]).detach()
                outputs[FUSED] = Output(functional.normalize(streams + FUSION_WEIGHT * merged), rows)
        return outputs

    def _output(self, name: str, summary: Tensor, rows: Tensor) -> Output:
        return Output(functional.normalize(self.heads[name](summary).float()), rows)
