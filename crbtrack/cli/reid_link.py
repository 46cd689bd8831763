"""`crbtrack reid link`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from crbtrack.cli.pairs import parse_pairs
from crbtrack.cli.progress import with_progress
from crbtrack.cli.reid_options import Model, NewPrior, Threshold, given
from crbtrack.cli.videos import at_video_sizes, open_videos
from crbtrack.errors import InputError, suggest


def link(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write the MOT files and links.csv.")],
    tracks: Annotated[
        list[str] | None, typer.Option(metavar="CAMERA=FILE", help="A tracker's MOT file; once a camera.")
    ] = None,
    video: Annotated[
        list[str] | None, typer.Option(metavar="CAMERA=PATH", help="That camera's video.")
    ] = None,
    site: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A site file, whose cameras put tracks on one floor.")
    ] = None,
    readings: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Tags' readings, to name the tracks. It needs --site.")
    ] = None,
    fps: Annotated[
        list[str] | None, typer.Option(metavar="[CAMERA=]F", help="If not the video's own.")
    ] = None,
    video_start: Annotated[
        list[str] | None, typer.Option(metavar="[CAMERA=]TIME", help="When the video began.")
    ] = None,
    clips: Annotated[Path | None, typer.Option(metavar="FILE", help="CSI clips: sensor,csi,time_s.")] = None,
    beside: Annotated[
        list[str] | None, typer.Option(metavar="ROUTER=CAMERA", help="The two watch the same spot.")
    ] = None,
    travel: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Least times between sensors: from,to,seconds.")
    ] = None,
    gallery: Annotated[Path | None, typer.Option(metavar="FILE", help="Enrolled people, to name.")] = None,
    model: Model = None,
    threshold: Threshold = None,
    new_prior: NewPrior = None,
    appearance_only: Annotated[
        bool, typer.Option("--appearance-only", help="The control: ignore time and place.")
    ] = False,
) -> None:
    """Give one id to each person in any tracker's per-camera tracks, and in CSI clips. Tags are optional."""
    from crbtrack.io.clips import read_clips
    from crbtrack.io.own_files import check_own, own_files
    from crbtrack.io.readings_file import read_readings
    from crbtrack.io.site_file import load_site
    from crbtrack.io.tables import read_mot
    from crbtrack.io.track_file import read_own_tracks
    from crbtrack.io.unlisted_files import linked
    from crbtrack.reid import link_files, linking
    from crbtrack.reid.loading import load_embedder
    from crbtrack.reid.movement import Movement
    from crbtrack.reid.resolver import Resolver
    from crbtrack.reid.sighting import Sighting
    from crbtrack.reid.storage import load_gallery
    from crbtrack.reid.tracklets import read_tracklets

    paths = parse_pairs("--video", video)
    files = parse_pairs("--tracks", tracks, paths)
    if set(files) != set(paths) or not (files or clips):
        raise InputError(
            "Give --tracks CAMERA=FILE and --video CAMERA=PATH for each camera, or --clips, or both."
        )
    if readings and not (site and files):
        raise InputError("--readings needs --site, and --tracks with --video.")
    if readings and appearance_only:
        raise InputError("--appearance-only is the control, which uses no --readings.")
    outputs = ["links.csv", *(path.name for path in link_files.mot_paths(out, files).values())]
    inputs = [*files.values(), *paths.values(), clips, travel, site, gallery, readings]
    unlisted = partial(linked, cameras=files)
    check_own(out, "linked", outputs, inputs, unlisted)
    place = load_site(site) if site else None
    radio = read_readings(readings, place) if readings and place else None
    videos = open_videos(paths, fps, video_start, place.clock_offsets_s if place else {}, radio)
    place = place and at_video_sizes(place, videos)
    cameras = place.plan_views() if place else {}
    rows = {name: read_mot(path) for name, path in files.items()}
    clip_rows = [link_files.placed(row, place) for row in read_clips(clips, labelled=False)] if clips else []
    routers, pairs = {row.sensor for row in clip_rows}, parse_pairs("--beside", beside)
    for router, camera in pairs.items():
        for name, names in ((router, routers), (camera, set(paths))):
            if name not in names:
                raise InputError(f"--beside: there is no sensor {name!r}. {suggest(name, sorted(names))}")
    movement = Movement(
        travel_s=link_files.read_travel(travel, [*paths, *routers]) if travel else {},
        **given(area_m2=place.area.area if place and place.floors else None),
    )
    resolver = Resolver(
        load_gallery(gallery) if gallery else None,
        load_embedder(model),
        movement,
        **given(threshold=threshold, new_prior=new_prior),
    )
    chances = {}
    if place and radio is not None:
        from crbtrack.running.track_tags import tag_chances

        own = {name: read_own_tracks(path, place.camera(name).size_px) for name, path in files.items()}
        chances = tag_chances(place, videos, radio, own, partial(with_progress, description="Naming"))
    tracklets = []
    for name, source in videos.items():
        frames = with_progress(source, "Reading", source.frame_count)
        tracklets += read_tracklets(name, rows[name], frames, resolver.embedder, cameras.get(name))
    for tracklet in tracklets:
        tracklet.note_radio(chances.get((tracklet.camera, tracklet.track), {}), resolver.threshold)
    heard = [
        resolver.gather(Sighting.of_row(row)) for row in with_progress(clip_rows, "Clips", len(clip_rows))
    ]
    by_tracklet, by_clip = linking.link(tracklets, heard, resolver, pairs, appearance_only)
    with own_files(out, "linked", outputs, inputs, unlisted):
        count = link_files.write_links(out, rows, by_tracklet, list(zip(clip_rows, by_clip, strict=True)))
    unknown = sum(found.person is None for found in by_clip)
    of_clips = f" and {len(by_clip)} clips ({unknown} unknown)" if by_clip else ""
    of_tags = f" Tags name {sum(bool(t.tags) for t in tracklets)} of the tracks." if readings else ""
    print(f"Found {count} people in {len(tracklets)} tracks{of_clips}.{of_tags} Wrote {out / 'links.csv'}")
