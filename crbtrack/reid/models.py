"""The embedders to choose from: the built-in descriptors, a user's own functions, or a trained network."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
from numpy.typing import ArrayLike

from crbtrack.errors import InputError
from crbtrack.io.clips import Clip, thinned
from crbtrack.io.csi import Csi
from crbtrack.reid.appearance import Light, describe
from crbtrack.reid.channel import describe_csi
from crbtrack.reid.embedding import CSI, VIDEO, Embedder, Embedding, unit

DESCRIBED_FRAMES = 32  # the mean of more is no steadier


@dataclass(frozen=True)
class OwnModel:
    """An embedder made of a function of a clip's frames, a function of its CSI, or both."""

    name: str
    video: Callable[[Sequence[np.ndarray]], ArrayLike] | None = None
    csi: Callable[[Csi], ArrayLike] | None = None
    shared_space: bool = False
    """Whether the two functions' vectors can be compared with each other."""

    @property
    def spaces(self) -> Mapping[str, str]:
        given = [modality for modality, function in ((VIDEO, self.video), (CSI, self.csi)) if function]
        return {modality: "shared" if self.shared_space else modality for modality in given}

    def embed(self, clips: Sequence[Clip]) -> list[Embedding]:
        embeddings: list[Embedding] = [{} for _ in clips]
        for clip, embedding in zip(clips, embeddings, strict=True):
            if self.video and len(clip.frames):
                embedding[VIDEO] = np.asarray(self.video(clip.frames))
            if self.csi and clip.csi is not None:
                embedding[CSI] = np.asarray(self.csi(clip.csi))
        return embeddings


class BuiltIn:
    """Colour for video and the channel's shape for CSI. They need no training, and share no space."""

    name = "built-in 1"

    @property
    def spaces(self) -> Mapping[str, str]:
        return {VIDEO: VIDEO, CSI: CSI}

    def embed(self, clips: Sequence[Clip]) -> list[Embedding]:
        return [
            ({VIDEO: _describe_frames(clip)} if len(clip.frames) else {})
            | ({} if clip.csi is None else {CSI: describe_csi(clip.csi)})
            for clip in clips
        ]


def _describe_frames(clip: Clip) -> np.ndarray:
    light = None if clip.scene is None else Light.of(clip.scene)
    vectors = [
        describe(crop, (0, 0, crop.shape[1], crop.shape[0]), light=light or Light.of_crop(crop))
        for crop in thinned(clip.frames, DESCRIBED_FRAMES)
    ]
    return unit(np.mean(vectors, axis=0))


def embed_clip(embedder: Embedder, clip: Clip) -> Embedding:
    """A clip's vectors, checked and scaled to length 1."""
    embedding = {modality: np.ravel(vector) for modality, vector in embedder.embed([clip])[0].items()}
    for modality, vector in embedding.items():
        if not np.isfinite(vector).all() or not vector.any():
            raise InputError(f"The model {embedder.name!r} gave a {modality} vector that is 0 or not finite.")
    return {modality: unit(vector) for modality, vector in embedding.items()}


def load_embedder(model: str | Path | None) -> Embedder:
    """The network in a folder, the embedder named by `module:attribute`, or the built-in one for None."""
    if model is None:
        return BuiltIn()
    if Path(model).exists():
        from crbtrack.reid import network

        return network.load(Path(model))
    if ":" not in str(model):
        raise InputError(f"{model}: no such folder. A model is a trained folder, or module:attribute.")
    try:
        embedder: Embedder = resolve_name(str(model))
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"{model}: no such folder, nor an embedder that can be imported ({error})."
        ) from None
    if not all(hasattr(embedder, part) for part in ("name", "spaces", "embed")):
        raise InputError(f"{model}: not an embedder, which has name, spaces and embed().")
    return embedder
