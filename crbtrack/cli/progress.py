"""The progress bar that long commands share."""

import sys
from collections.abc import Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")


def with_progress(items: Iterable[Item], description: str, total: float | None = None) -> Iterator[Item]:
    """Show progress on standard error, if that is a terminal."""
    if not sys.stderr.isatty():
        return iter(items)
    from rich.console import Console
    from rich.progress import track

    return iter(track(items, description, total=total or None, console=Console(stderr=True), transient=True))
