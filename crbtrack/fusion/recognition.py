"""Naming enrolled people from their looks. It reads the tags' posteriors, and never changes them."""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from crbtrack.fusion.appearance import EVERY_S, LEARNING_CHANCE
from crbtrack.fusion.extraction import Recognised
from crbtrack.radio.ids import id_key

if TYPE_CHECKING:
    from crbtrack.reid.run_gallery import RunGallery

FEWEST_LOOKS, MOST_LOOKS = 3, 16  # embeddings of a target from one camera, whose mean is looked up
MOST_DOUBT = 0.1  # that a target has passed to another person, before its looks are forgotten


@dataclass
class _Target:
    looks: dict[str, deque[np.ndarray]] = field(default_factory=dict)
    described_s: dict[str, float] = field(default_factory=dict)
    """Both by camera."""
    doubt: float = 0.0
    chances: dict[str, float] = field(default_factory=dict)
    """By enrolled name."""


class Recognition:
    def __init__(self, gallery: "RunGallery") -> None:
        self._gallery, self._targets = gallery, defaultdict[int, _Target](_Target)
        self._waiting: dict[tuple[int, str], np.ndarray] = {}

    def is_due(self, target: int, camera: str, time_s: float) -> bool:
        own = self._targets.get(target)
        return not own or time_s - own.described_s.get(camera, -math.inf) >= EVERY_S

    def note(self, target: int, camera: str, embedding: np.ndarray) -> None:
        self._waiting[target, camera] = embedding

    def confuse(self, confusions: Iterable[tuple[int, int, float]]) -> None:
        for _, new, chance in confusions:
            if own := self._targets.get(new):
                own.doubt += chance
                if own.doubt > MOST_DOUBT:
                    del self._targets[new]

    def recognised(
        self,
        time_s: float,
        live: Collection[int],
        tags: Mapping[str, Mapping[int, float]],
        is_heard: Callable[[str], bool],
    ) -> list[Recognised]:
        """`tags` has each one's chances by target. Where a person's tag is followed, it alone names them."""
        has_changed = self._gallery.keep_up(time_s)
        for id_ in [id_ for id_ in self._targets if has_changed or id_ not in live]:
            del self._targets[id_]
        wearers = {
            id_: tag for tag, own in tags.items() for id_, chance in own.items() if chance > LEARNING_CHANCE
        }
        waiting, self._waiting = self._waiting, {}
        for (id_, camera), embedding in waiting.items():
            if id_ in live and self.is_due(id_, camera, time_s):
                self._look(self._targets[id_], camera, embedding, time_s)
                if id_ in wearers and is_heard(wearers[id_]):
                    self._gallery.learn(wearers[id_], camera, embedding)
        followed = {id_key(name) for tag in tags for name in (tag, self._gallery.owner(tag))}
        return [one for one in self._claims() if id_key(one.name) not in followed]

    def _look(self, own: _Target, camera: str, embedding: np.ndarray, time_s: float) -> None:
        own.looks.setdefault(camera, deque(maxlen=MOST_LOOKS)).append(embedding)
        own.described_s[camera] = time_s
        means = {name: np.mean(seen, axis=0) for name, seen in own.looks.items() if len(seen) >= FEWEST_LOOKS}
        if camera in means:
            own.chances, own.doubt = self._gallery.chances(means), own.doubt / 2

    def _claims(self) -> Iterator[Recognised]:
        """One person is on one target, so two that look like them share the probability."""
        odds = defaultdict[str, dict[int, float]](dict)
        for id_, own in self._targets.items():
            for name, chance in own.chances.items():
                odds[name][id_] = (chance := chance * (1 - own.doubt)) / max(1 - chance, 1e-6)
        for name, own_odds in odds.items():
            best = max(own_odds, key=own_odds.__getitem__)
            if (chance := own_odds[best] / (1 + sum(own_odds.values()))) >= self._gallery.threshold:
                yield Recognised(name, best, chance)
