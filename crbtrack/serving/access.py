"""Where the page is served, and who may read it."""

import hmac
import ipaddress
import os
import re
import socket
from collections.abc import Mapping
from dataclasses import dataclass, field

from crbtrack.errors import InputError

TOKEN, NAMES, CERT = (f"CRBTRACK_SERVE_{name}" for name in ("TOKEN", "NAMES", "CERT"))
LOOPBACK, PORT = "127.0.0.1", 8765
LEAST_TOKEN_CHARACTERS = 16
MAKE_TOKEN = f"""export {TOKEN}=$(python3 -c "import secrets; print(secrets.token_urlsafe())")"""
_AUTHORITY = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9_.-]+))(?::([0-9]{1,5}))?", re.IGNORECASE)


@dataclass(frozen=True)
class Access:
    host: str = LOOPBACK
    port: int = PORT
    token: str = field(default="", repr=False)
    names: frozenset[str] = frozenset()
    """What else this computer is called in browsers."""
    cert: str | None = None

    @classmethod
    def of(cls, listen: str | None, environment: Mapping[str, str] = os.environ) -> "Access":
        """From `--listen [HOST:]PORT`, and the environment, which other users of a computer cannot read."""
        text = f"{LOOPBACK}:{listen}" if listen and listen.isdecimal() else listen or LOOPBACK
        if not (place := _split(text)):
            raise InputError(
                f"--listen takes PORT, HOST or HOST:PORT, such as 0.0.0.0:{PORT}, not {listen!r}."
            )
        host, port = LOOPBACK if place[0] == "localhost" else place[0], PORT if place[1] is None else place[1]
        token, names = environment.get(TOKEN, "").strip(), set[str]()
        for name in environment.get(NAMES, "").replace(",", " ").split():
            if not (parts := _split(name)):
                raise InputError(f"{NAMES} takes host names, such as track.example.org, not {name!r}.")
            names.add(parts[0])
        if not token and (names or not is_loopback(host)):
            cause = f"{NAMES} is set" if is_loopback(host) else f"--listen {listen} is not a loopback address"
            raise InputError(f"{cause}, so the page needs a token. Make one with: {MAKE_TOKEN}")
        if token and not re.fullmatch(f"[!-~]{{{LEAST_TOKEN_CHARACTERS},}}", token):
            raise InputError(
                f"{TOKEN} needs at least {LEAST_TOKEN_CHARACTERS} ASCII characters, and no spaces. "
                f"Make one with: {MAKE_TOKEN}"
            )
        if not is_loopback(host):
            own = socket.gethostname().lower()
            names |= {host, own, own.partition(".")[0], f"{own.partition('.')[0]}.local"}
        return cls(host, port, token, frozenset(names), environment.get(CERT) or None)

    def refusal(self, headers: Mapping[str, str], local_address: str) -> str | None:
        """Why a request is another site's, if it is. That site may have pointed its own name here."""
        authority = headers.get("host", "").lower()
        host, _ = _split(authority) or ("", None)
        if not (host and (is_loopback(host) or host in self.names or host == local_address)):
            return f"This server does not answer to that name. If it is yours, add it to {NAMES}."
        origin = headers.get("origin")
        is_foreign = origin is not None and origin.lower() not in (
            f"http://{authority}",
            f"https://{authority}",
        )
        # Pictures and scripts are asked for with no Origin. A link from elsewhere may be followed.
        is_embedded = headers.get("sec-fetch-site") in ("cross-site", "same-site")
        if is_foreign or (is_embedded and headers.get("sec-fetch-dest") != "document"):
            return "Requests from other sites are refused."
        return None

    def admits(self, headers: Mapping[str, str]) -> bool:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        is_right = hmac.compare_digest(given.strip().encode(), self.token.encode())
        return not self.token or (is_right and scheme.lower() == "bearer")


def is_loopback(host: str) -> bool:
    """No name but localhost is trusted to stay on this computer."""
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _split(authority: str) -> tuple[str, int | None] | None:
    if not (found := _AUTHORITY.fullmatch(authority)) or int(found[3] or 0) > 65535:
        return None
    return (found[1] or found[2]).lower(), int(found[3]) if found[3] else None
