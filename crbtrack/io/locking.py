"""One writer at a time for a file that is read, changed and saved. Readers take no lock."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from crbtrack.errors import InputError
from crbtrack.io.atomic import check_writable, hidden_beside, remove_leftovers

PATIENCE_S = 60.0  # saving the largest gallery takes seconds
QUIET_S = 1.0


@contextmanager
def locked(path: str | Path, wait: bool = True) -> Iterator[None]:
    """Keep other processes and threads from changing `path`, and clear away its killed saves.

    The system frees a killed holder's lock. A thread may take a lock that it already holds.
    """
    import filelock  # slow to import, and most commands only read

    check_writable(path)
    if Path(path).exists() and not Path(path).is_file():  # a pipe stores nothing
        yield
        return
    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    lock_file = hidden_beside(target, "lock")
    # Open to all, so that one user's killed run does not shut the others out. It is empty.
    lock = filelock.FileLock(lock_file, mode=0o666, is_singleton=True)
    if lock.is_locked:
        yield
        return
    try:
        try:
            lock.acquire(QUIET_S if wait else 0)
        except filelock.Timeout:
            if not wait:
                raise
            logging.getLogger(__name__).warning("%s: waiting for another program that is changing it.", path)
            lock.acquire(PATIENCE_S)
    except filelock.Timeout:
        raise InputError(
            f"{path}: another program is changing it, so nothing was changed. Try again when that has ended."
        ) from None
    except OSError as error:
        error.filename = str(path)
        raise
    try:
        remove_leftovers(target)
        yield
    finally:
        with suppress(OSError):  # filelock tries again if it wins a file that has been removed
            lock_file.unlink()
        lock.release()
