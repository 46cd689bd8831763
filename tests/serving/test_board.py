"""What the server says of results that are posted by hand."""

import asyncio
import io
import threading
import time
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import shapely
from PIL import Image

from crbtrack.fusion.results import Location
from crbtrack.io.frames import NO_IMAGE
from crbtrack.radio.readings import Readings
from crbtrack.running.events import Event
from crbtrack.serving import app, pacing, rationing
from serving.visitor import at, step


def test_tags_have_their_regions_and_rooms_and_one_that_has_gone_its_last_place(serve):
    board, visitor = serve()
    ring = shapely.box(0, 0, 4, 4).difference(shapely.box(1, 1, 3, 3)).union(shapely.box(7, 0, 8, 1))
    board.post(step(0, [at("007", 8, 2, "first", 0.6), at("gone", 3, 3)]))
    board.post(step(40, [at("007", 2, 2)._replace(region=ring), Location.unknown(40, "new")]))
    tags = {tag["id"]: tag for tag in visitor.json("state")["tags"]}
    assert (tags["007"]["xy_m"], tags["007"]["zone"]) == ([2, 2], "ground-west")
    assert sorted(shapely.Polygon(np.reshape(one, (-1, 2))).area for one in tags["007"]["region"]) == [
        1,
        4,
        16,
    ]
    assert tags["gone"]["last"] == {"xy_m": [3, 3], "floor": "ground", "zone": "ground-west", "ago_s": 40}
    assert "xy_m" not in tags["gone"] and tags["new"] == {"id": "new", "seen": []}
    board.post(step(3601))
    assert [tag["id"] for tag in visitor.json("state")["tags"]] == ["007"]


def test_a_picture_is_made_only_on_request_in_another_thread_from_the_best_camera(serve, monkeypatch):
    threads, encode = [], app.frame_jpeg
    monkeypatch.setattr(
        app, "frame_jpeg", lambda *a: threads.append(threading.current_thread()) or encode(*a)
    )
    board, visitor = serve()
    boxes = [
        ("first", "a&b", (0, 0, 200, 600), "coasting"),
        ("ground", "a&b", (400, 200, 100, 300), "tracked"),
    ]
    board.post(step(0, [at("a&b", 8, 2)], [*boxes, ("ground", "other", (700, 200, 100, 300), "tracked")]))
    assert visitor.json("state")["tags"][0]["seen"] == [["ground", "tracked"], ["first", "coasting"]]
    assert not threads

    image = np.array(Image.open(io.BytesIO(visitor.get("/api/picture?tag=a%26b").body)), int)
    assert threads and threading.current_thread() not in threads
    assert image[350, 450] == pytest.approx((0, 40, 200), abs=5)
    rows, columns = np.nonzero(image[..., 1] > 150)
    assert (columns.min(), rows.min(), columns.max(), rows.max()) == pytest.approx(
        (400, 200, 500, 500), abs=5
    )
    assert "coasting" in visitor.get("/api/picture?tag=a%26b&camera=first").headers["crbtrack-track"]
    assert visitor.get("/api/picture?tag=other&camera=first").status == 404

    board.post(step(3, boxes=boxes[:1], cameras=["first"], image=NO_IMAGE))  # the other camera has stopped
    assert visitor.get("/api/picture?tag=other").body == b"No camera sees this tag."
    assert b"no pictures" in visitor.get("/api/picture?tag=a%26b").body


def test_posting_goes_on_while_a_browsers_picture_is_stuck(serve, monkeypatch):
    began, release = threading.Event(), threading.Event()
    monkeypatch.setattr(app, "frame_jpeg", lambda *_: began.set() or (release.wait(90) and b""))
    board, visitor = serve()
    board.post(step(0, boxes=[("ground", "ann", (0, 0, 9, 9), "tracked")]))
    (asker := threading.Thread(target=visitor.get, args=["/api/picture?tag=ann"])).start()
    assert began.wait(90)
    board.post(step(1))
    assert visitor.json("state")["time_s"] == 1 and asker.is_alive()
    release.set()
    asker.join()


