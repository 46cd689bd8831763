"""`crbtrack locate`."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from crbtrack.cli import live_options as shared
from crbtrack.cli.progress import with_progress
from crbtrack.errors import InputError

if TYPE_CHECKING:
    from crbtrack.cli.live import Connections
    from crbtrack.fusion.results import Location


def register(app: typer.Typer) -> None:
    app.command()(locate)


def locate(
    context: typer.Context,
    site: Annotated[Path, typer.Argument(help="The site file.")],
    readings: shared.Readings,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Where to write the positions.")] = None,
    every: Annotated[float, typer.Option(metavar="SECONDS", help="The time between positions.")] = 1.0,
    method: Annotated[str, typer.Option(metavar="NAME", help="filter or paper.")] = "filter",
    smooth: Annotated[
        bool, typer.Option("--smooth", help="Use the whole recording, not only the past.")
    ] = False,
    tag: shared.Tags = None,
    publish: shared.Publish = None,
    record: shared.Record = None,
    seconds: shared.Seconds = None,
    max_tags: shared.MaxTags = 50,
    ca_file: shared.CaFile = None,
    client_cert: shared.ClientCert = None,
) -> None:
    """Find each tag on the floor from radio alone, with a 95% region."""
    from crbtrack.cli.live import Connections, unused_file
    from crbtrack.io.live.addresses import Tls
    from crbtrack.io.live.roster import Roster
    from crbtrack.io.site_file import load_site
    from crbtrack.io.writing import check_outputs
    from crbtrack.running import locating
    from crbtrack.running.live_recording import Replay
    from crbtrack.running.live_results import locate_moments

    shared.check_arguments(context)
    if not locating.LEAST_EVERY_S <= every < math.inf:
        raise InputError(
            f"--every: positions are at least {locating.LEAST_EVERY_S} s apart, not {every:g} s."
        )
    check_outputs([out] if out else [], [site, readings])
    place, roster = load_site(site), Roster(tag or (), max_tags)
    with Connections(place, readings, publish or [], roster, Tls(ca_file, client_cert)) as links:
        replay = Replay(readings, place, roster) if not links.live and Path(readings).is_dir() else None
        inputs = [site, readings, ca_file, client_cert, *(replay.files if replay else ())]
        check_outputs([out] if out else [], inputs[2:])
        links.open_publishers([*inputs, out])
        batches: Iterable[list[Location]]
        if links.live:
            shared.refuse_options("needs the whole recording. Add --record, and smooth that.", smooth=smooth)
            locator, out = locating.Locator(place, method), out and unused_file(out)
            batches = locate_moments(locator, links.run_live(seconds, record, every_s=every), every)
        elif replay and not smooth:
            batches = locate_moments(locating.Locator(place, method), replay.moments(False), every)
        else:
            heard = links.table(replay.readings_path if replay else readings)
            locations = locating.locate(place, heard, every, method, smooth=smooth)
            locations = replay.on_computers_clock(locations) if replay else locations
            batches = ([at] for at in with_progress(locations, "Locating"))
        _write(out, _published(batches, links))
    links.say_written(out)


def _published(batches: Iterable[list["Location"]], links: "Connections") -> Iterator[list[list[object]]]:
    from crbtrack.running.live_results import position_messages
    from crbtrack.running.outputs import position_row

    for batch in batches:
        rows = list(map(position_row, batch))
        links.publish(position_messages(rows))
        yield rows


def _write(out: Path | None, batches: Iterator[list[list[object]]]) -> None:
    from crbtrack.io.writing import write_table
    from crbtrack.running.live_recording import growing_table
    from crbtrack.running.outputs import POSITION_COLUMNS

    if out is None:
        for _ in batches:
            pass
    elif out.exists() and not out.is_file():  # a pipe has no partial name
        write_table(out, POSITION_COLUMNS, (row for rows in batches for row in rows))
    else:
        with growing_table(out.resolve(), POSITION_COLUMNS) as table:
            for rows in batches:
                table.write(rows)
