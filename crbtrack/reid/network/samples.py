"""Labelled windows for training, kept in a temporary file so that memory stays flat, and their batches."""

import hashlib
import itertools
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch

from crbtrack.io.clips import Clip
from crbtrack.reid.embedding import VIDEO
from crbtrack.reid.network.augment import varied_picture, varied_window
from crbtrack.reid.network.inputs import Window, windows_of
from crbtrack.reid.network.settings import Architecture, Recipe

Batch = tuple[list[Window], list[int]]


class Steps(NamedTuple):
    """One modality of a batch, padded in time."""

    values: torch.Tensor
    real: torch.Tensor
    """(rows, steps): False where it is padding."""
    rows: torch.Tensor
    """Which of the batch's windows have this modality."""


def collate(windows: Sequence[Window], device: torch.device) -> dict[str, Steps]:
    batch = {}
    for modality in sorted({name for window in windows for name in window}):
        rows = [row for row, window in enumerate(windows) if modality in window]
        arrays = [windows[row][modality] for row in rows]
        lengths = np.array([len(array) for array in arrays])
        real = np.arange(lengths.max()) < lengths[:, None]
        values = np.zeros((*real.shape, *arrays[0].shape[1:]), arrays[0].dtype)
        values[real] = np.concatenate(arrays)
        batch[modality] = Steps(*(torch.as_tensor(part, device=device) for part in (values, real, rows)))
    return batch


class Samples:
    """Clips, prepared once for an architecture. Several trainings can share them."""

    def __init__(self, architecture: Architecture, clips: Iterable[tuple[str, Clip]] = ()) -> None:
        self.architecture = architecture
        self.people: dict[str, list[int]] = {}
        """Each person's windows."""
        self._places: list[dict[str, tuple[int, np.dtype, tuple[int, ...]]]] = []
        self._digest = hashlib.sha256()
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - lives as long as this object
        weakref.finalize(self, self._file.close)
        for person, clip in clips:
            self.add(person, clip)

    def add(self, person: str, clip: Clip) -> None:
        for window in windows_of(clip, self.architecture):
            self.add_window(person, window)

    def add_window(self, person: str, window: Window) -> None:
        self.people.setdefault(person, []).append(len(self._places))
        self._digest.update(repr(person).encode())
        places = {}
        for modality, array in window.items():
            places[modality] = (self._file.seek(0, 2), array.dtype, array.shape)
            data = array.tobytes()
            self._file.write(data)
            self._digest.update(data)
        self._places.append(places)

    def __len__(self) -> int:
        return len(self._places)

    @property
    def digest(self) -> str:
        return self._digest.hexdigest()

    def indices_with(self, *modalities: str) -> list[int]:
        """The windows that hold all of these."""
        return [index for index, places in enumerate(self._places) if set(modalities) <= places.keys()]

    def people_with(self, *modalities: str) -> set[str]:
        """Who has a window that holds all of these."""
        indices = set(self.indices_with(*modalities))
        return {person for person, own in self.people.items() if indices.intersection(own)}

    def by_person(self, modality: str) -> list[list[int]]:
        """Each person's windows that hold this modality."""
        return [[index for index in own if modality in self._places[index]] for own in self.people.values()]

    def window(self, index: int, modalities: Sequence[str]) -> Window:
        window = {}
        for modality, (offset, dtype, shape) in self._places[index].items():
            if modality in modalities:
                window[modality] = np.empty(shape, dtype)
                self._file.seek(offset)
                self._file.readinto(window[modality].data)
        return window

    def batches_per_epoch(self, recipe: Recipe) -> int:
        if self.architecture.resnet_blocks:
            return -(-len(self.indices_with(VIDEO)) // (recipe.people_per_batch * recipe.clips_per_person))
        return -(-len(self) // (min(recipe.people_per_batch, len(self.people)) * recipe.clips_per_person))

    def batches(self, recipe: Recipe, modalities: Sequence[str], epoch: int) -> Iterator[Batch]:
        """Windows and their people's numbers, which are fixed by the seed and epoch."""
        rng = np.random.default_rng([recipe.seed, epoch])
        if not self.architecture.resnet_blocks:
            yield from self._paired_batches(recipe, modalities, rng)
            return
        # Each modality is drawn by itself, so that a few CSI clips among many pictures are still learnt.
        draws = [self._shuffled_batches(recipe, modality, rng) for modality in modalities]
        for parts in itertools.islice(zip(*draws, strict=True), self.batches_per_epoch(recipe)):
            yield [w for windows, _ in parts for w in windows], [p for _, people in parts for p in people]

    def _shuffled_batches(self, recipe: Recipe, modality: str, rng: np.random.Generator) -> Iterator[Batch]:
        """Every window in turn, without end."""
        pairs = [(index, person) for person, own in enumerate(self.by_person(modality)) for index in own]
        size = min(recipe.people_per_batch * recipe.clips_per_person, len(pairs))
        while True:
            for batch in rng.permutation(pairs)[: len(pairs) // size * size].reshape(-1, size, 2):
                indices, labels = batch.T.tolist()
                windows = [varied_window(self.window(index, [modality]), 1, rng) for index in indices]
                if modality == VIDEO:
                    windows = [{VIDEO: varied_picture(window[VIDEO][0], rng)[None]} for window in windows]
                yield windows, labels

    def _paired_batches(
        self, recipe: Recipe, modalities: Sequence[str], rng: np.random.Generator
    ) -> Iterator[Batch]:
        """A few windows each of several people, and each person as often as any other."""
        people = list(self.people.values())
        waiting: list[int] = []
        for _ in range(self.batches_per_epoch(recipe)):
            if len(waiting) < recipe.people_per_batch:
                waiting += [
                    person for person in rng.permutation(len(people)).tolist() if person not in waiting
                ]
            chosen, waiting = waiting[: recipe.people_per_batch], waiting[recipe.people_per_batch :]
            share, windows, labels = rng.uniform(recipe.shortest_cut, 1), [], []
            for person in chosen:
                for index in np.resize(rng.permutation(people[person]), recipe.clips_per_person):
                    windows.append(varied_window(self.window(index, modalities), share, rng))
                    labels.append(person)
            yield windows, labels
