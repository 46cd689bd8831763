"""The time that the descriptors and a query take, on one core, with made-up data.

python benchmarks/reid.py
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from crbtrack.io.csi import Csi
from crbtrack.reid import appearance, channel
from crbtrack.reid.embedding import CSI, VIDEO, unit
from crbtrack.reid.gallery import Gallery, Kind
from crbtrack.reid.index import ENTRY, EmbeddingIndex
from crbtrack.reid.resolver import Resolver
from crbtrack.reid.sighting import Sighting
from crbtrack.reid.storage import load_gallery, save_gallery

PER_PERSON = 10
rng = np.random.default_rng(0)


def median_ms(work: Callable[[], object], repeats: int = 30) -> float:
    times_s = []
    for _ in range(repeats):
        start_s = time.process_time()
        work()
        times_s.append(time.process_time() - start_s)
    return 1000 * float(np.median(times_s))


def near(centres: np.ndarray) -> np.ndarray:
    return unit(centres + 0.3 * unit(rng.random(centres.shape, np.float32) - 0.5))


def report(entries: int, kind: Kind, size: int) -> None:
    gallery, centres = Gallery(), unit(rng.random((entries // PER_PERSON, size), np.float32) ** 6)
    resolver, rows = Resolver(gallery), np.zeros(entries, ENTRY)
    for number in range(len(centres)):
        gallery.add_person(str(number))
    rows["person"], rows["trusted"] = np.tile(np.arange(len(centres)), PER_PERSON), True
    vectors = np.vstack([near(centres).astype(np.float16) for _ in range(PER_PERSON)])
    gallery.sensors, gallery.indexes[kind] = ["a"], EmbeddingIndex(vectors, rows, [""] * entries)
    probes = [Sighting("a", 1.0, embedding={kind.modality: vector}) for vector in near(centres[-50:])]
    with tempfile.TemporaryDirectory() as folder:
        save_gallery(gallery, Path(folder) / "gallery")
        first_ms = median_ms(lambda: Resolver(load_gallery(Path(folder) / "gallery")).query(probes[0]), 1)
    found = np.mean(
        [resolver.query(p).matches[0].person == str(len(centres) - 50 + n) for n, p in enumerate(probes)]
    )
    query_ms = median_ms(lambda: resolver.query(probes[0]))
    title = f"Query, {entries:,} {kind.modality} entries"
    row(title, f"{query_ms:.1f}", f"{first_ms:.0f}", f"{found:.0%}")


def row(*cells: str) -> None:
    print(f"| {' | '.join([*cells, '', ''][:4])} |")


def main() -> None:
    frame = rng.integers(0, 256, (1080, 1920, 3), np.uint8)
    csi = Csi(rng.normal(size=(100, 1, 52)) + 5j, np.arange(100) / 100)
    row("Work", "ms", "Load and first query, ms", "Right person first")
    row(*["---"] * 4)
    row("Describe a box", f"{median_ms(lambda: appearance.describe(frame, (500, 300, 80, 220)), 500):.2f}")
    row("Describe 100 CSI packets", f"{median_ms(lambda: channel.describe_csi(csi)):.2f}")
    report(1000, Kind(VIDEO), appearance.SIZE)
    report(100_000, Kind(VIDEO), appearance.SIZE)
    report(100_000, Kind(CSI, "a"), channel.SIZE)


if __name__ == "__main__":
    main()
