"""How far a camera's picture has moved since its first frame, from landmarks spread over the scenery.

The landmarks are patches that are kept as they were cut. The background would not do as the reference:
it learns, so it would creep after a slow drift.
"""

import math

import numpy as np

from crbtrack.compiling import kernel
from crbtrack.opencv import cv2

TILES = 8  # along each side, with a landmark each, so that no one thing outvotes the scenery
PATCH_CELLS = 8  # along a landmark's side: small enough to show between people
LEAST_SLOPE = 1.5  # grey levels a cell, in a landmark's flattest direction: less is noise or a bare edge
LEAST_ALIKE = 0.9  # correlation of a landmark with the frame, which a change of light leaves alone
MOST_STEPS = 5  # of the search for one landmark, each of up to a cell
SETTLED_PX = 0.7  # a step that ends the search: over a half, lest it hop between two pixels
AGREE_CELLS = 0.2  # a landmark further than this from where the rest put it is on something that moves
FEWEST_AGREED = 8  # landmarks: fewer may agree by chance
LEAST_SPREAD = 0.12  # standard deviation of those, in the frame's sides: one person's are closer together
MOST_TWIST = 0.02  # in radians, or of the scale: past this, one shift does not say where things are
KEPT = 0.7  # of the landmarks that agreed in the last frame: with fewer, the picture may have jumped
STILL_CELLS, STILL_CORNER_CELLS = 0.1, 0.4  # less shift, and less twist at a corner, are the estimate's noise
RENEW_EVERY_S = 3.0  # of landmarks that are gone: most of those cut from a first frame's people
LONGEST_HIDDEN_S = 60.0  # a landmark is waited for as long as it had served, up to this

STILL = np.eye(2, 3)


