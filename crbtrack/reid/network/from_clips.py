"""Training from a clips file, with a preset fitted to what the file holds."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from crbtrack.errors import InputError
from crbtrack.inference.devices import choose_device
from crbtrack.io.clips import ClipRow, read_clips
from crbtrack.reid.embedding import CSI, VIDEO
from crbtrack.reid.network.embedder import NetworkEmbedder
from crbtrack.reid.network.pretrained import PretrainedVit
from crbtrack.reid.network.samples import Samples
from crbtrack.reid.network.settings import preset_with
from crbtrack.reid.network.training import Progress, Report, no_progress, train

FEWEST_STEPS = 1000  # a preset's epochs are raised to reach this many, or a few clips would teach nothing


def train_on_clips(
    clips_file: str | Path,
    folder: str | Path,
    preset: str = "small",
    changes: Mapping[str, object] | None = None,
    *,
    pretrained: str | Path | None = None,
    device: str = "auto",
    overwrite: bool = False,
    report: Report | None = None,
    progress: Progress = no_progress,
) -> NetworkEmbedder:
    """`changes` names fields of `Architecture` and `Recipe`; `pretrained` is a ViT's folder or hub name."""
    changes = dict(changes or {})
    choose_device(device)  # fail before the clips are read
    rows = read_clips(clips_file)
    changes = _suited_to(rows, preset, changes) | changes
    architecture, recipe = preset_with(preset, changes)
    for modality in architecture.modalities:
        if len(people := {row.person for row in rows if getattr(row, modality)}) < 2:
            raise InputError(
                f"{clips_file}: training needs {modality} of two people or more, not {len(people)}."
            )
    if pretrained and VIDEO not in architecture.modalities:
        raise InputError("A pretrained ViT reads video, and this training has none.")
    vit = PretrainedVit.load(pretrained) if pretrained else None
    samples = Samples(vit.fitted(architecture) if vit else architecture)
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
        epochs = max(recipe.epochs, FEWEST_STEPS // samples.batches_per_epoch(recipe))
        recipe = preset_with(preset, changes | {"epochs": epochs}).recipe
    return train(
        samples,
        recipe,
        folder,
        pretrained=vit,
        device=device,
        overwrite=overwrite,
        report=report,
        progress=progress,
    )


def _suited_to(rows: Sequence[ClipRow], preset: str, changes: Mapping[str, object]) -> dict[str, object]:
    present = tuple(modality for modality in (VIDEO, CSI) if any(getattr(row, modality) for row in rows))
    suited: dict[str, object] = {"modalities": present}
    modalities = preset_with(preset, suited | dict(changes)).architecture.modalities
    if modalities == (CSI,):  # with no video to match, people need not even be walking
        suited |= {"csi_tokens": "amplitude", "gait_cues": False}
    if CSI in modalities and CSI in present:
        csi = next(row for row in rows if row.csi).load().csi
        assert csi is not None
        suited["csi_shape"] = csi.values.shape[1:]
    return suited
