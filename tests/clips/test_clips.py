"""`crbtrack clips` on a staged scene in which everyone wears fine stripes, so that sharpness can be measured.

The boxes are given as the user's own tracks, and the wearer's tag reports its position.
"""

import shutil
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from crbtrack.cli.main import main
from crbtrack.clips.shots import shots
from crbtrack.clips.sightings import Sighting
from crbtrack.geometry.boxes import Box
from crbtrack.geometry.person import person_box
from crbtrack.io.pyav import av
from crbtrack.io.site_file import load_site
from crbtrack.io.video import Video
from crbtrack.io.video_seek import Seeker
from crbtrack.io.video_writer import VideoWriter
from crbtrack.running.outputs import TrackFiles

FPS, FRAMES = 5, 50
SITE = """
[area]
polygon_m = [[-8, 3], [8, 3], [8, 9], [-8, 9]]
[[camera]]
id = "door"
size_px = [640, 360]
K = [[300, 0, 320], [0, 300, 180], [0, 0, 1]]
R = [[1, 0, 0], [0, 0, -1], [0, 1, 0]]
T_m = [0, 1.2, 0]
"""
TRACK = ["track", "site.toml", "tags.csv", "--tracks", "door=own.txt", "--fps", str(FPS), "--out", "run"]
STILL = Box(400, 140, 40, 40)
"""A face that the tracker does not know of, in front of the wearer's path."""


def places_m(frame):
    """The wearer walks to the right, and a stranger the other way and nearer."""
    return np.array([-4 + 0.16 * frame, 6.0]), np.array([1.5 - 0.12 * frame, 5.0])


def inner(box, top=0.0, bottom=1.0):
    x, y, w, h = box
    return slice(round(y + top * h), round(y + bottom * h)), slice(round(x + 0.3 * w), round(x + 0.7 * w))


@pytest.fixture(scope="module")
def staged(tmp_path_factory):
    folder = tmp_path_factory.mktemp("staged")
    (folder / "site.toml").write_text(SITE)
    camera, tracks, tags = load_site(folder / "site.toml").camera("door"), [], ["time_s,tag,x_m,y_m,sigma_m"]
    boxes = [person_box(camera, np.array(places_m(frame))) for frame in range(FRAMES)]
    stripes = np.repeat(np.arange(360) // 2 % 2 * 160, 640).reshape(360, 640).astype(np.uint8)
    with VideoWriter(folder / "door", FPS) as video:
        for frame, pair in enumerate(boxes):
            image = np.full((360, 640, 3), 128, np.uint8)
            for base, (x, y, w, h) in zip((0, 90, 50), np.rint([*pair, STILL]).astype(int), strict=True):
                image[y : y + h, x : x + w] = base + stripes[y : y + h, x : x + w, None]
            video.write(image)
            tracks += [f"{frame + 1},{id_},{x},{y},{w},{h},1" for id_, (x, y, w, h) in enumerate(pair, 1)]
            tags.append("{},ann,{},{},0.15".format(frame / FPS, *places_m(frame)[0]))
    (folder / "own.txt").write_text("\n".join(tracks))
    (folder / "tags.csv").write_text("\n".join(tags))
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit, match="0"):
        patch.chdir(folder)
        main([*TRACK, "--video", "door=door.mp4"])
    return folder, boxes