def test_health_and_metrics(serve):
    """a2 is next to the tag, and stops at 10 s. a1 is too far to hear it. A camera stops at 30 s."""
    board, visitor = serve()
    times_s = np.arange(0, 60, 0.25)
    rows = [(t, anchor) for t in times_s for anchor in (0, 2, 3) if anchor != 2 or t <= 10]
    time_s, anchor = np.transpose(rows)
    board.anchor_watch.queue(Readings.of(time_s, "ann", anchor=anchor.astype(int), value=0 * time_s))
    board.faulty_anchors, board.camera_faults = lambda: ["a3"], lambda: {"ground": "it is dark"}
    for t in np.arange(0, 40.1, 0.5):
        places = [at("ann", 9, 1), Location.unknown(t, "bob")]
        board.post(step(t, places, cameras=["ground", "first"][: 1 + (t <= 30)]))
    board.add_events(
        [Event(1, "ann", "ground-east", "enter"), Event(40, "ann", "ground-east", "leave", "end")]
    )

    state = visitor.json("state")
    health = {one["id"]: (one["condition"], one["rate_hz"], one["silence_s"]) for one in state["anchors"]}
    assert [health[f"a{n}"] for n in range(4)] == [
        ("ok", 4, 0),
        ("idle", 0, None),
        ("silent", 0, 30),
        ("faulty", 4, 0),
    ]
    assert health["a6"][0] == "idle"  # over the tag, but upstairs
    cameras = [(one["condition"], one["rate_hz"], one["fault"]) for one in state["cameras"]]
    assert cameras == [("faulty", 2, "it is dark"), ("silent", 0, None)]
    metrics = visitor.metrics()
    expected = {
        ("crbtrack_status", "running"): 1,
        ("crbtrack_updates_total",): 81,
        ("crbtrack_readings_total",): 2 * 161 + 41,
        ("crbtrack_tags", "located"): 1,
        ("crbtrack_tags", "unknown"): 1,
        ("crbtrack_zone_tags", "ground-east"): 1,
        ("crbtrack_floor_tags", "first"): 0,
        ("crbtrack_events_total", "enter"): 1,
        ("crbtrack_events_total", "leave"): 0,
        ("crbtrack_anchor_readings_total", "a2"): 41,
        ("crbtrack_anchor_silent", "a2"): 1,
        ("crbtrack_anchor_faulty", "a3"): 1,
        ("crbtrack_camera_frames_total", "first"): 61,
        ("crbtrack_camera_silence_seconds", "first"): 10,
    }
    assert {key: metrics[key] for key in expected} == expected
    assert not any("ann" in key for key in metrics)


def test_the_reference_of_time_differences_is_not_blamed_for_having_no_readings(serve, site):
    anchors = tuple(replace(one, kind="tdoa", reference="a2") for one in site.anchors)
    board, visitor = serve(replace(site, anchors=anchors))
    board.anchor_watch.queue(Readings.of(np.arange(30), "ann", anchor=np.zeros(30, int), value=np.zeros(30)))
    for time_s in range(30):
        board.post(step(time_s, [at("ann", 10, 3)]))
    assert [one["condition"] for one in visitor.json("state")["anchors"][2:4]] == ["idle", "silent"]


def test_live_results_that_come_late_are_stale(serve):
    board, visitor = serve(source="live")
    assert visitor.state(status="starting")
    board.post(step(time.time() - 60))
    assert visitor.state(status="stale")["age_s"] >= 60 and visitor.metrics()["crbtrack_status", "stale"]
    board.post(step(time.time()))
    assert visitor.state(status="running")


def test_events_are_found_by_tag_and_by_text_with_the_latest_first(serve):
    board, visitor = serve()
    board.add_events(Event(n, f"t{n % 1000}", "Hall" if n == 7 else "lab", "enter") for n in range(3000))
    assert [one["time_s"] for one in visitor.json("events")] == list(range(2999, 2899, -1))
    assert [one["time_s"] for one in visitor.json("events?tag=t5")] == [2005, 1005, 5]
    assert [one["time_s"] for one in visitor.json("events?find=hAL")] == [7]


def test_a_recording_keeps_its_pace_skips_long_gaps_and_does_not_rush_after_a_delay(monkeypatch):
    clock = SimpleNamespace(now_s=50.0, monotonic=lambda: clock.now_s)
    clock.sleep = lambda seconds: setattr(clock, "now_s", clock.now_s + seconds)
    monkeypatch.setattr(pacing, "time", clock)
    pace, shown_s = pacing.Pace(every_s=1), []
    for time_s, work_s in [(100, 0), (101, 0.3), (102, 1.2), (103, 0), (104, 9), (105, 0), (5000, 0)]:
        clock.sleep(work_s)
        pace.wait_for(time_s)
        shown_s.append(clock.now_s - 50)
    assert shown_s == pytest.approx([0, 1, 2.2, 3, 12, 13, 17])


def test_a_crowd_of_browsers_shares_results_and_the_server_rests_in_proportion_to_its_work(monkeypatch):
    clock = SimpleNamespace(now_s=0.0, monotonic=lambda: clock.now_s, thread_time=lambda: clock.now_s)
    began_s, pause = [], asyncio.sleep

    def job():
        began_s.append(clock.now_s)
        clock.now_s += 0.02
        return len(began_s)

    async def sleep(seconds):
        await pause(0)
        clock.now_s += max(seconds, 0)

    async def crowd():
        ration = rationing.Ration(share=0.04)
        return [await asyncio.gather(*(ration.get("state", job) for _ in range(50))) for _ in range(3)]

    monkeypatch.setattr(rationing, "time", clock)
    monkeypatch.setattr(asyncio, "sleep", sleep)
    assert asyncio.run(crowd()) == [[1] * 50, [2] * 50, [3] * 50]
    assert began_s == pytest.approx([0, 0.5, 1])
