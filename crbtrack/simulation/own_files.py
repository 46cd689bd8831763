"""Writing simulated files into a folder with no risk to a user's files of the same names."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from crbtrack.errors import InputError
from crbtrack.io.atomic import write_text

LEDGER = ".crbtrack-simulated.json"


@contextmanager
def own_files(folder: Path, names: Iterable[str]) -> Iterator[None]:
    """Go on only if each name is free, or holds exactly what such a block wrote there before."""
    ledger, paths = folder / LEDGER, {name: folder / name for name in names}
    try:
        digests = dict(json.loads(ledger.read_bytes())["sha256"])
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        digests = {}  # with no ledger, every file counts as the user's
    for name, path in paths.items():
        if path.exists() and _digest(path) != digests.get(name):
            raise InputError(
                f"{path}: this file was not simulated by crbtrack, or has been changed since, so nothing "
                "was written. Move it, or give another folder with --out."
            )
    try:
        yield
    finally:
        if written := {name: _digest(path) for name, path in paths.items() if path.exists()}:
            write_text(ledger, json.dumps({"format_version": 1, "sha256": digests | written}, indent=1))


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
