"""The whole loop on labelled video: track, harvest the first half, train, and score on the second half.

    python benchmarks/reid_loop.py DATA/video/pets09/two-views.json WORK --teach INPUTS...
        [--track INPUTS...] [--recognise INPUTS...] [--other MODEL]

Each of INPUTS is a folder with a site.toml, and a readings.csv in which person N wears the tag pN.
Whatever WORK already holds is used again. The labels are read only to score.
"""

import argparse
import contextlib
import io
import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import compress
from pathlib import Path

import numpy as np

from crbtrack.cli.main import app
from crbtrack.geometry.boxes import iou, shared_area
from crbtrack.io.clips import crop, read_clips
from crbtrack.io.tables import read_mot, read_table
from crbtrack.io.video import Video
from crbtrack.io.writing import write_table
from crbtrack.opencv import cv2

HANDOVER_S = 3.0  # after someone comes into a camera's view, having been out of it for a second
ON_PERSON = 0.3  # the overlap from which a box is on a labelled person

Key = tuple[str, str, int]
"""A camera, a person and a frame."""


def crbtrack(*arguments: object) -> str:
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        app(list(map(str, arguments)), standalone_mode=False)
    return printed.getvalue()


def wearers(inputs: Path) -> set[str]:
    return set(read_table(inputs / "readings.csv", ["time_s", "tag"]).text("tag"))


