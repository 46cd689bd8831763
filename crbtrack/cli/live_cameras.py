"""Opening the webcams and streams that `--video` names."""

import logging
import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from crbtrack.cli.pairs import parse_number, parse_pairs
from crbtrack.errors import InputError
from crbtrack.geometry.camera import Camera
from crbtrack.io.live.addresses import STREAM_SCHEMES, Address, Tls, is_address, parse_address
from crbtrack.site import Site

if TYPE_CHECKING:  # a user's own tracks need no OpenCV
    from crbtrack.cli.cluster import Actors
    from crbtrack.io.live.cameras import LiveCamera

logger = logging.getLogger(__name__)


def is_live(source: str) -> bool:
    return is_webcam(source) or is_address(source)


def is_webcam(source: str) -> bool:
    numbered = source.isdecimal() and not Path(source).exists()
    return numbered or source.startswith(("/dev/video", "/dev/v4l/"))


def uses_tls(source: str) -> bool:
    return source.lower().startswith(("rtsps://", "https://"))


def refuse_live(sources: Mapping[str, str]) -> None:
    for camera_id in (name for name, source in sources.items() if is_live(source)):
        raise InputError(
            f"Camera {camera_id!r} needs live readings: mqtt://HOST/TOPIC, or - for standard input."
        )


def open_cameras(
    site: Site,
    sources: Mapping[str, str],
    latency: list[str] | None,
    tls: Tls,
    actors: "Actors | None" = None,
) -> dict[str, "LiveCamera"]:
    latencies = parse_pairs("--latency", latency, sources)
    openers: dict[str, Callable[[], LiveCamera]] = {}
    for camera_id, text in sources.items():
        camera = site.camera(camera_id)
        if not is_live(text):
            raise InputError(
                f"The readings are live, but camera {camera_id!r} is not. "
                "Give a webcam's number or a stream's address, or give the readings as a file."
            )
        source: Address | str = text
        if is_address(text):
            address = parse_address(text, STREAM_SCHEMES, f"The address of camera {camera_id!r}")
            source = _with_login(address, camera_id)
        if site.clock_offsets_s.get(camera_id) and camera_id not in latencies:
            logger.warning(
                "%s: clock_offset_s is for its recordings. Give a live delay with --latency.",
                _name(camera_id, source),
            )
        latency_s = parse_number("--latency", latencies.get(camera_id, "0"))
        openers[camera_id] = partial(_camera, camera_id, camera, source, tls, latency_s)
    return actors.cameras(openers) if actors else {id_: opener() for id_, opener in openers.items()}


def _camera(
    camera_id: str, camera: Camera, source: Address | str, tls: Tls, latency_s: float
) -> "LiveCamera":
    """With `--ray` this also runs on the camera's node, whose variables fill in a login that is missing."""
    from crbtrack.io.live.cameras import LiveCamera
    from crbtrack.io.live.feeds import network_stream, webcam

    if isinstance(source, Address):
        feed = network_stream(_with_login(source, camera_id), tls)
    else:
        feed = webcam(int(source) if source.isdecimal() else source, camera.size_px)
    return LiveCamera(_name(camera_id, source), camera, feed, latency_s)


def _with_login(address: Address, camera_id: str) -> Address:
    own = f"CRBTRACK_CAMERA_{re.sub('[^A-Z0-9]', '_', camera_id.upper())}"
    return address.with_login(own, "CRBTRACK_CAMERA")


def _name(camera_id: str, source: Address | str) -> str:
    return f"Camera {camera_id!r}{f' ({source})' if isinstance(source, Address) else ''}"
