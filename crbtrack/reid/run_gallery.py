"""A gallery's file as a run uses it: looked up all the time, and taught by the wearers if asked."""

import logging
import math
import time
from collections import defaultdict, deque
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from crbtrack.errors import InputError
from crbtrack.io.atomic import check_writable
from crbtrack.radio.ids import id_key
from crbtrack.reid.answer import Evidence
from crbtrack.reid.embedding import VIDEO, Embedder, unit
from crbtrack.reid.gallery import Gallery, Kind
from crbtrack.reid.matching import HALF_LIVES_S, Probe
from crbtrack.reid.models import BuiltIn
from crbtrack.reid.resolver import MOST_CONFLICT_TO_LEARN, Resolver
from crbtrack.reid.storage import edit_gallery, load_gallery
from crbtrack.reid.whitening import MIN_PEOPLE, enough_people

CHECK_EVERY_S = 2.0  # whether the file has changed, so that whoever is forgotten is soon nameless
SAVE_EVERY_S = 300.0  # so that a long run that is killed loses little
POOLED, MOST_LESSONS = 3, 8  # embeddings in a stored vector; vectors of one tag and camera in one save

logger = logging.getLogger(__name__)


class RunGallery:
    def __init__(self, path: str | Path, embedder: Embedder, learns: bool) -> None:
        self._path, self._embedder, self._learns = Path(path), embedder, learns
        if learns:
            check_writable(path)
        self._stamp, self._checked_s = self._file_stamp(), time.monotonic()
        self._resolver = self._resolver_of(Gallery() if learns and not self._stamp else load_gallery(path))
        self.threshold, self._saved_s = self._resolver.threshold, -math.inf
        self._lessons = defaultdict[tuple[str, str], deque[np.ndarray]](
            lambda: deque(maxlen=POOLED * MOST_LESSONS)
        )

        if not learns and (reason := self._why_mute()):
            logger.warning("%s: %s.", path, reason)

    def chances(self, looks: Mapping[str, np.ndarray]) -> dict[str, float]:
        """Of the likeliest enrolled people, given one person's looks in each camera."""
        answer, _ = self._resolver.decide(Evidence([_probe(*pair) for pair in looks.items()]), top=3)
        gallery = self._resolver.gallery
        return {one.person: one.probability for one in answer.matches if gallery[one.person].enrolled}

    def owner(self, tag: str) -> str:
        """The name of the tag's owner, or else its id."""
        return person.name if (person := self._resolver.gallery.wearer(id_key(tag))) else tag

    def learn(self, tag: str, camera: str, embedding: np.ndarray) -> None:
        if self._learns:
            self._lessons[tag, camera].append(embedding)

    def keep_up(self, time_s: float) -> bool:
        """Save now and then. Returns whether another program has changed the file."""
        if time_s - self._saved_s > SAVE_EVERY_S:
            self._saved_s = time_s
            try:
                self.save()
            except (InputError, OSError) as error:  # the tracking matters more
                logger.warning("The gallery was not saved: %s", error)
        return self._reload()

    def _reload(self) -> bool:
        if time.monotonic() - self._checked_s < CHECK_EVERY_S:
            return False
        stamp, self._checked_s = self._file_stamp(), time.monotonic()
        if stamp == self._stamp:
            return False
        self._stamp = stamp
        try:
            self._take(load_gallery(self._path))
        except (InputError, OSError) as error:  # the tags can still be followed
            logger.warning("Nobody is named from looks until the gallery is mended: %s", error)
            self._take(Gallery())
        return True

    def save(self) -> None:
        """Add what has been learnt to the file as it is now."""
        if not any(len(own) >= POOLED for own in self._lessons.values()):
            return
        with edit_gallery(self._path) as gallery:
            self._take(gallery)
            lessons = [
                (tag, Evidence([_probe(camera, np.mean(pool, axis=0))], tag=id_key(tag)))
                for (tag, camera), own in self._lessons.items()
                for pool in zip(*[iter(own)] * POOLED, strict=False)
            ]
            for tag, evidence in [lesson for lesson in lessons if self._is_theirs(*lesson)]:
                self._resolver.enroll_evidence(self.owner(tag), evidence)
        self._lessons.clear()
        self._stamp = self._file_stamp()

    def _why_mute(self) -> str | None:
        index = self._resolver.gallery.indexes.get(Kind(VIDEO))
        if index is None:
            return "it has nobody's looks, so it names nobody"
        entries = index.entries
        if not (isinstance(self._embedder, BuiltIn) or enough_people(entries["person"][entries["trusted"]])):
            return f"a model names nobody until {MIN_PEOPLE} people are enrolled, with two clips each"
        if time.time() - entries["stored_s"].max() > HALF_LIVES_S[VIDEO]:
            return (
                "its looks are over a day old, so it names few people or none. Enrol again, or let it learn"
            )
        return None

    def _is_theirs(self, tag: str, evidence: Evidence) -> bool:
        """Not if the tag seems to be lent, or its id is another's name."""
        gallery = self._resolver.gallery
        if not gallery.wearer(evidence.tag):
            return tag not in gallery
        return self._resolver.decide(evidence)[0].conflict <= MOST_CONFLICT_TO_LEARN

    def _take(self, gallery: Gallery) -> None:
        """What was learnt of someone who has since been forgotten is dropped."""
        before, self._resolver = self._resolver.gallery, self._resolver_of(gallery)
        for tag, camera in list(self._lessons):
            if (person := before.wearer(id_key(tag))) and person.name not in gallery:
                del self._lessons[tag, camera]

    def _resolver_of(self, gallery: Gallery) -> Resolver:
        try:
            return Resolver(gallery, self._embedder)
        except InputError as error:
            raise InputError(f"{self._path}: {error}") from None

    def _file_stamp(self) -> tuple[int, int] | None:
        try:
            found = self._path.stat()
        except FileNotFoundError:
            return None
        return found.st_ino, found.st_mtime_ns


def _probe(camera: str, vector: np.ndarray) -> Probe:
    """With no time, looks age from when they were stored: a recording's clock may be any."""
    return Probe(VIDEO, camera, unit(vector), math.nan)
