import numpy as np
import pytest
import shapely

from crbtrack import Box, Camera, Location, Site, Track, Video
from crbtrack.io.video import Frame
from crbtrack.io.video_writer import VideoWriter
from crbtrack.running.render import Renderer, draw_view
from crbtrack.running.render_marks import Palette
from crbtrack.running.steps import Step

CAMERAS = {
    "fast": Camera.looking_at((5, -2, 3), (5, 4, 1), (320, 180), 80),
    "slow": Camera.looking_at((0, 0, 3), (5, 4, 1), (161, 121), 80),
}
SITE = Site(shapely.box(0, 0, 10, 8), cameras=CAMERAS)


def grey(camera, time_s, level):
    return {camera: Frame(1, time_s, np.full((*CAMERAS[camera].size_px[::-1], 3), level, np.uint8))}


def test_the_video_is_in_a_codec_that_browsers_play(tmp_path):
    with VideoWriter(tmp_path / "v1.0", 7) as writer:
        for _ in range(5):
            writer.write(np.full((33, 47, 3), (200, 100, 30), np.uint8))
    assert writer.path.stem == "v1.0" and b"avc1" in writer.path.read_bytes()
    frames = list(Video(writer.path))
    assert [frame.time_s for frame in frames] == pytest.approx(np.arange(5) / 7, abs=0.002)
    assert frames[-1].image.mean(axis=(0, 1)) == pytest.approx((200, 100, 30), abs=5)


def test_a_failed_run_keeps_the_earlier_video(tmp_path):
    renderer = Renderer(SITE, ["fast"], tmp_path / "v", 10)
    renderer.path.write_text("earlier")
    with pytest.raises(KeyboardInterrupt), renderer:
        for time_s in (0, 0.1, 0.2):
            renderer.add(Step(time_s, grey("fast", time_s, 9), [], []))
        raise KeyboardInterrupt
    assert renderer.path.read_text() == "earlier"
    assert sum(1 for _ in Video(renderer.path.with_stem("v.partial"))) == 2


def test_cameras_of_different_rates_and_sizes_keep_real_time(tmp_path):
    steps = [Step(100 + n / 10, grey("fast", 0, 20 * n), [], []) for n in range(10)]
    steps += [Step(100.02 + n / 2, grey("slow", 0, 100 + 100 * n), [], []) for n in range(2)]
    with Renderer(SITE, list(CAMERAS), tmp_path / "v", 10) as renderer:
        for step in sorted(steps, key=lambda step: step.time_s):
            renderer.add(step)
    levels = np.array([frame.image[90, [160, 480], 1] for frame in Video(renderer.path)])
    assert levels[:, 0] == pytest.approx(20 * np.arange(10), abs=5)
    assert levels[:, 1] == pytest.approx([100] * 5 + [200] * 5, abs=5)


def test_a_tracked_box_is_solid_and_a_coasting_one_dashed():
    frames, drawn = grey("fast", 0, 0), {}
    for state in ("tracked", "coasting"):
        track = Track(0, "fast", "t", Box(100, 40, 60, 120), state, 1, (5, 4))
        drawn[state] = draw_view(SITE, "fast", Step(0, frames, [track], []), 1, Palette())[45:160, 160].any(
            axis=1
        )
    assert drawn["tracked"].all() and 0.4 < drawn["coasting"].mean() < 0.9
    assert not frames["fast"].image.any()


def test_a_region_covers_a_standing_person():
    at = Location(0, "t", (3, 5), shapely.Point(3, 5).buffer(0.3))
    view = draw_view(SITE, "fast", Step(0, grey("fast", 0, 0), [], [at]), 1, Palette())
    pixels = CAMERAS["fast"].project([(3, 5, 0), (3, 5, 1.8), (5, 5, 1)]).astype(int)
    assert view[pixels[:, 1], pixels[:, 0]].any(axis=1).tolist() == [True, True, False]


def test_odd_tags_and_missing_estimates_are_drawn_on_a_site_with_no_area(tmp_path):
    tag = "人\0\n" * 100
    locations = [
        Location(0, "lost", (np.nan, np.nan), shapely.Polygon()),
        Location(0, tag, (1e9, 0), shapely.Point(0, 0).buffer(1e9)),
    ]
    tracks = [Track(0, "fast", tag, Box(-1e12, 0, 2e12, 50), "coasting", 0, (0, 0))]
    with Renderer(Site(cameras=CAMERAS), ["fast"], tmp_path / "v", 10) as renderer:
        for time_s in (0, 1e6):
            renderer.add(Step(time_s, grey("fast", 0, 0), tracks, locations))
    assert sum(1 for _ in Video(renderer.path)) == 31  # the gap is cut to 3 s
