"""Writing a live run's files in pieces, of which the old ones may be deleted."""

import errno
import math
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

from crbtrack.errors import InputError
from crbtrack.io.piece_ledger import NOTE_EVERY_S, Ledger
from crbtrack.io.pieces import LABEL, file_label, numbered, unused_file, unused_folder
from crbtrack.io.retention import Retention

PIECE_MINUTES = 60.0
SHORTEST_PIECE_S = 0.1
SWEEP_EVERY_S = 60.0

Writer = TypeVar("Writer")


class Keeper:
    """One for a run, used in a `with` block. Its thread keeps the ledgers fresh and deletes old pieces."""

    def __init__(
        self,
        piece_minutes: float | None = None,
        keep_days: float | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        if keep_days is not None and not 0 < keep_days < math.inf:
            raise InputError(f"--keep-days is above 0, not {keep_days:g}.")
        keep_s = math.inf if keep_days is None else keep_days * 86_400
        piece_s = 60 * (PIECE_MINUTES if piece_minutes is None else piece_minutes)
        if not (piece_s == 0 or piece_s >= SHORTEST_PIECE_S):
            raise InputError(f"--rotate-minutes is 0 for never, or at least 0.002, not {piece_minutes:g}.")
        if not piece_s and keep_days:
            raise InputError("--keep-days deletes whole pieces, so it does not go with --rotate-minutes 0.")
        self._piece_s = min(piece_s or math.inf, max(keep_s, SHORTEST_PIECE_S))
        self._retention = Retention(keep_s) if keep_days else None
        self._sweep_every_s = min(SWEEP_EVERY_S, max(keep_s / 4, SHORTEST_PIECE_S))
        self._clock, self._began_s = clock, math.nan
        self._given: dict[Path, Path] = {}
        self._places: list[tuple[Path, str]] = []
        self.ledgers, self.spared, self.in_use = set[Ledger](), set[Path](), threading.RLock()
        self._ended, self._thread = threading.Event(), threading.Thread(target=self._work, daemon=True)

    def new_folder(self, folder: Path) -> Path:
        """Where this run writes, if it is asked to write in this folder."""
        self._given[own := unused_folder(folder)] = folder
        return own

    def new_file(self, path: Path) -> Path:
        self._given[own := unused_file(path)] = path
        return own

    def piece(self) -> int:
        """How many pieces' time has passed since the first file was opened."""
        self._began_s = self._clock() if math.isnan(self._began_s) else self._began_s
        return int((self._clock() - self._began_s) / self._piece_s)

    def watch(self, path: Path, kind: str | None) -> tuple[Path, str]:
        """The folder and the key of this output's ledgers. It is swept at once, as the disk may be full."""
        given = self._given.get(path, path)
        self._places.append(place := (given, kind) if kind else (given.parent, given.name))
        self._sweep([place])
        return place

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, _type: object, error: BaseException | None, _trace: object) -> None:
        self._ended.set()
        self._thread.join()
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            advice = (
                "Free some space, or give a smaller --keep-days" if self._retention else "See --keep-days"
            )
            error.strerror = f"{error.strerror}. All that was written before is kept. {advice}"

    def _work(self) -> None:
        swept_s = time.monotonic()
        while not self._ended.wait(min(NOTE_EVERY_S, self._sweep_every_s)):
            for ledger in self.ledgers.copy():
                with suppress(OSError):  # the run's own writing will report it
                    ledger.note()
            if time.monotonic() - swept_s >= self._sweep_every_s:
                swept_s = time.monotonic()
                self._sweep(self._places.copy())

    def _sweep(self, places: list[tuple[Path, str]]) -> None:
        for root, key in places if self._retention else ():
            assert self._retention
            self._retention.sweep(root, key, self.in_use, self.spared)


class Rotated(Generic[Writer]):
    """A folder of one `kind` of files or, with none, one file. `begin` opens a piece, and claims its files.

    The first file that it claims is the last to move, so readers know a whole piece by it.
    """

    def __init__(
        self,
        keeper: Keeper,
        path: Path,
        kind: str | None,
        begin: Callable[["Rotated[Writer]"], AbstractContextManager[Writer]],
    ) -> None:
        self._keeper, self._path, self._is_folder, self._begin = keeper, path, bool(kind), begin
        self._place, self._stack, self._number = keeper.watch(path, kind), ExitStack(), 0
        self.is_split = False
        """Whether the run has more than one piece. It is set before the first is closed."""
        self.stays = False
        """Whether the last piece keeps its place, for a later run to add to."""
        self._guests: list[Path] = []

    def claim(self, path: Path, growing_as: Path | None = None) -> None:
        self._ledger.claim(path, growing_as)

    def carry(self, path: Path) -> None:
        """Move this file with the piece, but never delete it."""
        self._guests.append(path)

    def writer(self, may_rotate: bool = True) -> Writer:
        """That of the piece for what is to be written now."""
        if may_rotate and self._keeper.piece() != self._piece:
            self.is_split = True
            self._end(is_last=False)
            self.__enter__()
        elif self._ledger.has_news:
            self._ledger.note()
        return self._writer

    def __enter__(self) -> Self:
        keeper = self._keeper
        self._piece, self._began, self._guests = keeper.piece(), time.gmtime(), []
        with keeper.in_use, ExitStack() as stack:
            keeper.spared.add(self._path)
            self._ledger = Ledger(*self._place)
            keeper.ledgers.add(self._ledger)
            stack.callback(keeper.ledgers.discard, self._ledger)
            stack.callback(self._ledger.close)
            self._files = stack.enter_context(ExitStack())
            self._writer = self._files.enter_context(self._begin(self))
            self._ledger.note()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, error_type: type[BaseException] | None, *error: Any) -> None:
        if error_type:
            self._stack.__exit__(error_type, *error)
        else:
            self._end(is_last=True)

    def _end(self, is_last: bool) -> None:
        with self._stack:
            self._files.close()
            if not self.is_split or (is_last and self.stays):
                return
            label = self._label()
            self._ledger.foresee({path: self._labelled(path, label) for path in self._ledger.paths})
            for path in (*self._guests, *self._ledger.paths[::-1]):
                (target := self._labelled(path, label)).parent.mkdir(exist_ok=True)
                with suppress(FileNotFoundError):  # someone has taken it away
                    path.rename(target)

    def _label(self) -> str:
        path = self._path
        earlier = numbered(path, LABEL) if self._is_folder else numbered(path.parent, file_label(path))
        self._number = max(self._number, earlier[-1][0] if earlier else 0) + 1
        return f"piece-{self._number:04}-{time.strftime('%Y%m%dT%H%M%SZ', self._began)}"

    def _labelled(self, path: Path, label: str) -> Path:
        if self._is_folder:
            return path.parent / label / path.name
        stem = self._path.stem
        return path.with_name(f"{stem}.{label}{path.name.removeprefix(stem)}")
