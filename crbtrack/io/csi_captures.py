"""Reading CSI from whichever kind of file holds it."""

from pathlib import Path

from crbtrack.io.csi import Csi, read_npz


def read_csi(path: str | Path, device: str | None = None) -> Csi:
    return read_npz(path)
