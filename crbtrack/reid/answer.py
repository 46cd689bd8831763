"""What goes into the resolver's decision and what comes out, and the arithmetic between."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from crbtrack.reid.gallery import Person
from crbtrack.reid.matching import Comparison, Probe
from crbtrack.reid.sighting import Visit


@dataclass
class Evidence:
    """Everything that is known to be of one person."""

    probes: list[Probe] = field(default_factory=list)
    visits: list[Visit] = field(default_factory=list)
    tag: str = ""


class Match(NamedTuple):
    person: str
    probability: float
    similarity: float
    """Of their nearest vector; NaN if they have none to compare."""
    source: str
    """That vector's file."""


class Answer(NamedTuple):
    status: Literal["known", "new", "unknown"]
    person: str | None
    """None if unknown, or if new and not added to the gallery."""
    probability: float
    """That they are this person, or that they are new. If unknown, that of the likeliest answer."""
    new_probability: float
    """That they are nobody in the gallery."""
    matches: list[Match]
    """The likeliest people, best first."""
    merged: str | None = None
    """A name that this sighting showed to be the same person's, and that is now gone."""
    conflict: float = 0.0
    """The probability that the tag, the video and the CSI are not all of one person."""


def modality_log_ratios(
    probes: Sequence[Probe], comparisons: Sequence[Comparison], modality: str
) -> np.ndarray | float:
    """One modality's log ratios. Its probes share their errors, so they are averaged, not added."""
    ratios = [
        found.log_ratio
        for probe, found in zip(probes, comparisons, strict=True)
        if probe.modality == modality
    ]
    return np.mean(ratios, axis=0) if ratios else 0.0


def posterior(log_odds: np.ndarray) -> tuple[np.ndarray, float]:
    """The probability of each person, and of a new one."""
    odds = np.exp(log_odds)
    return odds / (1 + odds.sum()), float(1 / (1 + odds.sum()))


def likeliest(chances: np.ndarray, count: int) -> list[int]:
    some = np.argpartition(-chances, count)[:count] if len(chances) > count else np.arange(len(chances))
    return [int(number) for number in some[np.argsort(-chances[some], kind="stable")] if chances[number] > 0]


def match_of(
    people: list[Person], number: int, chances: np.ndarray, comparisons: Sequence[Comparison]
) -> Match:
    nearest = [
        (float(scores[row]), index.sources[row])
        for comparison in comparisons
        for index, scores in comparison.rows
        for row in np.flatnonzero(index.entries["person"] == number)
    ]
    return Match(people[number].name, float(chances[number]), *max(nearest, default=(math.nan, "")))
