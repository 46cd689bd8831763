"""What the site asks of a camera, and what it answers. Both are small, and can be pickled."""

from typing import NamedTuple

import numpy as np

from crbtrack.geometry.boxes import Box


class Expectation(NamedTuple):
    """Where a person should be in the next frame. A camera gets them nearest first."""

    person: int
    box: Box
    """Of a body of the usual build: the person's own width is not in it."""
    covariance: np.ndarray
    """Of the box's centre x, centre y and height, in pixels."""
    wanted: bool
    """They probably wear a tag, so they are worth a tracker of their own."""
    describe: bool
    shown: Box | None
    """The user's own box round them in this frame."""


class Sighting(NamedTuple):
    shift: np.ndarray
    """Of the box's centre x, centre y and height from the expected ones, in pixels."""
    spread: np.ndarray
    """The covariance of that shift: as large as the expectation's if nothing was learnt."""
    fit: float
    """From -1 (bare background) to 1 (plainly this person), over the part that should be visible."""
    clear: float
    """The share of the body that is in the frame and behind nothing."""
    showing: float
    """The share of the body whose pixels are more likely theirs than anything else."""
    descriptor: np.ndarray | None


class Newcomer(NamedTuple):
    """Someone whom no expectation explains."""

    box: Box
    xy_m: np.ndarray
    sure: bool
    """A person detector found them, rather than a patch of movement."""


class Report(NamedTuple):
    sightings: list[Sighting]
    """One for each expectation."""
    newcomers: list[Newcomer]
