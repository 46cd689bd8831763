"""Fit the planner's presets to the calibration walks of real recordings.

Usage: python benchmarks/presets.py DATA/radio
"""

import sys
from pathlib import Path

import numpy as np

from crbtrack.io.readings_file import read_readings, read_truth
from crbtrack.io.site_file import load_site

SETS = {"ble": ("ble-hall", "ble-flat"), "ftm": ("ftm-office",), "uwb": ("uwb-maze",)}
SAME_FIX_S = 1.5  # readings this close in time would be averaged
PAIRS = 200_000


def walks(folder, site):
    """Each walk's readings with the tag's true place, and that place at each second that has a reading."""
    for path in sorted(folder.glob("calibration/*.readings.csv")):
        readings, truth = (
            read_readings(path, site),
            read_truth(str(path).replace("readings.csv", "truth.csv")),
        )
        readings = readings[np.isfinite(truth.at(readings.time_s)[:, 0])]
        seconds = truth.at(np.unique(np.floor(readings.time_s)) + 0.5)
        yield readings, truth.at(readings.time_s), seconds[np.isfinite(seconds[:, 0])]


def fit_set(folder):
    site = load_site(folder / "site.toml")
    places = np.array([anchor.position_m for anchor in site.anchors]) - (0, 0, site.tag_height_m)
    readings, xy, seconds = zip(*walks(folder, site), strict=True)
    time_s = np.concatenate([part.time_s + 1e6 * walk for walk, part in enumerate(readings)])
    anchor, value = (np.concatenate([getattr(part, key) for part in readings]) for key in ("anchor", "value"))
    xy, seconds = np.vstack(xy), np.vstack(seconds)
    distance = np.hypot(np.linalg.norm(xy - places[anchor, :2], axis=1), places[anchor, 2])
    # Each anchor gets its own offset, as calibration would give it.
    offsets, found = np.eye(len(places))[anchor], {}
    if site.anchors[0].kind == "rss":
        design = np.column_stack([offsets, -10 * np.log10(distance)])
        fitted = np.linalg.lstsq(design, value)[0]
        errors = value - design @ fitted
        found = {"rss_at_1m_dbm": fitted[:-1].mean(), "path_loss_exponent": fitted[-1]}
    else:
        errors = value - distance - offsets @ np.linalg.lstsq(offsets, value - distance)[0]
    offered = np.hypot(np.linalg.norm(seconds[:, None] - places[:, :2], axis=-1), places[:, 2]).ravel()
    return found | correlation(time_s, xy, anchor, errors) | hearing(distance, offered)


def correlation(time_s, xy, anchor, errors):
    order = np.lexsort((time_s, anchor))
    time_s, xy, anchor, z = time_s[order], xy[order], anchor[order], errors[order] / errors.std()
    close = [
        (z[:-lag] - z[lag:])[
            (np.abs(time_s[lag:] - time_s[:-lag]) < SAME_FIX_S) & (anchor[lag:] == anchor[:-lag])
        ]
        for lag in range(1, 8)
    ]
    share = 1 - (np.concatenate(close) ** 2).mean() / 2
    one, other = np.random.default_rng(0).integers(len(z), size=(2, PAIRS * (anchor.max() + 1)))
    one, other = (rows[(anchor[one] == anchor[other]) & (one != other)] for rows in (one, other))
    apart, product = np.linalg.norm(xy[one] - xy[other], axis=1), z[one] * z[other]
    lengths = np.geomspace(0.05, 30, 80)
    misfit = [((product - share * np.exp(-apart / length)) ** 2).mean() for length in lengths]
    return {"sigma": errors.std(), "persistent_share": share, "correlation_m": lengths[np.argmin(misfit)]}


def hearing(heard_m, offered_m):
    """The rate near an anchor, and the distance at which it has halved, if the walks go that far."""
    edges = np.quantile(offered_m, np.linspace(0, 1, 11))
    rates, middles = (
        np.histogram(heard_m, edges)[0] / np.histogram(offered_m, edges)[0],
        edges[1:] - np.diff(edges) / 2,
    )
    near_hz, range_m = rates[:3].mean(), np.nan
    if rates[-1] < near_hz / 2:
        range_m = np.interp(-near_hz / 2, -np.minimum.accumulate(rates), middles)
    return {"rate_hz": near_hz, "range_m": range_m, "measured_to_m": np.quantile(heard_m, 0.99)}


def fit(data, name):
    """The mean over the preset's recordings, but the furthest distance of any."""
    fits = [fit_set(Path(data, folder)) for folder in SETS[name]]
    pooled = {
        key: (max if key == "measured_to_m" else np.mean)([each[key] for each in fits]) for key in fits[0]
    }
    return {key: float(f"{value:.3g}") for key, value in pooled.items() if np.isfinite(value)}


if __name__ == "__main__":
    for preset in SETS:
        print(preset, fit(sys.argv[1], preset))
