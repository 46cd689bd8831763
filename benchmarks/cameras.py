"""The CPU time of 64 idle cameras through `SiteTracker`, with their frames in step and 1 ms apart.

One tag walks at the far end of the hall, where no camera sees. Each figure is the best of three runs.
"""

import time
from dataclasses import replace

import numpy as np
import shapely
from fused import DEPTH_M, ROOM_M, hall

from crbtrack import SiteTracker
from crbtrack.simulation.readings import simulate_readings
from crbtrack.simulation.walks import random_walk

CAMERAS, SIZE_PX, FPS, SETTLE_S, SECONDS = 64, (480, 360), 10, 2, 10
BLIND_ROOMS, ANCHORS = 3, 12  # the last rooms have no camera, and the last anchors hear the tag


def cpu_ms(site, readings, image, apart_s):
    """For one frame of every camera."""
    tracker = SiteTracker(site)
    tracker.hear(readings)
    for number in range((SETTLE_S + SECONDS) * FPS):
        if number == SETTLE_S * FPS:
            started_s = time.process_time()
        if apart_s:
            for index, camera in enumerate(site.cameras):
                tracker.update({camera: image}, number / FPS + index * apart_s)
        else:
            tracker.update(dict.fromkeys(site.cameras, image), number / FPS)
    return 1000 * (time.process_time() - started_s) / (SECONDS * FPS)


if __name__ == "__main__":
    site, end_m = hall(CAMERAS + BLIND_ROOMS, SIZE_PX), (CAMERAS + BLIND_ROOMS) * ROOM_M
    site = replace(site, cameras=dict(list(site.cameras.items())[:CAMERAS]), anchors=site.anchors[-ANCHORS:])
    walk = random_walk(shapely.box(end_m - ROOM_M, 0, end_m, DEPTH_M), SETTLE_S + SECONDS)
    readings = simulate_readings(site, {"tag": walk})
    image = np.random.default_rng(0).integers(96, 160, (*SIZE_PX[::-1], 3), np.uint8)
    together, apart = (min(cpu_ms(site, readings, image, gap_s) for _ in range(3)) for gap_s in (0, 0.001))
    print("| Cameras | In step, CPU ms a round | 1 ms apart | Ratio |\n" + "|---" * 4 + "|")
    print(f"| {CAMERAS} | {together:.1f} | {apart:.1f} | {apart / together:.1f} |")
