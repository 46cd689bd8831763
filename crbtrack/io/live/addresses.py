"""Addresses of brokers and cameras."""

import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

from crbtrack.errors import InputError

BROKER_SCHEMES = ("mqtt", "mqtts")
STREAM_SCHEMES = ("rtsp", "rtsps", "http", "https")
HOST_AND_PORT = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[\w-]{1,63}(?:\.[\w-]{1,63})*\.?)(?::([0-9]{1,5}))?")


class Tls(NamedTuple):
    """Servers are always verified: against `ca_file`, or else this computer's authorities."""

    ca_file: Path | None = None
    client_cert: Path | None = None
    """This client's certificate and key in one PEM file, for a broker that asks for it."""


@dataclass(frozen=True)
class Address:
    """It prints as scheme, host and port alone, since some cameras take a password in the path."""

    scheme: str
    host: str
    port: int | None
    path: str = field(default="", repr=False)
    user: str = field(default="", repr=False)
    password: str = field(default="", repr=False)

    def __str__(self) -> str:
        return f"{self.scheme}://{self.host}{f':{self.port}' if self.port else ''}"

    @property
    def secure(self) -> bool:
        return self.scheme.endswith("s")

    def secret_url(self) -> str:
        login = f"{quote(self.user, safe='')}:{quote(self.password, safe='')}@" if self.user else ""
        return str(self).replace("://", f"://{login}") + self.path

    def with_login(self, *prefixes: str) -> "Address":
        """Fill in what the URL lacks from the first PREFIX_USERNAME and PREFIX_PASSWORD that are set."""
        user, password = (
            next((os.environ[name] for p in prefixes if (name := f"{p}_{part}") in os.environ), "")
            for part in ("USERNAME", "PASSWORD")
        )
        filled = replace(self, user=self.user or user, password=self.password or password)
        if filled.password and not filled.user:
            raise InputError(f"{self} has a password but no user name. Set {prefixes[-1]}_USERNAME.")
        return filled


def is_address(text: str) -> bool:
    """Also true of a mistyped one, so that it is not taken for the name of a file."""
    return bool(re.search(r"://|^\w{2,}:/|:[^\\/].*@", text)) and not os.path.exists(text)  # noqa: PTH110


def parse_address(text: str, schemes: tuple[str, ...], what: str) -> Address:
    """`what` begins the message, such as "The address of the readings"."""
    scheme, _, rest = text.strip().partition("://")
    if scheme.lower() not in schemes:
        raise InputError(f"{what} must begin with {' or '.join(f'{name}://' for name in schemes)}.")
    login, _, rest = rest.rpartition("@")
    if "/" in login:
        raise InputError(f"{what} is ambiguous. Write / in a password as %2F, and @ in a path as %40.")
    place = re.split(r"[/?]", rest, maxsplit=1)[0]
    match = HOST_AND_PORT.fullmatch(place)
    if not match or not 0 < int(match[2] or 1) < 2**16:
        raise InputError(f"{what} must have the form HOST[:PORT][/PATH] after its {scheme}://.")
    user, _, password = login.partition(":")
    port = int(match[2]) if match[2] else None
    return Address(scheme.lower(), match[1], port, rest[len(place) :], unquote(user), unquote(password))
