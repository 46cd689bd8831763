"""What a run's folder remembers of its footage: the files or the recording, and never a stream's address."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from crbtrack.errors import InputError
from crbtrack.io.atomic import write_text
from crbtrack.io.frames import images_in
from crbtrack.io.piece_ledger import ends_digest

SOURCES, OTHERS = ".tracks-sources.json", ".tracks-others.csv"
OTHER_COLUMNS = ("frame", "time_s", "camera", "tag", "x", "y", "w", "h")


class Source(NamedTuple):
    """One camera's."""

    size_px: tuple[int, int]
    """That of the frames which the boxes are in."""
    path: Path | None = None
    fps: float | None = None
    start_s: float = 0.0
    digest: str = ""
    last_frame: int | None = None
    """Once the run has ended."""


class Footage(NamedTuple):
    cameras: Mapping[str, Source]
    recording: Path | None = None
    knows_others: bool = False
    """Whether the run followed everyone in view, so that it knows who passed each wearer."""

    def save(self, folder: Path) -> None:
        def place(path: Path | None) -> list[str] | None:
            if path is None:
                return None
            with suppress(ValueError):  # on another drive
                return [str(path.resolve()), os.path.relpath(path.resolve(), folder.resolve())]
            return [str(path.resolve())]

        cameras = {name: one._asdict() | {"path": place(one.path)} for name, one in self.cameras.items()}
        fields = self._asdict() | {"cameras": cameras, "recording": place(self.recording)}
        write_text(folder / SOURCES, json.dumps({"format_version": 1, **fields}, indent=1) + "\n")

    @classmethod
    def load(cls, path: Path, run: Path) -> "Footage":
        """A source is looked for where it was, and then in the same place relative to the `run`'s folder."""

        def place(names: list[str] | None) -> Path | None:
            paths = [run / name for name in names or ()]
            return next((one for one in paths if one.exists()), paths[0]) if paths else None

        if not path.is_file():
            return cls({})
        try:
            saved = json.loads(path.read_bytes())
            if saved["format_version"] == 1:
                cameras = {
                    name: Source(**one | {"path": place(one["path"]), "size_px": tuple(one["size_px"])})
                    for name, one in saved["cameras"].items()
                }
                return cls(cameras, place(saved["recording"]), saved["knows_others"] is True)
        except (ValueError, LookupError, TypeError, AttributeError):
            raise InputError(f"{path}: not as crbtrack wrote it. Run track again.") from None
        raise InputError(f"{path}: made by a newer crbtrack. Upgrade this one.")


def video_digest(path: Path) -> str:
    """Tells a video file, or a folder of images, from another at a glance."""
    if path.is_dir():
        images = images_in(path)
        return f"{len(images)}-{video_digest(images[0])}-{video_digest(images[-1])}"
    return f"{(size := path.stat().st_size)}-{ends_digest(path, size)}" if path.is_file() else ""
