"""`crbtrack reid harvest`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from crbtrack.geometry.boxes import shared_area
from crbtrack.harvesting import rows
from crbtrack.io.clips import read_clips
from crbtrack.io.csi import Csi, write_npz
from reid.made_up import OUTFITS, channel
from reid_tags.conftest import FPS, TAGS


def harvested(folder="run/harvest"):
    return read_clips(f"{folder}/clips.csv")


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_crops_show_their_wearer_whole_alone_and_once(cli, hall):
    assert cli("reid", "harvest", "run").status == 0
    clips = harvested()
    assert {clip.video.parent for clip in clips} == {Path("run/harvest")}
    walker, sitter = ([clip for clip in clips if clip.person == tag] for tag in TAGS)
    assert len(walker) > 12 and len(sitter) == 1 and len(clips) == len(walker) + 1
    for clip in clips:
        person, boxes, (image,) = TAGS.index(clip.person), hall[round(clip.time_s * FPS)], clip.load().frames
        assert np.abs(image[len(image) // 4, image.shape[1] // 2] - np.array(OUTFITS[person][0])).max() < 25
        assert shared_area(boxes[person], boxes[2]) < 0.05 * boxes[person, 2:].prod()
        assert boxes[person, 0] + boxes[person, 2] < 640
    assert cli("reid", "enroll", "staff", "run/harvest/clips.csv").status == 0
    assert {
        (one["person"], one["tag"]) for one in json.loads(cli("reid", "people", "staff", "--json").out)
    } == {(tag, tag) for tag in TAGS}


def test_a_doubted_box_and_those_beside_it_are_left_out(cli, hall):
    lines = [line.split(",") for line in Path("run/tracks.csv").read_text().splitlines()]
    for cells in lines[1:]:
        cells[9] = "0.8" if cells[0] == "51" else cells[9]
    Path("run/tracks.csv").write_text("".join(",".join(cells) + "\n" for cells in lines))
    assert cli("reid", "harvest", "run").status == 0
    assert 0.7 < min(abs(clip.time_s - 10) for clip in harvested()) < 1.5


def test_pieces_and_blocks_change_nothing(cli, hall, monkeypatch):
    assert cli("reid", "harvest", "run", "--out", "whole").status == 0
    piece = shutil.copytree("run", "run/piece-1-20270101T000000Z")
    for name in ("tracks.csv", ".tracks-others.csv"):
        header, *lines = Path("run", name).read_text().splitlines(keepends=True)
        for folder, is_early in ((piece, True), ("run", False)):
            own = [line for line in lines if (int(line.split(",")[0]) < 28) == is_early]
            Path(folder, name).write_text("".join([header, *own]))
    monkeypatch.setattr(rows, "BLOCK_BYTES", 500)
    assert cli("reid", "harvest", "run", "--out", "cut").status == 0
    assert contents("cut") == contents("whole")


def test_another_harvest_replaces_only_its_own_files(cli, hall):
    assert cli("reid", "harvest", "run").status == 0
    Path("run/harvest/mine.jpg").write_text("mine")
    assert cli("reid", "harvest", "run", "--most", 3, "--from", 7).status == 0
    clips = harvested()
    assert len(clips) == 4 and min(clip.time_s for clip in clips) > 7
    assert {path.name for path in Path("run/harvest").glob("*.jpg")} == {
        "mine.jpg",
        *(c.video.name for c in clips),
    }
    with Path("run/harvest/clips.csv").open("a") as table:
        table.write("me,door,mine.jpg,,,\n")
    before = contents("run/harvest")
    assert "has been changed since" in cli("reid", "harvest", "run").err and contents("run/harvest") == before


def test_csi_goes_to_the_one_wearer_by_the_router(cli, hall):
    write_npz("long.npz", Csi(channel(0, packets=300).values, 500 + np.arange(300) / 20))
    places = {"right": "5,6", "left": "-8,8", "middle": "0.5,5.5", "between": "-4,6.5"}
    lines = [f"{router},long.npz,0,{xy}\n" for router, xy in places.items()]
    Path("csi.csv").write_text("".join(["sensor,csi,time_s,x_m,y_m\n", *lines]))
    assert cli("reid", "harvest", "run", "--clips", "csi.csv").status == 0
    clips = [clip for clip in harvested() if clip.csi]
    found = {router: {(c.person, round(c.time_s)) for c in clips if c.sensor == router} for router in places}
    assert found["right"] == {(TAGS[0], 9), (TAGS[0], 12)}
    assert found["left"] == {(TAGS[1], start_s) for start_s in (0, 3, 6, 9)}  # then the stranger comes
    assert not {start_s for _, start_s in found["middle"]} & {3, 6}  # the stranger passes
    assert min(start_s for _, start_s in found["between"]) == 3  # until then, both wearers are by it
    assert all(len(clip.load().csi) == 60 for clip in clips)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--from", 100), "nothing to harvest"),
        (("--clips", "csi.csv"), "csi.csv, line 2: say where router 'r' is"),
        (("--video", "dor=door.mp4"), "no camera 'dor'"),
        (("missing",), "missing: not a folder"),
        (("old",), "Track again in the fused mode"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(cli, hall, options, cause):
    write_npz("one.npz", channel(0))
    Path("csi.csv").write_text("sensor,csi,time_s\nr,one.npz,3\n")
    shutil.copytree("run", "old", ignore=shutil.ignore_patterns(".*"))
    status, _, err = cli("reid", "harvest", "run", *options)
    assert status == 2 and cause in err and not Path("run/harvest").exists()
