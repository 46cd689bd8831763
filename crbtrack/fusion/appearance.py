"""Appearance as evidence of who is who, from any front end's embeddings.

How alike one person's embeddings are, and two people's, is learnt from the wearers as the run goes.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from crbtrack.fusion.association import TagAssociation
from crbtrack.perception.similarity import Similarities, blend

# Between embeddings: of a look that is this novel, and of others.
EVERY_S, KNOWN_EVERY_S, NOVEL = 0.5, 3.0, 0.3
LOOK_S = 1.5  # a target's look is one piece of evidence, taken in over about this long
STEADY_PER_S = 0.12  # and a little more of it, as their pose and background change
NOVELTY_PER_CONFUSION = 13.0  # after a likely swap, their look is new evidence again
# Of a target's look that each embedding replaces; to hold a wearer's sides.
TARGET_RATE, WEARER_MEMORY_S = 0.4, 20.0
LEARNING_CHANCE = 0.95  # of being the wearer, from which a target's look is learnt as the tag's
AWAY_S = 600.0  # for which a model's description of a wearer outlasts their tag: they are still dressed alike


@dataclass
class _Look:
    by_camera: dict[str, np.ndarray] = field(default_factory=dict)
    time_s: dict[str, float] = field(default_factory=dict)
    """For a target, when each camera last described it; for a wearer, how much each has learnt."""
    novelty: float = 1.0
    followed_s: float = 0.0
    """When a wearer's look was last compared, with their tag still followed."""


class Appearance:
    def __init__(self, has_model: bool = False) -> None:
        """A model knows a person from any side, so its looks are kept longer and compared more widely."""
        self._has_model = has_model
        self._targets: dict[int, _Look] = {}
        self._wearers: dict[str, _Look] = {}
        # In one camera, and across two.
        self._similarities = {key: Similarities(any_scale=has_model) for key in (True, False)}
        self._waiting: dict[tuple[int, str], np.ndarray] = {}

    def is_due(self, target: int, camera: str, time_s: float) -> bool:
        look = self._targets.get(target)
        if not look or camera not in look.time_s:
            return True
        return time_s - look.time_s[camera] >= (
            EVERY_S if look.novelty > NOVEL or not self._similarities[True].is_learnt else KNOWN_EVERY_S
        )

    def note(self, target: int, camera: str, embedding: np.ndarray) -> None:
        self._waiting[target, camera] = embedding

    def weigh(
        self,
        time_s: float,
        tags: dict[str, TagAssociation],
        confusions: list[tuple[int, int, float]],
        live: dict[int, int],
        is_heard: Callable[[str], bool],
    ) -> None:
        """Weigh each tag's targets by the embeddings that have been noted. `live` holds the targets' ids."""
        self._targets = {id_: look for id_, look in self._targets.items() if id_ in live}
        self._wearers = {
            tag: look
            for tag, look in self._wearers.items()
            if tag in tags or (self._has_model and look.by_camera and time_s - look.followed_s < AWAY_S)
        }
        for _, new, chance in confusions:
            if look := self._targets.get(new):
                look.novelty = min(look.novelty + NOVELTY_PER_CONFUSION * chance, 1)
        waiting, self._waiting = self._waiting, {}
        for (target, camera), embedding in waiting.items():
            if target in live and self.is_due(target, camera, time_s):
                self._take(target, camera, embedding, time_s, tags, is_heard)

    def _take(
        self,
        target: int,
        camera: str,
        embedding: np.ndarray,
        time_s: float,
        tags: dict[str, TagAssociation],
        is_heard: Callable[[str], bool],
    ) -> None:
        look = self._targets.setdefault(target, _Look())
        since_s = min(time_s - look.time_s.get(camera, time_s - EVERY_S), KNOWN_EVERY_S)
        look.by_camera[camera] = blend(look.by_camera.get(camera), embedding, TARGET_RATE)
        look.time_s[camera] = time_s
        fresh = look.novelty * EVERY_S / LOOK_S
        look.novelty -= fresh
        for tag, association in tags.items():
            wearer, weights = self._wearers.setdefault(tag, _Look()), association.weights
            wearer.followed_s = time_s
            is_own = np.array(association.targets) == target
            is_sure, is_same = weights.max(initial=0) > LEARNING_CHANCE, weights @ is_own > LEARNING_CHANCE
            known = [
                (own @ look.by_camera[camera], name == camera)
                for name, own in wearer.by_camera.items()
                if own.shape == embedding.shape
            ]
            if known:
                similarity, in_one_camera = best = max(known, key=lambda pair: pair[::-1])
                ratio = self._similarities[in_one_camera].log_ratio(similarity)
                # A silent tag may have left, so looks can keep it on its wearer, but not bring it back.
                if is_own.any() and (ratio < 0 or is_same or is_heard(tag)):
                    association.weigh(np.exp(is_own * ratio * (fresh + STEADY_PER_S * since_s)))
                if is_sure:
                    for cosine, kind in known if self._has_model else [best]:
                        self._similarities[kind].learn(cosine, bool(is_same))
            if is_same:
                wearer.time_s[camera] = learnt_s = min(
                    wearer.time_s.get(camera, 0) + since_s, WEARER_MEMORY_S
                )
                wearer.by_camera[camera] = blend(wearer.by_camera.get(camera), embedding, since_s / learnt_s)
