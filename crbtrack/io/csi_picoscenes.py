"""Decoding PicoScenes frames with csiread, in a process of its own: they nest too deeply to check first."""

import subprocess
import sys
from pathlib import Path

import numpy as np

from crbtrack.errors import InputError
from crbtrack.io.csi import read_arrays, seconds_from_counter

TIMEOUT_S = 120
LARGEST_SHAPE = (4096, 8, 8)  # csiread writes past a buffer that is too small for an AX200's frame
USRP = 0x1234


def decode_apart(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """CSI (packets, subcarriers, receivers, streams) and seconds, of frames that are all of one kind."""
    out = path.with_suffix(".npz")
    try:
        command = [sys.executable, "-P", "-m", __name__, str(path), str(out)]
        subprocess.run(command, capture_output=True, check=True, timeout=TIMEOUT_S)
    except subprocess.SubprocessError:
        raise InputError(
            "csiread cannot decode its frames: they are damaged, or of a newer version."
        ) from None
    arrays = read_arrays(out, ["csi", "time_s"])
    return arrays["csi"], arrays["time_s"]


def _decode(path: str, out: str) -> None:
    import csiread

    first = csiread.Picoscenes(path, {"CSI": LARGEST_SHAPE}, if_report=False, bufsize=1)
    first.seek(path, 0, 1)
    info = first.raw["CSI"]["Info"][0]
    shape = int(info["NumTones"]), int(info["NumRx"]), int(info["NumTx"] + info["NumESS"])
    if not all(shape):
        raise ValueError("csiread does not know this version of the CSI segment")
    capture = csiread.Picoscenes(path, {"CSI": shape}, if_report=False)
    capture.read()
    stamps = capture.raw["RxSBasic"]["Timestamp"]
    if info["DeviceType"] == USRP:
        time_s = stamps / 1e9
    else:  # an AX200 or AX210 may leave the usual field at 0
        time_s = seconds_from_counter(stamps if stamps.any() else capture.raw["MVMExtra"]["MuClock"])
    # csiread drops an AX200's pilots, and fills the end of its buffer with the last subcarrier's index.
    tones = int(first.raw["CSI"]["SubcarrierIndex"][0].argmax()) + 1
    np.savez(out, csi=capture.raw["CSI"]["CSI"][:, : tones if tones > 1 else None], time_s=time_s)


if __name__ == "__main__":
    _decode(*sys.argv[1:])
