"""Walls and slabs lengthen a range. The site's model does not know that, so the radio map carries it."""

import math
from dataclasses import replace

import numpy as np

from crbtrack.radio.kinds import MOST_LOSS_DB
from crbtrack.radio.radio_map import Grid, RadioMap
from crbtrack.site import Site
from crbtrack_calibration.radio.map_fit import cell_size_m
from crbtrack_calibration.radio.partitions import loss_along
from crbtrack_calibration.radio.plain_fit import reference_of


def with_delay(site: Site, delay_m_per_db: float) -> Site:
    """The fitted site, with this added to its map, which must span the whole area, or to a blank one."""
    if not delay_m_per_db:
        return site
    kinds = np.array([anchor.kind for anchor in site.anchors])
    is_timed = np.isin(kinds, ("range", "tdoa"))
    radio_map = site.radio_map or _blank_map(site, int(is_timed.argmax()))
    loss_db = np.minimum(loss_along(site, radio_map.grid.centres_m[:, None], site.anchors), MOST_LOSS_DB)
    if reference := reference_of(site):
        loss_db[:, kinds == "tdoa"] -= loss_db[:, site.channels[reference.id], None]
    offset = (radio_map.offset + delay_m_per_db * loss_db * is_timed).astype(np.float32)
    return replace(site, radio_map=replace(radio_map, offset=offset))


def _blank_map(site: Site, channel: int) -> RadioMap:
    anchor, size = site.anchors[channel], len(site.anchors)
    grid = Grid.over(site.area.bounds, cell_size_m(site.area.envelope.area, size))
    ones = np.ones((math.prod(grid.shape), size), np.float32)
    return RadioMap(
        grid, 0 * ones, ones, ones, anchor.noise, anchor.persistent_share or 0, anchor.correlation_m or 1
    )
