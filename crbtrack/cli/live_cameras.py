"""Opening the webcams and streams that `--video` names."""

import logging
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from crbtrack.cli.pairs import parse_number, parse_pairs
from crbtrack.errors import InputError
from crbtrack.io.live.addresses import STREAM_SCHEMES, Tls, is_address, parse_address
from crbtrack.site import Site

if TYPE_CHECKING:  # a user's own tracks need no OpenCV
    from crbtrack.io.live.cameras import LiveCamera

logger = logging.getLogger(__name__)


def is_live(source: str) -> bool:
    numbered = source.isdecimal() and not Path(source).exists()
    return numbered or source.startswith(("/dev/video", "/dev/v4l/")) or is_address(source)


def uses_tls(source: str) -> bool:
    return source.lower().startswith(("rtsps://", "https://"))


def refuse_live(sources: Mapping[str, str]) -> None:
    for camera_id in (name for name, source in sources.items() if is_live(source)):
        raise InputError(
            f"Camera {camera_id!r} needs live readings: mqtt://HOST/TOPIC, or - for standard input."
        )


def open_cameras(
    site: Site, sources: Mapping[str, str], latency: list[str] | None, tls: Tls
) -> dict[str, "LiveCamera"]:
    from crbtrack.io.live.cameras import LiveCamera
    from crbtrack.io.live.feeds import network_stream, webcam

    latencies, cameras = parse_pairs("--latency", latency, sources), {}
    for camera_id, source in sources.items():
        camera, name = site.camera(camera_id), f"Camera {camera_id!r}"
        if not is_live(source):
            raise InputError(
                f"The readings are live, but camera {camera_id!r} is not. "
                "Give a webcam's number or a stream's address, or give the readings as a file."
            )
        if is_address(source):
            own = f"CRBTRACK_CAMERA_{re.sub('[^A-Z0-9]', '_', camera_id.upper())}"
            address = parse_address(source, STREAM_SCHEMES, f"The address of camera {camera_id!r}")
            feed, name = (
                network_stream(address.with_login(own, "CRBTRACK_CAMERA"), tls),
                f"{name} ({address})",
            )
        else:
            feed = webcam(int(source) if source.isdecimal() else source, camera.size_px)
        if site.clock_offsets_s.get(camera_id) and camera_id not in latencies:
            logger.warning(
                "%s: clock_offset_s is for its recordings. Give a live delay with --latency.", name
            )
        cameras[camera_id] = LiveCamera(
            name, camera, feed, parse_number("--latency", latencies.get(camera_id, "0"))
        )
    return cameras
