"""How long readings take to load, and how much memory, beside NumPy's own reader. The readings are random.

Usage: python benchmarks/tables.py [--readings 5000000] [--against OTHER_CHECKOUT]
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from crbtrack.radio.anchors import Anchor
from crbtrack.site import Site

ANCHORS, TAGS, BLOCK = 32, 10, 3200
SITE = Site(anchors=tuple(Anchor(f"a{n:02}", (n, 0.0, 2.5), "rss") for n in range(ANCHORS)))
HEADER = "time_s,tag,anchor,value\n"


def long_rows(rng: np.random.Generator, stamp: str = "@.{:06}", row: str = "{},tag{},a{:02},{:.2f}\n") -> str:
    """One second's rows, with @ where the second goes."""
    columns = (
        map(stamp.format, np.sort(rng.choice(10**6, BLOCK, replace=False))),
        rng.integers(TAGS, size=BLOCK),
        rng.integers(ANCHORS, size=BLOCK),
        rng.normal(-70, 8, BLOCK),
    )
    return "".join(map(row.format, *columns))


def write(path: Path, form: str, readings: int) -> None:
    rng, header, seconds = np.random.default_rng(0), HEADER, np.arange(-(-readings // BLOCK))
    rows, stamps = long_rows(rng), seconds.astype(str)
    if form == "semicolons and decimal commas":
        header, rows = header.replace(",", ";"), rows.replace(",", ";").replace(".", ",")
    elif form == "quoted ids":
        rows = long_rows(rng, row='{},"tag{}","a{:02}",{:.2f}\n')
    elif form == "ISO 8601 times":
        rows, stamps = (
            long_rows(rng, "@.{:06}Z"),
            (np.datetime64("2025-03-01T12:00:00") + seconds).astype(str),
        )
    elif form == "local dates":
        stamps = (np.datetime64("2025-03-01T12:00:00") + seconds).astype(str)
    elif form == "a comma at each row's end":
        rows = rows.replace("\n", ",\n")
    elif form == "a column per anchor":
        header = ",".join(["time_s", "tag", *SITE.channels]) + "\n"
        values = rng.normal(-70, 8, (BLOCK // ANCHORS, ANCHORS)).round(2).astype(str)
        rows = "".join(f"@.{n:02},tag{n % TAGS},{','.join(row)}\n" for n, row in enumerate(values))
    parts = [rows]
    if form == "sorted by tag":
        parts = ["".join(r for r in rows.splitlines(True) if f",tag{n}," in r) for n in range(TAGS)]
    with path.open("w") as file:
        file.write(header)
        for part in parts:
            file.writelines(part.replace("@", stamp) for stamp in stamps)


def measure(path: str, reader: str) -> None:
    """Run in a process of its own, so that its imports and its peak memory count."""
    started = time.process_time()
    if reader == "crbtrack":
        from crbtrack.io.readings_file import read_readings

        count = len(read_readings(path, SITE))
    else:
        count = len(np.loadtxt(path, "f8,S8,S8,f8", delimiter=",", skiprows=1))
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    print(f"{count:,} | {time.process_time() - started:.2f} | {peak_mb:.0f} |")


def median_run(path: Path, reader: str, settings: dict[str, str]) -> str:
    command = [sys.executable, __file__, "--measure", str(path), reader]
    rows = [subprocess.check_output(command, env=os.environ | settings, text=True).strip() for _ in range(3)]
    return sorted(rows, key=lambda row: float(row.split("|")[1]))[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--readings", type=int, default=5_000_000)
    parser.add_argument("--against", help="also time the crbtrack in this folder, on the same files")
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        return measure(*options.measure)
    forms = ["plain", "semicolons and decimal commas", "quoted ids", "ISO 8601 times", "a column per anchor"]
    forms += ["local dates", "a comma at each row's end", "sorted by tag"]
    print("| File | Reader | Readings | CPU seconds | Peak MB |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "readings.csv"
        for form, readings in [("plain", 75_000), *((form, options.readings) for form in forms)]:
            write(path, form, readings)
            runs = {"crbtrack": ("crbtrack", {})}
            if options.against:
                runs[options.against] = ("crbtrack", {"PYTHONPATH": options.against})
            if form == "plain":
                runs["numpy.loadtxt"] = ("numpy.loadtxt", {})
            for name, (reader, settings) in runs.items():
                print(f"| {form} | {name} | {median_run(path, reader, settings)}", flush=True)
    return None


if __name__ == "__main__":
    main()
