"""Labelled windows for training, kept in a temporary file so that memory stays flat, and their batches."""

import hashlib
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch

from crbtrack.io.clips import Clip
from crbtrack.reid.embedding import VIDEO
from crbtrack.reid.network.inputs import Window, windows_of
from crbtrack.reid.network.settings import Architecture, Recipe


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

    def window(self, index: int, modalities: Sequence[str]) -> Window:
        window = {}
        for modality, (offset, dtype, shape) in self._places[index].items():
            if modality in modalities:
                window[modality] = np.empty(shape, dtype)
                self._file.seek(offset)
                self._file.readinto(window[modality].data)
        return window

    def batches_per_epoch(self, recipe: Recipe) -> int:
        return -(-len(self) // (min(recipe.people_per_batch, len(self.people)) * recipe.clips_per_person))

    def batches(
        self, recipe: Recipe, modalities: Sequence[str], epoch: int
    ) -> Iterator[tuple[list[Window], list[int]]]:
        """Windows and their people's numbers, a few each of several people. Fixed by the seed and epoch."""
        rng, people = np.random.default_rng([recipe.seed, epoch]), list(self.people.values())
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
                    windows.append(_varied(self.window(index, modalities), share, rng))
                    labels.append(person)
            yield windows, labels


def _varied(window: Window, share: float, rng: np.random.Generator) -> Window:
    """A random stretch of it, the video mirrored half the time."""
    varied = {}
    for modality, array in window.items():
        steps = max(round(share * len(array)), 1)
        array = array[rng.integers(len(array) - steps + 1) :][:steps]
        varied[modality] = array[:, :, ::-1] if modality == VIDEO and rng.random() < 0.5 else array
    return varied
