"""How much work each tag gets. Up to `MANY_TAGS` it is all that helps, and then a share of a budget."""

from dataclasses import dataclass

MANY_TAGS, MOST_SPARING = 50, 4.0
FEWEST = 300  # particles, which cost a few per cent of error
MOST_AT_LEAST = 2400  # that can still search a large building
MOST_WIDENING = 0.15
LONGEST_PAUSE_S = 0.7


@dataclass
class Effort:
    """The tags of one run share it, and whoever follows them keeps `tags` up to date."""

    tags: int = 0

    @property
    def sparing(self) -> float:
        """From 1 to `MOST_SPARING`: a factor on the time between Metropolis moves, and other extras."""
        return min(max(self.tags / MANY_TAGS, 1), MOST_SPARING)

    @property
    def widening(self) -> float:
        """Of regions' axes: few particles that seldom move gather more closely than the posterior does."""
        return 1 + MOST_WIDENING * (self.sparing - 1) / (MOST_SPARING - 1)

    @property
    def pause_s(self) -> float:
        """Between looks at a tag's particles, other than when it is heard."""
        return LONGEST_PAUSE_S * min(max(self.tags / MANY_TAGS - 1, 0), 1)

    def particles(self, fewest: int, most: int) -> tuple[int, int]:
        """A set's own limits, cut to the budget."""
        share = MANY_TAGS / max(self.tags, MANY_TAGS)
        return min(fewest, max(int(fewest * share), FEWEST)), max(int(most * share), MOST_AT_LEAST)
