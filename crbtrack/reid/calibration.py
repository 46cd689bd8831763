"""Turning a similarity into a likelihood ratio, by cross-validation on a gallery's own labelled vectors."""

from dataclasses import dataclass, replace

import numpy as np

from crbtrack.reid.embedding import unit
from crbtrack.reid.whitening import MIN_PEOPLE, Whitening

FOLDS = 10  # cosines shift with the amount learnt from, so each fold must learn from nearly all of it
MAX_VECTORS = 1500  # on each side of the trials
MAX_PAIRS = 100_000
LEAST_LOG_RATIO = -4.0  # about 2% of true pairs look nothing alike: the person moved, or was hidden
NEWTON_STEPS = 25
STRANGERS_NAMED = 0.01  # the aim for the false-positive identification rate (FPIR), at the defaults
DEFAULT_ODDS = 4.0  # of the resolver's threshold, 0.8
CAUTIOUS_LOG_RATIO = 1.2  # where nothing shows how alike strangers are: too little to name anyone alone
TAIL_SHARE, LEAST_TAIL = 0.05, 10  # of the probes: so many top impostor scores are fitted by an exponential
LEAST_GENUINE = 0.2  # a name needs a score above this share of the gallery's own true matches
SHARPNESS = 5.0  # a person's score is a soft maximum of this times their vectors' similarities


@dataclass(frozen=True)
class Calibration:
    """A straight line from a person's score to the log ratio, which stops where the trials' evidence does."""

    slope: float
    intercept: float
    ceiling: float
    limit: tuple[float, float] = (0.0, np.inf)
    """The slope and intercept of a second line, which no ratio that could name a person may exceed."""

    def __call__(self, score: np.ndarray) -> np.ndarray:
        limit = np.maximum(self.limit[0] * score + self.limit[1], CAUTIOUS_LOG_RATIO)
        return np.clip(self.slope * score + self.intercept, LEAST_LOG_RATIO, np.minimum(self.ceiling, limit))

    def limited(self, vectors: np.ndarray, people: np.ndarray, sensors: np.ndarray) -> "Calibration":
        """With a limit that keeps strangers from being named. `people` is sorted.

        A line fitted to all pairs is too bold about look-alikes, who are the strangers that get named. So
        each vector plays a stranger to the other people, which gives the false match rate (FMR) of a score.
        Among N people a name needs a ratio of N times `DEFAULT_ODDS`, and a stranger has N chances. With the
        ratio held to `DEFAULT_ODDS` * `STRANGERS_NAMED` / FMR, that share of them is named, whatever N is.

        A model that was trained on these very people keeps them further apart than it will keep strangers.
        That shows as a gap between the false and the true matches, and no score in the gap gives a name.
        """
        weights = np.where(sensors[:, None] == sensors, 1e-3, 1)  # one camera's true matches are too easy
        np.fill_diagonal(weights, 0)
        genuine = _trials(vectors, people, vectors, people, weights)[0]
        impostors = _trials(vectors, people, vectors, people)[1]
        tail = np.sort(impostors)[-max(round(TAIL_SHARE * len(people)), LEAST_TAIL) :]
        slope = 1 / (tail.mean() - tail[0] + 1e-6)
        by_rate = np.log(DEFAULT_ODDS * STRANGERS_NAMED * len(impostors) / len(tail)) - slope * tail[0]
        least = np.nanquantile(genuine, LEAST_GENUINE)
        by_gap = np.log(DEFAULT_ODDS * len(set(people))) - slope * least
        return replace(self, limit=(float(slope), float(min(by_rate, by_gap))))

    @classmethod
    def fit(cls, same: np.ndarray, different: np.ndarray) -> "Calibration":
        """Logistic regression with both kinds of pair weighted equally."""
        scores, counts = np.concatenate([same, different]).astype(float), [len(same), len(different)]
        centre, scale = scores.mean(), scores.std() + 1e-9
        design = np.column_stack([(scores - centre) / scale, np.ones(len(scores))])
        weights = np.repeat(1 / np.array(counts), counts)
        doubt = 1 / (len(different) + 2)  # keeps the line finite when the trials never overlap
        labels = np.repeat([1 - doubt, doubt], counts)
        line = np.zeros(2)
        for _ in range(NEWTON_STEPS):
            chance = 0.5 + 0.5 * np.tanh(design @ line / 2)
            curvature = (design.T * (weights * chance * (1 - chance))) @ design + 1e-9 * np.eye(2)
            line += np.linalg.solve(curvature, design.T @ (weights * (labels - chance)))
        if line[0] <= 0:
            return cls(0.0, 0.0, 0.0)
        return cls(
            float(line[0] / scale), float(line[1] - line[0] * centre / scale), float(np.log(counts[1]))
        )

    @classmethod
    def of_pairs(cls, vectors: np.ndarray, people: np.ndarray, sensors: np.ndarray) -> "Calibration | None":
        """For single similarities, from the pairs that one sensor recorded; None if there are too few."""
        pairs, same = np.triu(sensors[:, None] == sensors, 1), people[:, None] == people
        if len(set(people[(pairs & same).any(axis=1)])) < MIN_PEOPLE or (pairs & ~same).sum() < MIN_PEOPLE**2:
            return None
        similarity, strangers = vectors @ vectors.T, np.flatnonzero(pairs & ~same)
        return cls.fit(
            similarity[pairs & same], similarity.flat[strangers[:: len(strangers) // MAX_PAIRS + 1]]
        )

    @classmethod
    def across(
        cls, probes: np.ndarray, probe_people: np.ndarray, vectors: np.ndarray, people: np.ndarray
    ) -> "Calibration":
        """From two separate sets of vectors, such as two modalities', compared as they are."""
        return cls.fit(*_trials(unit(probes), probe_people, unit(vectors), people))

    @classmethod
    def within(cls, vectors: np.ndarray, people: np.ndarray, whiten: bool) -> "Calibration":
        """From one set, sorted by person and then by occasion.

        Each person's last quarter is matched with the rest: a random split would pair up neighbours in time.
        Strangers are people whom the whitening has not seen, as real strangers will be.
        """
        _, starts, ranks, counts = np.unique(
            people, return_index=True, return_inverse=True, return_counts=True
        )
        early = np.arange(len(people)) - starts[ranks] < np.maximum(counts * 3 // 4, 1)[ranks]
        if not whiten:
            return cls.across(vectors[~early], people[~early], vectors[early], people[early])
        same, different = [], []
        folds = min(FOLDS, len(counts))
        for fold in range(folds):
            strangers, probes = ranks % folds == fold, ~early & (ranks % folds == (fold + 1) % folds)
            known = ~strangers & ~probes
            keys = Whitening.fit(vectors[known], people[known])(vectors)
            same.append(_trials(keys[probes], people[probes], keys[known], people[known])[0])
            different.append(_trials(keys[strangers], people[strangers], keys[known], people[known])[1])
        return cls.fit(np.concatenate(same), np.concatenate(different))


def _trials(
    probes: np.ndarray,
    probe_people: np.ndarray,
    vectors: np.ndarray,
    people: np.ndarray,
    weights: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The probes' scores for their own people, and for the others. `people` is sorted."""
    names, starts = np.unique(people, return_index=True)
    weights = np.ones((1, len(people))) if weights is None else weights
    pooled = np.add.reduceat(weights * np.exp(SHARPNESS * probes @ vectors.T), starts, axis=1)
    with np.errstate(invalid="ignore"):  # NaN where all of a person's weights are 0
        scores = np.log(pooled / np.add.reduceat(weights, starts, axis=1))
    same = probe_people[:, None] == names
    return scores[same], scores[~same]
