"""Taking passwords out of messages. Errors, log records and the command line all come through here."""

import logging
import re
from contextlib import suppress
from typing import Any

_ENDING = r"""(?=['")\]:,.;]*(?:\s|$))"""  # the sentence's punctuation is not the address's
_SCHEME = r"\b[a-z][a-z0-9+]{1,15}:[/\\]"  # pathlib makes // into / or \
# A password may hold anything, so a login runs to the last @ before the next address.
_LOGIN = rf"(?:[^\s:]*:(?:(?!\s\S*{_SCHEME}).)*|\S*)@"
_ADDRESS = re.compile(rf"({_SCHEME}[/\\]?)({_LOGIN})?(\S*?){_ENDING}", re.IGNORECASE)
_NO_SCHEME = re.compile(rf"""(?<![^\s'"=(])[^\s'"=(:/\\]+:(?![/\\])\S*@(\S*?){_ENDING}""")
_HOST = re.compile(r"(\[[0-9a-f:.]+\]|[\w.-]*)(:\d{1,5}(?=$|[/\\?]))?", re.IGNORECASE)
LONGEST_LINE = 4000  # characters; a longer one is cut, so that no input makes the search slow
OUR_LOGGERS = ("crbtrack", "libav")


def screened(text: str) -> str:
    """An address that could hold a secret keeps only its scheme, host and port."""
    return "\n".join(map(_screened_line, text.split("\n"))) if ":" in text else text


def screen_error(error: BaseException | None) -> None:
    """Change an error, and those that led to it, so that a traceback shows no secret."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        error.args = tuple(screened(each) if isinstance(each, str) else each for each in error.args)
        for name in ("filename", "filename2") if isinstance(error, OSError) else ():
            if (shown := screened(own := str(getattr(error, name)))) != own:
                with suppress(AttributeError):  # PyAV's are read from its args
                    setattr(error, name, shown)
        error = error.__cause__ or error.__context__


def _screened_line(line: str) -> str:
    if len(line) > LONGEST_LINE and ("@" in line or ":/" in line):
        line = line[:LONGEST_LINE].rpartition(" ")[0] + " ..."
    line = _ADDRESS.sub(_screened_address, line)
    return _NO_SCHEME.sub(lambda found: _place(found[1]), line) if "@" in line else line


def _screened_address(found: re.Match[str]) -> str:
    """Cameras also take a password or a token in the path, or in a query."""
    scheme, login, rest = found.groups()
    after_host = rest[len(_place(rest).removesuffix("/***")) :]
    is_stream = scheme.lower().startswith(("rtsp", "rtmp"))
    is_secret = login or is_stream or after_host.startswith(":") or re.search("[?=]", after_host)
    return f"{scheme.partition(':')[0]}://{_place(rest)}" if is_secret and (login or rest) else found[0]


def _place(rest: str) -> str:
    host = _HOST.match(rest)
    assert host
    return host[0] + "/***" * (host[0] != rest)


_make_record = logging.getLogRecordFactory()


def _screened_record(*arguments: Any, **keywords: Any) -> logging.LogRecord:
    """A filter would have to be put on every module's logger, or on the handlers, which are the user's."""
    record = _make_record(*arguments, **keywords)
    if (record.name or "").startswith(OUR_LOGGERS):
        record.msg, record.args = screened(record.getMessage()), ()
        screen_error(record.exc_info[1] if record.exc_info else None)
    return record


logging.setLogRecordFactory(_screened_record)
