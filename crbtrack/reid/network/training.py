"""Training: seeded, and saved after every epoch so that it goes on where it was stopped."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from crbtrack.errors import InputError
from crbtrack.inference.devices import choose_device
from crbtrack.io.atomic import remove_leftovers
from crbtrack.io.locking import locked
from crbtrack.reid.embedding import CSI, FUSED, VIDEO
from crbtrack.reid.network.embedder import NetworkEmbedder, load
from crbtrack.reid.network.pretrained import Pretrained
from crbtrack.reid.network.samples import Samples
from crbtrack.reid.network.settings import Architecture, Recipe, as_stored
from crbtrack.reid.network.storage import (
    CHECKPOINT_FILE,
    MODEL_FILE,
    read_header,
    write_tensors,
)
from crbtrack.reid.network.trainer import Trainer


class Epoch(NamedTuple):
    number: int
    """Counted from 1."""
    of: int
    losses: dict[str, float]


Report = Callable[[Epoch], None]
Progress = Callable[[Iterable[Any], str, int], Iterable[Any]]
"""Wraps items, given a title and their number."""


def no_progress(items: Iterable[Any], title: str, total: int) -> Iterable[Any]:
    return items


def train(
    samples: Samples,
    recipe: Recipe,
    folder: str | Path,
    *,
    modalities: Sequence[str] | None = None,
    pretrained: Pretrained | None = None,
    device: str = "auto",
    overwrite: bool = False,
    report: Report | None = None,
    progress: Progress = no_progress,
) -> NetworkEmbedder:
    """Write `folder/model.safetensors`, and return it loaded.

    The same call again resumes an unfinished training, and leaves a finished one as it is. A folder that
    holds another training is refused, unless `overwrite`. One in which a training is running always is.
    """
    # Video comes first however they are given, so that the order does not make it another training.
    wanted: Any = tuple(sorted(set(modalities or samples.architecture.modalities), reverse=True))
    architecture = replace(samples.architecture, modalities=wanted)
    for modality in architecture.modalities:
        if (count := len(samples.people_with(modality))) < 2:
            raise InputError(f"Training needs {modality} clips of two people or more, and there are {count}.")
    if architecture.resnet_blocks and VIDEO not in wanted:
        raise InputError("A ResNet reads video, and this training has none. Use --preset small.")
    if architecture.resnet_blocks and (recipe.contrastive_weight or recipe.hard_negative_weight):
        raise InputError("A ResNet shares no space with CSI, so the cross-modal losses' weights must be 0.")
    settings = {
        "architecture": as_stored(architecture),
        "recipe": as_stored(recipe),
        "pretrained": pretrained and Path(pretrained.source).name,
        "clips": samples.digest,
    }
    run = hashlib.sha256(json.dumps(settings).encode()).hexdigest()
    model_file, checkpoint_file = Path(folder) / MODEL_FILE, Path(folder) / CHECKPOINT_FILE
    with locked(model_file, wait=False):  # a training takes too long to wait for
        remove_leftovers(checkpoint_file)
        finished, begun = (_holds(path, run, overwrite) for path in (model_file, checkpoint_file))
        if not finished:
            trainer = Trainer(architecture, recipe, samples, pretrained, choose_device(device))
            done = trainer.restore(checkpoint_file) if begun else 0
            per_epoch = samples.batches_per_epoch(recipe)
            for epoch in range(done, recipe.epochs):
                batches = progress(samples.batches(recipe, wanted, epoch), f"Epoch {epoch + 1}", per_epoch)
                means: dict[str, float] = defaultdict(float)
                for step, (windows, people) in enumerate(batches, epoch * per_epoch):
                    share_done = step / (recipe.epochs * per_epoch)
                    for name, loss in trainer.step(windows, people, share_done).items():
                        means[name] += loss / per_epoch
                write_tensors(checkpoint_file, trainer.state(), {"run": run, "epochs_done": epoch + 1})
                if report:
                    report(Epoch(epoch + 1, recipe.epochs, dict(means)))
            trainer.finish(samples)
            header = {**settings, "run": run, "spaces": _spaces(samples, architecture, recipe)}
            write_tensors(model_file, trainer.network.state_dict(), header)
        checkpoint_file.unlink(missing_ok=True)
        return load(folder, device)


def _holds(path: Path, run: str, overwrite: bool) -> bool:
    """Whether this file is from the same training."""
    try:
        if not path.exists() or read_header(path).get("run") == run:
            return path.exists()
        raise InputError(f"{path}: it is from a training with other clips or settings.")
    except InputError as error:
        if overwrite:
            return False
        raise InputError(f"{error} Choose another folder, or replace it with --overwrite.") from None


def _spaces(samples: Samples, architecture: Architecture, recipe: Recipe) -> dict[str, str]:
    """Only what was learnt is offered: a shared space needs a loss that ties it, and fusion needs pairs."""
    spaces: dict[str, str] = {modality: modality for modality in architecture.modalities}
    if len(spaces) == 2:
        tied = recipe.contrastive_weight or recipe.hard_negative_weight
        if tied and len(samples.people_with(VIDEO) & samples.people_with(CSI)) >= 2:
            spaces = dict.fromkeys(spaces, "shared")
        if len(samples.people_with(VIDEO, CSI)) >= 2:
            spaces[FUSED] = FUSED
    return spaces
