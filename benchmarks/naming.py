"""The planned time to name a wearer, beside that measured on real walks with simulated radio.

    python benchmarks/naming.py SCRIPT SCENE KEPT SEEDS RADIO...

SCRIPT is the scoring script `tracking.py`, and SCENE a scene file of its. It is run for each seed with
`--no-starts --see tracks`, unless the folder KEPT has that run already.

A visit is a wearer's labelled boxes with no gap of over a second. Its wait lasts from its first box to the
first `tracked` row of its tag on its own box, or else is cut short at its last. The figure is the median by
Kaplan and Meier's estimator, over all seeds. The planner is given the site file, the options below, the frame
rate and the mean number of people in view, and nothing else of the scene. It times only people who walk
into view, so the last column leaves out those who are there in the first frame.
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np

from crbtrack.geometry.boxes import iou
from crbtrack.io.tables import read_table
from crbtrack.planning.naming import Wait, Waits

ARRIVALS, STAY_S = 180, 30
RADIOS = {  # the others are ideal, and read at every frame
    "ble": "--tags beacon --rate-hz 2 --loss 0.2",
    "badge": "--tags badge --rate-hz 1 --loss 0.2",
    "uwb": "--rate-hz 5 --loss 0.05",
}


def waits_of(labels, people, tracks_csv, fps):
    table = read_table(tracks_csv, ["tag", "state"])
    tags, is_tracked = np.array(table.text("tag")), np.array(table.text("state")) == "tracked"
    frames, boxes = table.numbers("frame"), np.column_stack([table.numbers(side) for side in "xywh"])
    for person in people:
        rows = labels[labels[:, 1] == person]
        rows, own = rows[np.argsort(rows[:, 0])], is_tracked & (tags == f"p{person:.0f}")
        given = dict(zip(frames[own], boxes[own], strict=True))
        for visit in np.split(rows, np.flatnonzero(np.diff(rows[:, 0]) > fps) + 1):
            named = [row[0] for row in visit if row[0] in given and iou(given[row[0]], row[2:6]) > 0.5]
            wait_s = ((named[0] if named else visit[-1, 0]) - visit[0, 0]) / fps
            yield Wait(wait_s, bool(named)), visit[0, 0] > 1


def measured(script, scene, kept, seeds, radio, labels, fps):
    """Each seed's waits, and whether each began after frame 1. Two runs share out the people as wearers."""
    people = np.unique(labels[:, 1])
    for seed in range(seeds):
        runs = [kept / f"{seed}/{radio}-{half}/out/tracks.csv" for half in (0, 1)]
        if not all(map(Path.exists, runs)):
            options = ["--scene", scene, "--seed", str(seed), "--keep", kept / str(seed)]
            command = [sys.executable, script, radio, "--no-starts", "--see", "tracks", *options]
            subprocess.run(command, check=True, capture_output=True)
        yield [wait for half in (0, 1) for wait in waits_of(labels, people[half::2], runs[half], fps)]


def planned(site, radio, people, fps):
    options = RADIOS.get(radio, f"--tags ideal --rate-hz {fps}")
    options += f" --people {people} --fps {fps} --arrivals {ARRIVALS} --trials 100 --json"
    done = subprocess.run(["crbtrack", "plan", site, *options.split()], check=True, capture_output=True)
    return {key: np.inf if value is None else value for key, value in json.loads(done.stdout)[0].items()}


def main(script, scene, kept, seeds, *radios):
    spec, kept = json.loads(Path(scene).read_text()), Path(kept)
    [camera], fps = spec["cameras"].values(), spec["fps"]
    labels = np.loadtxt(Path(scene).parent / camera["labels"], delimiter=",")
    people = round(len(labels) / spec["frames"])
    print(f"{people} people in view")
    print("| Radio | Measured (s) | Planned (s) | Off by | Named within 30 s | Arrivals only (s) |")
    print("|---" * 6 + "|")
    for radio in radios:
        by_seed = list(measured(script, scene, kept, int(seeds), radio, labels, fps))

        def pooled(numbers, by_seed=by_seed):
            return Waits.of([wait for number in numbers for wait, _ in by_seed[number]], STAY_S)

        real, plan = pooled(range(int(seeds))), planned(kept / f"0/{radio}-0/site.toml", radio, people, fps)
        draws = np.random.default_rng(0).integers(int(seeds), size=(200, int(seeds)))
        low, high = np.quantile([pooled(draw).median_s for draw in draws], (0.025, 0.975), method="nearest")
        arrivals = Waits.of([wait for own in by_seed for wait, is_arrival in own if is_arrival], STAY_S)
        print(
            f"| {radio} | {real.median_s:.2f} ({low:.2f} to {high:.2f}) "
            f"| {plan['naming_s']:.2f} ({plan['naming_low_s']:.2f} to {plan['naming_high_s']:.2f}) "
            f"| {plan['naming_s'] / max(real.median_s, 1e-9) - 1:+.0%} "
            f"| {real.ever_share:.0%}, planned {plan['ever_named_share']:.0%} "
            f"| {arrivals.median_s:.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
