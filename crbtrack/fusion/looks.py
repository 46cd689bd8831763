"""What a tag's wearer looks like, by camera."""

import numpy as np

from crbtrack.reid.appearance import same_person_log_ratio

MEMORY_S = 20.0  # long enough to hold a person's front, back and sides


class Looks:
    def __init__(self) -> None:
        self._by_camera: dict[str, np.ndarray] = {}
        self._learnt_s: dict[str, float] = {}

    def learn(self, camera: str, descriptor: np.ndarray, elapsed_s: float) -> None:
        self._learnt_s[camera] = min(self._learnt_s.get(camera, 0.0) + elapsed_s, MEMORY_S)
        share = elapsed_s / self._learnt_s[camera]
        self._by_camera[camera] = blend(self._by_camera.get(camera), descriptor, share)

    def log_ratio(self, camera: str, descriptor: np.ndarray) -> float:
        """That someone who looks like this is the wearer, against a stranger."""
        if camera in self._by_camera:
            return float(same_person_log_ratio(self._by_camera[camera] @ descriptor, True))
        if not self._by_camera:
            return 0.0
        best = max(look @ descriptor for look in self._by_camera.values())
        return float(same_person_log_ratio(best, False))


def blend(old: np.ndarray | None, new: np.ndarray, share: float) -> np.ndarray:
    mixed = new if old is None else old + (new - old) * share
    return mixed / np.linalg.norm(mixed)
