"""`--ray`: putting a command's cameras on a Ray cluster."""

import math
import sys
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from crbtrack.cli.live_options import refuse_options, repeated
from crbtrack.cli.pairs import parse_number, parse_pairs
from crbtrack.errors import InputError

if TYPE_CHECKING:
    from crbtrack.cluster.actor import Recipe
    from crbtrack.cluster.connection import Placement
    from crbtrack.cluster.files import RemoteVideo
    from crbtrack.cluster.handle import Handle
    from crbtrack.io.live.cameras import LiveCamera

Address = Annotated[
    str | None, typer.Option(metavar="HOST:PORT", help="Run each camera as an actor on this Ray cluster.")
]
Node = Annotated[list[str] | None, repeated("[CAMERA=]NAME", "Pin it to a node's IP address or resource.")]
Cpus = Annotated[list[str] | None, repeated("[CAMERA=]N", "Cores that Ray reserves for it.")]
Gpus = Annotated[list[str] | None, repeated("[CAMERA=]SHARE", "Its share of a GPU, up to 1.")]

Opened = TypeVar("Opened")


class Actors:
    """Each camera's actor. What it opens stands for that camera's frames, and is also its front end."""

    def __init__(self, handles: Mapping[str, "Handle"], recipe: "Recipe") -> None:
        self._handles, self._recipe = handles, recipe
        self.front_ends: dict[str, Any] = {}

    def videos(
        self, paths: Mapping[str, str], clocks: Mapping[str, tuple[float | None, float]]
    ) -> dict[str, "RemoteVideo"]:
        from crbtrack.cluster.files import RemoteVideo

        return self._each(lambda id_: RemoteVideo(self._handles[id_], self._recipe, paths[id_], *clocks[id_]))

    def cameras(self, openers: Mapping[str, Callable[[], "LiveCamera"]]) -> dict[str, "LiveCamera"]:
        from crbtrack.cluster.streams import RemoteCamera

        return self._each(lambda id_: RemoteCamera(self._handles[id_], self._recipe, openers[id_]))

    def _each(self, open_one: Callable[[str], Opened]) -> dict[str, Opened]:
        threads = ThreadPoolExecutor(len(self._handles))
        try:
            opened = dict(zip(self._handles, threads.map(open_one, self._handles), strict=True))
        finally:
            threads.shutdown(wait=False)  # after an error, the others end with their handles
        self.front_ends.update(opened)
        return opened


@contextmanager
def actors_for(
    given: Mapping[str, Any], sources: Mapping[str, str], is_live: bool, gallery_model: str | None
) -> Iterator[Actors | None]:
    """`given` are the command's options. Without `--ray` there are no actors."""
    if given["ray"] is None:
        refuse_options("needs --ray.", **{name: given[name] for name in ("ray_node", "ray_cpus", "ray_gpus")})
        yield None
        return
    from crbtrack.cluster.actor import Recipe
    from crbtrack.cluster.connection import actor_options, joined
    from crbtrack.cluster.handle import Handle

    _check(given, sources)
    placements = _placements(given, sources)
    recipe = Recipe(
        given["tracker"],
        parse_pairs("--tracker-option", given["tracker_option"]),
        given["detector"],
        parse_pairs("--detector-option", given["detector_option"]),
        given["model"],
        gallery_model,
        is_live,
        str(Path.cwd()),
        version("crbtrack"),
    )
    with joined(given["ray"]) as ray, ExitStack() as stack:
        handles = {}
        for camera, options in actor_options(placements, ray.cluster_resources()).items():
            handles[camera] = handle = Handle(ray, f"Camera {camera!r}", options)
            stack.callback(handle.close)
        yield Actors(handles, recipe)
        print(*(handle.summary() for handle in handles.values()), sep="\n", file=sys.stderr)


def _check(given: Mapping[str, Any], sources: Mapping[str, str]) -> None:
    refuse_options(
        "needs the frames, and with --ray they stay on the cameras' nodes.",
        render=given["render"],
        record=given["record"],
    )
    if given["mode"] != "fused":
        raise InputError(
            f"--ray goes with the fused mode: the {given['mode']} mode has no front ends to run."
        )
    if not sources:
        raise InputError("--ray runs the cameras that --video names. A replay or --tracks needs no cluster.")
    if not given["detector"]:
        refuse_options("needs --detector.", detector_option=given["detector_option"])


def _placements(given: Mapping[str, Any], sources: Mapping[str, str]) -> dict[str, "Placement"]:
    from crbtrack.cli.live_cameras import is_webcam
    from crbtrack.cluster.connection import LEAST_SHARE, Placement

    def amounts(kind: str, most: float) -> dict[str, float]:
        texts = parse_pairs(option := f"--ray-{kind}", given[f"ray_{kind}"], sources)
        found = {camera: parse_number(option, texts.get(camera, "0")) for camera in sources}
        for camera, amount in found.items():
            if amount and not (LEAST_SHARE <= amount <= most and (amount < 1 or amount.is_integer())):
                rest = "or a whole number" if most > 1 else "or 0"
                raise InputError(f"{option} is a share from {LEAST_SHARE} to 1, {rest}, not {texts[camera]}.")
        return found

    nodes = parse_pairs("--ray-node", given["ray_node"], sources)
    for camera in (id_ for id_, source in sources.items() if is_webcam(source) and id_ not in nodes):
        raise InputError(
            f"Say which node has the webcam of camera {camera!r}, with --ray-node {camera}=NAME."
        )
    cpus, gpus = amounts("cpus", math.inf), amounts("gpus", 1)
    return {camera: Placement(nodes.get(camera), cpus[camera], gpus[camera]) for camera in sources}
