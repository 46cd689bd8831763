"""Memory and speed over an hour of rendered video, in which a new tag arrives every 15 s and stays for 45."""

import resource
import time

import numpy as np
from fused import hall

from crbtrack import SiteTracker
from crbtrack.simulation.figures import Walker
from crbtrack.simulation.readings import simulate_readings
from crbtrack.simulation.scene import Scene
from crbtrack.simulation.walks import random_walk

FPS, ARRIVAL_S, STAY_S, HOUR_S = 5, 15, 45, 3600

site, rng = hall(1, (480, 360)), np.random.default_rng(0)
tracker, scene, spent_s = SiteTracker(site), Scene(site, {}), 0.0
print("| Minute | Tags so far | Peak MB | CPU ms a frame |\n" + "|---" * 4 + "|")
for number in range(HOUR_S * FPS):
    time_s = number / FPS
    if time_s % ARRIVAL_S == 0:
        tag, walk = f"tag{number}", random_walk(site.area, STAY_S, rng, start_s=time_s)
        present = {name: one for name, one in scene.walkers.items() if one.walk.span_s[1] > time_s}
        scene.walkers = present | {tag: Walker.random(walk, rng)}
        tracker.hear(simulate_readings(site, {tag: walk}, seed=rng))
    image, started = scene.render("c0", time_s)[0], time.process_time()
    tracker.update({"c0": image}, time_s)
    tracker.locations()
    spent_s += time.process_time() - started
    if (number + 1) % (900 * FPS) == 0:
        peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(
            f"| {time_s / 60:.0f} | {time_s / ARRIVAL_S:.0f} | {peak_mb:.0f} | {spent_s / (0.9 * FPS):.1f} |",
            flush=True,
        )
        spent_s = 0.0
