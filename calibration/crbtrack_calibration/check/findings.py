"""What a check has to say."""

from typing import Literal, NamedTuple

Level = Literal["mistake", "doubt", "to do"]


class Finding(NamedTuple):
    level: Level
    """A mistake gives wrong results; a doubt is unusual, but may be right; a to-do is a missing part."""
    text: str

    def about(self, subject: str) -> "Finding":
        return Finding(self.level, f"{subject}: {self.text}")

    def __str__(self) -> str:
        return f"{self.level.capitalize()}: {self.text}"
