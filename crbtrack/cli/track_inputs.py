"""What `track` can do without: a site, readings, a camera's name and a file of first boxes."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from crbtrack.cli.pairs import parse_pairs
from crbtrack.errors import InputError

if TYPE_CHECKING:
    from crbtrack.io.starts_file import Start
    from crbtrack.io.video import Video
    from crbtrack.site import Site

VIDEO_ALONE = "crbtrack track --video FILE --box X,Y,W,H --out DIR"


def chosen_mode(mode: str | None, site: Path | None, readings: str | None) -> str:
    mode = mode or ("fused" if site else "vision")
    if readings is None and mode != "vision":
        raise InputError(
            f"The {mode} mode needs {'READINGS' if site else 'SITE and READINGS'}. The vision mode needs "
            "only a video and a first box, and `crbtrack simulate` makes up readings."
        )
    return mode


def site_and_sources(path: Path | None, video: list[str] | None) -> tuple["Site", dict[str, str]]:
    """A lone source is that of the site's only camera. With no site, each is named after its file."""
    from crbtrack.geometry.unplaced import UnplacedCamera
    from crbtrack.io.site_file import load_site
    from crbtrack.site import Site

    site, texts = load_site(path) if path else None, []
    names = [*site.cameras, *site.unfinished_cameras] if site else []
    for text in video or []:
        is_lone = "=" not in text or (not site and Path(text).exists())
        if is_lone and "://" not in text and len(names) == bool(site):
            text = f"{names[0] if site else Path(text).resolve().stem.replace('=', '-')}={text}"
        texts.append(text)
    sources = parse_pairs("--video", texts)
    if not (site or sources):
        raise InputError(f"Give SITE and READINGS, or a video and a first box: {VIDEO_ALONE}")
    return site or Site(cameras={name: UnplacedCamera.unsized() for name in sources}), sources


def ask_for_box(video: "Video") -> NoReturn:
    from crbtrack.perception.suggesting import suggest_boxes

    found = [f"\n  --box {','.join(map(str, box.rounded()))}" for box in suggest_boxes(video.first_image)]
    raise InputError(
        "The vision mode needs a first box: give --box X,Y,W,H, in pixels from the top left of the "
        f"{video.size_px[0]} x {video.size_px[1]} frame."
        + " In the first frame, these look like people, from left to right:" * bool(found)
        + "".join(found)
    )


def first_boxes(
    path: Path | None, texts: Sequence[str], site: "Site", camera: str, tags: Sequence[str]
) -> list["Start"]:
    """From `--starts`, and from each `--box`, which is in `camera`. A box with no name is the only tag's."""
    from crbtrack.io.starts_file import Starts, add_start, read_starts

    starts: Starts = {}
    for start in read_starts(path, site) if path else ():
        add_start(starts, site, *start)
    for text in texts:
        tag, named, numbers = text.rpartition("=")
        try:
            values = [float(part) for part in numbers.split(",")]
        except ValueError:
            values = []
        if len(values) not in (4, 5):
            raise InputError(f"--box takes [TAG=]X,Y,W,H[,FRAME], in pixels from the top left, not {text!r}.")
        if not named and len(tags) != 1:
            raise InputError(f"Say whose box it is, as in --box {(tags or ['TAG'])[0]}={text}")
        try:
            add_start(starts, site, tag if named else tags[0], camera, (*values, 1)[4], values[:4])
        except InputError as error:
            raise InputError(f"--box {text}: {error}") from None
    return list(starts.values())
