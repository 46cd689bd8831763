"""The names of a live run's pieces, and finding them again.

The newest piece is written where a short run's files are. Once closed, it moves to a name of its own.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path
from typing import NamedTuple

LABEL = r"piece-(\d+)-\d{8}T\d{6}Z"
"""A number, which gives the order whatever the clock did, and when the piece began."""


class Piece(NamedTuple):
    folder: Path
    moving_to: tuple[Path, ...] = ()
    """Where some of its files may be, if the run was killed as it moved them."""

    def path(self, name: str) -> Path:
        """Also of a file that is still growing, or was at a kill."""
        whole = self.folder / name
        paths = (whole, partial_path(whole), *(folder / name for folder in self.moving_to))
        return next((path for path in paths if path.exists()), whole)


def partial_path(path: Path, number: int = 1) -> Path:
    return path.with_suffix(f".partial{number if number > 1 else ''}{path.suffix}")


def folder_pieces(run: Path, mark: str) -> list[Piece]:
    """One run's, oldest first. Every piece has the file `mark`, which is the last to move."""
    pieces, unmarked = [], list[Path]()
    for _, folder in numbered(run, LABEL):
        if (folder / mark).is_file():
            pieces.append(Piece(folder))
            unmarked.clear()
        else:
            unmarked.append(folder)
    newest = Piece(run, tuple(unmarked))
    return pieces + [newest] * newest.path(mark).is_file()


def coming_pieces(run: Path, mark: str) -> Iterator[Piece]:
    """For a slow reader, since a run that is still going may close more pieces meanwhile."""
    done = set[Path]()
    while run not in done and (rest := [one for one in folder_pieces(run, mark) if one.folder not in done]):
        done.add(rest[0].folder)
        yield rest[0]


def file_pieces(path: Path) -> list[Path]:
    """The closed pieces of this file, oldest first."""
    return [piece for _, piece in numbered(path.parent, file_label(path))]


def file_label(path: Path) -> str:
    return rf"{re.escape(path.stem)}\.{LABEL}{re.escape(path.suffix)}"


def run_folders(folder: Path) -> list[Path]:
    """The folder, and those of the runs that were started in it later."""
    return [folder, *(run for _, run in numbered(folder, r"run-(\d+)"))]


def unused_folder(folder: Path) -> Path:
    """The folder, or if it holds anything, the next of its run-2, run-3, ..."""
    if not folder.exists() or not any(folder.iterdir()):
        return folder
    return folder / f"run-{max((number for number, _ in numbered(folder, r'run-([0-9]+)')), default=1) + 1}"


def unused_file(path: Path) -> Path:
    """The path, or if an earlier run has it, the first free one of NAME-2, NAME-3, ..."""
    names = (path.with_stem(f"{path.stem}-{number}") if number > 1 else path for number in count(1))
    return next(name for name in names if not name.is_file())


def numbered(folder: Path, pattern: str) -> list[tuple[int, Path]]:
    """The entries whose names fit, in the order of the pattern's number."""
    paths: Iterable[Path] = folder.iterdir() if folder.is_dir() else ()
    return sorted((int(found[1] or 0), path) for path in paths if (found := re.fullmatch(pattern, path.name)))
