"""Deleting the pieces that are older than `--keep-days`."""

import logging
import threading
from contextlib import suppress
from pathlib import Path

from crbtrack.io.piece_ledger import Noted, Stamp, ledgers, lock_of, release

SETTLING_S = 600.0  # after a boot, until which the network may not have set the clock
REDATE_S = 60.0

logger = logging.getLogger(__name__)


class Retention:
    def __init__(self, keep_s: float) -> None:
        self._keep_s, self._began = keep_s, Stamp.now()
        self._said = set[Path]()

    def sweep(self, root: Path, key: str, in_use: "threading.RLock", spared: set[Path]) -> None:
        """`spared` are the files and folders that this run is using. They do not change under `in_use`."""
        now = Stamp.now()
        for noted in ledgers(root, key):
            age_s = self._age_s(noted.stamp, now)
            # A piece that was dated before the clock was put right would seem ancient after the next boot.
            is_misdated = (
                noted.stamp.boot == now.boot != "" and now.unix_s - age_s > noted.stamp.unix_s + REDATE_S
            )
            if age_s <= self._keep_s and not (is_misdated and noted.is_closed):
                continue
            try:
                (lock := lock_of(noted.path)).acquire()
                try:
                    if age_s > self._keep_s:
                        self._delete(noted, in_use, spared)
                    else:
                        noted._replace(stamp=noted.stamp._replace(unix_s=now.unix_s - age_s)).save()
                finally:
                    release(lock)
            except TimeoutError:  # it is being written
                continue
            except OSError as error:
                self._say(noted.path, f"{error.filename}: {error.strerror}, so --keep-days cannot delete it.")

    def _age_s(self, then: Stamp, now: Stamp) -> float:
        """Only the time across a boot is taken from the computer's clock, and no leap since the run began."""
        if then.boot == now.boot != "":
            return now.uptime_s - then.uptime_s
        run_s = now.uptime_s - self._began.uptime_s
        if not now.boot and self._began.uptime_s <= then.uptime_s <= now.uptime_s:  # perhaps this run's own
            return now.uptime_s - then.uptime_s
        by_clock_s = min(now.unix_s, self._began.unix_s + run_s) - then.unix_s
        return max(run_s, by_clock_s if now.uptime_s > SETTLING_S else 0.0)

    def _delete(self, noted: Noted, in_use: "threading.RLock", spared: set[Path]) -> None:
        root = noted.path.parent
        for path, is_own in noted.found():
            with in_use:
                if path in spared:
                    continue
                if not is_own:
                    self._say(path, f"{path} is not as crbtrack left it, so --keep-days leaves it alone.")
                    continue
                path.unlink()
                with suppress(OSError):  # the first folder that holds anything else
                    for folder in path.relative_to(root).parents[:-1]:
                        if root / folder not in spared:
                            (root / folder).rmdir()
        noted.path.unlink(missing_ok=True)

    def _say(self, about: Path, notice: str) -> None:
        if about not in self._said:
            self._said.add(about)
            logger.warning("%s", notice)
