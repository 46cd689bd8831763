"""uvicorn, in a thread beside the run."""

import asyncio
import errno
import logging
import socket
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from crbtrack.errors import InputError
from crbtrack.serving.access import CERT, Access, is_loopback
from crbtrack.serving.app import Application
from crbtrack.serving.board import Board

MOST_CONNECTIONS = 100  # the run needs file descriptors too
CLOSING_S = 3.0

logger = logging.getLogger(__name__)


class _Connection(H11Protocol):
    """A new connection takes the place of the longest idle one, so stalled browsers shut nobody out."""

    active_s = 0.0

    def connection_made(self, transport: Any) -> None:
        others = [one for one in self.connections if isinstance(one, _Connection)]
        if len(others) >= MOST_CONNECTIONS:
            (idlest := min(others, key=lambda one: one.active_s)).transport.abort()
            self.connections.discard(idlest)
        self.active_s = time.monotonic()
        super().connection_made(transport)

    def data_received(self, data: bytes) -> None:
        self.active_s = time.monotonic()
        super().data_received(data)

    def shutdown(self) -> None:
        self.transport.abort()  # a stalled browser must not hold up the end of a run


@contextmanager
def serving(board: Board, access: Access) -> Iterator[str]:
    """Serves the board within a `with` block, which is given the page's address."""
    config = uvicorn.Config(
        Application(board, access),
        http=_Connection,
        ws="none",
        loop="asyncio",
        lifespan="off",
        log_config=None,
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        backlog=MOST_CONNECTIONS,
        ssl_certfile=access.cert,
        ssl_keyfile_password="-",  # or OpenSSL would ask for one
    )
    try:
        config.load()
    except OSError as error:
        cause = "it is not a certificate and its key" if isinstance(error, ssl.SSLError) else error.strerror
        raise InputError(f"{access.cert}: {cause}. {CERT} names one PEM file that holds both.") from None
    with _listener(access) as listener:
        server, port = uvicorn.Server(config), listener.getsockname()[1]
        thread = threading.Thread(
            target=lambda: asyncio.run(server.serve([listener])), name="crbtrack-serve", daemon=True
        )
        thread.start()
        if not (access.cert or is_loopback(access.host)):
            logger.warning("The page and its token cross the network unencrypted. %s turns on TLS.", CERT)
        host = socket.gethostname() if access.host in ("0.0.0.0", "::") else access.host
        try:
            yield f"{'https' if access.cert else 'http'}://{f'[{host}]' if ':' in host else host}:{port}/"
        finally:
            server.should_exit = True
            thread.join(CLOSING_S)


def _listener(access: Access) -> socket.socket:
    family = socket.AF_INET6 if ":" in access.host else socket.AF_INET
    try:
        listener = socket.create_server((access.host, access.port), family=family)
    except OSError as error:
        causes = {
            errno.EADDRINUSE: "another program is using that port",
            errno.EACCES: "this user may not use that port",
            errno.EADDRNOTAVAIL: "that is not an address of this computer",
        }
        cause = causes.get(error.errno or 0, str(error.strerror).partition(" (")[0])
        raise InputError(
            f"The page cannot be served on port {access.port} of {access.host}: {cause}. "
            "Give another with --listen [HOST:]PORT."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer's body waits 40 ms
    return listener
