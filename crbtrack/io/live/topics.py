"""MQTT topic filters in which a level may have a name: `home/{gateway}/BTtoMQTT/+`."""

import re
from collections.abc import Iterable

from crbtrack.errors import InputError

TOPIC_FILTER = re.compile(r"((\+|[^/+#\0]*)/)*(\+|#|[^/+#\0]*)")
NAMED = re.compile(r"\{([A-Za-z][A-Za-z0-9_]*)\}")
ANY_PREFIX = "#/"
MAX_TOPIC_CHARACTERS = 1000


class Topic:
    """A pattern that begins with `#/` also matches under any prefix, as a bridge between brokers adds."""

    def __init__(self, pattern: str) -> None:
        levels = pattern.removeprefix(ANY_PREFIX).split("/")
        self.names = [named[1] for level in levels if (named := NAMED.fullmatch(level))]
        self.filter = "/".join("+" if NAMED.fullmatch(level) else level for level in levels)
        """What to subscribe to."""
        if not 0 < len(self.filter) <= MAX_TOPIC_CHARACTERS:
            raise InputError(f"a topic has from 1 to {MAX_TOPIC_CHARACTERS:,} characters")
        if not TOPIC_FILTER.fullmatch(self.filter) or set("{}") & set(self.filter):
            raise InputError("in a topic, + and {name} are whole levels, and # is the whole last level")
        if len(set(self.names)) < len(self.names):
            raise InputError("two levels of a topic have the same name")
        prefix = "(?:.*/)?" if pattern.startswith(ANY_PREFIX) else ""
        regex = "/".join(map(_level_regex, levels)).replace("/(.*)", "(?:/.*)?")  # a/# also matches a
        self.match = re.compile(prefix + regex).fullmatch


def subscriptions(topics: Iterable[Topic]) -> list[str]:
    """Their filters, less any that another covers, since a broker may send a copy for each that matches."""
    filters = list(dict.fromkeys(topic.filter for topic in topics))

    def covers(wide: str, narrow: str) -> bool:
        is_as_open = "#" not in narrow or ("#" in wide and wide.count("/") <= narrow.count("/"))
        return wide != narrow and is_as_open and bool(Topic(wide).match(narrow))

    return [own for own in filters if not any(covers(other, own) for other in filters)]


def _level_regex(level: str) -> str:
    if named := NAMED.fullmatch(level):
        return f"(?P<{named[1]}>[^/]*)"
    return {"+": "[^/]*", "#": "(.*)"}.get(level) or re.escape(level)
