"""How a site's tags move."""

from typing import NamedTuple


class Motion(NamedTuple):
    speed_m_s: float
    """The root-mean-square speed, with stops."""
    heading_memory_s: float
    """The time over which the velocity's correlation falls to 1 / e."""


WALKING = Motion(speed_m_s=1.27, heading_memory_s=4.0)  # people who stroll, walk at 1.4 m/s or stand
