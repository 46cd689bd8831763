"""`track --gallery` and `--learn`. Ann wears a tag, Bob is enrolled and wears none, and Eve is a stranger."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import crbtrack
from crbtrack.geometry.boxes import iou
from crbtrack.io.clips import Clip, read_clips
from crbtrack.io.readings_file import write_readings
from crbtrack.io.video_writer import VideoWriter
from crbtrack.reid import run_gallery
from crbtrack.reid.sighting import Sighting
from crbtrack.reid.storage import load_gallery
from crbtrack.simulation.figures import Clothes
from looks import models
from tracking.stage import FPS, FRONT, GREEN, RED, readings_of, scene_of, site_with, walker

SECONDS = 5
MODEL = ("--model", "own_models:clothes")
STAFF = {
    "Ann": RED,
    "Bob": GREEN,
    "Cy": Clothes((30, 200, 220), (150, 150, 150)),
    "Di": Clothes((230, 230, 230), (40, 40, 140)),
    "Ed": Clothes((30, 30, 30), (40, 130, 60)),
    "Flo": Clothes((170, 50, 170), (200, 200, 120)),
}
WALKERS = {
    "Ann": walker((3, 1), (11, 1)),
    "Bob": walker((12.5, 4), (12.5, 7), (10, 7.5), clothes=GREEN),
    "Eve": walker((0.5, 7.5), (4.5, 7.5), (1, 6), clothes=Clothes((190, 110, 30), (30, 30, 30))),
}


def site_text(site):
    camera = FRONT["front"]
    lines = ["[area]", "polygon_m = [[0, 0], [14, 0], [14, 8], [0, 8]]", "[radio]", 'kind = "rss"']
    lines += ["rss_at_1m_dbm = -50.0", "path_loss_exponent = 3.0", "sigma = 3.0"]
    for anchor in site.anchors:
        lines += ["[[anchor]]", f'id = "{anchor.id}"', f"position_m = {list(map(float, anchor.position_m))}"]
    lines += ["[[camera]]", 'id = "front"', f"size_px = {list(camera.size_px)}"]
    return "\n".join(lines + [f"{key} = {getattr(camera, key).tolist()}" for key in ("K", "R", "T_m")])


@pytest.fixture(scope="module")
def staged(tmp_path_factory):
    folder, scene = tmp_path_factory.mktemp("looks"), scene_of(WALKERS)
    (folder / "site.toml").write_text(site_text(site_with()))
    shutil.copy(models.__file__, folder / "own_models.py")
    for name, tag in (("Ann", "007"), ("Bob", "008")):
        write_readings(folder / f"{name}.csv", readings_of(scene_of({tag: WALKERS[name]}), [tag]), scene.site)
    shots = list(scene.film("front", FPS, SECONDS))
    with VideoWriter(folder / "front", FPS) as video:
        for shot in shots:
            video.write(shot.image)
    walks = {
        name: walker((2 * n + 1, 2), (2 * n + 2, 6), clothes=STAFF[name]) for n, name in enumerate(STAFF)
    }
    with crbtrack.edit_gallery(folder / "staff.gallery") as gallery:
        resolver = crbtrack.Resolver(gallery, models.clothes)
        for shot in scene_of(walks).film("front", 2, 4):
            for name, label in shot.labels.items():
                clip = Clip.of_box(shot.image, label.box)
                resolver.enroll(name, Sighting("front", clip=clip, tag="007" * (name == "Ann")))
    return folder, shots


@pytest.fixture
def shots(staged, tmp_path, monkeypatch):
    shutil.copytree(staged[0], tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    return staged[1]


@pytest.fixture
def track(cli, shots):
    def run(wearer, *options):
        return cli("track", "site.toml", f"{wearer}.csv", "--video", "front.mp4", "--out", "run", *options)

    return run


def table(name):
    return list(csv.DictReader(Path("run", name).read_text().splitlines()))


def named(shots):
    """For each name and its source: whom its tracked boxes are on, a box at a time."""
    found = {}
    for row in (row for row in table("tracks.csv") if row["state"] == "tracked"):
        box, labels = [float(row[key]) for key in "xywh"], shots[int(row["frame"]) - 1].labels
        on = next((name for name, label in labels.items() if iou(box, label.box) > 0.4), None)
        found.setdefault((row["tag"], row["named_by"]), []).append(on)
    return found


@pytest.mark.parametrize("options", [(), ("--smooth",)])
def test_only_the_enrolled_person_with_no_tag_is_named_from_looks(cli, track, shots, options):
    before = Path("staff.gallery").read_bytes()
    done = track("Ann", *MODEL, "--gallery", "staff.gallery", "--publish", "out.jsonl", *options)
    assert done.status == 0, done.err
    found = named(shots)
    assert {key: set(on) for key, on in found.items()} == {("007", "tag"): {"Ann"}, ("Bob", "looks"): {"Bob"}}
    assert len(found["Bob", "looks"]) > 2 * FPS and Path("staff.gallery").read_bytes() == before
    messages = [json.loads(line) for line in Path("out.jsonl").read_text().splitlines()]
    assert {(one["tag"], one["named_by"]) for one in messages if one["type"] == "track"} == set(found)
    # What cannot say where a name came from has only the tags, and so has what is learnt from the run.
    assert {row["tag"] for name in ("tags.csv", "positions.csv") for row in table(name)} == {"007"}
    assert cli("reid", "harvest", "run").status == 0
    assert {clip.person for clip in read_clips("run/harvest/clips.csv")} == {"007"}


def test_a_wearer_is_learnt_and_later_named_without_the_tag(track, shots):
    with crbtrack.edit_gallery("staff.gallery") as gallery:
        gallery.forget("Bob")
    assert track("Bob", *MODEL, "--gallery", "staff.gallery", "--learn").status == 0
    people = load_gallery("staff.gallery").people
    assert {one.name: one.tag for one in people if one.tag} == {"Ann": "007", "008": "008"} and len(
        people
    ) == 6
    assert track("Ann", *MODEL, "--gallery", "staff.gallery").status == 0
    assert {key: set(on) for key, on in named(shots).items() if "looks" in key} == {("008", "looks"): {"Bob"}}


def test_a_lent_tag_teaches_nothing(track, shots):
    Path("lent.csv").write_text(Path("Bob.csv").read_text().replace(",008,", ",007,"))
    before = load_gallery("staff.gallery").vector_counts()
    assert track("lent", *MODEL, "--gallery", "staff.gallery", "--learn").status == 0
    assert set(named(shots)["007", "tag"]) == {"Bob"}
    assert load_gallery("staff.gallery").vector_counts() == before


def test_cameras_look_with_no_tag_near_and_whoever_is_forgotten_loses_their_name(shots, monkeypatch):
    monkeypatch.setattr(run_gallery, "CHECK_EVERY_S", 0)
    tracker = crbtrack.SiteTracker(site_with(), model=models.clothes, gallery="staff.gallery", live=True)
    names = [{one.tag for one in tracker.update({"front": shot.image}, shot.time_s)} for shot in shots[:-8]]
    assert names[-1] == {"Ann", "Bob"} and tracker.locations() == []
    with crbtrack.edit_gallery("staff.gallery") as gallery:
        gallery.forget("Bob")
    assert not any(
        one.tag == "Bob" for s in shots[-8:] for one in tracker.update({"front": s.image}, s.time_s)
    )


def test_a_released_gallery_opens_and_learns(track, shots):
    old = shutil.copy(Path(__file__).parents[1] / "released/0.1.0/people.gallery", "old.gallery")
    before = load_gallery(old).vector_counts()
    Path("new.csv").write_text(Path("Ann.csv").read_text().replace(",007,", ",009,"))
    assert track("new", "--gallery", old, "--learn").status == 0
    after = load_gallery(old)
    assert after.vector_counts()[:-1] == before and after.people[-1].name == "009"
    assert np.all([on != "Eve" for own in named(shots).values() for on in own])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--learn",), "--learn needs --gallery"),
        (("--gallery", "missing.gallery"), "missing.gallery"),
        (("--gallery", "site.toml", "--learn"), "site.toml: not a"),
        (("--gallery", "staff.gallery"), "staff.gallery: The gallery was made with the model 'clothes'"),
        (("--gallery", "staff.gallery", "--mode", "radio"), "--gallery goes with the fused mode"),
        ((*MODEL, "--mode", "paper"), "--model goes with the fused mode"),
        ((*MODEL, "--tracks", "front=own.txt"), "--model needs pictures"),
        (("--model", "own_models:radio_only"), "reads CSI, and no pictures"),
        (("--model", "weights.pt"), "weights.pt: such a file is a pickle"),
    ],
)
def test_options_that_cannot_work_are_refused(track, options, cause):
    status, _, err = track("Ann", *options)
    assert status == 2 and cause in err and not Path("run").exists()
