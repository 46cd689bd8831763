"""`crbtrack reid harvest`."""

import logging
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from crbtrack.cli.clips import moved_videos
from crbtrack.cli.live_options import repeated
from crbtrack.cli.progress import with_progress
from crbtrack.cli.spans import check_span, parse_span
from crbtrack.errors import InputError, file_path

MOST_CROPS = 2000  # of one tag; choosing among more takes long and teaches no more

logger = logging.getLogger(__name__)


def harvest(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help="Folders that `track` wrote.")],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="For clips.csv and its files, if not RUN/harvest.")
    ] = None,
    start: Annotated[
        str | None, typer.Option("--from", metavar="TIME", help="From here: seconds, or a date and time.")
    ] = None,
    end: Annotated[str | None, typer.Option("--to", metavar="TIME", help="Up to here.")] = None,
    most: Annotated[int, typer.Option(min=1, max=MOST_CROPS, help="Crops of each tag.")] = 200,
    clips: Annotated[
        Path | None, typer.Option(metavar="FILE", help="CSI captures: sensor,csi,time_s and perhaps x_m,y_m.")
    ] = None,
    site: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A site file, whose anchors place the routers.")
    ] = None,
    video: Annotated[
        list[str] | None, repeated("CAMERA=PATH", "A video that has moved since the run.")
    ] = None,
    recording: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A live run's recording that has moved.")
    ] = None,
) -> None:
    """Write the crops that tags have surely named as a clips table, for `reid train` or `reid enroll`."""
    from crbtrack.clips.sightings import Results
    from crbtrack.harvesting.harvest import TABLE, Harvest
    from crbtrack.harvesting.routers import Routers
    from crbtrack.harvesting.rows import Run
    from crbtrack.io.clips import read_clips
    from crbtrack.io.site_file import load_site

    out, span_s = file_path(out or runs[0] / "harvest"), parse_span(start, end)
    results = [Results(folder) for folder in runs]
    if known_s := [time_s for one in results for time_s in one.span_s or ()]:
        check_span(start, end, runs[0], min(known_s), max(known_s))
    found = [run for one in results for run in Run.all_of(one)]
    videos = moved_videos(video, recording, [run.footage for run in found])
    captures = read_clips(clips, labelled=False) if clips else []
    if clips and not any(row.csi for row in captures):
        raise InputError(f"{clips}: it has no path under csi.")
    routers = Routers(captures, load_site(site) if site else None)
    lines = Harvest(found, span_s, most, routers, videos, recording and file_path(recording)).write(
        out, [clips, site], lambda own: with_progress(own, "Cropping", len(own))
    )
    counts = Counter((line.person, line.sensor) for line in lines)
    for person in (people := dict.fromkeys(line.person for line in lines)):
        own = (f"{count} from {sensor!r}" for (name, sensor), count in counts.items() if name == person)
        print(f"{person!r}: {', '.join(own)}")
    heard = sum(bool(line.csi) for line in lines)
    if clips and not heard:
        logger.warning(
            "No wearer was alone by a router as it recorded. Check time_s and the routers' places."
        )
    of_csi = f" and {heard} CSI clips" if clips else ""
    print(f"Wrote {out / TABLE}: {len(lines) - heard} crops{of_csi} of {len(people)} tags.")
