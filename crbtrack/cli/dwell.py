"""`crbtrack dwell`."""

import json
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from crbtrack.cli.spans import check_span, parse_span

if TYPE_CHECKING:
    from crbtrack.evaluation.dwell import Dwell
    from crbtrack.io.events_file import EventRow

logger = logging.getLogger(__name__)


def register(app: typer.Typer) -> None:
    app.command()(dwell)


def dwell(
    events: Annotated[
        list[Path], typer.Argument(help="Tables of events, folders that `track` wrote, or published .jsonl.")
    ],
    start: Annotated[
        str | None,
        typer.Option("--from", metavar="TIME", help="Count from here: seconds, or a date and time."),
    ] = None,
    end: Annotated[str | None, typer.Option("--to", metavar="TIME", help="Count up to here.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the table as CSV.")] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print a list with an object for each tag and zone.")
    ] = False,
) -> None:
    """Sum the time that each tag spent in each zone, and count its visits."""
    from crbtrack.evaluation.dwell import Dwell, dwell_times
    from crbtrack.io.events_file import events_paths, read_pieces
    from crbtrack.io.writing import check_outputs, write_table

    files = {path: rows for given in events for path, rows in read_pieces(events_paths(given)).items()}
    check_outputs([out] if out else [], files)
    from_s, to_s = parse_span(start, end)
    for path, rows in files.items():
        if rows:
            check_span(start, end, path, rows[0].time_s, rows[-1].time_s)
    _warn_of_lost_zeros(files)
    found = dwell_times(list(files.values()), from_s, to_s)
    if unsure := sum(one.open_visits for one in found):
        logger.warning(
            "Visits that lack an enter or a leave, as after a killed run or a deleted piece: %d. "
            "They count as far as their file goes%s.",
            unsure,
            ", or in the latest file up to --to" if end else "",
        )
    if out:
        write_table(out, Dwell._fields, found)
    print(json.dumps([one._asdict() for one in found], indent=2) if as_json else _table(found))


def _warn_of_lost_zeros(files: Mapping[Path, Sequence["EventRow"]]) -> None:
    for column in ("tag", "zone"):
        ids = [{getattr(row, column) for row in rows} for rows in files.values()]
        for name in sorted(every := set[str]().union(*ids)):
            short = name.lstrip("0")
            if name.isdigit() and short in every and not any({name, short} <= own for own in ids):
                logger.warning(
                    "The %ss %r and %r are counted apart. A spreadsheet drops leading zeros unless the "
                    "column is text.",
                    *(column, name, short),
                )
                break


def _table(found: Sequence["Dwell"]) -> str:
    def clock(time_s: float) -> str:
        minutes, seconds = divmod(round(time_s), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"

    if not found:
        return "No tag was in any zone."
    rows = [["tag", "zone", "time", "visits", "longest", ""]]
    for one in found:
        ids = [name if name.isprintable() else repr(name) for name in (one.tag, one.zone)]
        note = f"{one.open_visits} open" if one.open_visits else ""
        rows.append([*ids, clock(one.dwell_s), str(one.visits), clock(one.longest_s), note])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    aligned = ([*map(str.ljust, row[:2], widths), *map(str.rjust, row[2:], widths[2:])] for row in rows)
    return "\n".join("  ".join(cells).rstrip() for cells in aligned)
