"""The board as Prometheus metrics. No label names a tag: they are personal, and there is no end to them."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from crbtrack.serving.board import Board, Posted
from crbtrack.serving.documents import sightings
from crbtrack.serving.health import Device


def registry_of(board: Board) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(_BoardCollector(board))
    ProcessCollector(registry=registry)
    return registry


class _BoardCollector(Collector):
    def __init__(self, board: Board) -> None:
        self._board = board

    def collect(self) -> Iterator[Metric]:
        board = self._board
        (status, age_s), posted = board.status(), board.posted
        states = {state: state == status for state in ("starting", "running", "stale", "ended")}
        yield _metric("status", "1 for the run's state.", states, "status")
        yield _metric("updates_total", "Updates of the results.", posted.updates)
        if age_s is not None:
            yield _metric("results_age_seconds", "The age of the latest results.", age_s)
        yield _metric("readings_total", "Readings given to the tracker.", posted.readings)
        yield _metric("radio_silence_seconds", "The time since the last reading.", posted.radio_silence_s)
        yield _metric("events_total", "Entries to zones, and exits.", dict(board.event_counts), "event")
        yield from self._tags(posted)
        yield from _devices("camera", "frames", posted.cameras)
        yield from _devices("anchor", "readings", posted.anchors)
        if run := board.live_run:
            left_out = sum(count for fate, count in dict(run.intake.counts).items() if fate != "used")
            yield _metric("readings_left_out_total", "Late, repeated, unwanted or unreadable.", left_out)
            outages = {id_: camera.outages for id_, camera in run.cameras.items()}
            yield _metric("camera_outages_total", "Times that its stream was lost.", outages, "camera")
            received = {id_: camera.received for id_, camera in run.cameras.items()}
            yield _metric("camera_frames_received_total", "Frames, used or dropped.", received, "camera")

    def _tags(self, posted: Posted) -> Iterator[Metric]:
        building = self._board.site.building
        placed = [at for at in posted.locations if not math.isnan(at.xy_m[0])]
        counts = {"located": len(placed), "unknown": len(posted.locations) - len(placed)}
        yield _metric("tags", "Tags that are being followed.", counts, "position")
        tracked = sum(tracks[0].state == "tracked" for tracks in sightings(posted).values())
        yield _metric("tags_tracked", "Tags whose wearer a camera sees.", tracked)
        floors, zones = Counter(at.floor for at in placed), Counter(at.zone for at in placed)
        by_floor = {str(floor.id): floors[floor.id] for floor in building.floors}
        yield _metric("floor_tags", "Tags on the floor.", by_floor, "floor")
        by_zone = {zone.id: zones[zone.id] for zone in building.zones}
        yield _metric("zone_tags", "Tags whose likeliest zone this is.", by_zone, "zone")


def _devices(kind: str, what: str, devices: Sequence[Device]) -> Iterator[Metric]:
    yield _metric(f"{kind}_{what}_total", f"Its {what} in use.", {one.id: one.total for one in devices}, kind)
    silences_s = {one.id: one.silence_s for one in devices if one.silence_s is not None}
    yield _metric(f"{kind}_silence_seconds", f"The time since the last of its {what}.", silences_s, kind)
    for condition in ("silent", "faulty"):
        flags = {one.id: one.condition == condition for one in devices}
        yield _metric(f"{kind}_{condition}", f"1 if it is {condition}.", flags, kind)


def _metric(name: str, meaning: str, values: float | Mapping[str, float], label: str = "") -> Metric:
    family = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    if not isinstance(values, Mapping):
        return family(f"crbtrack_{name}", meaning, values)
    metric = family(f"crbtrack_{name}", meaning, labels=[label])
    for key, value in values.items():
        metric.add_metric([key], value)
    return metric
