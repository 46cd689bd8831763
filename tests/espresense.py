"""ESPresense 4's messages about a simulated tag, made with none of the library's models."""

import json

import numpy as np

ADVERT_S, WINDOW_S, REPORT_S = 0.25, 15.0, 5.0


def shadowing(anchors, sigma, seed, correlation_m=3.0):
    """A random field for each anchor, as a function of places (n, 2)."""
    rng = np.random.default_rng(seed)
    waves = rng.standard_normal((anchors, 2, 50)) / np.abs(
        correlation_m * rng.standard_normal((anchors, 1, 50))
    )
    phases = rng.uniform(0, 2 * np.pi, (anchors, 1, 50))
    return lambda xy_m: sigma * np.cos(xy_m @ waves + phases).sum(axis=-1).T / 5


def messages(site, path, duration_s, seed=0, fading_db=3.5, shadow_db=2.0, building=None):
    """(time, topic, payload) in time order. Each node averages what lies within Tukey's fences."""
    rng, times = np.random.default_rng(seed), np.arange(0, duration_s, ADVERT_S)
    places = np.column_stack([path(times), np.ones(len(times))])
    shadows = shadowing(len(site.anchors), shadow_db, seed if building is None else building)(places[:, :2])
    sent = []
    for anchor, shadow in zip(site.anchors, shadows.T, strict=True):
        loss = 10 * anchor.path_loss_exponent * np.log10(np.linalg.norm(places - anchor.position_m, axis=1))
        adverts = np.round(anchor.rss_at_1m_dbm - loss + shadow + rng.normal(0, fading_db, len(times)))
        for time_s in np.arange(rng.uniform(0, REPORT_S), duration_s, REPORT_S).round(3).tolist():
            kept = adverts[(times > time_s - WINDOW_S) & (times <= time_s)]
            low, high = np.percentile(kept, [25, 75])
            rssi = kept[(kept >= low - 1.5 * (high - low)) & (kept <= high + 1.5 * (high - low))].mean()
            payload = {"id": "tag", "rssi@1m": -59, "rssi": round(rssi, 2), "rxAdj": 0, "distance": 1.0}
            sent.append((time_s, f"espresense/devices/tag/{anchor.id}", json.dumps(payload)))
    return sorted(sent)
