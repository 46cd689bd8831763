"""A hall with two wearers and a stranger. Boxes are given as own tracks, and tags give positions."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from crbtrack.cli.main import main
from crbtrack.geometry.person import person_box
from crbtrack.io.site_file import load_site
from crbtrack.io.video_writer import VideoWriter
from reid.made_up import draw

FPS, FRAMES = 5, 75
TAGS = ["../=ann", "007"]
SITE = """
[area]
polygon_m = [[-9, 3], [9, 3], [9, 9], [-9, 9]]
[[camera]]
id = "door"
size_px = [640, 360]
K = [[300, 0, 320], [0, 300, 180], [0, 0, 1]]
R = [[1, 0, 0], [0, 0, -1], [0, 1, 0]]
T_m = [0, 1.2, 0]
"""


def places_m(frame):
    """The first wearer walks out of the frame's right edge, past the stranger. The second stands still."""
    return np.array([[-2.5 + 0.125 * frame, 6.0], [-6.0, 7.0], [3.0 - 0.08 * frame, 4.5]])


@pytest.fixture(scope="session")
def staged_hall(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hall")
    (folder / "site.toml").write_text(SITE)
    camera, tracks, tags = load_site(folder / "site.toml").camera("door"), [], ["time_s,tag,x_m,y_m,sigma_m"]
    boxes = np.array([person_box(camera, places_m(frame)) for frame in range(FRAMES)])
    panels = np.random.default_rng(0).integers(70, 180, (9, 16, 1), np.uint8)
    with VideoWriter(folder / "door", FPS) as video:
        for frame, own in enumerate(boxes):
            image = np.kron(panels, np.ones((40, 40, 3), np.uint8))
            for person, (x, y, w, h) in enumerate(own):
                draw(image, person, (x, y, w, h))
                if x < 630:  # each person's id changes every 5 s
                    id_ = 10 * person + frame // 25 + 1
                    tracks.append(f"{frame + 1},{id_},{x},{y},{min(w, 640 - x)},{h},1")
            video.write(image)
            tags += [
                f"{frame / FPS},{t},{x},{y},0.15" for t, (x, y) in zip(TAGS, places_m(frame), strict=False)
            ]
    (folder / "own.txt").write_text("\n".join(tracks))
    (folder / "tags.csv").write_text("\n".join(tags))
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit, match="0"):
        patch.chdir(folder)
        main(
            [
                "track",
                "site.toml",
                "tags.csv",
                "--tracks",
                "door=own.txt",
                "--video",
                "door=door.mp4",
                "--out",
                "run",
            ]
        )
    return folder, boxes


@pytest.fixture
def hall(staged_hall, tmp_path, monkeypatch):
    """Works in a copy. Gives the true boxes by frame and person."""
    shutil.copytree(staged_hall[0], tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    sources = Path("run/.tracks-sources.json")
    sources.write_text(sources.read_text().replace(str(staged_hall[0]), str(tmp_path)))
    return staged_hall[1]
