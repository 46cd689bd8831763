"""`crbtrack simulate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from crbtrack.cli.pairs import parse_number
from crbtrack.cli.progress import with_progress
from crbtrack.errors import InputError

if TYPE_CHECKING:
    from crbtrack.simulation.readings import Shadowing
    from crbtrack.site import Site

MAX_PEOPLE = 200
MAX_PERSON_SECONDS = 250_000  # the truth has 20 rows for each


def register(app: typer.Typer) -> None:
    app.command()(simulate)


def simulate(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write readings.csv and truth.csv.")],
    site: Annotated[
        Path | None, typer.Argument(help="The site file. With --run, one can be made up.")
    ] = None,
    run: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Follow the boxes that `track` wrote here, in any mode."),
    ] = None,
    walk: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Walks to follow (time_s,tag,x_m,y_m and perhaps floor), not random ones."
        ),
    ] = None,
    tags: Annotated[int, typer.Option(min=1, max=MAX_PEOPLE, help="How many walk at random.")] = 1,
    seconds: Annotated[float, typer.Option(help="How long they walk.")] = 60.0,
    speed: Annotated[float, typer.Option(help="Their usual speed, in m/s.")] = 1.25,
    rate: Annotated[float, typer.Option(help="Readings a second, from each anchor.")] = 5.0,
    in_step: Annotated[
        bool, typer.Option("--in-step", help="All anchors read at the same instants.")
    ] = False,
    loss: Annotated[float, typer.Option(help="The share of readings that go missing.")] = 0.0,
    outage: Annotated[
        list[str] | None, typer.Option(metavar="FROM,UNTIL", help="Seconds in which nothing is heard.")
    ] = None,
    shadowing_db: Annotated[
        float, typer.Option(help="RSS error that is fixed in space, on top of sigma.")
    ] = 0.0,
    shadowing_m: Annotated[float, typer.Option(help="The distance over which it is correlated.")] = 3.0,
    seed: Annotated[int, typer.Option(min=0, help="For the walks, the noise and the clothes.")] = 0,
    building_seed: Annotated[int, typer.Option(min=0, help="For the shadowing, which walks share.")] = 0,
    video: Annotated[
        bool, typer.Option("--video", help="Also render each camera's video, labels and first boxes.")
    ] = False,
    fps: Annotated[float, typer.Option(min=1, max=120, help="The videos' frame rate.")] = 10.0,
    bystanders: Annotated[int, typer.Option(min=0, max=MAX_PEOPLE, help="People with no tag in them.")] = 3,
) -> None:
    """Make up a site's readings for given or random walks, and perhaps its videos."""
    import numpy as np

    from crbtrack.io.atomic import write_text
    from crbtrack.io.own_files import own_files
    from crbtrack.io.readings_file import write_readings, write_truth
    from crbtrack.io.site_file import load_site
    from crbtrack.simulation.readings import simulate_readings
    from crbtrack.simulation.walks import random_walk, read_walks, truth_of

    rng, outages = np.random.default_rng(seed), [*map(_parse_span, outage or [])]
    if tags * seconds > MAX_PERSON_SECONDS:
        raise InputError(f"--tags times --seconds may be {MAX_PERSON_SECONDS:,} at most.")
    if run and walk:
        raise InputError("Give either --run or --walk.")
    site_text = None
    if run:
        from crbtrack.simulation.rehearsal import rehearsal

        place, walks, site_text = rehearsal(run, load_site(site) if site else None, out / "site.toml")
    elif not site:
        raise InputError("Give SITE, or --run DIR to make one up round a video that `track` has followed.")
    elif walk:
        walks = read_walks(walk, place := load_site(site))
    else:
        place = load_site(site)
        walks = {f"tag{number + 1}": random_walk(place, seconds, rng, speed) for number in range(tags)}
    shadowing = _shadowing(place, shadowing_db, shadowing_m, building_seed)
    readings = simulate_readings(
        place, walks, rate, in_step=in_step, loss=loss, outages_s=outages, shadowing=shadowing, seed=rng
    )
    truth_is_given = walk is not None and walk.resolve() == (out / "truth.csv").resolve()
    names = ["readings.csv"] if truth_is_given else ["readings.csv", "truth.csv"]
    names += ["site.toml"] if site_text else []
    if video:
        from crbtrack.simulation.footage import footage_names, write_footage
        from crbtrack.simulation.scene import crowd_scene

        spans = np.array([one.span_s for one in walks.values()])
        start_s, duration_s = spans.min(), max(np.ptp(spans), 1 / fps)
        scene = crowd_scene(place, walks, bystanders, rng)
        names += footage_names(place.cameras)
    truth = out / "truth.csv"
    with own_files(out, "simulated", names, [site, walk]) as stale:
        earlier_walks = truth.exists() and truth.read_bytes()
        write_readings(out / "readings.csv", readings, place)
        if site_text:
            write_text(out / "site.toml", site_text)
        if not truth_is_given:
            write_truth(truth, truth_of(walks), place)
        stale.discard("site.toml")  # the demo's, which says nothing of the walks
        if not video and earlier_walks == truth.read_bytes():
            stale.clear()  # the videos and labels are still of these walks
        if video:
            write_footage(scene, out, walks, fps, duration_s, start_s, with_progress)
    print(f"Simulated {len(readings):,} readings. Wrote to {out}: {', '.join(names)}")
    if run:
        print(f"They follow the boxes in {run}, mistakes and all, so they say nothing of a real radio.")
    if video and start_s:
        print(f"The videos begin with the walks: give `track` --video-start {start_s:.4f}")


def _parse_span(text: str) -> tuple[float, float]:
    times = [parse_number("--outage", part) for part in text.split(",")]
    if len(times) != 2 or not times[0] < times[1]:
        raise InputError(f"--outage takes two rising times in seconds, such as 10,15, not {text!r}.")
    return times[0], times[1]


def _shadowing(site: "Site", sigma_db: float, correlation_m: float, seed: int) -> "Shadowing":
    from crbtrack.simulation.readings import Shadowing

    if not sigma_db:
        return Shadowing.of_site(site, seed)
    sigmas = [sigma_db if anchor.kind == "rss" else 0.0 for anchor in site.anchors]
    if not any(sigmas):
        raise InputError(f"{site.name}: --shadowing-db needs anchors of the kind rss, and there are none.")
    return Shadowing(len(sigmas), sigmas, correlation_m, seed)
