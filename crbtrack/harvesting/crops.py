"""Cutting the candidates out of the footage, and keeping those that differ most."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from crbtrack.clips.footage import Recording, Videos
from crbtrack.clips.frames import scaled, video_scale
from crbtrack.harvesting.candidates import Candidate
from crbtrack.harvesting.rows import Run
from crbtrack.io.clips import crop
from crbtrack.io.spool import Spool
from crbtrack.opencv import cv2

THUMBNAIL_PX = 8, 16  # shows the pose and the background, but not a box's jitter or a sensor's noise
ALIKE_LEVELS = 8.0  # of 255, root mean square: thumbnails that differ by less are duplicates
JPEG_QUALITY = 95


def varied_crops(
    candidates: Iterable[Candidate],
    runs: Sequence[Run],
    sources: Sequence[Videos | Recording | None],
    quota: Callable[[str], int],
) -> Iterator[tuple[Candidate, bytes]]:
    """Of one camera, up to each tag's `quota`, as JPEG. Frames that the footage lacks are left out."""
    spool, thumbnails = Spool[tuple[Candidate, int, bytes]](), defaultdict[str, list[np.ndarray]](list)
    for one in candidates:
        if (source := sources[one.run]) is None or (image := source.image(one.at)) is None:
            continue
        part = crop(image, scaled(one.at.box, video_scale(runs[one.run].footage, one.at.camera, image)))
        jpeg = cv2.imencode(".jpg", part, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes()
        spool.append((one, len(thumbnails[one.tag]), jpeg))
        thumbnails[one.tag].append(cv2.resize(part, THUMBNAIL_PX, interpolation=cv2.INTER_AREA).ravel())
    kept = {tag: _farthest(np.array(own, np.float32), quota(tag)) for tag, own in thumbnails.items()}
    return ((one, jpeg) for one, number, jpeg in spool if number in kept[one.tag])


def _farthest(thumbnails: np.ndarray, count: int) -> set[int]:
    """Farthest-point sampling: each is the one that is least like any before it."""
    kept, distances = set[int](), np.full(len(thumbnails), np.inf)
    while len(kept) < count and distances.max() > ALIKE_LEVELS:
        kept.add(best := int(distances.argmax()))
        distances = np.minimum(distances, np.sqrt(((thumbnails - thumbnails[best]) ** 2).mean(axis=1)))
    return kept