@pytest.fixture
def clips(cli, staged, tmp_path, monkeypatch):
    """Runs in a copy of the scene, from which the run's own videos have gone."""
    shutil.copytree(staged[0], tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    sources = Path("run/.tracks-sources.json")
    sources.write_text(sources.read_text().replace(str(staged[0]), str(tmp_path / "gone")))
    return lambda *options: cli("clips", "run", "--tag", "ann", *options)


def detail(image, window):
    """About 80 for the stripes."""
    return float(np.abs(np.diff(image[window][::2].astype(float), axis=0)).mean()) / 2


def test_only_the_wearer_is_sharp_and_browsers_can_play_it(clips, staged):
    assert clips("--from", 1).status == 0
    images = [frame.image for frame in Video("run/clip-ann.mp4")]
    assert len(images) == FRAMES - FPS
    own, stranger = np.array(
        [
            [detail(image, inner(pair[0], 0.5, 0.9)), detail(image, inner(pair[1], 0.02, 0.9))]
            for image, pair in zip(images, staged[1][FPS:], strict=True)
        ]
    ).T
    assert (own > 40).mean() > 0.7 and stranger.max() < 8
    assert max(detail(image, inner(STILL, 0.2, 0.8)) for image in images) < 8
    data = Path("run/clip-ann.mp4").read_bytes()
    with av.open("run/clip-ann.mp4") as container:
        coder = container.streams.video[0].codec_context
        assert (coder.name, coder.pix_fmt) == ("h264", "yuv420p") and data.index(b"moov") < data.index(
            b"mdat"
        )


def test_no_blur_shows_everyone_between_the_times(clips, staged):
    assert clips("--no-blur", "--from", 8, "--to", 8.9, "--out", "plain.mp4").status == 0
    images = [frame.image for frame in Video("plain.mp4")]
    assert len(images) == 5 and detail(images[0], inner(staged[1][40][1], 0.1, 0.9)) > 40


def test_a_run_that_does_not_know_the_others_leaves_nobody_sharp(clips, staged):
    Path("run/.tracks-sources.json").unlink()  # as in a run of 0.1.0
    assert "Give the video with --video door=PATH" in clips().err
    status, _, err = clips("--video", "door=door.mp4", "--from", 9)
    assert status == 0 and "the wearer is blurred too" in err
    assert detail(Video("run/clip-ann.mp4").first_image, inner(staged[1][45][0], 0.5, 0.9)) < 8


def test_a_video_that_has_moved_or_changed_is_refused(clips):
    Path("door.mp4").rename("moved.mp4")
    status, _, err = clips()
    assert status == 2 and "door.mp4: the run's video is no longer there" in err
    Path("door.mp4").write_bytes(Path("moved.mp4").read_bytes() + b"more")
    status, _, err = clips()
    assert status == 2 and "door.mp4 has changed since the run" in err and not list(Path("run").glob("clip*"))
    assert clips("--video", "door=moved.mp4", "--from", 9)[::2] == (0, "")


def test_a_failed_run_does_not_lend_its_video_to_the_earlier_boxes(cli, clips, monkeypatch):
    Path("other.mp4").write_bytes(Path("door.mp4").read_bytes())
    shutil.copy(Path("run/.tracks-sources.json"), "before.json")
    Path("run/.crbtrack-tracked.json").unlink()
    monkeypatch.setattr(TrackFiles, "add", lambda *_: Path("missing").read_text())
    assert "missing" in cli(*TRACK, "--video", "door=other.mp4").err
    assert Path("run/.tracks-sources.json").read_text() == Path("before.json").read_text()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--tag", "anne"), "no camera saw tag 'anne'. Did you mean 'ann'?"),
        (("--from", 20), "in that time. Its tracks run from"),
        (("--from", "2027-01-15T08:00"), "Give seconds"),
        (("--video", "dor=door.mp4"), "no camera 'dor'"),
        (("--out", "door.mp4"), "would overwrite this input"),
        (("--out", "mine.mp4"), "did not write this file"),
    ],
)
def test_bad_input_is_named(clips, options, cause):
    Path("mine.mp4").write_text("mine")
    status, _, err = clips(*options)
    assert status == 2 and cause in err and Path("mine.mp4").read_text() == "mine"


def test_cuts_go_to_the_better_camera_without_flicker_and_skip_absence():
    def seen(frame, camera, height):
        return Sighting(frame / 10, camera, frame, Box(0, 0, 20, height), True, 1.0, ())

    # For 10 s, b is often a little better, but worse on the whole. Then it is far better. Later only a sees.
    rows = [
        one
        for n in range(200)
        for one in (seen(n, "a", 100 if n < 100 else 40), seen(n, "b", 60 + 50 * (n // 3 % 2 or n >= 100)))
    ]
    found = shots([*rows, *(seen(n, "a", 50) for n in range(600, 650))], 4.0)
    ends = [(one.sightings[0].camera, one.sightings[0].frame, one.sightings[-1].frame) for one in found]
    assert [camera for camera, *_ in ends] == ["a", "b", "a"] and ends[2] == ("a", 600, 649)
    assert ends[0][1] == 0 and 95 <= ends[0][2] + 1 == ends[1][1] <= 105 and ends[1][2] == 199


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mp4", "libx264", {"bf": "3"}),
        ("a.mkv", "libx264", {"x264-params": "open-gop=1:scenecut=0:b-adapt=0"}),
        ("a.avi", "mpeg4", {}),
        ("b.avi", "mpeg4", {"bf": "2"}),
        ("a.ts", "mpeg2video", {"bf": "2"}),
    ],
)
def test_seeking_finds_the_frames_that_tracking_saw(tmp_path, name, codec, options):
    with av.open(str(path := tmp_path / name), "w") as container:
        stream = container.add_stream(codec, Fraction(25), options={"g": "12", **options})
        stream.codec_context.width, stream.codec_context.height = 64, 48
        noise = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)
        for frame in range(100):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.roll(noise, frame, 1), "bgr24")))
        container.mux(stream.encode())
    whole, seeker = {frame.number: frame.image for frame in Video(path)}, Seeker(path, None, 100)
    for number in (2, 35, 36, 37, 38, 60, 61, 84, 100, 13):
        assert np.array_equal(seeker.image(number), whole[number]), number
    assert seeker.image(101) is None
    seeker.close()
