"""Accuracy against detector time, on whole frames and steered by radio. Real video, simulated radio.

python benchmarks/detector.py DATA [--pairs 10] [--seed 1] [--picture FILE.png]

It takes about 40 s of one core for each pair in each scene, and 5 GB for the decoded frames.
"""

import argparse
import json
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely
from matplotlib.figure import Figure
from scipy.ndimage import uniform_filter1d

from crbtrack import Camera, Site, SiteTracker, Video
from crbtrack.evaluation.track_rows import tracks_of
from crbtrack.evaluation.tracking import SUCCESS_IOU, TrackScores, score_tracks
from crbtrack.geometry.boxes import iou
from crbtrack.inference.pixels import resized
from crbtrack.io.tables import read_mot
from crbtrack.opencv import cv2
from crbtrack.perception.detectors import load_detector
from crbtrack.perception.steering import RATE_HZ
from crbtrack.radio.anchors import Anchor
from crbtrack.running.steps import Step
from crbtrack.simulation.readings import simulate_readings
from crbtrack.simulation.walks import Walk

MODEL = "facebook/detr-resnet-50"
WHOLE_PX = {"street": (853, 480), "station": (900, 504)}  # as a user would: 1080p shrunk, and the clip's own
WHOLE_HZ = (1.25, 2.5, 5.0)  # each divides the last, so one pass of the detector serves them all
STEERED_HZ = (RATE_HZ / 2, RATE_HZ, 2 * RATE_HZ)
GRID, ANCHOR_HEIGHT_M, SIGMA_DB, RSS_AT_1M_DBM, EXPONENT = (8, 4), 2.5, 3.0, -50.0, 3.0  # the paper's radio
SMOOTHING_S = 0.7  # labelled feet jitter more than people do
IN_VIEW = 0.5  # of the clip, at least, for a wearer: an empty scene would cost the steered detector nothing
SURE = 0.9  # the score of the boxes that are compared with the stored ones


class Timed:
    """A detector that counts its CPU time."""

    def __init__(self, detector):
        self._detector, self.input_px, self.cpu_s = detector, detector.input_px, 0.0

    def __call__(self, image):
        started = time.process_time()
        rows = self._detector(image)
        self.cpu_s += time.process_time() - started
        return rows


class Result(NamedTuple):
    scores: TrackScores
    load: float
    """The detector's CPU seconds for a second of video."""


