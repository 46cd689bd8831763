"""Market-1501 (Zheng and others), from your own copy: the standard split as tables, and open-set naming.

python benchmarks/reid_market.py MARKET TABLES            writes train.csv, gallery.csv and query.csv
python benchmarks/reid_market.py MARKET TABLES --model M  also enrols some test people, and asks about all
"""

import argparse
from pathlib import Path

import numpy as np

from crbtrack.io.clips import ClipRow, read_clips
from crbtrack.io.writing import write_table
from crbtrack.reid import Embedder, load_embedder
from crbtrack.reid.models import embed_clips
from crbtrack.reid.resolver import Resolver
from crbtrack.reid.sighting import Sighting

FOLDERS = {"train": "bounding_box_train", "gallery": "bounding_box_test", "query": "query"}
JUNK = "-1"  # the protocol leaves these out. The distractors, who are person 0000, stay in the gallery.
PICTURES = 8  # enrolled for each person, at most
DRAWS = {10: 10, 100: 4, 375: 2}  # random galleries of each size


def write_tables(market: Path, tables: Path) -> None:
    for table, folder in FOLDERS.items():
        files = sorted((market / folder).resolve().glob("*.jpg"))
        rows = [[file.name.split("_")[0], file.name.split("_")[1][:2], file] for file in files]
        write_table(tables / f"{table}.csv", ["person", "sensor", "video"], [r for r in rows if r[0] != JUNK])


def sightings(rows: list[ClipRow], embedder: Embedder) -> list[Sighting]:
    embeddings = embed_clips(embedder, (row.load() for row in rows))
    return [Sighting(row.sensor, embedding=each) for row, each in zip(rows, embeddings, strict=True)]


def open_set(tables: Path, embedder: Embedder) -> None:
    rng, queries = np.random.default_rng(0), read_clips(tables / "query.csv")
    asked, gallery = sightings(queries, embedder), read_clips(tables / "gallery.csv")
    truth = np.array([row.person for row in queries])
    shuffled, people = [gallery[n] for n in rng.permutation(len(gallery))], np.unique(truth).tolist()
    print("| Enrolled from | People | Strangers named | Worst gallery | Right name | Wrong name |")
    print("|---" * 6 + "|")
    for title, one_camera in (("Any cameras", False), ("One camera", True)):
        enrolled = {}
        for person in people:
            own = [row for row in shuffled if row.person == person]
            own = [row for row in own if row.sensor == own[0].sensor or not one_camera]
            enrolled[person] = sightings(own[:PICTURES], embedder)
        for size, draws in DRAWS.items():
            shares = []
            for _ in range(draws):
                resolver, chosen = Resolver(embedder=embedder), rng.choice(people, size, replace=False)
                for person in chosen.tolist():
                    for sighting in enrolled[person]:
                        resolver.enroll(person, sighting)
                names = np.array([resolver.query(sighting, top=1).person or "" for sighting in asked])
                known, named, right = np.isin(truth, chosen), names != "", names == truth
                shares.append([named[~known].mean(), right[known].mean(), (named & ~right)[known].mean()])
            figures = np.insert(np.mean(shares, axis=0), 1, np.max(shares, axis=0)[0])
            print(f"| {title} | {size} |", *(f"{figure:.1%} |" for figure in figures), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("market", type=Path)
    parser.add_argument("tables", type=Path)
    parser.add_argument("--model")
    arguments = parser.parse_args()
    write_tables(arguments.market, arguments.tables)
    if arguments.model:
        open_set(arguments.tables, load_embedder(arguments.model))


if __name__ == "__main__":
    main()