class Sway:
    """After each `follow`, `warp` (2, 3) takes the first frame's pixels to this one's; None if it is still.

    While too few landmarks are `found`, the picture is taken to be where it last was.
    """

    def __init__(self, image: np.ndarray, step: int, time_s: float) -> None:
        self.warp: np.ndarray | None = None
        self.shift_px = np.zeros(2)
        """The warp's shift at the middle of the frame, across and down."""
        self._step, self._size_px = step, np.array(image.shape[1::-1])
        self._estimate, self._agreed = STILL, 0
        self._places_px = np.zeros((TILES**2, 2))
        self._patches = np.zeros((TILES**2, 3, PATCH_CELLS**2))
        self._cut_s, self._seen_s = np.zeros((2, TILES**2))
        self.start_again(image, time_s)

    @property
    def found(self) -> bool:
        return self._agreed > 0

    def follow(self, image: np.ndarray, time_s: float) -> None:
        if not len(self._usable):  # a plain scene
            self._agreed = 0
            return
        estimate, agreed = self._fit(image, self._estimate)
        if not len(agreed) or len(agreed) < KEPT * self._agreed:
            jumped = self._fit(image, self._jump(image))
            estimate, agreed = max((estimate, agreed), jumped, key=lambda fit: len(fit[1]))
        self._agreed = len(agreed)
        if self.found:
            self._estimate, self._seen_s[agreed] = estimate, time_s
            shift_px = _warped(estimate - STILL, self._size_px / 2)
            still = (
                math.hypot(*shift_px) < STILL_CELLS * self._step
                and _twist(estimate) * math.hypot(*self._size_px) / 2 < STILL_CORNER_CELLS * self._step
            )
            self.warp, self.shift_px = (None, np.zeros(2)) if still else (estimate, shift_px)

    def is_due(self, time_s: float) -> bool:
        return time_s - self._renewed_s >= RENEW_EVERY_S

    def renew(self, image: np.ndarray, time_s: float, changed: np.ndarray) -> None:
        """Replace the landmarks that are gone, away from the `changed` cells, which are not scenery."""
        patience_s = np.clip(self._seen_s - self._cut_s, RENEW_EVERY_S / 2, LONGEST_HIDDEN_S)
        self._cut(image, time_s, np.flatnonzero(time_s - self._seen_s > patience_s), changed)

    def start_again(self, image: np.ndarray, time_s: float) -> None:
        """Replace every landmark, taking this frame to be where the picture last was."""
        self._cut(image, time_s, np.arange(TILES**2), None)
        self._agreed = len(self._usable)

    def _cut(self, image: np.ndarray, time_s: float, tiles: np.ndarray, changed: np.ndarray | None) -> None:
        grey = _averaged(image, self._step)
        self._view, self._view_warp, self._renewed_s = grey, self._estimate, time_s
        corners_px = _best_corners(grey, tiles, changed) * self._step
        self._places_px[tiles] = _warped(cv2.invertAffineTransform(self._estimate), corners_px)
        self._patches[tiles] = _landmarks(image[:, :, 1], corners_px, self._step)
        self._cut_s[tiles] = self._seen_s[tiles] = time_s
        usable = np.flatnonzero(self._patches[:, 0, 0])
        self._usable = usable if self._suffice(usable) else usable[:0]

    def _suffice(self, landmarks: np.ndarray) -> bool:
        """Whether these are too many, and too far apart, to be anything but scenery."""
        return len(landmarks) >= FEWEST_AGREED and bool(
            (self._places_px[landmarks].std(axis=0) > LEAST_SPREAD * self._size_px).all()
        )

    def _fit(self, image: np.ndarray, guess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The warp near this one that most landmarks agree on, and those landmarks; none if it is unsure."""
        now_px = _warped(guess, self._places_px)
        found = np.flatnonzero(_find(image[:, :, 1], self._patches, self._step, now_px))
        if len(found) >= FEWEST_AGREED:
            warp, agrees = cv2.estimateAffinePartial2D(
                self._places_px[found], now_px[found], ransacReprojThreshold=AGREE_CELLS * self._step
            )
            agreed = found[agrees.ravel() > 0]
            if self._suffice(agreed) and _twist(warp) < MOST_TWIST:
                return warp, agreed
        return guess, found[:0]

    def _jump(self, image: np.ndarray) -> np.ndarray:
        """A guess at the warp, good to a cell however far the picture has moved."""
        window = cv2.createHanningWindow(self._view.shape[::-1], cv2.CV_32F)
        then, now = ((grey - grey.mean()) * window for grey in (self._view, _averaged(image, self._step)))
        guess = self._view_warp.copy()
        guess[:, 2] += np.nan_to_num(cv2.phaseCorrelate(then, now)[0]) * self._step
        return guess


def _warped(warp: np.ndarray, points_px: np.ndarray) -> np.ndarray:
    return points_px @ warp[:, :2].T + warp[:, 2]


def _twist(warp: np.ndarray) -> float:
    return math.hypot(warp[0, 0] - 1, warp[1, 0])


def _averaged(image: np.ndarray, step: int) -> np.ndarray:
    """Each cell's mean green, which stands for its brightness."""
    rows, columns = (side // step for side in image.shape[:2])
    green = cv2.extractChannel(image[: rows * step, : columns * step], 1)
    return cv2.resize(green, (columns, rows), interpolation=cv2.INTER_AREA).astype(np.float32)


def _best_corners(grey: np.ndarray, tiles: np.ndarray, changed: np.ndarray | None) -> np.ndarray:
    """The cell (n, 2), across and down, with the strongest corner in each of these tiles."""
    strength = cv2.cornerMinEigenVal(grey, PATCH_CELLS - 3)
    if changed is not None:
        strength[cv2.dilate(changed.view(np.uint8), np.ones((PATCH_CELLS, PATCH_CELLS))) > 0] = 0
    margin = PATCH_CELLS // 2 + 1
    downs, acrosses = (np.linspace(margin, side - margin, TILES + 1).astype(int) for side in grey.shape)
    corners = np.zeros((len(tiles), 2), int)
    for corner, (row, column) in zip(corners, (divmod(tile, TILES) for tile in tiles.tolist()), strict=True):
        tile = strength[downs[row] : downs[row + 1], acrosses[column] : acrosses[column + 1]]
        if tile.size:
            down, across = divmod(int(tile.argmax()), tile.shape[1])
            corner[:] = acrosses[column] + across, downs[row] + down
    return corners


def _landmarks(green: np.ndarray, corners_px: np.ndarray, step: int) -> np.ndarray:
    """For each corner, its patch and the two rows that turn a patch nearby into its offset; or zeros."""
    patches, contrasts = np.zeros((len(corners_px), 5, PATCH_CELLS**2)), np.zeros(len(corners_px))
    for index, (x, y) in enumerate(corners_px.tolist()):
        around = (x, y), (x + 1, y), (x, y + 1), (x - 1, y), (x, y - 1)
        contrasts[index] = min(_read(green, *at, step, patches[index, n]) for n, at in enumerate(around))
    slopes = (patches[:, 1:3] - patches[:, 3:]) / 2
    normal = slopes @ slopes.mT
    usable = np.linalg.eigvalsh(normal)[:, 0] * (contrasts * step) ** 2 > LEAST_SLOPE**2
    patches[usable, 1:3] = np.linalg.solve(normal[usable], slopes[usable])
    return patches[:, :3] * usable[:, None, None]


@kernel
def _read(green: np.ndarray, x: int, y: int, step: int, patch: np.ndarray) -> float:
    """Fill `patch` with the cells round a pixel, at zero mean and unit length. Returns their contrast."""
    side = PATCH_CELLS * step
    left, top = x - side // 2, y - side // 2
    if left < 0 or top < 0 or left + side > green.shape[1] or top + side > green.shape[0]:
        return 0.0
    total, squares = 0.0, 0.0
    for cell in range(len(patch)):
        down, across, level = top + cell // PATCH_CELLS * step, left + cell % PATCH_CELLS * step, 0
        for row in range(step):
            for column in range(step):
                level += green[np.uint64(down + row), np.uint64(across + column)]  # unsigned is not wrapped
        patch[cell], total, squares = level, total + level, squares + level * level
    mean = total / len(patch)
    length = math.sqrt(max(squares - total * mean, 0.0))
    for cell in range(len(patch)):
        patch[cell] = (patch[cell] - mean) / max(length, 1.0)
    return length / (PATCH_CELLS * step * step)


@kernel
def _find(green: np.ndarray, landmarks: np.ndarray, step: int, places_px: np.ndarray) -> np.ndarray:
    """Move each place onto its landmark by Lucas-Kanade steps. Returns which were found.

    Patches are read at whole pixels, and the last step gives the fraction.
    """
    found, patch = np.zeros(len(landmarks), np.bool_), np.empty(PATCH_CELLS**2)
    for index in range(len(landmarks)):
        landmark, place = landmarks[index], places_px[index]
        for _ in range(MOST_STEPS if landmark[0, 0] else 0):
            x, y = round(place[0]), round(place[1])
            if not _read(green, x, y, step, patch):
                break
            alike, across, down = 0.0, 0.0, 0.0
            for cell in range(len(patch)):
                alike += landmark[0, cell] * patch[cell]
                across += landmark[1, cell] * (landmark[0, cell] - patch[cell])
                down += landmark[2, cell] * (landmark[0, cell] - patch[cell])
            place[0], place[1] = x + min(max(across, -step), step), y + min(max(down, -step), step)
            if max(abs(across), abs(down)) < SETTLED_PX:
                found[index] = alike > LEAST_ALIKE
                break
    return found
