"""Showing a message that could not be used. It may be anyone's, and hold anything."""

import json
import re
from typing import Any

from crbtrack.errors import InputError
from crbtrack.io.live.decoding import parsed
from crbtrack.io.live.mapping import SourceMapping
from crbtrack.io.live.presets import PRESETS
from crbtrack.io.live.reports import Report

SHOWN_CHARACTERS, SHOWN_LEVELS, SHOWN_ITEMS = 300, 5, 30
HIDDEN = "..."
SECRET_WORDS = re.compile(
    r"pass|pw|psk|secret|token|key|auth|cred|login|cert|otp|(?<![a-z])pin", re.IGNORECASE
)
# Other text is never shown, since a password may have any name.
PLAIN_KEYS = re.compile(
    r"((tag|anchor|device|provider)_?)?(id|mac|type)|tag|anchor|time(_m?s|stamp)?|crs|floor|best_scenario",
    re.IGNORECASE,
)
SHORT_NUMBER = re.compile(r"-\d+|\d{1,3}|-?\d+\.\d+")  # longer runs of digits may be a code


def notice(cause: str, text: str | bytes, topic: str, password: str = "") -> str:
    """The cause, then the message's topic and shape in printable ASCII. `password` is the broker's."""
    levels = (topic.replace(password, HIDDEN) if password else topic).split("/")
    hidden_from = next((at + 1 for at, level in enumerate(levels) if SECRET_WORDS.search(level)), len(levels))
    place = "/".join(levels[:hidden_from] + [HIDDEN] * (hidden_from < len(levels)))
    words = f"{cause}. Its topic is {place[:100]!a}." if topic else f"{cause}."
    try:
        content = parsed(text)
    except InputError:
        return words
    whole = text if isinstance(text, str) else text.decode(json.detect_encoding(text))
    is_secret = not isinstance(content, dict | list) or bool(SECRET_WORDS.search(f"{topic} {whole}"))
    shape = _shape(content, "", is_secret, SHOWN_LEVELS)
    shape = shape.replace(json.dumps(password)[1:-1], HIDDEN) if password else shape
    shape = shape if len(shape) <= SHOWN_CHARACTERS else shape[:SHOWN_CHARACTERS] + HIDDEN
    return f"{words} It reads {shape}{_hint(content, topic)}"


def _shape(node: Any, key: str, is_secret: bool, depth: int) -> str:
    if isinstance(node, dict | list) and not depth:
        return HIDDEN
    if isinstance(node, dict):
        pairs = list(node.items())[:SHOWN_ITEMS]
        inner = (f"{_quoted(own)}: {_shape(value, own, is_secret, depth - 1)}" for own, value in pairs)
        return f"{{{', '.join(inner)}}}"
    if isinstance(node, list):
        items = [_shape(item, key, is_secret, depth - 1) for item in node[:3]] + [HIDDEN] * (len(node) > 3)
        return f"[{', '.join(items)}]"
    if not isinstance(node, str):
        return json.dumps(node)
    if is_secret or len(node) > 40:
        return HIDDEN
    if node.isascii() and (SHORT_NUMBER.fullmatch(node) or (key in ("x", "y", "z") and node.isdigit())):
        return node
    return _quoted(node) if PLAIN_KEYS.fullmatch(key) else HIDDEN


def _quoted(text: str) -> str:
    return json.dumps(text) if len(text) <= 40 else HIDDEN


def _hint(content: Any, topic: str) -> str:
    for name in PRESETS:
        mapping = SourceMapping({"preset": name})
        if (levels := mapping.levels(topic)) is not None:
            for item in content if isinstance(content, list) else [content]:
                if any(isinstance(result, Report) for result in mapping.read(item, content, levels)):
                    return f', which is for a [[source]] with preset = "{name}" in the site file.'
    return ""
