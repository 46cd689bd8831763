"""One step of training, and the state that a checkpoint keeps."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import nn

from crbtrack.errors import InputError
from crbtrack.inference.devices import has_bfloat16
from crbtrack.reid.embedding import CSI, VIDEO
from crbtrack.reid.network.inputs import Window
from crbtrack.reid.network.model import ViFiReid
from crbtrack.reid.network.pretrained import Pretrained, PretrainedVit
from crbtrack.reid.network.pretrained_resnet import PretrainedResNet
from crbtrack.reid.network.samples import Samples, collate
from crbtrack.reid.network.settings import Architecture, Recipe
from crbtrack.reid.network.storage import read_header, read_tensors

PRETRAINED_RATE = 1e-4  # the paper's; a higher one would wipe out what the ViT knows
STATISTICS_WINDOWS = 512  # enough to find the CSI tokens' mean and spread
WHITENING_PICTURES, WHITENING_BATCH = 8000, 32  # several times the embedding's size is enough
SPREAD_FLOOR = 0.1  # of the typical spread, so that a null subcarrier is not blown up


class Trainer:
    """A network, its losses and Adam. A ResNet, or any network on a GPU, runs in bfloat16 if it can."""

    def __init__(
        self,
        architecture: Architecture,
        recipe: Recipe,
        samples: Samples,
        pretrained: Pretrained | None,
        device: torch.device,
    ) -> None:
        from crbtrack.reid.network.losses import Objective  # takes a second, and using a model never needs it

        self.recipe, self.device = recipe, device
        self._half = device.type == "cuda" and has_bfloat16(device)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(recipe.seed)
            self.network = ViFiReid(architecture)
            self.objective = Objective(self.network.widths, len(samples.people), recipe)
        if CSI in architecture.modalities:
            self._normalise_csi(samples)
        gentle = set()
        if isinstance(pretrained, PretrainedVit) and VIDEO in architecture.modalities:
            pretrained.copy_to(self.network.streams[VIDEO].spatial, architecture.crop_px)
            gentle = set(self.network.streams[VIDEO].spatial.parameters())
        elif isinstance(pretrained, PretrainedResNet):
            pretrained.copy_to(self.network)
        self._modules = nn.ModuleDict({"network": self.network, "objective": self.objective})
        self._modules.to(device, memory_format=torch.channels_last)
        parameters = list(self._modules.parameters())
        self._rates = (recipe.learning_rate, min(recipe.learning_rate, PRETRAINED_RATE))
        groups = [{"params": [p for p in parameters if (p in gentle) == kind]} for kind in (False, True)]
        self.optimiser = torch.optim.AdamW(
            groups, weight_decay=recipe.weight_decay, fused=device.type in ("cpu", "cuda")
        )

    def step(self, windows: Sequence[Window], people: Sequence[int], progress: float) -> dict[str, float]:
        """Learn from one batch, when this share of the training is done. Returns each loss."""
        if not any(windows):
            return {}
        for group, rate in zip(self.optimiser.param_groups, self._rates, strict=True):
            group["lr"] = rate * self.recipe.rate_share(progress)
        with torch.autocast("cuda", torch.bfloat16, enabled=self._half):
            outputs = self.network(collate(windows, self.device))
        losses = self.objective(outputs, torch.tensor(people, device=self.device))
        total = torch.stack(list(losses.values())).sum()
        if not total.isfinite():
            raise InputError("The loss is no longer finite. Train with a lower learning rate.")
        self.optimiser.zero_grad()
        total.backward()
        self.optimiser.step()
        return {name: loss.item() for name, loss in losses.items()}

    def finish(self, samples: Samples) -> None:
        """Fit a ResNet's whitening to the finished embeddings of the pictures as they are."""
        if not self.network.architecture.resnet_blocks:
            return
        pictures = samples.by_person(VIDEO)
        step = -(-sum(map(len, pictures)) // WHITENING_PICTURES)
        people, indices = zip(*((n, i) for n, own in enumerate(pictures) for i in own[::step]), strict=True)
        self.network.eval()
        with torch.no_grad():
            features = []
            for part in np.array_split(indices, -(-len(indices) // WHITENING_BATCH)):
                steps = collate([samples.window(index, [VIDEO]) for index in part], self.device)[VIDEO]
                features.append(self.network.streams[VIDEO](steps.values, steps.real))
            self.network.heads[VIDEO].fit(torch.cat(features), torch.tensor(people))

    def state(self) -> dict[str, torch.Tensor]:
        moments = self.optimiser.state_dict()["state"]
        adam = {
            f"adam.{index}.{key}": value for index, held in moments.items() for key, value in held.items()
        }
        return self._modules.state_dict() | adam

    def restore(self, path: Path) -> int:
        """Take up a saved `state`. Returns the number of epochs done."""
        tensors, moments = read_tensors(path), dict[int, dict[str, torch.Tensor]]()
        parameters = [p for group in self.optimiser.param_groups for p in group["params"]]
        for name in [name for name in tensors if name.startswith("adam.")]:
            _, index, key = name.split(".")
            value = tensors.pop(name).clone()
            # Fused Adam takes for granted that a moment lies in memory as its parameter does.
            laid_out = torch.empty_like(parameters[int(index)]).copy_(value) if value.ndim else value
            moments.setdefault(int(index), {})[key] = laid_out
        self._modules.load_state_dict(tensors)
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
        return read_header(path)["epochs_done"]

    def _normalise_csi(self, samples: Samples) -> None:
        indices = samples.indices_with(CSI)
        chosen = indices[:: -(-len(indices) // STATISTICS_WINDOWS)]
        windows = (samples.window(index, [CSI])[CSI].astype(float) for index in chosen)
        mean, square = np.mean(
            [(tokens.mean(axis=0), (tokens**2).mean(axis=0)) for tokens in windows], axis=0
        )
        spread = np.sqrt(np.maximum(square - mean**2, 0))
        self.network.streams[CSI].centre.copy_(torch.as_tensor(mean))
        self.network.streams[CSI].spread.copy_(torch.as_tensor(spread + SPREAD_FLOOR * spread.mean() + 1e-6))
