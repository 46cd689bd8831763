"""From runs to a folder of crops and CSI clips, with the table that names them."""

import hashlib
import logging
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

from crbtrack.clips.footage import Recording, Videos, open_footage
from crbtrack.errors import InputError
from crbtrack.harvesting.candidates import Candidate, Candidates
from crbtrack.harvesting.crops import varied_crops
from crbtrack.harvesting.routers import Routers
from crbtrack.harvesting.rows import SURE, Run
from crbtrack.io.csi import write_npz
from crbtrack.io.own_files import Inputs, check_own, own_files
from crbtrack.io.writing import file_stem, write_table
from crbtrack.radio.ids import Spellings

TABLE, KIND = "clips.csv", "harvested"

logger = logging.getLogger(__name__)


class Line(NamedTuple):
    """Of the clips table."""

    person: str
    sensor: str
    video: str
    csi: str
    time_s: float
    tag: str


class Harvest:
    """It chooses the boxes and checks the footage at once."""

    def __init__(
        self,
        runs: Sequence[Run],
        span_s: tuple[float, float],
        most: int,
        routers: Routers,
        videos: Mapping[str, Path],
        recording: Path | None,
    ) -> None:
        self._runs, self._most, self._routers, self._candidates = runs, most, routers, Candidates(most)
        spelt = Spellings()
        for number, run in enumerate(runs):
            rows = (r._replace(tag=spelt(r.tag)) for r in run.rows() if span_s[0] <= r.at.time_s <= span_s[1])
            self._candidates.add(number, run, routers.noting(rows))
            others = ((spelt(tag), other) for tag, other in run.others())
            self._candidates.drop_overlapped(number, routers.noting_others(others))
        self._by_camera = self._candidates.by_camera()
        if not self._by_camera:
            raise InputError(
                f"There is nothing to harvest: no wearer was tracked for long with a confidence of {SURE}, "
                "whole in the frame and clear of others. `track --smooth` names more."
            )
        self._sources = self._open(videos, recording)

    def write(
        self, folder: Path, inputs: Inputs, watch: Callable[[list[Candidate]], Iterable[Candidate]] = iter
    ) -> list[Line]:
        """Files are named by their contents and the table comes last, so no table ever names a wrong file."""
        check_own(folder, KIND, [TABLE], inputs)
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # it holds pictures of named people
        with tempfile.TemporaryDirectory(prefix=".harvest-", dir=folder) as scratch:
            staged = Path(scratch)
            if not (crops := list(self._crops(staged, watch))):
                raise InputError("The footage holds none of the frames. It was deleted, or is another run's.")
            lines = sorted([*crops, *self._csi(staged)], key=lambda one: (one.person, one.sensor, one.time_s))
            write_table(staged / TABLE, Line._fields, lines)
            names = [*{line.video or line.csi for line in lines}, TABLE]
            with own_files(folder, KIND, names, inputs):
                for name in names:
                    (staged / name).replace(folder / name)
        return lines

    def _open(self, videos: Mapping[str, Path], recording: Path | None) -> list[Videos | Recording | None]:
        sources, failures = list[Videos | Recording | None](), []
        for number, run in enumerate(self._runs):
            cameras = [name for name, own in self._by_camera.items() if any(one.run == number for one in own)]
            try:
                sources.append(open_footage(run.footage, videos, recording, cameras) if cameras else None)
            except InputError as error:  # one of a service's runs may have lost its recording to --keep-days
                sources.append(None)
                failures.append(error)
        if not any(sources):
            raise failures[0]
        for failure in failures:
            logger.warning("Left out of the harvest: %s", failure)
        return sources

    def _crops(self, folder: Path, watch: Callable[[list[Candidate]], Iterable[Candidate]]) -> Iterator[Line]:
        for camera, own in self._by_camera.items():
            with ExitStack() as stack:
                for source in filter(None, self._sources):
                    stack.enter_context(closing(source))
                quota = partial(self._candidates.quota, camera=camera)
                for one, jpeg in varied_crops(watch(own), self._runs, self._sources, quota):
                    (folder / (name := _name(one.tag, jpeg, "jpg"))).write_bytes(jpeg)
                    yield Line(one.tag, camera, name, "", one.at.time_s, one.tag)

    def _csi(self, folder: Path) -> Iterator[Line]:
        for window, csi in self._routers.clips(self._most):
            tag = window.wearer or ""
            name = _name(tag, csi.values.tobytes() + csi.time_s.tobytes(), "npz")
            write_npz(folder / name, csi)
            yield Line(tag, window.capture.sensor, "", name, window.start_s, tag)


def _name(tag: str, contents: bytes, suffix: str) -> str:
    return f"{file_stem(tag)}-{hashlib.sha256(tag.encode() + contents).hexdigest()[:16]}.{suffix}"
