"""`crbtrack locate`."""

import math
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from crbtrack.cli import live_options as shared
from crbtrack.cli.progress import with_progress
from crbtrack.errors import InputError

if TYPE_CHECKING:
    from crbtrack.cli.live import Connections
    from crbtrack.fusion.results import Location
    from crbtrack.site import Site


def register(app: typer.Typer) -> None:
    app.command()(locate)


def locate(
    context: typer.Context,
    site: Annotated[Path, typer.Argument(help="The site file.")],
    readings: shared.Readings,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Where to write the positions.")] = None,
    events: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Where to write each tag's entries to zones and exits."),
    ] = None,
    every: Annotated[float, typer.Option(metavar="SECONDS", help="The time between positions.")] = 1.0,
    method: Annotated[str, typer.Option(metavar="NAME", help="filter or paper.")] = "filter",
    smooth: Annotated[
        bool, typer.Option("--smooth", help="Use the whole recording, not only the past.")
    ] = False,
    tag: shared.Tags = None,
    publish: shared.Publish = None,
    record: shared.Record = None,
    rotate_minutes: shared.RotateMinutes = None,
    keep_days: shared.KeepDays = None,
    seconds: shared.Seconds = None,
    max_tags: shared.MaxTags = 50,
    serve: shared.Serve = False,
    listen: shared.Listen = None,
    ca_file: shared.CaFile = None,
    client_cert: shared.ClientCert = None,
) -> None:
    """Find each tag on the floor from radio alone, with a 95% region."""
    from crbtrack.cli.live import Connections
    from crbtrack.io.live.addresses import Tls
    from crbtrack.io.live.roster import Roster
    from crbtrack.io.site_file import load_site
    from crbtrack.io.writing import check_outputs
    from crbtrack.running import locating
    from crbtrack.running.live_recording import Replay
    from crbtrack.running.live_results import locate_moments
    from crbtrack.running.shards import ShardedLocator

    shared.check_arguments(context)
    if not locating.LEAST_EVERY_S <= every < math.inf:
        raise InputError(
            f"--every: positions are at least {locating.LEAST_EVERY_S} s apart, not {every:g} s."
        )
    outputs = [path for path in (out, events) if path]
    check_outputs(outputs, [site, readings])
    if out and events and out.resolve() == events.resolve():
        raise InputError(f"{out}: --out and --events each need a file of their own.")
    place, roster = load_site(site), Roster(tag or (), max_tags)
    if events and not place.building.zones:
        raise InputError(f"{site}: --events needs zones, a [[zone]] table for each.")
    with (
        Connections(place, readings, publish or [], roster, Tls(ca_file, client_cert)) as links,
        ExitStack() as stack,
    ):
        links.keep(rotate_minutes, keep_days)
        replay = Replay(readings, place, roster) if not links.live and Path(readings).is_dir() else None
        inputs = [site, readings, ca_file, client_cert, *(replay.files if replay else ())]
        check_outputs(outputs, inputs[2:])
        links.page.open(context, place, "live" if links.live else "recording", [], every)
        table = None if links.keeper or replay else links.table(readings)
        locator = stack.enter_context(
            ShardedLocator(place, method, 0 if smooth else len(table.tags) if table else max_tags)
        )
        links.open_publishers([*inputs, *outputs])
        batches: Iterable[tuple[float, list[Location]]]
        if keeper := links.keeper:
            shared.refuse_options("needs the whole recording. Add --record, and smooth that.", smooth=smooth)
            out, events = out and keeper.new_file(out), events and keeper.new_file(events)
            batches = locate_moments(locator, links.run_live(seconds, record, every_s=every), every)
        elif replay and not smooth:
            batches = locate_moments(locator, links.page.hearing(replay.moments(False)), every)
        elif table is not None and not smooth:
            locator.hear(table)
            locations = (at for time_s in locating.ticks(table.time_s, every) for at in locator.at(time_s))
            batches = _moments(locations if serve else with_progress(locations, "Locating"), every)
        else:
            heard = links.page.hear(replay.readings()) if replay else table
            assert heard is not None
            smoothed = locating.locate(place, heard, every, method, smooth=True)
            batches = _moments(
                with_progress(replay.on_computers_clock(smoothed) if replay else smoothed, "Locating"), every
            )
        _write(links.page.show_batches(batches, locator), links, place, out, events)
    links.say_written(out)
    links.say_written(events)
    links.page.hold()


def _moments(locations: Iterable["Location"], every_s: float) -> Iterator[tuple[float, list["Location"]]]:
    """A silence of all tags has no rows, so it gets an empty moment by which even slow ones have lapsed."""
    from crbtrack.running.locating import LISTED_S
    from crbtrack.target import LONGEST_PATIENCE_S

    lapsed_s = math.inf
    for time_s, together in groupby(locations, key=lambda at: at.time_s):
        if lapsed_s < time_s:
            yield lapsed_s, []
        yield time_s, list(together)
        lapsed_s = time_s + 2 * every_s + LONGEST_PATIENCE_S - LISTED_S


def _write(
    batches: Iterable[tuple[float, list["Location"]]],
    links: "Connections",
    site: "Site",
    out: Path | None,
    events_out: Path | None,
) -> None:
    from crbtrack.running.events import Event, ZoneEvents
    from crbtrack.running.live_outputs import moment_sink
    from crbtrack.running.live_results import event_messages, position_messages
    from crbtrack.running.outputs import position_header, position_rows

    def report(events: list[Event]) -> None:
        if events:
            links.publish(event_messages(events))
            links.page.show_events(events)
        write_events(time_s, events)

    header, zones, time_s = position_header(site), ZoneEvents(site), 0.0
    with (
        moment_sink(out, header, links.keeper) as write_positions,
        moment_sink(events_out, Event._fields, links.keeper) as write_events,
    ):
        for time_s, locations in batches:
            rows = position_rows(locations, header)
            if links.publishes:
                links.publish(position_messages(rows, header))
            write_positions(time_s, rows)
            report(zones.update(time_s, locations))
        report(zones.finish())
