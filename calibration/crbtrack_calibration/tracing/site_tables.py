"""A site file's text cut into tables and statements, so that a page can change some and keep the rest."""

import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

EDITED = ("area", "floor", "stairs", "wall", "zone", "anchor", "camera", "radio")
TOKEN = re.compile(
    r'''"""(?:\\.|[^\\])*?"{3,5}|\'\'\'.*?'{3,5}|"(?:\\.|[^"\\])*"|'[^']*'|#[^\r\n]*|[][{}\n]''', re.DOTALL
)


@dataclass
class Statement:
    text: str
    comment: str
    """Those within it, joined."""
    key: str | None = None
    """None for a header, a comment or a blank line."""


@dataclass
class Table:
    title: str | None = None
    """None if the page does not edit it."""
    statements: list[Statement] = field(default_factory=list)
    values: dict[str, Any] = field(default_factory=dict)


def tables_of(text: str) -> list[Table]:
    """In the order of the text, which must be a valid site. The first holds what comes before any header."""
    tables, inline = [Table()], set()
    for statement in _statements(text):
        parsed, table = tomllib.loads(statement.text), tables[-1]
        name = next(iter(parsed), None)
        if statement.text.lstrip().startswith("["):
            comments = _last_comments(table) if len(tables) > 1 else []
            tables.append(Table(name if name in EDITED else None, [*comments, statement]))
        elif len(tables) == 1 and name in EDITED:  # as in `anchor = [{...}]`, to which no table can be added
            inline.add(name)
            if statement.comment:
                table.statements.append(Statement(statement.comment + "\n", statement.comment))
        else:
            statement.key = name
            table.statements.append(statement)
            table.values |= parsed if table.title else {}
    for title, entries in tomllib.loads(text).items() if inline else ():
        if title in inline:
            tables += [Table(title, [], one) for one in (entries if isinstance(entries, list) else [entries])]
    return tables


def _statements(text: str) -> Iterator[Statement]:
    text += "\n" * (text[-1:] not in "\n")
    start, depth, comments = 0, 0, []
    for token in TOKEN.finditer(text):
        depth += (token[0] in "[{") - (token[0] in "]}")
        if token[0].startswith("#"):
            comments.append(token[0])
        elif token[0] == "\n" and not depth:
            yield Statement(text[start : token.end()], " ".join(comments))
            start, comments = token.end(), []


def _last_comments(table: Table) -> list[Statement]:
    """Takes away what follows the first blank line after its last key: that belongs with the next table."""
    cut = len(table.statements)
    for index in reversed(range(cut)):
        if (text := table.statements[index].text.strip()) and not text.startswith("#"):
            break
        cut = cut if text else index
    comments, table.statements[cut:] = table.statements[cut:], []
    return comments
