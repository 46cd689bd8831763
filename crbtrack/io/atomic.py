"""Writing a file so that a failure leaves the old one whole."""

import errno
import glob
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from crbtrack.errors import file_path


@contextmanager
def atomic_path(path: str | Path) -> Iterator[Path]:
    """A temporary path with the same suffix, which replaces `path` if the block ends without an error."""
    check_writable(path)
    if Path(path).exists() and not Path(path).is_file():  # a pipe or /dev/stdout is written to, not replaced
        yield Path(path)
        return
    target = Path(path).resolve()  # so that a symbolic link is written through, not replaced
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = hidden_beside(target, os.urandom(4).hex())
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    except OSError as error:
        if error.filename == str(temporary) or (error.errno == errno.ENOSPC and not error.filename):
            error.filename = str(path)
        raise
    finally:
        temporary.unlink(missing_ok=True)


def hidden_beside(path: Path, word: str) -> Path:
    return path.with_name(f".{path.stem[:48]}.{word}{path.suffix}")


def remove_leftovers(path: Path) -> None:
    """The temporary files of killed saves. Call it under a lock, or one may belong to a save in progress."""
    before, after = map(glob.escape, hidden_beside(path, "\0").name.split("\0"))
    for leftover in path.parent.glob(before + "[0-9a-f]" * 8 + after):
        leftover.unlink(missing_ok=True)


def check_writable(path: str | Path) -> None:
    """Fail before the work, not after it. Renaming would also replace a file that was made read-only."""
    if file_path(path).is_dir():
        raise IsADirectoryError(errno.EISDIR, "a folder, where a file's name is needed", str(path))
    if Path(path).exists() and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, "the file is read-only", str(path))


def write_text(path: str | Path, text: str) -> None:
    with atomic_path(path) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="")