class Scene:
    def __init__(self, folder):
        spec = json.loads((folder / "scene.json").read_text())
        [(self.camera, keys)] = spec["cameras"].items()
        self.name, self.fps = folder.name, spec["fps"]
        self.site = site_of(spec["area"], {self.camera: Camera(**keys["calibration"])})
        self.frames = list(Video(folder / keys["video"], self.fps))
        self.seconds = len(self.frames) / self.fps
        self.labels = np.loadtxt(folder / keys["labels"], delimiter=",")
        self.stored = read_mot(folder / keys["detections"])

    def pairs(self, count, rng):
        """Drawn so that nobody wears a tag again before everyone has."""
        people, frames = np.unique(self.labels[:, 1].astype(int), return_counts=True)
        people = people[frames > IN_VIEW * len(self.frames)]
        rounds = [rng.permutation(people)[: len(people) // 2 * 2] for _ in range(count)]
        return np.reshape(rounds, (-1, 2))[:count].tolist()

    def walk(self, person):
        rows = self.labels[self.labels[:, 1] == person]
        rows, window = rows[np.argsort(rows[:, 0])], int(SMOOTHING_S * self.fps) | 1
        return Walk((rows[:, 0] - 1) / self.fps, uniform_filter1d(rows[:, 7:9], window, 0, mode="nearest"))

    def readings(self, pair, rng):
        walks = {f"p{person}": self.walk(person) for person in pair}
        return simulate_readings(self.site, walks, self.fps, in_step=True, seed=rng)

    def detect_whole(self, detector):
        """By frame number, at the highest rate: the boxes, and the CPU seconds that they took."""
        size_px, found = WHOLE_PX[self.name], {}
        scale = np.divide(self.site.camera(self.camera).size_px, size_px)
        detector(resized(self.frames[0].image, size_px))  # the first call at a size is slow
        for frame in self.frames[:: round(self.fps / WHOLE_HZ[-1])]:
            timed = Timed(detector)
            found[frame.number] = timed(resized(frame.image, size_px)) * [*scale, *scale, 1], timed.cpu_s
        return found

    def track(self, readings, boxes=None, **options):
        tracker, steps = SiteTracker(self.site, **options), []
        tracker.hear(readings)
        for frame in self.frames:
            given = {self.camera: boxes[frame.number]} if boxes and frame.number in boxes else None
            tracks = tracker.update({self.camera: frame.image}, frame.time_s, given)
            steps.append(Step(frame.time_s, {self.camera: frame}, tracks, []))
        wearers = {tag: [int(tag[1:])] for tag in readings.tags}
        return score_tracks({"run": tracks_of(steps)}, {self.camera: self.labels[:, :7]}, wearers)["run"]

    def whole(self, readings, found, rate_hz):
        numbers = list(found)[:: round(WHOLE_HZ[-1] / rate_hz)]
        scores = self.track(readings, {number: found[number][0] for number in numbers})
        return Result(scores, sum(found[number][1] for number in numbers) / self.seconds)

    def steered(self, readings, detector, rate_hz):
        timed = Timed(detector)
        scores = self.track(readings, detector=timed, detector_options={"rate_hz": rate_hz})
        return Result(scores, timed.cpu_s / self.seconds)


def site_of(area, cameras):
    counts = GRID if area[2] - area[0] >= area[3] - area[1] else GRID[::-1]
    xs, ys = map(np.linspace, area[:2], area[2:], counts)
    places = [(x, y, ANCHOR_HEIGHT_M) for x in xs.tolist() for y in ys.tolist()]
    anchors = [Anchor(f"a{n}", at, "rss", SIGMA_DB, RSS_AT_1M_DBM, EXPONENT) for n, at in enumerate(places)]
    return Site(shapely.box(*area), tuple(anchors), cameras)


def agreement(scene, found):
    """How many of the sure boxes that come with the scene were found here too, in the frames of both."""
    stored = scene.stored[np.isin(scene.stored[:, 0], list(found)) & (scene.stored[:, 6] > SURE)]
    overlaps = np.array([iou(row[2:6], found[row[0]][0][:, :4]).max(initial=0) for row in stored])
    return (
        f"{scene.name}: whole frames at {WHOLE_PX[scene.name]} px give {np.mean(overlaps > SUCCESS_IOU):.1%} "
        f"of {len(stored)} stored boxes that score over {SURE}, at a median IoU of {np.median(overlaps):.2f}."
    )


def measure(scene, detector, found, count, seed):
    """By method and rate, a result for each pair. All methods hear the same readings."""
    results = {}
    for index, pair in enumerate(scene.pairs(count, np.random.default_rng(seed))):
        readings = scene.readings(pair, np.random.default_rng([seed, 1 + index]))
        own = {
            ("radio alone", 0): Result(scene.track(readings, mode="radio"), 0.0),
            ("no detector", 0): Result(scene.track(readings), 0.0),
            **{("whole frame", hz): scene.whole(readings, found, hz) for hz in WHOLE_HZ},
            **{("steered", hz): scene.steered(readings, detector, hz) for hz in STEERED_HZ},
        }
        for point, result in own.items():
            results.setdefault(point, []).append(result)
    return results


def figures(results):
    """For each point. Differences from the dearest whole-frame point are taken pair by pair."""

    def successes(runs):
        return np.array([run.scores.summary()["success"] for run in runs])

    reference, points = results["whole frame", WHOLE_HZ[-1]], {}
    for point, runs in results.items():
        each, load = successes(runs), np.mean([run.load for run in runs])
        points[point] = TrackScores.pooled([run.scores for run in runs]).summary() | {
            "least": each.min(),
            "most": each.max(),
            "error": np.std(each - successes(reference), ddof=1) / np.sqrt(len(runs)),
            "load": load,
            "share": load / reference[0].load,
        }
    return points


def print_table(scenes):
    print(
        f"| Scene | Method | Success (range of pairs) | Against whole frame at {WHOLE_HZ[-1]:g} Hz (± s.e.) "
        "| Tracked | Wrong | Detector CPU s per s | Share of time |\n" + "|---" * 8 + "|"
    )
    for name, points in scenes.items():
        reference = points["whole frame", WHOLE_HZ[-1]]
        for (method, hz), at in points.items():
            gain = f"{at['success'] - reference['success']:+.3f} ± {at['error']:.3f}"
            print(
                f"| {name} | {method}{f', {hz:g} Hz' if hz else ''} "
                f"| {at['success']:.3f} ({at['least']:.2f}-{at['most']:.2f}) "
                f"| {'' if at is reference else gain} | {at['tracked']:.2f} | {at['wrong']:.3f} "
                f"| {at['load']:.2f} | {at['share']:.0%} |"
            )


def draw(scenes, path):
    figure = Figure((9, 4), layout="constrained")
    for axes, (name, points) in zip(figure.subplots(1, len(scenes)), scenes.items(), strict=True):
        for method, marker, lift_pt in (("whole frame", "s", -12), ("steered", "o", 6)):
            curve = {0: points["no detector", 0]} | {hz: at for (m, hz), at in points.items() if m == method}
            load, success, error = (
                [at[key] for at in curve.values()] for key in ("load", "success", "error")
            )
            colour = axes.errorbar(load, success, error, marker=marker, elinewidth=0.6, label=method)[
                0
            ].get_c()
            for hz, *place in list(zip(curve, load, success, strict=True))[1:]:
                axes.annotate(
                    f"{hz:g}", place, (4, lift_pt), textcoords="offset points", color=colour, size=8
                )
        axes.plot(0, points["no detector", 0]["success"], "kD", zorder=3, label="no detector")
        axes.axhline(points["radio alone", 0]["success"], color="grey", linestyle="--", label="radio alone")
        quarter = points["whole frame", WHOLE_HZ[-1]]["load"] / 4
        axes.axvline(quarter, color="grey", linestyle=":", label=f"a quarter of {WHOLE_HZ[-1]:g} Hz's time")
        axes.set(title=name, xlabel="Detector CPU seconds per second of video", ylabel="Success (IoU > 0.5)")
        axes.margins(0.1)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
    figure.suptitle(
        f"Two wearers, simulated radio, {MODEL} on one thread. Numbers are rates in Hz.\n"
        f"Bars are standard errors of the difference from whole frames at {WHOLE_HZ[-1]:g} Hz.",
        size=9,
    )
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--pairs", type=int, default=10, help="of wearers in each scene; 2 or more")
    parser.add_argument("--seed", type=int, default=1, help="of the pairs and the radio; 0 was used to tune")
    parser.add_argument("--picture", type=Path, help="where to write the curve")
    options = parser.parse_args()
    if options.pairs < 2:
        parser.error("a spread needs 2 pairs or more")
    cv2.setNumThreads(1)
    detector, scenes = load_detector(MODEL, threads=1), {}
    for name in WHOLE_PX:
        scene = Scene(options.data / "video" / name)
        found = scene.detect_whole(detector)
        print(agreement(scene, found), end="\n\n", flush=True)
        scenes[name] = figures(measure(scene, detector, found, options.pairs, options.seed))
    print_table(scenes)
    if options.picture:
        draw(scenes, options.picture)


if __name__ == "__main__":
    main()
