"""A ResNet that reads single pictures, with the usual changes for ReID."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from crbtrack.inference.devices import has_bfloat16
from crbtrack.inference.pixels import IMAGENET
from crbtrack.reid.network.settings import Architecture

STRIDES = (1, 2, 2, 1)  # the last stage does not shrink its input, which is small already
POOLED_STAGES = 3  # the earlier ones hold colour and texture, and pooling them trains the last one better
SHRINKAGE = 2.0  # of the mean within-person variance, added in every direction before whitening
POOLING_POWER = 3  # of the generalised mean: between the mean (1) and the maximum


class Block(nn.Module):
    """A residual block. Its parts have the names that timm and torchvision give them."""

    def __init__(self, inputs: int, width: int, stride: int, bottleneck: bool) -> None:
        super().__init__()
        self.outputs = 4 * width if bottleneck else width
        layers = [(inputs, width, 3, stride), (width, width, 3, 1)]
        if bottleneck:
            layers = [(inputs, width, 1, 1), (width, width, 3, stride), (width, self.outputs, 1, 1)]
        self.depth = len(layers)
        for number, layer in enumerate(layers, 1):
            for name, part in zip(("conv", "bn"), _convolution(*layer), strict=True):
                self.add_module(f"{name}{number}", part)
        self.downsample = nn.Sequential(
            *(_convolution(inputs, self.outputs, 1, stride) if inputs != self.outputs else ())
        )

    def forward(self, features: Tensor) -> Tensor:
        change = features
        for number in range(1, self.depth + 1):
            change = self.get_submodule(f"bn{number}")(self.get_submodule(f"conv{number}")(change))
            change = change.relu_() if number < self.depth else change
        return (change + self.downsample(features)).relu_()


def _convolution(inputs: int, outputs: int, side: int, stride: int) -> tuple[nn.Module, nn.Module]:
    return nn.Conv2d(inputs, outputs, side, stride, side // 2, bias=False), nn.BatchNorm2d(outputs)


class ResNet(nn.Module):
    """From RGB pictures (n, 1, height, width, 3) to the pooled features of its later stages, side by side."""

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        channels, sizes = shape.resnet_width, []
        self.conv1, self.bn1 = _convolution(3, channels, 7, 2)
        # Edges and colours need no tuning, and this layer's gradients cost the most memory traffic.
        for layer in (self.conv1, self.bn1):
            layer.requires_grad_(False)
        for stage, (count, stride) in enumerate(zip(shape.resnet_blocks, STRIDES, strict=False)):
            blocks = nn.Sequential()
            for step in [stride] + [1] * (count - 1):
                blocks.append(Block(channels, shape.resnet_width << stage, step, shape.bottleneck))
                channels = blocks[-1].outputs
            self.add_module(f"layer{stage + 1}", blocks)
            sizes.append(channels)
        self.features = sum(sizes[-POOLED_STAGES:])

    def forward(self, pictures: Tensor, real: Tensor) -> Tensor:
        """In use, the mean over each picture and its mirror image."""
        if self.training:
            return self._pooled(pictures[:, 0])
        both = self._pooled(torch.cat([pictures[:, 0], pictures[:, 0].flip(2)]))
        return both.unflatten(0, (2, -1)).mean(dim=0)

    def _pooled(self, pictures: Tensor) -> Tensor:
        mean, spread = (torch.tensor(v, device=pictures.device) for v in (IMAGENET.mean, IMAGENET.spread))
        planes, maps = ((pictures - mean) / spread).permute(0, 3, 1, 2), []
        convolution, norm, *stages = self.children()
        with torch.autocast(pictures.device.type, torch.bfloat16, has_bfloat16(pictures.device)):
            features = functional.max_pool2d(norm(convolution(planes)), 3, 2, 1).relu_()
            for stage in stages:
                maps.append(features := stage(features))
        powers = [each.float().clamp(min=1e-4).pow(POOLING_POWER) for each in maps[-POOLED_STAGES:]]
        return torch.cat([each.mean(dim=(2, 3)) for each in powers], dim=1).pow(1 / POOLING_POWER)


class Neck(nn.Module):
    """Batch normalisation and, in use, within-class covariance normalisation (WCCN)."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(features)
        self.register_buffer("centre", torch.zeros(features))
        self.register_buffer("whitening", torch.eye(features))

    def forward(self, features: Tensor) -> Tensor:
        embeddings = functional.normalize(self.norm(features.float()))
        return embeddings if self.training else (embeddings - self.centre) @ self.whitening

    def fit(self, features: Tensor, people: Tensor) -> None:
        """Scale down the directions in which one person's pictures differ, such as pose and light."""
        embeddings = functional.normalize(self.norm(features)).cpu().double()
        sums = embeddings.new_zeros(int(people.max()) + 1, embeddings.shape[1]).index_add(
            0, people, embeddings
        )
        residuals = embeddings - sums[people] / people.bincount()[people, None]
        variance, directions = torch.linalg.eigh(residuals.T @ residuals)
        relative = variance / (variance.mean() + 1e-12)  # all zero with one picture of each person
        self.centre.copy_(embeddings.mean(dim=0))
        self.whitening.copy_(directions / (relative + SHRINKAGE).sqrt())
