"""What a check has to say."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

Level = Literal["mistake", "doubt", "to do"]
MOST_IDS = 4


class Finding(NamedTuple):
    level: Level
    """A mistake gives wrong results; a doubt is unusual, but may be right; a to-do is a missing part."""
    text: str

    def about(self, subject: str) -> "Finding":
        return Finding(self.level, f"{subject}: {self.text}")

    def __str__(self) -> str:
        return f"{self.level.capitalize()}: {self.text}"


def some(ids: Sequence[str | None]) -> str:
    """The first few, and how many more there are."""
    return ", ".join(map(repr, ids[:MOST_IDS])) + f" and {len(ids) - MOST_IDS} more" * (len(ids) > MOST_IDS)
