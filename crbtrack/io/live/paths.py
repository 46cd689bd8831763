"""Paths to a value in a message: `data.tags[0].id`, `$.gateway`, `{node}` or `@`.

JMESPath and JSONPath have no way to reach the topic, or an entry's key, from inside a list.
"""

import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

from crbtrack.errors import InputError, suggest
from crbtrack.io.live.topics import NAMED

MISSING: Any = object()
STEP = re.compile(r"""\.([^.\[\]{}$@*'"][^.\[\]]*)|\[(-?[0-9]{1,6})\]|\.?\['([^']*)'\]""")

Scope = tuple[Any, Any, Any, Mapping[str, str] | re.Match[str]]
"""The entry, the object that holds it, the whole message, and the named levels."""
Finder = Callable[[Scope], Any]
"""Gives the value, or MISSING."""
ENTRY, HOLDER, MESSAGE = range(3)


def finder(path: str, names: Collection[str]) -> Finder:
    """`names` are those that `{name}` may use."""
    if named := NAMED.fullmatch(path):
        if (name := named[1]) not in names:
            hint = suggest(name, names) if names else "Write it in place of a + there."
            raise InputError(f"{path} is not a level of its topic. {hint}".rstrip("."))
        return lambda scope: scope[3][name]
    start, steps = _parsed(path)

    def find(scope: Scope) -> Any:
        node: Any = scope[start]
        for step in steps:
            if type(step) is str:
                node = node.get(step, MISSING) if type(node) is dict else MISSING
            else:
                node = node[step] if type(node) is list and -len(node) <= step < len(node) else MISSING
        return node

    return find


def _parsed(path: str) -> tuple[int, list[Any]]:
    rest = path[1:] if path.startswith(("$", "@")) else path if path.startswith("[") else f".{path}"
    steps: list[Any] = []
    while rest:
        if not (step := STEP.match(rest)):
            raise InputError(
                f"{path[:60]!r} is not a path such as data.tags[0].id or ['odd.key']. "
                "To go through a list, give its path as each"
            )
        steps.append(int(step[2]) if step[2] else step[1] or step[3])
        rest = rest[step.end() :]
    if not path.startswith("$"):
        return ENTRY, steps
    return MESSAGE if steps and type(steps[0]) is int else HOLDER, steps
