"""Writing results into a folder, with no risk to a user's files and with no earlier result left among them.

A hidden ledger for each kind of result holds the checksums of the files that were written.
"""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from crbtrack.errors import InputError
from crbtrack.io.atomic import check_writable, write_text
from crbtrack.io.writing import check_outputs

Inputs = Iterable[str | Path | None]
Unlisted = Callable[[Path], Iterable[str]]
"""The names of an earlier run's results in a folder that has no ledger, told by their contents."""


def check_own(
    folder: Path, kind: str, names: Iterable[str], inputs: Inputs = (), unlisted: Unlisted = lambda _: ()
) -> dict[str, str]:
    """Refuse unless each name is free or holds an unchanged result of this kind. Returns the ledger."""
    paths = [folder / name for name in names]
    check_outputs(paths, inputs)
    try:
        digests = dict(json.loads(_ledger(folder, kind).read_bytes())["sha256"])
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        digests = {name: _digest(folder / name) for name in unlisted(folder)}
    for path in paths:
        check_writable(path)
        if path.exists() and not _holds(path, digests.get(path.name)):
            raise foreign_file(path)
    return {name: digest for name, digest in digests.items() if name == Path(name).name}


@contextmanager
def own_files(
    folder: Path, kind: str, names: Iterable[str], inputs: Inputs = (), unlisted: Unlisted = lambda _: ()
) -> Iterator[set[str]]:
    """A block that writes these files. It is given the names of the earlier results that it does not replace.

    If it ends well, those still in the set are removed, unless they are inputs or have been changed.
    """
    names, inputs = list(names), [Path(path) for path in inputs if path]
    before = check_own(folder, kind, names, inputs, unlisted)
    stale = before.keys() - set(names)
    try:
        yield stale
        needed = [path for path in (*inputs, *(folder / name for name in names)) if path.is_file()]
        for path in (folder / name for name in stale):
            if _holds(path, before[path.name]) and not any(map(path.samefile, needed)):
                path.unlink()
    finally:
        after = {name: digest for name, digest in before.items() if (folder / name).is_file()}
        after |= {name: _digest(folder / name) for name in names if (folder / name).is_file()}
        if after != before:
            write_text(_ledger(folder, kind), json.dumps({"format_version": 1, "sha256": after}, indent=1))


def foreign_file(path: Path) -> InputError:
    return InputError(
        f"{path}: this command did not write this file, or it has been changed since, so it is not "
        "replaced. Move it, or give another --out."
    )


def _ledger(folder: Path, kind: str) -> Path:
    return folder / f".crbtrack-{kind}.json"


def _holds(path: Path, digest: str | None) -> bool:
    return digest is not None and path.is_file() and _digest(path) == digest


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
