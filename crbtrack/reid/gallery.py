"""The people who are known, with their vectors and last visits. It is personal data."""

import math
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from crbtrack.errors import InputError, suggest
from crbtrack.reid.index import STORED, EmbeddingIndex
from crbtrack.reid.sighting import Visit

MAX_ENTRIES = 100_000
MAX_PER_PERSON = 32  # on each index
MAX_VISITS = 16


class Kind(NamedTuple):
    """What an index holds: a modality, and the one sensor that its vectors hold for, if they are so tied."""

    modality: str
    sensor: str = ""


@dataclass(eq=False)
class Person:
    name: str
    tag: str = ""
    enrolled: bool = False
    """Named by a user, so never dropped to make room."""
    visits: list[Visit] = field(default_factory=list)
    last_s: float = -math.inf
    """When their latest visit ended."""
    stored_s: float = field(default_factory=time.time)
    """The Unix time of the last change."""


class Gallery:
    """Holds at most `max_entries` vectors, and as many people. Strangers met longest ago make room."""

    def __init__(self, max_entries: int = MAX_ENTRIES, max_visits: int | None = MAX_VISITS) -> None:
        if max_entries < 1:
            raise InputError(f"A gallery must hold at least 1 entry, not {max_entries}.")
        self.max_entries, self.max_visits = max_entries, max_visits
        self.model = ""
        """The name of the embedder that made its vectors."""
        self.people: list[Person] = []
        self.sensors: list[str] = []
        self.indexes: dict[Kind, EmbeddingIndex] = {}
        self.strangers_named = 0
        self.numbers: dict[str, int] = {}
        """Each person's index in `people`, by name."""
        self.made_s = time.time()
        self.checksums: dict[Path, list[int]] = {}
        """Of each file as this gallery last read or wrote it, to notice another program's change."""

    def __len__(self) -> int:
        return sum(map(len, self.indexes.values()))

    def __contains__(self, name: str) -> bool:
        return name in self.numbers

    def __getitem__(self, name: str) -> Person:
        if name not in self:
            raise InputError(f"The gallery has nobody named {name!r}. {suggest(name, self.numbers)}")
        return self.people[self.numbers[name]]

    def get(self, name: str) -> Person | None:
        return self.people[self.numbers[name]] if name in self else None

    def wearer(self, tag: str) -> Person | None:
        return next((person for person in self.people if person.tag == tag), None) if tag else None

    def vector_counts(self) -> list[int]:
        """How many vectors each person has."""
        owners = [np.zeros(0, int), *(index.entries["person"] for index in self.indexes.values())]
        return np.bincount(np.concatenate(owners), minlength=len(self.people)).tolist()

    def add_person(self, name: str | None = None) -> Person:
        """With no name, a stranger: person-1, person-2, ... No such name is ever used twice."""
        person = Person(name or "", enrolled=name is not None)
        while not person.name or (not person.enrolled and person.name in self):
            self.strangers_named += 1
            person.name = f"person-{self.strangers_named}"
        self.numbers[person.name] = len(self.people)
        self.people.append(person)
        return person

    def make_room(self, entries: int, person: Person | None) -> bool:
        """Whether this many more vectors fit, for this person or a new one, after dropping strangers."""
        while len(self) + entries > self.max_entries or len(self.people) + (not person) > self.max_entries:
            strangers = [other for other in self.people if not other.enrolled and other is not person]
            if not strangers:
                return False
            self._remove(min(strangers, key=lambda stranger: stranger.stored_s))
        return True

    def add_vector(
        self,
        person: Person,
        kind: Kind,
        sensor: str,
        vector: np.ndarray,
        time_s: float,
        trusted: bool,
        source: str,
    ) -> None:
        if kind not in self.indexes:
            self.indexes[kind] = EmbeddingIndex.empty(len(vector))
        if sensor not in self.sensors:
            self.sensors.append(sensor)
        index, number, person.stored_s = self.indexes[kind], self.numbers[person.name], time.time()
        index.check(vector)
        own = np.flatnonzero(index.entries["person"] == number)
        # A clip given twice would look like proof that the person never varies.
        repeats = own[(index.vectors[own] == vector.astype(STORED)).all(axis=1)]
        trusted = trusted or bool(index.entries["trusted"][repeats].any())
        index.remove(repeats)
        index.add(vector, (number, self.sensors.index(sensor), time_s, person.stored_s, trusted), source)
        _thin(index, number)

    def add_visits(self, person: Person, visits: list[Visit]) -> None:
        person.visits = sorted(person.visits + visits, key=lambda visit: visit.end_s)[
            -(self.max_visits or 0) :
        ]
        person.last_s = person.visits[-1].end_s if person.visits else -math.inf
        person.stored_s = time.time()

    def merge(self, person: Person, other: Person) -> None:
        """Two records turn out to be of one person: `other` goes into `person`."""
        for index in self.indexes.values():
            owners = index.entries["person"]
            owners[owners == self.numbers[other.name]] = self.numbers[person.name]
            _thin(index, self.numbers[person.name])
        self.add_visits(person, other.visits)
        person.tag = person.tag or other.tag
        self._remove(other)

    def forget(self, name: str) -> None:
        """Remove a person's vectors, visits, tag and name, and whatever was learnt from them."""
        self._remove(self[name])
        self.indexes = {
            kind: EmbeddingIndex(index.vectors, index.entries, index.sources)
            for kind, index in self.indexes.items()
        }

    def _remove(self, person: Person) -> None:
        number, last = self.numbers.pop(person.name), self.people.pop()
        if last is not person:
            self.people[number], self.numbers[last.name] = last, number
        for kind, index in list(self.indexes.items()):
            index.remove(np.flatnonzero(index.entries["person"] == number))
            owners = index.entries["person"]
            owners[owners == len(self.people)] = number
            if not len(index):
                del self.indexes[kind]


def _thin(index: EmbeddingIndex, number: int) -> None:
    """Drop a person's oldest vectors from the sensor that has most. Guessed ones go before trusted ones."""
    while len(rows := np.flatnonzero(index.entries["person"] == number)) > MAX_PER_PERSON:
        guessed = rows[~index.entries["trusted"][rows]]
        rows = guessed if len(guessed) > MAX_PER_PERSON // 4 else rows[index.entries["trusted"][rows]]
        sensors = index.entries["sensor"][rows]
        rows = rows[sensors == np.bincount(sensors).argmax()]
        index.remove(rows[[index.entries["stored_s"][rows].argmin()]])
