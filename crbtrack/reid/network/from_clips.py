"""Training from a clips file, with a preset fitted to what the file holds."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from crbtrack.errors import InputError
from crbtrack.inference.devices import choose_device
from crbtrack.io.clips import ClipRow, read_clips
from crbtrack.io.video import IMAGE_SUFFIXES
from crbtrack.reid.embedding import CSI, VIDEO
from crbtrack.reid.network.embedder import NetworkEmbedder
from crbtrack.reid.network.pretrained import PretrainedVit, load_pretrained
from crbtrack.reid.network.samples import Samples
from crbtrack.reid.network.settings import preset_with
from crbtrack.reid.network.training import Progress, Report, no_progress, train

FEWEST_STEPS = 1000  # a preset's epochs are raised to reach this many, or a few clips would teach nothing
FEWEST_RESNET_STEPS = 300  # it starts from pretrained weights
DEFAULT_RESNET = "timm/resnet18.tv_in1k"


def train_on_clips(
    clips_file: str | Path,
    folder: str | Path,
    preset: str | None = None,
    changes: Mapping[str, object] | None = None,
    *,
    pretrained: str | Path | None = None,
    device: str = "auto",
    overwrite: bool = False,
    report: Report | None = None,
    progress: Progress = no_progress,
) -> NetworkEmbedder:
    """`changes` names fields of `Architecture` and `Recipe`; `pretrained` is a folder or a hub name.

    With no `preset`, one is chosen to suit the clips and the pretrained weights.
    """
    changes = dict(changes or {})
    choose_device(device)  # fail before the clips are read
    rows = read_clips(clips_file)
    wanted = preset_with("small", {"modalities": _present(rows)} | _only(changes, "modalities")).architecture
    if pretrained and VIDEO not in wanted.modalities:
        raise InputError("A pretrained network reads video, and this training has none.")
    start = load_pretrained(pretrained) if pretrained else None
    if preset is None:
        by_pictures = not isinstance(start, PretrainedVit) if start else _by_pictures(rows, wanted.modalities)
        preset = "resnet" if by_pictures else "small"
    changes = _suited_to(rows, preset, changes) | changes
    architecture, recipe = preset_with(preset, changes)
    for modality in architecture.modalities:
        if len(people := {row.person for row in rows if getattr(row, modality)}) < 2:
            raise InputError(
                f"{clips_file}: training needs {modality} of two people or more, not {len(people)}."
            )
    if architecture.resnet_blocks:
        start = start or load_pretrained(DEFAULT_RESNET)
    if start and isinstance(start, PretrainedVit) == bool(architecture.resnet_blocks):
        raise InputError(f"{pretrained}: --preset resnet starts from a ResNet, and the others from a ViT.")
    samples = Samples(start.fitted(architecture) if start else architecture)
    for row in progress(rows, "Reading clips", len(rows)):
        video, csi = (
            getattr(row, name) if name in architecture.modalities else None for name in (VIDEO, CSI)
        )
        clip = replace(row, video=video, csi=csi).load()
        try:
            samples.add(row.person, clip)
        except InputError as error:
            raise InputError(f"{row.place}: {error}") from None
    if "epochs" not in changes:
        fewest = FEWEST_RESNET_STEPS if architecture.resnet_blocks else FEWEST_STEPS
        epochs = max(recipe.epochs, fewest // samples.batches_per_epoch(recipe))
        recipe = preset_with(preset, changes | {"epochs": epochs}).recipe
    return train(
        samples,
        recipe,
        folder,
        pretrained=start,
        device=device,
        overwrite=overwrite,
        report=report,
        progress=progress,
    )


def _only(changes: Mapping[str, object], name: str) -> dict[str, object]:
    return {name: changes[name]} if name in changes else {}


def _present(rows: Sequence[ClipRow]) -> tuple[str, ...]:
    return tuple(modality for modality in (VIDEO, CSI) if any(getattr(row, modality) for row in rows))


def _by_pictures(rows: Sequence[ClipRow], modalities: Sequence[str]) -> bool:
    """ViFi-ReID matches the way someone walks to CSI, so it needs CSI, and clips that move."""
    has_stills = any(row.video and row.video.suffix.lower() in IMAGE_SUFFIXES for row in rows)
    return VIDEO in modalities and (CSI not in modalities or has_stills)


def _suited_to(rows: Sequence[ClipRow], preset: str, changes: Mapping[str, object]) -> dict[str, object]:
    present = _present(rows)
    suited: dict[str, object] = {"modalities": present}
    modalities = preset_with(preset, suited | dict(changes)).architecture.modalities
    if modalities == (CSI,):  # with no video to match, people need not even be walking
        suited |= {"csi_tokens": "amplitude", "gait_cues": False}
    if CSI in modalities and CSI in present:
        csi = next(row for row in rows if row.csi).load().csi
        assert csi is not None
        suited["csi_shape"] = csi.values.shape[1:]
    return suited
