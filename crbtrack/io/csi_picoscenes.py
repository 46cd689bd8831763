"""Decoding PicoScenes frames with csiread, in a process of its own: they nest too deeply to check first."""

import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np

from crbtrack.errors import InputError
from crbtrack.io.csi import read_arrays

TIMEOUT_S = 120


def decode_apart(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """CSI (packets, subcarriers, receivers, streams) and microseconds, of the commonest shape of packet."""
    out = path.with_suffix(".npz")
    try:
        command = [sys.executable, "-P", "-m", __name__, str(path), str(out)]
        subprocess.run(command, capture_output=True, check=True, timeout=TIMEOUT_S)
    except subprocess.SubprocessError:
        raise InputError(
            "csiread cannot decode its frames: they are damaged, or of a newer version."
        ) from None
    arrays = read_arrays(out, ["csi", "time_us"])
    return arrays["csi"], arrays["time_us"]


def _decode(path: str, out: str) -> None:
    import csiread

    capture = csiread.Picoscenes(path, {}, if_report=False)
    capture.read()
    info = capture.raw["CSI"]["Info"]
    shapes = np.column_stack([info["NumTones"], info["NumRx"], info["NumTx"] + info["NumESS"]])
    shape = Counter(map(tuple, shapes[shapes.all(axis=1)].tolist())).most_common(1)[0][0]
    capture = csiread.Picoscenes(path, {"CSI": shape}, if_report=False)
    capture.read()
    kept = capture.raw[(shapes == shape).all(axis=1)]
    np.savez(out, csi=kept["CSI"]["CSI"], time_us=kept["RxSBasic"]["Timestamp"])


if __name__ == "__main__":
    _decode(*sys.argv[1:])