class Loop:
    def __init__(self, scene_file: Path, work: Path, other: str | None) -> None:
        scene, self.work = json.loads(scene_file.read_text()), work
        self.fps, self.half = scene["fps"], scene["frames"] // 2
        self.videos = {name: scene_file.parent / one["video"] for name, one in scene["cameras"].items()}
        self.labels = {
            name: read_mot(scene_file.parent / one["labels"]) for name, one in scene["cameras"].items()
        }
        self.boxes = {
            (name, f"p{row[1]:.0f}", int(row[0])): row[2:6]
            for name, rows in self.labels.items()
            for row in rows
        }
        self.harvest, self.model = work / "harvest" / "clips.csv", work / "model"
        self.models: dict[str, list[object]] = {"built-in": [], "trained": ["--model", self.model]}
        self.models |= {"other": ["--model", other]} if other else {}

    def track(self, name: str, inputs: Path, *options: object, readings: Path | None = None) -> Path:
        out = self.work / "-".join([name, *inputs.resolve().parts[-2:]])
        if not (out / "tracks.csv").exists():
            videos = [f"--video={camera}={path}" for camera, path in self.videos.items()]
            given = [inputs / "site.toml", readings or inputs / "readings.csv", "--fps", self.fps, *videos]
            crbtrack("track", *given, "--out", out, *options)
        return out

    def teach(self, inputs: Sequence[Path]) -> None:
        """With only the first half's readings and crops."""
        until_s, first, runs = (self.half - 0.1) / self.fps, self.work / "first-half.csv", []
        self.work.mkdir(parents=True, exist_ok=True)
        for one in inputs:
            header, *lines = (one / "readings.csv").read_text().splitlines(keepends=True)
            first.write_text("".join([header, *(n for n in lines if float(n.split(",")[0]) < until_s)]))
            runs.append(self.track("teach", one, "--smooth", readings=first))
        if not self.harvest.exists():
            crbtrack("reid", "harvest", *runs, "--to", until_s, "--out", self.harvest.parent)
        if not (self.model / "model.safetensors").exists():
            crbtrack("reid", "train", self.harvest, "--out", self.model)
        made = {key: box for run in runs for key, box, _ in self.rows(run)}
        keys = [(c.sensor, c.person, round(c.time_s * self.fps) + 1) for c in read_clips(self.harvest)]
        right = sum(key in self.boxes and iou(made[key], self.boxes[key]) > ON_PERSON for key in keys)
        print(f"Harvested {len(keys)} crops of {len({key[1] for key in keys})} people; {right} are on them.")

    def taught(self) -> set[str]:
        return {clip.person for clip in read_clips(self.harvest)}

    def second_half(self) -> Path:
        """A clips table of labelled people, twice a second, whom the frame and others leave clear."""
        (folder := self.work / "second-half").mkdir(exist_ok=True)
        if not (table := folder / "clips.csv").exists():
            write_table(table, ["person", "sensor", "video"], list(self._crops(folder)))
        return table

    def _crops(self, folder: Path) -> Iterator[tuple[str, str, str]]:
        for camera, path in self.videos.items():
            for number, _, image in Video(path, self.fps):
                if number > self.half and number % round(self.fps / 2) == 0:
                    rows = self.labels[camera][self.labels[camera][:, 0] == number]
                    for id_, box in zip(rows[:, 1], rows[:, 2:6], strict=True):
                        is_whole = min(*box[:2], *(image.shape[1::-1] - box[:2] - box[2:])) > 2
                        if is_whole and shared_area(box, rows[:, 2:6]).sum() < 1.25 * box[2:].prod():
                            cv2.imwrite(
                                str(folder / (name := f"{camera}-{number}-{id_:.0f}.png")), crop(image, box)
                            )
                            yield f"p{id_:.0f}", camera, name

    def naming(self) -> None:
        """Each crop of the second half is matched with those of the second half in the other cameras."""
        rows, taught = read_clips(self.second_half()), self.taught()
        print("\n| Queries | Crops | Model | Rank-1 | mAP |\n|---|---|---|---|---|")
        for title, is_taught in (("People in the harvest", True), ("Other people", False)):
            for name, options in self.models.items():
                scores = []
                for camera in self.videos:
                    asked = [r for r in rows if r.sensor == camera and (r.person in taught) == is_taught]
                    for file, own in (
                        ("query.csv", asked),
                        ("gallery.csv", [r for r in rows if r.sensor != camera]),
                    ):
                        lines = [(r.person, r.sensor, str(r.video.resolve())) for r in own]
                        write_table(self.work / file, ["person", "sensor", "video"], lines)
                    tables = ["--gallery", self.work / "gallery.csv", "--query", self.work / "query.csv"]
                    found = json.loads(crbtrack("reid", "evaluate", *tables, "--json", *options))
                    scores.append((len(asked) - found["skipped"], found["rank1"], found["map"]))
                counts, *figures = np.transpose(scores)
                rank1, mean_ap = np.average(figures, axis=1, weights=counts)
                print(f"| {title} | {counts.sum():.0f} | {name} | {rank1:.2f} | {mean_ap:.2f} |", flush=True)

    def rows(self, run: Path, named_by: str = "tag") -> Iterator[tuple[Key, np.ndarray, bool]]:
        table = read_table(run / "tracks.csv", ["frame", "camera", "tag", "state", *"xywh"])
        keys = zip(
            table.text("camera"), table.text("tag"), table.numbers("frame").astype(int).tolist(), strict=True
        )
        rows = zip(keys, table.numbers(*"xywh"), np.equal(table.text("state"), "tracked"), strict=True)
        return compress(rows, np.equal(table.text("named_by"), named_by)) if "named_by" in table else rows

    def score(self, run: Path, people: set[str], counts: dict[str, Counter[str]]) -> None:
        """On the second half. A row is wrong if it is `tracked` and off its person, or far from any label."""
        made = {key: (box, is_tracked) for key, box, is_tracked in self.rows(run)}
        second, since = round(self.fps), {}
        for camera, person, frame in sorted(key for key in self.boxes if key[1] in people):
            if not any((camera, person, frame - n) in self.boxes for n in range(1, second + 1)):
                since[camera, person] = frame
            box, is_tracked = made.get(key := (camera, person, frame), (np.zeros(4), False))
            is_on = bool(box.any() and iou(box, self.boxes[key]) > 0.5)
            is_handover = frame - since[camera, person] < HANDOVER_S * self.fps
            for part in ["all", "handover"][: 1 + is_handover] if frame > self.half else ():
                counts[part].update(boxes=1, success=int(is_on), named=int(is_on and is_tracked))
        for (camera, person, frame), (box, is_tracked) in made.items():
            if is_tracked and frame > self.half:
                label = self.boxes.get((camera, person, frame))
                is_near = any((camera, person, frame + n) in self.boxes for n in range(-second, second + 1))
                is_wrong = not is_near if label is None else iou(box, label) < 0.1
                counts["all"].update(tracked=1, wrong=int(is_wrong))

    def tracking(self, inputs: Sequence[Path]) -> None:
        print("\n| Model | Success | Named | At handover: success | Named | Wrong |\n" + "|---" * 6 + "|")
        for name, options in self.models.items():
            counts = defaultdict[str, Counter[str]](Counter)
            for one in inputs:
                self.score(self.track(name, one, *options), wearers(one), counts)
            shares = [
                counts[p][k] / counts[p]["boxes"] for p in ("all", "handover") for k in ("success", "named")
            ]
            shares.append(counts["all"]["wrong"] / max(counts["all"]["tracked"], 1))
            print(f"| {name} |", " | ".join(f"{share:.3f}" for share in shares), "|", flush=True)

    def recognising(self, inputs: Sequence[Path]) -> None:
        """With the harvest as the gallery. The figures count the second half's boxes."""
        print("\n| Model | Enrolled, no tag: named | Strangers, no tag: named | Names that are wrong |")
        print("|---" * 4 + "|")
        for name, options in self.models.items():
            if not (gallery := self.work / f"{name}.gallery").exists():
                crbtrack("reid", "enroll", gallery, self.harvest, *options)
            counts = Counter[str]()
            for one in inputs:
                counts += self._recognised(
                    self.track(f"gallery-{name}", one, "--gallery", gallery, *options), wearers(one)
                )
            pairs = ("right", "enrolled"), ("named strangers", "strangers"), ("wrong", "names")
            print(f"| {name} |", " | ".join(f"{counts[a]} of {counts[b]}" for a, b in pairs), "|", flush=True)

    def _recognised(self, run: Path, tagged: set[str]) -> Counter[str]:
        taught = self.taught()
        untagged = [p for _, p, frame in self.boxes if frame > self.half and p not in tagged]
        counts = Counter("enrolled" if person in taught else "strangers" for person in untagged)
        for (camera, name, frame), box, _ in self.rows(run, "looks"):
            if frame > self.half:
                labels = self.labels[camera][self.labels[camera][:, 0] == frame]
                on = {f"p{id_:.0f}" for id_ in labels[iou(box, labels[:, 2:6]) > ON_PERSON, 1]}
                counts.update(["names", "right" if name in on else "wrong"])
                counts["named strangers"] += name not in on and bool(on - taught - tagged)
        return counts


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scene", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--teach", type=Path, nargs="+", help="runs to harvest from")
    parser.add_argument("--track", type=Path, nargs="+", help="runs to score each model in")
    parser.add_argument("--recognise", type=Path, nargs="+", help="runs to score a gallery in")
    parser.add_argument("--other", metavar="MODEL", help="a model that has never seen these people")
    given = parser.parse_args()
    loop = Loop(given.scene, given.work, given.other)
    if given.teach:
        loop.teach(given.teach)
        loop.naming()
    if given.track:
        loop.tracking(given.track)
    if given.recognise:
        loop.recognising(given.recognise)
