"""Made-up people: flat-coloured figures, and a two-path WiFi channel for each."""

import numpy as np

from crbtrack.io.clips import Clip
from crbtrack.io.csi import Csi

OUTFITS = [
    ((40, 40, 200), (30, 30, 30)),
    ((200, 80, 30), (220, 220, 220)),
    ((40, 170, 40), (130, 60, 30)),
    ((20, 20, 20), (60, 190, 220)),
]


def backdrop():
    image = np.random.default_rng(0).integers(105, 125, (240, 480, 3), np.uint8)
    image[:8] = 0
    return image


def draw(image, person, box):
    x, y, w, h = map(int, box)
    top, trousers = OUTFITS[person]
    image[y : y + h // 2, max(x + w // 5, 0) : x + w - w // 5] = top
    image[y + h // 2 : y + h, max(x + w // 4, 0) : x + w - w // 4] = trousers
    return image


def seen(person, csi=None):
    box = (100, 60, 40, 100)
    return Clip.of_box(draw(backdrop(), person, box), box, csi)


def channel(person, take=0, room=0, packets=40):
    """With a random gain, phase and timing offset in each packet, as a receiver adds."""
    body, rng = np.random.default_rng([person, room]), np.random.default_rng([person, take, 1])
    tones = np.arange(52)
    paths = 0.3 * np.exp(2j * np.pi * (body.random((3, 1)) + body.uniform(0.01, 0.08, (3, 1)) * tones))
    values = 1 + paths.sum(axis=0) + 0.04 * rng.normal(size=(packets, 52)) + 0.01 * rng.normal(size=52)
    offsets = np.exp(1j * (rng.uniform(0, 6, (packets, 1)) + rng.normal(0, 0.05, (packets, 1)) * tones))
    return Csi((values * offsets * rng.uniform(1, 3, (packets, 1)))[:, None], np.sort(rng.random(packets)))


def heard(person, take=0, room=0):
    return Clip(csi=channel(person, take, room))
