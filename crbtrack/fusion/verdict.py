"""From the beliefs at one moment to tracks and floor regions. Online and smoothed results share this."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely

from crbtrack.fusion.assignment import choose, exclusive
from crbtrack.fusion.belief import LEAST
from crbtrack.fusion.crowd import XY, Crowd
from crbtrack.fusion.estimate import Estimate, location_of
from crbtrack.fusion.results import Location, State, Track
from crbtrack.fusion.rivals import TAG_SPREAD
from crbtrack.geometry.boxes import Box
from crbtrack.geometry.ellipse import Ellipse
from crbtrack.geometry.person import person_box
from crbtrack.site import Site

SURE = 0.95  # the chance of being the wearer from which someone in sight is `tracked`
SLIVER = 0.1  # a box with less than this inside the frame is out of view
NEAR_MISS_M = 0.4  # a box that stands about this far off no longer overlaps the person by half


class Outlook(NamedTuple):
    """A tag's weights on its cloud and on each person, and where that cloud is."""

    tag: str
    weights: np.ndarray
    cloud: Estimate | None


class Verdict:
    def __init__(self, site: Site, time_s: float, crowd: Crowd, outlooks: Sequence[Outlook]) -> None:
        self._site, self._time_s, self._crowd, self._outlooks = site, time_s, crowd, outlooks
        weights = np.reshape([one.weights for one in outlooks], (len(outlooks), 1 + len(crowd.people)))
        self.chances = exclusive(weights[:, 1:] / np.maximum(weights[:, :1], LEAST))
        self.rows = choose(self.chances)

    def tracks(self, camera_id: str) -> list[Track]:
        camera, crowd, tracks = self._site.cameras[camera_id], self._crowd, []
        if any(row is not None for row in self.rows):
            boxes, strides = crowd.boxes(camera_id, crowd.mean), crowd.strides(camera_id, crowd.mean)
        for outlook, row, chances in zip(self._outlooks, self.rows, self.chances, strict=True):
            state: State = "coasting"
            if row is not None:
                person, xy, usual = crowd.people[row], crowd.mean[row, XY], Box(*boxes[row].tolist())
                width = usual.w * strides[row] * person.widths.get(camera_id, 1)
                whole, confidence = Box.around(usual.centre, (width, usual.h)), chances[row]
                if camera_id not in person.seen_by:
                    confidence *= _chance_near(crowd.covariance[row])
                elif confidence > SURE:
                    state = "tracked"
            elif outlook.cloud:
                xy, confidence = outlook.cloud.mean[XY], _chance_near(outlook.cloud.covariance)
                whole = Box(*person_box(camera, xy).tolist())
            else:
                continue
            box, (x, y) = whole.clipped(camera.size_px), xy.tolist()
            if box.w * box.h > SLIVER * whole.w * whole.h:
                tracks.append(
                    Track(self._time_s, camera_id, outlook.tag, box, state, float(confidence), (x, y))
                )
        return tracks

    def locations(self, level: float) -> list[Location]:
        """A region joins the ellipses of the likeliest hypotheses, drawn to hold `level` between them."""
        locations, enough = [], (1 + level) / 2
        for outlook, row, chances in zip(self._outlooks, self.rows, self.chances, strict=True):
            shares = np.append(1 - chances.sum(), chances)
            order = np.argsort(-shares)
            kept = order[: 1 + np.searchsorted(shares[order].cumsum(), enough)].tolist()
            each, chosen = level / max(shares[kept].sum(), enough), 0 if row is None else 1 + row
            parts = {index: self._location(outlook, index, each) for index in {chosen, *kept}}
            if len(parts) > 1:
                parts[chosen] = parts[chosen]._replace(
                    region=shapely.union_all([at.region for at in parts.values()])
                )
            locations.append(parts[chosen])
        return locations

    def _location(self, outlook: Outlook, hypothesis: int, level: float) -> Location:
        if hypothesis == 0:
            return location_of(self._site, outlook.tag, self._time_s, outlook.cloud, level)
        xy, covariance = self._crowd.mean[hypothesis - 1, XY], self._crowd.covariance[hypothesis - 1, XY, XY]
        region = Ellipse(xy, covariance + TAG_SPREAD, level).polygon()
        return Location(self._time_s, outlook.tag, (float(xy[0]), float(xy[1])), region)


def _chance_near(covariance: np.ndarray) -> float:
    """That a box at the mean of this floor covariance overlaps the person by half."""
    return -np.expm1(-(NEAR_MISS_M**2) / (2 * np.sqrt(np.linalg.det(covariance[XY, XY]))))
