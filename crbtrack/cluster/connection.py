"""Joining a Ray cluster, and choosing where in it a camera runs. No cluster is ever started here."""

import logging
import os
import signal
import socket
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from ipaddress import ip_address
from typing import Any, NamedTuple
from unittest.mock import patch

from crbtrack.errors import InputError, import_extra, suggest
from crbtrack.io.live.addresses import HOST_AND_PORT

CONNECTING_S = 5.0  # Ray itself would try a wrong address for minutes
LEAST_SHARE = 0.001  # of a resource, so that one unit has room for a thousand cameras
UNNAMED = ("CPU", "GPU", "memory", "object_store_memory", "node:__internal_head__")


class Placement(NamedTuple):
    node: str | None = None
    """A node's IP address, or a custom resource that one or more nodes have."""
    cpus: float = 0.0
    gpus: float = 0.0


@contextmanager
def joined(address: str) -> Iterator[Any]:
    """Yields the `ray` module, with this process connected to the cluster whose head is at HOST:PORT."""
    match = HOST_AND_PORT.fullmatch(address)
    if not (match and 0 < int(match[2] or 0) < 2**16):
        raise InputError("--ray takes the HOST:PORT of a running cluster's head, such as 127.0.0.1:6379.")
    host = match[1].strip("[]")
    os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"  # or a call after the end would start a cluster
    if _is_loopback(host):  # Ray would swap it for the address that routes to the internet
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    ray: Any = import_extra("ray", "ray")
    try:
        socket.create_connection((host, int(match[2])), CONNECTING_S).close()
    except OSError as error:
        raise InputError(f"No Ray cluster answers at {address}: {error.strerror or error}.") from None
    on_sigterm = signal.getsignal(signal.SIGTERM)
    # Ray has no setting for either of these. It keeps each job's command line, which may hold a password,
    # and prints its nodes' troubles on standard output, which may be carrying results.
    with (
        patch("ray._private.utils.get_entrypoint_name", lambda: "crbtrack track"),
        patch("ray._private.worker.print_to_stdstream", lambda *_, **__: None),
        ExitStack() as stack,
    ):
        stack.callback(ray.shutdown)
        try:
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
        except (ConnectionError, RuntimeError, ray.exceptions.RayError) as error:
            raise InputError(
                f"Could not join the Ray cluster at {address}. This computer must be one of its nodes, with "
                f"the same Python and Ray, and any token. Ray says: {error.__cause__ or error}"
            ) from None
        signal.signal(signal.SIGTERM, on_sigterm)
        yield ray


def actor_options(placements: Mapping[str, Placement], has: Mapping[str, float]) -> dict[str, dict[str, Any]]:
    """By camera. What the cluster lacks is refused, since Ray would wait for it for ever."""
    placements = {  # Ray spreads only actors that ask for something
        camera: one if any(one) else one._replace(cpus=LEAST_SHARE) for camera, one in placements.items()
    }
    for resource, field in (("CPU", "cpus"), ("GPU", "gpus")):
        wanted, total = sum(getattr(one, field) for one in placements.values()), has.get(resource, 0)
        if wanted > total + 1e-9:
            raise InputError(f"--ray-{field} asks for {wanted:g} in all, and the cluster has {total:g}.")
    names = {name.removeprefix("node:"): name for name in has if name not in UNNAMED}
    for camera, (node, _, _) in placements.items():
        if node is not None and node not in names:
            raise InputError(
                f"--ray-node: no node that is up has the address or the resource {node!r}, for camera "
                f"{camera!r}. {suggest(node, sorted(names))}"
            )
    return {
        camera: {
            "num_cpus": cpus,
            "num_gpus": gpus,
            "resources": {names[node]: LEAST_SHARE} if node else {},
            "scheduling_strategy": "SPREAD",
            "enable_task_events": False,  # the head would be told of every call
        }
        for camera, (node, cpus, gpus) in placements.items()
    }


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
