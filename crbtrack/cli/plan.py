"""`crbtrack plan`."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Option


class Goal(StrEnum):
    mean = "mean"
    worst = "worst"


class Kind(StrEnum):
    rss = "rss"
    range = "range"
    tdoa = "tdoa"
    aoa = "aoa"


class Tags(StrEnum):
    ideal = "ideal"
    beacon = "beacon"
    badge = "badge"


class Simulate(StrEnum):
    chosen = "chosen"
    all = "all"
    none = "none"


def plan(
    site: Annotated[
        Path | None, typer.Argument(metavar="[SITE]", help="The site file, or use --room.")
    ] = None,
    room: Annotated[
        str | None, Option(metavar="20x12", help="An empty floor of this size, in metres.")
    ] = None,
    preset: Annotated[
        str | None,
        Option(metavar="NAME", help="The radio: ble, ftm, uwb, paper, tdoa, aoa, or a mix: ble+uwb."),
    ] = None,
    sigma: Annotated[
        str, Option(metavar="3,5,7", help="The site file's sigma: one replaces it, several are compared.")
    ] = "",
    sigma_of: Annotated[
        Kind | None, Option(help="In a mix, whose noise that is. Default: the commonest.")
    ] = None,
    anchors: Annotated[str, Option(metavar="8,16,32", help="Anchor counts. Default: the site's own.")] = "",
    readings: Annotated[
        str,
        Option(metavar="1,5,20", help="Readings of each anchor in a fix. Default: a second's worth, or 1."),
    ] = "",
    at: Annotated[str, Option(metavar="X,Y", help="The error at this point, not over the floor.")] = "",
    floor: Annotated[str | None, Option(metavar="ID", help="The floor that --at is on.")] = None,
    target: Annotated[
        float | None,
        Option(
            metavar="METRES", help="Find the fewest anchors and the largest sigma for this RMSE of locate."
        ),
    ] = None,
    share: Annotated[float, Option(help="The share of the floor that must meet the target.")] = 0.95,
    most_anchors: Annotated[int, Option(min=1, help="Give the target up beyond this many.")] = 128,
    place: Annotated[Goal | None, Option(help="Place the anchors for this error, not on a grid.")] = None,
    replace: Annotated[bool, Option("--replace", help="With --place, move the site's anchors too.")] = False,
    range_m: Annotated[float | None, Option(help="How far an anchor hears.")] = None,
    rate_hz: Annotated[float | None, Option(help="Each anchor's readings a second.")] = None,
    speed_m_s: Annotated[float | None, Option(help="The tag's speed: fixes lag, and filters follow.")] = None,
    camera: Annotated[
        list[str] | None,
        Option(metavar="X,Y,Z:X,Y[:FOV]", help="Add a 1080p camera here, aimed there. Repeatable."),
    ] = None,
    tracker: Annotated[str, Option(help="Whose window the search region is compared with.")] = "eco",
    people: Annotated[
        int | None, Option(help="In view at once. Default: 6, or up to 20 on a large floor.")
    ] = None,
    crowd: Annotated[float | None, Option(help="Other people a square metre, in place of --people.")] = None,
    wearers: Annotated[int | None, Option(help="Of the people in view. Default: half.")] = None,
    company: Annotated[float, Option(help="The share of wearers with a companion at their side.")] = 0.2,
    stay_s: Annotated[float, Option(help="How long each person is in view.")] = 30.0,
    fps: Annotated[float, Option(help="Of the simulated cameras.")] = 5.0,
    tags: Annotated[
        Tags,
        Option(help="ideal: as the site file says. beacon: with shadowing. badge: also worn, and unequal."),
    ] = Tags.beacon,
    loss: Annotated[float, Option(help="The share of readings that the filter never gets.")] = 0.0,
    arrivals: Annotated[int, Option(help="Simulated wearers, whose naming is timed.")] = 36,
    simulate: Annotated[
        Simulate,
        Option(help="The designs on which the real filter and tracker are run, for some seconds each."),
    ] = Simulate.chosen,
    trials: Annotated[
        int, Option(help="Simulated fixes for each design; also scales the filter's walks.")
    ] = 4000,
    likelihood: Annotated[
        bool, Option("--likelihood", help="Solve by the noise law, not least squares.")
    ] = False,
    seed: Annotated[int, Option(help="For the simulated noise.")] = 0,
    spacing_m: Annotated[float | None, Option(help="The cells of the map that --out writes.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print the sweep as JSON.")] = False,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Write report.html, JSON, CSV and site files.")
    ] = None,
) -> None:
    """How many anchors, how good, where, and how soon do they name a wearer?"""
    from crbtrack import planning
    from crbtrack.cli import plan_inputs as inputs
    from crbtrack.cli.progress import with_progress
    from crbtrack.planning.maps import map_shape
    from crbtrack.planning.outputs import check_folder
    from crbtrack.planning.sweeps import own_trials

    base = inputs.with_cameras(inputs.site_or_room(site, room), camera or [])
    base, like, notes = inputs.with_hardware(base, preset, range_m, rate_hz)
    lag_m_s = own_trials(base).speed_m_s if speed_m_s is None else speed_m_s
    at_m, counts = inputs.point(base, at, floor), inputs.whole_numbers("--anchors", anchors)
    sigmas = inputs.swept("--sigma", sigma)
    if as_json and not out and len(sigmas) > 1 and simulate is Simulate.chosen:
        simulate = Simulate.none  # the chosen design has the site's own sigma, and is not printed
    question = planning.Question(
        sigmas=sigmas,
        anchors=counts,
        readings=inputs.swept("--readings", readings),
        sigma_of=sigma_of and sigma_of.value,  # type: ignore[arg-type]
        like=like,
        at_m=at_m,
        target=None if target is None else planning.Target(target, share, at_m),
        most_anchors=most_anchors,
        place=place and place.value,  # type: ignore[arg-type]
        keep=not replace,
        trials=planning.Trials(trials, lag_m_s, likelihood, seed, planning.Hearing(tags.value, loss)),
        tracker=tracker,
        crowd_per_m2=crowd,
        crowd=planning.Crowd(people, wearers, company, stay_s, fps, arrivals),
        simulate=simulate.value,
    )
    for each in base.sheet.floors:  # refused now, not after the sweep
        map_shape(base, spacing_m, max(counts or [len(base.anchors) or 1]), each.id)
    if out:
        check_folder(out, base, question)
        out.mkdir(parents=True, exist_ok=True)
    found = planning.make_plan(
        inputs.moving_at(base, speed_m_s),
        question,
        lambda rows, total: with_progress(rows, "Planning", total),
    )
    written = planning.write_plan(found, out, spacing_m, notes, site) if out else []
    print(json.dumps(found.rows(), indent=2) if as_json else planning.plan_text(found, notes))
    if written:
        typer.echo(f"\nWrote to {out}: {', '.join(path.name for path in written)}", err=True)


def register(app: typer.Typer) -> None:
    app.command()(plan)
