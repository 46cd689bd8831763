"""How much work each tag gets. Up to `MANY_TAGS` it is all that helps, and then a share of a budget."""

MANY_TAGS, MOST_SPARING = 50, 4.0
FEWEST = 300  # particles, which cost a few per cent of error
MOST_AT_LEAST = 2400  # that can still search a large building
MOST_WIDENING = 0.15
LONGEST_PAUSE_S = 0.7


class Effort:
    """The tags of one run share it, and whoever follows them keeps it up to date with `share_among`."""

    def __init__(self) -> None:
        self.share_among(0)

    def share_among(self, tags: int) -> None:
        self._tags = tags
        self.sparing = min(max(tags / MANY_TAGS, 1), MOST_SPARING)
        """From 1 to `MOST_SPARING`: a factor on the time between Metropolis moves, and other extras."""
        self.widening = 1 + MOST_WIDENING * (self.sparing - 1) / (MOST_SPARING - 1)
        """Of regions' axes: few particles that seldom move gather more closely than the posterior does."""
        self.pause_s = LONGEST_PAUSE_S * min(self.sparing - 1, 1)
        """Between looks at a tag's particles, other than when it is heard."""

    def particles(self, fewest: int, most: int) -> tuple[int, int]:
        """A set's own limits, cut to the budget."""
        share = MANY_TAGS / max(self._tags, MANY_TAGS)
        return min(fewest, max(int(fewest * share), FEWEST)), max(int(most * share), MOST_AT_LEAST)
