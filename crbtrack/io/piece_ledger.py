"""What a live run wrote and when, so that a later sweep can delete exactly that.

Each piece has a hidden ledger, which is locked while the piece is written. A piece may hold gigabytes, so a
file is known by its size, its date and a checksum of its two ends.
"""

import glob
import hashlib
import json
import os
import stat
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from crbtrack.io.atomic import write_text
from crbtrack.io.writing import file_stem

if TYPE_CHECKING:
    import filelock

SAMPLE_BYTES = 4096
NOTE_EVERY_S = 5.0
UNNOTED_S = 30.0  # a killed run's file that changed this long after its last note was changed by someone else


class Stamp(NamedTuple):
    """A time by two clocks. Nobody can set the second, but it starts again at each boot."""

    unix_s: float
    uptime_s: float
    boot: str

    @classmethod
    def now(cls) -> "Stamp":
        with suppress(OSError):
            boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
            return cls(time.time(), time.clock_gettime(time.CLOCK_BOOTTIME), boot)
        return cls(time.time(), time.monotonic(), "")


class Ledger:
    """Of the piece that is being written, under `root`. Any thread may `note`."""

    def __init__(self, root: Path, key: str) -> None:
        root.mkdir(parents=True, exist_ok=True)
        self._root, self._path = root, root / f"{_prefix(key)}{os.urandom(4).hex()}.json"
        self._files: dict[Path, dict[str, Any]] = {}
        self._changing, self._is_closed, self.has_news = threading.RLock(), False, False
        self._lock = lock_of(self._path)
        self._lock.acquire()

    @property
    def paths(self) -> list[Path]:
        """The files, in the order in which they were claimed."""
        return list(self._files)

    def claim(self, path: Path, growing_as: Path | None = None) -> None:
        """Say that this run has made the file. A repeat does nothing, nor does one that is not there yet."""
        if path not in self._files and (now := growing_as or path).is_file():
            names = [os.path.relpath(each, self._root) for each in dict.fromkeys((now, path))]
            with self._changing:
                self._files[path] = {"names": names, "grows": bool(growing_as), **_marks(now)}
                self.has_news = True

    def foresee(self, moves: dict[Path, Path]) -> None:
        with self._changing:
            for path, target in moves.items():
                self._files[path]["names"].append(os.path.relpath(target, self._root))
            self.note()

    def note(self, is_last: bool = False) -> None:
        with self._changing:
            if self._is_closed:
                return
            for entry in self._files.values():
                names, entry["names"] = entry["names"], entry["names"][-1:] if is_last else entry["names"]
                for name in names:
                    with suppress(OSError):
                        if (self._root / name).lstat().st_ino == entry["inode"]:
                            entry |= _marks(self._root / name) if entry["grows"] else {}
                            entry |= {"names": [name]} if is_last else {}
            self._is_closed, self.has_news = is_last, False
            Noted(self._path, Stamp.now(), is_last, list(self._files.values())).save()

    def close(self) -> None:
        with suppress(OSError):  # on a full disk, the last note serves
            self.note(is_last=True)
        release(self._lock)


class Noted(NamedTuple):
    """A ledger as it was last saved."""

    path: Path
    stamp: Stamp
    is_closed: bool
    files: list[dict[str, Any]]

    def save(self) -> None:
        fields = {"format_version": 1, **self.stamp._asdict(), "closed": self.is_closed, "files": self.files}
        write_text(self.path, json.dumps(fields))

    def found(self) -> Iterator[tuple[Path, bool]]:
        """Each file that is still there, and whether it is as crbtrack left it."""
        for entry in self.files:
            with suppress(LookupError, TypeError, ValueError):
                paths = [path for name in entry["names"] if os.path.lexists(path := self.path.parent / name)]
                own = [path for path in paths if self._is_as_left(path, entry)]
                yield from ((path, bool(own)) for path in (own or paths)[-1:])

    def _is_as_left(self, path: Path, entry: dict[str, Any]) -> bool:
        root, found = self.path.parent, path.lstat()
        if not stat.S_ISREG(found.st_mode) or path.resolve() != root.resolve() / path.relative_to(root):
            return False  # it is a link, or lies behind one or outside
        later_s = (found.st_mtime_ns - entry["changed_ns"]) / 1e9
        if self.is_closed or not entry["grows"]:
            fits = found.st_size == entry["bytes"] and later_s <= 0
        else:  # it grew on until the kill
            fits = found.st_ino == entry["inode"] and found.st_mtime <= self.stamp.unix_s + UNNOTED_S
        return bool(fits and ends_digest(path, entry["bytes"]) == entry["ends"])


def ledgers(root: Path, key: str) -> Iterator[Noted]:
    """One that cannot be read counts for nothing, so its files stay."""
    for path in root.glob(f"{glob.escape(_prefix(key))}{'[0-9a-f]' * 8}.json"):
        with suppress(OSError, ValueError, LookupError, TypeError):
            saved = json.loads(path.read_bytes())
            if saved["format_version"] == 1 and not path.is_symlink():
                stamp = Stamp(float(saved["unix_s"]), float(saved["uptime_s"]), saved["boot"])
                yield Noted(path, stamp, saved["closed"], list(saved["files"]))


def ends_digest(path: Path, size: int) -> str:
    """Of the two ends of the file's first `size` bytes."""
    with path.open("rb") as file:
        start = file.read(min(size, SAMPLE_BYTES))
        file.seek(size - len(start))
        return hashlib.sha256(start + file.read(len(start))).hexdigest()[:32]


def unchanged_files(root: Path, key: str) -> dict[Path, Noted]:
    """The files of earlier pieces that are as crbtrack left them, each with its ledger."""
    return {path: noted for noted in ledgers(root, key) for path, is_own in noted.found() if is_own}


def _marks(path: Path) -> dict[str, Any]:
    found = path.stat()
    marks = {"inode": found.st_ino, "bytes": found.st_size, "changed_ns": found.st_mtime_ns}
    return marks | {"ends": ends_digest(path, found.st_size)}


def lock_of(ledger: Path) -> "filelock.BaseFileLock":
    import filelock  # slow to import, and only live runs need it

    return filelock.FileLock(ledger.with_suffix(".lock"), timeout=0, thread_local=False)


def release(lock: "filelock.BaseFileLock") -> None:
    lock.release()
    with suppress(OSError):
        Path(lock.lock_file).unlink()


def _prefix(key: str) -> str:
    return f".crbtrack-piece-{file_stem(key)}-"
