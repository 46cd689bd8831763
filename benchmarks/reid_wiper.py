"""Open-set CSI: each third of the people in turn is left out of the gallery, and every query is answered.

python benchmarks/reid_wiper.py DATA/csi/wiper81
"""

import argparse
from collections import Counter
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from crbtrack.io.clips import read_clips
from crbtrack.reid.models import BuiltIn
from crbtrack.reid.resolver import Resolver
from crbtrack.reid.sighting import Sighting


def sightings(path: Path) -> list[tuple[str, Sighting]]:
    return [
        (row.person, Sighting(row.sensor, embedding=BuiltIn().embed([row.load()])[0]))
        for row in read_clips(path)
    ]


def print_tags(gallery: list[tuple[str, Sighting]], queries: list[tuple[str, Sighting]]) -> None:
    resolver, names = Resolver(), sorted({name for name, _ in gallery})
    for name, sighting in gallery:
        resolver.enroll(name, replace(sighting, tag=name))
    print(f"\n| Tag | Clips | Names the tag's owner | Names another | Unknown |\n|{'---|' * 5}")
    for title, shift in (("Their own", 0), ("Another's", 1)):
        count: Counter[bool | None] = Counter()
        for name, sighting in queries:
            tag = names[(names.index(name) + shift) % len(names)]
            named = resolver.query(replace(sighting, tag=tag)).person
            count[named and named == tag] += 1
        shares = (f"{count[outcome] / len(queries):.1%} |" for outcome in (True, False, None))
        print(f"| {title} | {len(queries)} |", *shares)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    gallery, queries = sightings(folder / "gallery.csv"), sightings(folder / "query.csv")
    names = sorted({name for name, _ in gallery})
    counts: dict[str, Counter[str]] = {"Left out": Counter(), "Enrolled": Counter()}
    trials = []
    for third in range(3):
        resolver, strangers = Resolver(), names[third::3]
        for name, sighting in gallery:
            if name not in strangers:
                resolver.enroll(name, sighting)
        for name, sighting in queries:
            answer = resolver.query(sighting)
            named = "right name" if answer.person == name else "wrong name"
            counts["Left out" if name in strangers else "Enrolled"][
                named if answer.person else answer.status
            ] += 1
            # Strangers count twice, to be the half of all sightings that the default prior expects.
            for best in answer.matches[:1]:
                trials += [(best.probability, best.person == name)] * (1 + (name in strangers))
    outcomes = ("right name", "wrong name", "new", "unknown")
    print(f"| People | Clips | {' | '.join(map(str.capitalize, outcomes))} |\n|{'---|' * 6}")
    for group, count in counts.items():
        print(
            f"| {group} | {count.total()} |",
            *(f"{count[outcome] / count.total():.1%} |" for outcome in outcomes),
        )
    chances, right = np.array(trials).T
    print("\n| Best match's probability | Its mean | Share right |\n|---|---|---|")
    for low, high in pairwise([0, 0.2, 0.5, 0.8, 0.95, 1]):
        inside = (chances > low) & (chances <= high)
        print(f"| {low} to {high} | {chances[inside].mean():.2f} | {right[inside].mean():.2f} |")
    print_tags(gallery, queries)


if __name__ == "__main__":
    main()
