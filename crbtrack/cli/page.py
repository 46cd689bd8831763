"""`--serve`: showing a command's run on the live page. Commands import this inside their functions."""

import signal
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

import typer

from crbtrack.errors import import_extra
from crbtrack.fusion.results import Location
from crbtrack.radio.readings import Heard
from crbtrack.running.events import Event
from crbtrack.running.live import LiveRun, Moment
from crbtrack.running.steps import Step
from crbtrack.serving.access import Access
from crbtrack.serving.board import Board, Source
from crbtrack.serving.pacing import Pace
from crbtrack.site import Site

if TYPE_CHECKING:
    from crbtrack.fusion.site_tracker import SiteTracker
    from crbtrack.running.locating import Locator

Batch = tuple[float, list[Location]]


class Page:
    """Until it is opened, it passes everything on untouched."""

    board: Board | None = None

    def open(
        self, context: typer.Context, site: Site, source: Source, cameras: Sequence[str], every_s: float = 0.0
    ) -> None:
        """If the command has `--serve`, serve until it returns."""
        if not context.params["serve"]:
            return
        for module in ("starlette", "uvicorn", "prometheus_client"):
            import_extra(module, "serve")
        from crbtrack.serving.server import serving

        access, self.board = Access.of(context.params["listen"]), Board(site, cameras, source, every_s)
        address = context.with_resource(serving(self.board, access))
        if source != "live":  # a live run takes the signals itself
            writes = source == "recording" and (context.params["out"] or context.params.get("events"))
            context.with_resource(_interruptible(leaves_partial_files=bool(writes)))
        print(f"The page is at {address}", file=sys.stderr, flush=True)

    def hear(self, readings: Heard) -> Heard:
        if self.board:
            self.board.anchor_watch.queue(readings)
        return readings

    def hearing(self, moments: Iterator[Moment], run: LiveRun | None = None) -> Iterator[Moment]:
        if self.board:
            self.board.live_run = run
        return _hearing(self.board, moments) if self.board else moments

    def show_steps(self, steps: Iterator[Step], tracker: "SiteTracker") -> Iterator[Step]:
        if self.board and not tracker.smooth:  # a smoother's verdicts are those of the recording's end
            self.board.faulty_anchors = tracker.faulty_anchors
            self.board.camera_faults = tracker.camera_faults
        return _shown(self.board, steps) if self.board else steps

    def show_batches(self, batches: Iterable[Batch], locator: "Locator") -> Iterable[Batch]:
        if not self.board:
            return batches
        self.board.faulty_anchors = locator.faulty_anchors
        steps = _shown(self.board, (Step(time_s, {}, [], locations) for time_s, locations in batches))
        return ((step.time_s, step.locations) for step in steps)

    def show_events(self, events: Iterable[Event]) -> None:
        if self.board:
            self.board.add_events(events)

    def hold(self) -> None:
        """Once a recording's results are written, keep its last moment on the page until a signal comes."""
        if self.board and self.board.source != "live":
            with suppress(KeyboardInterrupt):
                self.board.end()
                sys.stdout.flush()
                print(
                    f"The {self.board.source} has ended. The page stays up until Ctrl-C.",
                    file=sys.stderr,
                    flush=True,
                )
                while True:
                    time.sleep(0.2)


def _hearing(board: Board, moments: Iterator[Moment]) -> Iterator[Moment]:
    for moment in moments:
        if moment.heard:
            board.anchor_watch.queue(moment.heard, moment.clock_step_s)
        yield moment


def _shown(board: Board, steps: Iterable[Step]) -> Iterator[Step]:
    pace = Pace(board.every_s)
    for step in steps:
        if board.source != "live":
            pace.wait_for(step.time_s)
        board.post(step)
        yield step


@contextmanager
def _interruptible(leaves_partial_files: bool) -> Iterator[None]:
    """SIGTERM acts as Ctrl-C, which is the usual end of watching, and a failure only if results are cut."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    except KeyboardInterrupt:
        if leaves_partial_files:
            raise
    finally:
        signal.signal(signal.SIGTERM, before)
