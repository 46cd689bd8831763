"""From the beliefs at one moment to tracks and floor regions. Online and smoothed results share this."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely

from crbtrack.fusion.assignment import choose, exclusive
from crbtrack.fusion.belief import LEAST, TAG_SPREAD
from crbtrack.fusion.crowd import XY, Crowd
from crbtrack.fusion.results import Location, Track
from crbtrack.geometry.boxes import Box
from crbtrack.geometry.ellipse import Ellipse
from crbtrack.geometry.person import person_box
from crbtrack.site import Site

SURE = 0.8  # the chance of being the wearer from which someone in sight is `tracked`
SLIVER = 0.1  # a guessed box with less than this inside the frame is out of view


class Outlook(NamedTuple):
    """A tag's weights on its cloud and on each person, and that cloud's mean and covariance."""

    tag: str
    weights: np.ndarray
    cloud_m: np.ndarray
    cloud_covariance: np.ndarray


class Verdict:
    def __init__(self, site: Site, time_s: float, crowd: Crowd, outlooks: Sequence[Outlook]) -> None:
        self._site, self._time_s, self._crowd, self._outlooks = site, time_s, crowd, outlooks
        weights = np.reshape(
            [outlook.weights for outlook in outlooks], (len(outlooks), 1 + len(crowd.people))
        )
        self.chances = exclusive(weights[:, 1:] / np.maximum(weights[:, :1], LEAST))
        self.rows = choose(self.chances)

    def tracks(self, camera_id: str) -> list[Track]:
        camera, crowd, tracks = self._site.cameras[camera_id], self._crowd, []
        boxes, strides = crowd.boxes(camera_id, crowd.mean).tolist(), crowd.strides(camera_id, crowd.mean)
        for outlook, row, chances in zip(self._outlooks, self.rows, self.chances, strict=True):
            if row is None:
                xy, seen, chance = outlook.cloud_m, False, 0.0
                whole = Box(*person_box(camera, xy).tolist())
            else:
                person, xy, chance = crowd.people[row], crowd.mean[row, XY], float(chances[row])
                seen, usual = camera_id in person.seen_by, Box(*boxes[row])
                whole = Box.around(
                    usual.centre, (usual.w * strides[row] * person.widths.get(camera_id, 1), usual.h)
                )
            box = whole.clipped(camera.size_px)
            if box.w * box.h > SLIVER * whole.w * whole.h:
                state, confidence = (
                    "tracked" if seen and chance > SURE else "coasting",
                    chance * (1 if seen else 0.6),
                )
                tracks.append(
                    Track(
                        self._time_s,
                        camera_id,
                        outlook.tag,
                        box,
                        state,
                        confidence,
                        (float(xy[0]), float(xy[1])),
                    )
                )
        return tracks

    def locations(self, level: float) -> list[Location]:
        """The region joins the ellipses of the likeliest hypotheses, drawn to hold `level` between them."""
        crowd, locations = self._crowd, []
        for outlook, row, chances in zip(self._outlooks, self.rows, self.chances, strict=True):
            shares = np.append(1 - chances.sum(), chances)
            order = np.argsort(-shares)
            kept = order[: 1 + np.searchsorted(shares[order].cumsum(), (1 + level) / 2)]
            each = level / max(shares[kept].sum(), (1 + level) / 2)
            ellipses = [
                Ellipse(
                    crowd.mean[index - 1, XY], crowd.covariance[index - 1, XY, XY] + TAG_SPREAD, each
                ).polygon()
                if index
                else Ellipse(outlook.cloud_m, outlook.cloud_covariance, each).polygon() & self._site.area
                for index in kept
            ]
            x, y = (outlook.cloud_m if row is None else crowd.mean[row, XY]).tolist()
            region = ellipses[0] if len(ellipses) == 1 else shapely.union_all(ellipses)
            locations.append(Location(self._time_s, outlook.tag, (x, y), region))
        return locations
