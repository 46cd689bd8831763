"""An appearance model's embeddings, in place of the colours that a front end has described."""

from collections.abc import Mapping

import numpy as np

from crbtrack.io.clips import crop
from crbtrack.perception.joining import conditioned
from crbtrack.perception.protocol import USUAL_SHAPE, Report, Request, Shape, shaped
from crbtrack.reid.embedding import Embedder
from crbtrack.reid.loading import ModelChoice, load_embedder
from crbtrack.reid.models import embed_crops

MOST_CROPS = 4  # in one frame, so that a crowd does not hold it up; the others are still due in the next


def crop_embedder(model: ModelChoice) -> Embedder:
    embedder = load_embedder(model)
    embed_crops(embedder, [])  # refuses one that reads no pictures
    return embedder


def described(
    report: Report, request: Request, image: np.ndarray, embedder: Embedder, shapes: Mapping[int, Shape]
) -> Report:
    """The front end has already chosen whom to describe: those who are due, and in clear view."""
    measurements, crops = dict(report.measurements), dict[int, np.ndarray]()
    for one in request.predicted:
        if (found := measurements.get(one.target)) and found.embedding is not None:
            measurements[one.target] = found._replace(embedding=None)
            box = shaped(conditioned(one, found).box, shapes.get(one.target, USUAL_SHAPE))
            if len(crops) < MOST_CROPS and (part := crop(image, box.moved(*report.sway_px))).size:
                crops[one.target] = part
    for target, vector in zip(crops, embed_crops(embedder, list(crops.values())), strict=True):
        measurements[target] = measurements[target]._replace(embedding=vector)
    return report._replace(measurements=measurements)
