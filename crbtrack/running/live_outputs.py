"""A run's results as the commands write them: whole for a recording, and in pieces for a live run."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from crbtrack.io.events_file import carried_path
from crbtrack.io.footage_file import Footage
from crbtrack.io.own_files import Inputs
from crbtrack.io.pieces import partial_path
from crbtrack.io.rotation import Keeper, Rotated
from crbtrack.io.row_stream import RowStream
from crbtrack.io.writing import write_table
from crbtrack.running.events import Event
from crbtrack.running.outputs import PIECE_KIND, Row, TrackFiles, table_sink
from crbtrack.running.steps import Step
from crbtrack.site import Site

StepSink = Callable[[Step | None, Sequence[Event]], None]


class _Stays:
    """Who is in which zone at the edges of a piece, so that it can be summed without the others."""

    def __init__(self) -> None:
        self._inside, self._time_s, self._at_start = dict[tuple[str, str], None](), 0.0, list[Row]()

    def note(self, time_s: float | None, events: Iterable[Event]) -> None:
        self._time_s = self._time_s if time_s is None else time_s
        for one in events:
            if one.event == "enter":
                self._inside[one.tag, one.zone] = None
            else:
                self._inside.pop((one.tag, one.zone), None)

    def cut(self, pieces: Rotated[Any], events: Path) -> None:
        rows = [*self._at_start, *((self._time_s, *stay, "leave") for stay in self._inside)]
        self._at_start = [(self._time_s, *stay, "enter") for stay in self._inside]
        if pieces.is_split and rows and not (path := carried_path(events)).exists():
            write_table(path, Event._fields[:4], rows)
            pieces.claim(path)


@contextmanager
def step_sink(
    folder: Path,
    site: Site,
    footage: Footage,
    inputs: Inputs,
    extra: Sequence[str],
    render_fps: float | None,
    keeper: Keeper | None,
) -> Iterator[StepSink]:
    """A function that writes a step and its events, or the run's last events. A live run has a `keeper`."""
    cameras, stays, ids = list(footage.cameras), _Stays(), dict[str, int]()

    @contextmanager
    def begin(pieces: Rotated[StepSink] | None) -> Iterator[StepSink]:
        def write(step: Step | None, events: Sequence[Event]) -> None:
            if step:
                files.add(step)
            files.add_events(events)
            stays.note(step.time_s if step else None, events)
            if step and video:
                video.add(step)
            if pieces and video:
                pieces.claim(video.path, partial_path(video.path))

        others, video = ["tracks.mp4"] if render_fps else [], None
        with ExitStack() as stack:
            files = TrackFiles(
                folder,
                cameras,
                inputs,
                others,
                site,
                extra,
                footage,
                ids,
                pieces.claim if pieces else None,
            )
            stack.enter_context(files)
            if render_fps:
                from crbtrack.running.render import Renderer

                video = stack.enter_context(Renderer(site, cameras, folder / "tracks", render_fps))
            yield write
        if pieces:
            stays.cut(pieces, folder / "events.csv")
            if video:
                pieces.claim(video.path)

    if keeper:
        with Rotated(keeper, folder, PIECE_KIND, begin) as pieces:
            yield lambda step, events: pieces.writer(may_rotate=step is not None)(step, events)
    else:
        with begin(None) as sink:
            yield sink


@contextmanager
def moment_sink(
    path: Path | None, header: Sequence[str], keeper: Keeper | None
) -> Iterator[Callable[[float, Sequence[Row]], None]]:
    """A function that adds a moment's rows, of positions or of events, to a table."""
    if not (path and keeper) or path.exists() or path.is_symlink():  # what is there is a pipe or a device
        with table_sink(path, header) as write:
            yield lambda _, rows: write(rows)
        return
    stays, last_s = _Stays(), 0.0

    @contextmanager
    def begin(pieces: Rotated[RowStream]) -> Iterator[RowStream]:
        with RowStream(path, header) as table:
            pieces.claim(path, table.growing_as)
            yield table
        stays.cut(pieces, path)

    def write_moment(time_s: float, rows: Sequence[Row]) -> None:
        nonlocal last_s
        pieces.writer(may_rotate=time_s != last_s).write(rows)
        last_s = time_s
        stays.note(time_s, (row for row in rows if isinstance(row, Event)))

    with Rotated(keeper, path, None, begin) as pieces:
        yield write_moment
