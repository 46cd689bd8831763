"""ViFi-ReID's Tables I and II on simulated pairs, for people who were not seen in training.

    python benchmarks/vifi_tables.py FOLDER

It trains five small networks, in about ten minutes of one core. They are kept in FOLDER, and a second run
reuses them. Each figure is a mean over random groups of test people; a query's own walk is never counted.
"""

import argparse
import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from crbtrack.reid import network
from crbtrack.reid.embedding import CSI, FUSED, VIDEO, Embedder, unit
from crbtrack.reid.metrics import score_retrieval
from crbtrack.reid.models import BuiltIn
from crbtrack.simulation.pairs import WALK_SPREAD, Pair, simulate_pairs

TRAINING_SEED, TEST_SEED = 0, 1
TRAINING_CLIPS, TEST_CLIPS = 2, 4
GROUP, GROUPS = 10, 200  # the paper's baseline, at 14% mAP, is chance among about ten people
COLUMNS = {"mAP": "map", "mINP": "minp", "Rank-1": "rank1", "Rank-5": "rank5", "Rank-10": "rank10"}
FULL = "+VWC+VWD"
VARIANTS = {  # the modalities, and the changes to the recipe
    FULL: ((VIDEO, CSI), {}),
    "+VWC": ((VIDEO, CSI), {"hard_negative_weight": 0}),
    "Baseline": ((VIDEO, CSI), {"contrastive_weight": 0, "hard_negative_weight": 0}),
    "Only vision": ((VIDEO,), {}),
    "Only WiFi": ((CSI,), {}),
}


def train_all(folder: Path, people: int, seed: int) -> dict[str, Embedder]:
    architecture, recipe = network.PRESETS["small"]
    pairs = simulate_pairs(people, TRAINING_CLIPS, TRAINING_SEED)
    samples, models = network.Samples(architecture, ((pair.person, pair.clip) for pair in pairs)), {}
    for name, (modalities, changes) in VARIANTS.items():
        print(f"Training {name}", file=sys.stderr, flush=True)
        own = replace(recipe, seed=seed, **changes)
        models[name] = network.train(samples, own, folder / name.replace(" ", "-"), modalities=modalities)
    return models


def embed(model: Embedder, pairs: list[Pair]) -> dict[str, np.ndarray]:
    embeddings = model.embed([pair.clip for pair in pairs])
    return {modality: np.array([each[modality] for each in embeddings]) for modality in embeddings[0]}


def scores(similarity: np.ndarray, group: int = GROUP) -> dict[str, float]:
    rng, people, summaries = np.random.default_rng(0), len(similarity) // TEST_CLIPS, []
    for _ in range(GROUPS if group < people else 1):
        chosen = rng.choice(people, min(group, people), replace=False)
        clips = (TEST_CLIPS * chosen[:, None] + np.arange(TEST_CLIPS)).ravel()
        who = clips // TEST_CLIPS
        summaries.append(score_retrieval(similarity[np.ix_(clips, clips)], who, who, clips, clips).summary())
    return {key: 100 * np.mean([summary[key] for summary in summaries]) for key in COLUMNS.values()}


def cosine(vectors: dict[str, np.ndarray], query: str, gallery: str) -> np.ndarray:
    return unit(vectors[query]) @ unit(vectors[gallery]).T


def true_gait(pairs: list[Pair]) -> np.ndarray:
    """Nearness in true cadence and step length: what perfect measurement of those two would give."""
    gaits = np.log([(pair.gait.cadence_hz, pair.gait.body.step_m) for pair in pairs])
    return -np.linalg.norm(gaits[:, None] - gaits, axis=-1)


def print_table(title: str, header: Iterable[str], rows: dict[str, list[float]]) -> None:
    header = list(header)
    print(f"\n| {title} | {' | '.join(header)} |\n|{'---|' * (len(header) + 1)}")
    for name, values in rows.items():
        print(f"| {name} | {' | '.join(f'{value:.1f}' for value in values)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--people", type=int, default=1200, help="to train on")
    parser.add_argument("--test-people", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0, help="of the training")
    options = parser.parse_args()
    models = train_all(options.folder, options.people, options.seed)
    test = list(simulate_pairs(options.test_people, TEST_CLIPS, TEST_SEED))
    vectors = {name: embed(model, test) for name, model in models.items()}
    built_in, chance = embed(BuiltIn(), test), np.random.default_rng(0).random((len(test), len(test)))

    within = {
        "Chance": chance,
        "Built-in colour descriptor": cosine(built_in, VIDEO, VIDEO),
        "Built-in CSI descriptor": cosine(built_in, CSI, CSI),
        "Only vision": cosine(vectors["Only vision"], VIDEO, VIDEO),
        "Only WiFi": cosine(vectors["Only WiFi"], CSI, CSI),
        "Full, given video alone": cosine(vectors[FULL], VIDEO, VIDEO),
        "Full, given CSI alone": cosine(vectors[FULL], CSI, CSI),
        "Full, given both": cosine(vectors[FULL], FUSED, FUSED),
    }
    print_table("Table I, simulated", COLUMNS, {name: [*scores(s).values()] for name, s in within.items()})

    across = {"Chance": chance} | {
        name: cosine(vectors[name], CSI, VIDEO) for name in ("Baseline", "+VWC", FULL)
    }
    print_table(
        "Table II, simulated",
        [f"{way} {column}" for way in ("W→V", "V→W") for column in COLUMNS],
        {name: [*scores(s).values(), *scores(s.T).values()] for name, s in across.items()},
    )

    unsteady = list(simulate_pairs(options.test_people, TEST_CLIPS, TEST_SEED, walk_spread=2 * WALK_SPREAD))
    cases, groups = {"Chance": chance}, (GROUP, 2 * GROUP, options.test_people)
    for spread, pairs, own in (
        (WALK_SPREAD, test, vectors[FULL]),
        (2 * WALK_SPREAD, unsteady, embed(models[FULL], unsteady)),
    ):
        cases[f"Gait varies by {spread:.1%}: the network"] = cosine(own, CSI, VIDEO)
        cases[f"Gait varies by {spread:.1%}: true cadence and step"] = true_gait(pairs)
    print_table(
        "W→V mAP, simulated",
        [f"{group} people" for group in groups],
        {name: [scores(s, group)["map"] for group in groups] for name, s in cases.items()},
    )


if __name__ == "__main__":
    main()
