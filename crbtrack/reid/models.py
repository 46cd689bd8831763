"""The embedders to choose from: the built-in descriptors, a user's own functions, or a function of crops."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
from numpy.typing import ArrayLike

from crbtrack.errors import InputError
from crbtrack.io.clips import Clip, Item, thinned
from crbtrack.io.csi import Csi
from crbtrack.reid.appearance import Light, describe
from crbtrack.reid.channel import describe_csi
from crbtrack.reid.embedding import CSI, VIDEO, Embedder, Embedding, unit

DESCRIBED_FRAMES = 32  # the mean of more is no steadier
BATCH = 32  # crops in one call of a network
USUAL_CROP_PX = (128, 256)  # width and height, for a network that leaves them free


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


@dataclass(frozen=True)
class CropModel:
    """An embedder made of a function from a list of BGR crops to one vector for each."""

    name: str
    function: Callable[[Sequence[np.ndarray]], ArrayLike]

    @property
    def spaces(self) -> Mapping[str, str]:
        return {VIDEO: VIDEO}

    def embed(self, clips: Sequence[Clip]) -> list[Embedding]:
        """A clip's vector is the mean of its frames' unit vectors."""
        frames = [thinned(clip.frames, DESCRIBED_FRAMES) for clip in clips]
        batches = _batches(chain.from_iterable(frames))
        vectors = chain.from_iterable(self._vectors(batch) for batch in batches)
        return [{VIDEO: np.mean(list(islice(vectors, len(own))), axis=0)} if own else {} for own in frames]

    def _vectors(self, crops: list[np.ndarray]) -> np.ndarray:
        vectors = np.asarray(self.function(crops), np.float32)
        if vectors.ndim != 2 or len(vectors) != len(crops):
            raise InputError(
                f"The model {self.name!r} gave an array of shape {vectors.shape} for {len(crops)} crops. "
                "It must give one row for each."
            )
        return unit(vectors)


def _batches(items: Iterable[Item]) -> Iterator[list[Item]]:
    remaining = iter(items)
    while batch := list(islice(remaining, BATCH)):
        yield batch


def embed_clips(embedder: Embedder, clips: Iterable[Clip]) -> Iterator[Embedding]:
    """Each clip's vectors, checked and scaled to length 1. Only a few clips are held at a time."""
    batch: list[Clip] = []
    for clip in chain(clips, [None]):
        batch += [clip] if clip else []
        if batch and (clip is None or clip.csi is not None or sum(len(c.frames) for c in batch) >= BATCH):
            for _, embedding in zip(batch, embedder.embed(batch), strict=True):
                yield {modality: _checked(embedder, modality, v) for modality, v in embedding.items()}
            batch = []


def embed_clip(embedder: Embedder, clip: Clip) -> Embedding:
    return next(embed_clips(embedder, [clip]))


def embed_crops(embedder: Embedder, crops: Sequence[np.ndarray]) -> np.ndarray:
    """Unit float32 vectors (crops, size) of 8-bit BGR images of any sizes, each cropped to one person.

    Compare them by their dot product. With no crops, the shape is (0, 0).
    """
    if VIDEO not in embedder.spaces:
        raise InputError(f"The model {embedder.name!r} reads CSI, and no pictures.")
    vectors = [embedding[VIDEO] for embedding in embed_clips(embedder, (Clip([crop]) for crop in crops))]
    return np.array(vectors) if vectors else np.zeros((0, 0), np.float32)


def _checked(embedder: Embedder, modality: str, vector: ArrayLike) -> np.ndarray:
    vector = np.ravel(vector)
    if not np.isfinite(vector).all() or not vector.any():
        raise InputError(f"The model {embedder.name!r} gave a {modality} vector that is 0 or not finite.")
    return unit(vector)
