"""The planner's speed and memory, on one thread.

With `gains`, what placement gains over a grid. With `seeds`, how the simulated answers differ between seeds.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import resource
import sys
import time
from dataclasses import replace
from pathlib import Path

from crbtrack import planning
from crbtrack.errors import InputError
from crbtrack.io.site_file import load_site
from crbtrack.planning.links import Links, floor_points

ROOM = planning.room(29, 25, "paper")
GRID = planning.on_grid(ROOM, 32)
L_FLOOR = load_site(Path(__file__).parents[1] / "examples" / "sites" / "l_floor.toml")
FINE = floor_points(L_FLOOR.area, 50_000)  # not the points that the search saw


def timed(name, work):
    started = time.process_time()
    result = work()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    print(f"| {name} | {time.process_time() - started:.2f} | {peak:.0f} |", flush=True)
    return result


def refused():
    try:
        planning.bound_map(GRID, 1e-6)
    except InputError:
        return
    sys.exit("the absurd grid was not refused")


def speeds():
    print("| Work | Seconds | The process's peak so far (MB) |\n|---|---|---|")
    timed("Refusing a map of 1 µm cells", refused)
    timed("A map of a million points, 32 anchors", lambda: planning.bound_map(GRID, (29 * 25 / 1e6) ** 0.5))
    timed(
        "A sweep of 5 σ by 4 counts, 4,000 trials each",
        lambda: list(planning.sweep(ROOM, (3, 5, 7, 9, 11), (8, 16, 32, 64))),
    )
    timed("Loading the compiled code for walls", lambda: planning.on_grid(L_FLOOR, 4))
    timed(
        "A sweep of 2 σ by 3 counts among walls", lambda: list(planning.sweep(L_FLOOR, (3, 5), (8, 16, 32)))
    )
    for goal in ("mean", "worst"):
        timed(
            f"Placing 32 anchors among walls, {goal}", lambda g=goal: planning.place_anchors(L_FLOOR, 32, g)
        )
    room = planning.room(20, 12, "ble")
    eight = planning.on_grid(room, 8)
    timed(
        "Loading the filter and the tracker",
        lambda: planning.naming(eight, planning.Crowd(stay_s=2, arrivals=1)),
    )
    timed("The filter's error, 8 anchors", lambda: planning.located(eight))
    timed("The time to name a wearer, 8 anchors", lambda: planning.naming(eight))
    timed("The plan for `--room 20x12 --preset ble`", lambda: planning.make_plan(room, planning.Question()))
    question = planning.Question(target=planning.Target(2.0))
    timed("The same with `--target 2`", lambda: planning.make_plan(room, question))


def seeds():
    room = planning.room(20, 12, "ble")
    eight = planning.on_grid(room, 8)
    print(
        "| Seed | Half are named within (s) | Filter's RMSE (m) | Fewest anchors for 2 m |\n|---|---|---|---|"
    )
    for seed in range(5):
        trials = planning.Trials(seed=seed)
        waits, found = planning.naming(eight, seed=seed).waits, planning.located(eight, trials=trials)
        fewest = planning.fewest_anchors(room, planning.Target(2.0), trials=trials)
        print(
            f"| {seed} | {waits.median_s:.1f} ({waits.low_s:.1f} to {waits.high_s:.1f}) "
            f"| {found.rmse_m:.2f} ± {found.standard_error_m:.2f} | {fewest.value} |",
            flush=True,
        )


def gains():
    print("| Radio | Anchors | Grid's worst bound (m) | Placed (m) | Lower by |\n|---|---|---|---|---|")
    uwb = replace(L_FLOOR, default_anchor=replace(planning.PRESETS["uwb"].anchor, range_m=30.0))
    for name, site in (("The file's RSS", L_FLOOR), ("UWB preset", uwb)):
        for count in (12, 16, 32):
            layouts = (
                planning.on_grid(site, count, goal="worst"),
                planning.place_anchors(site, count, "worst"),
            )
            grid, placed = (Links(layout).spread(FINE).worst_m for layout in layouts)
            print(f"| {name} | {count} | {grid:.3g} | {placed:.3g} | {1 - placed / grid:.0%} |", flush=True)


{"": speeds, "gains": gains, "seeds": seeds}["".join(sys.argv[1:])]()
