"""Starting from a ResNet's weights: timm's, those of Transformers, or an earlier training's."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from torch import Tensor

from crbtrack.errors import InputError
from crbtrack.reid.network.model import ViFiReid
from crbtrack.reid.network.settings import Architecture

BODY, HEAD = "streams.video.", "heads.video."
# From the names of Transformers to timm's.
_RENAMES = (
    (r"^(resnet\.|streams\.video\.)", ""),
    (r"^embedder\.embedder\.", "layer.0."),
    (r"^encoder\.stages\.(\d)\.layers", lambda found: f"layer{int(found[1]) + 1}"),
    (r"\blayer\.(\d)\.convolution", lambda found: f"conv{int(found[1]) + 1}"),
    (r"\blayer\.(\d)\.normalization", lambda found: f"bn{int(found[1]) + 1}"),
    (r"shortcut\.convolution", "downsample.0"),
    (r"shortcut\.normalization", "downsample.1"),
)


@dataclass(frozen=True, eq=False)
class PretrainedResNet:
    source: str
    weights: dict[str, Tensor]

    @classmethod
    def of(cls, source: str | Path, tensors: dict[str, Tensor]) -> "PretrainedResNet | None":
        """None if they are not a ResNet's."""
        weights = {}
        for name, tensor in tensors.items():
            for pattern, ours in _RENAMES:
                name = re.sub(pattern, ours, name)
            weights[name] = tensor
        return (
            cls(str(source), weights) if {"conv1.weight", "layer1.0.conv1.weight"} <= weights.keys() else None
        )

    def fitted(self, architecture: Architecture) -> Architecture:
        """The architecture with this ResNet's blocks. The last stage is cut to the length asked for."""
        *early, last = architecture.resnet_blocks
        found = [
            sum(bool(re.fullmatch(rf"layer{stage + 1}\.\d+\.conv1\.weight", name)) for name in self.weights)
            for stage in range(len(early) + 1)
        ]
        return replace(
            architecture,
            resnet_blocks=tuple(count for count in (*found[:-1], min(found[-1], last)) if count),
            resnet_width=len(self.weights["conv1.weight"]),
            bottleneck="layer1.0.conv3.weight" in self.weights,
        )

    def copy_to(self, network: ViFiReid) -> None:
        """An earlier training's head is taken too, if it has the same size."""
        own = network.state_dict()
        body = {BODY + name: w for name, w in self.weights.items() if re.match(r"conv1|bn1|layer", name)}
        kept = {".".join(name.split(".")[:4]) for name in own}  # the blocks that were not cut
        body = {name: w for name, w in body.items() if ".".join(name.split(".")[:4]) in kept}
        needed = {name for name in own if name.startswith(BODY) and not name.endswith("num_batches_tracked")}
        misfits = (needed - body.keys()) | {
            n for n, w in body.items() if n not in own or own[n].shape != w.shape
        }
        if misfits:
            raise InputError(f"{self.source}: not a plain ResNet, at {min(misfits).removeprefix(BODY)}.")
        head = {name: w for name, w in self.weights.items() if name.startswith(HEAD)}
        fits = all(name in own and own[name].shape == w.shape for name, w in head.items())
        network.load_state_dict(body | (head if fits else {}), strict=False)
