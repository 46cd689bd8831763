"""Telling crbtrack's results from a user's files by their contents, in a folder that has no ledger.

Version 0.1.0 wrote none, and a copy may leave a hidden file behind. What is in doubt counts as the user's.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from crbtrack.errors import InputError
from crbtrack.io.footage_file import OTHER_COLUMNS, OTHERS, SOURCES
from crbtrack.io.own_files import foreign_file
from crbtrack.io.tables import read_table
from crbtrack.io.writing import file_stems

TRACKS = b"frame,time_s,camera,tag,x,y,w,h,state,confidence,x_m,y_m"
POSITIONS = b"time_s,tag,x_m,y_m,region_wkt"
EVENTS = b"time_s,tag,zone,event,cause\n"
LINKS = b"sensor,track,clip,start_s,id,person,probability\n"
MOT_ROWS = re.compile(rb"(?:\d+,\d+(?:,-?\d+\.(?:\d{1,3}[1-9]|\d)){5},-1,-1,-1\n)*+")
SAME_RUN_S = 10.0  # a plan's files are written within this of each other
PICTURE_SCALE = b"pHYs" + round(110 / 0.0254).to_bytes(4)  # `save_figure`'s dots an inch, as PNG states them


def tracked(folder: Path, cameras: Iterable[str]) -> Iterator[str]:
    """`track`'s files. `cameras` are all those that a run into this folder may have had."""
    if not (
        _start(folder / "tracks.csv").startswith(TRACKS)
        and _start(folder / "positions.csv").startswith(POSITIONS)
    ):
        return
    yield from ("tracks.csv", "positions.csv")
    if _start(folder / "events.csv").startswith(EVENTS):
        yield "events.csv"
    for name, start in ((OTHERS, f"{','.join(OTHER_COLUMNS)}\n"), (SOURCES, '{\n "format_version"')):
        if _start(folder / name).startswith(start.encode()):
            yield name
    for name, mark in (("tracks.mp4", b"mvex"), ("tracks.webm", b"V_VP8")):  # fragmented, as few videos are
        if mark in (head := _start(folder / name)) and b"Lavf" in head:
            yield name
    with suppress(InputError, OSError):
        table, ids, rows = read_table(folder / "tracks.csv", ["tag"]), dict[str, int](), defaultdict(list)
        columns = (
            table.text(name, verbatim=True) for name in ("camera", "tag", "frame", *"xywh", "confidence")
        )
        for camera, tag, frame, *box in zip(*columns, strict=True):
            rows[camera].append(f"{frame},{ids.setdefault(tag, len(ids) + 1)},{','.join(box)},-1,-1,-1\n")
        for camera, stem in file_stems([*cameras, *rows]).items():
            if (path := folder / f"{stem}.txt").is_file():
                data = path.read_bytes()
                # A still earlier run's are known by their four decimals, where other trackers write two.
                has_form = MOT_ROWS.fullmatch(data) and re.search(rb"\.\d{4},", data)
                if has_form or data == "".join(rows[camera]).encode():
                    yield path.name
        if _start(folder / "tags.csv").startswith(b"id,tag\n"):
            tags = read_table(folder / "tags.csv", ["id", "tag"])
            if list(zip(tags.text("tag", verbatim=True), tags.numbers("id"), strict=True)) == list(
                ids.items()
            ):
                yield "tags.csv"


def linked(folder: Path, cameras: Iterable[str]) -> Iterator[str]:
    """`reid link`'s files."""
    if not _start(folder / "links.csv").startswith(LINKS):
        return
    yield "links.csv"
    table = read_table(folder / "links.csv", ["sensor", "id"])
    links = list(zip(table.text("sensor"), table.text("id"), strict=True))
    for camera, stem in file_stems([*cameras, *table.text("sensor")]).items():
        if (path := folder / f"{stem}.txt").is_file():
            rows = [
                re.fullmatch(rb"\d+,(\d+)(?:,[^,]+){5},-1,-1,-1", row) for row in path.read_bytes().split()
            ]
            if {row and row[1].decode() for row in rows} == {id_ for own, id_ in links if own == camera}:
                yield path.name


def planned(folder: Path) -> Iterator[str]:
    """`plan`'s files."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        tables = json.loads((folder / "plan.json").read_bytes())
        if not tables["sweep"] or not tables.pop("words"):
            return
        starts = {f"{name}.csv": ",".join(rows[0]).encode() + b"\n" for name, rows in tables.items()}
        starts |= {"plan.json": b"{", "map.csv": b"x_m,y_m,bound_rmse_m\n"}
        yield from (name for name, start in starts.items() if _start(folder / name).startswith(start))
        if b"<title>Radio plan for " in _start(folder / "report.html"):
            yield "report.html"
        written_s = (folder / "map.csv").stat().st_mtime
        for path in folder.glob("site-*-anchors.toml"):
            if 0 <= path.stat().st_mtime - written_s < SAME_RUN_S:
                yield path.name


def check_picture(path: Path) -> Path:
    """The path, if it is free, empty, or holds one of crbtrack's plots."""
    if (start := _start(path)) and not (b"Matplotlib" in start and PICTURE_SCALE in start):
        raise foreign_file(path)
    return path


def _start(path: Path) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(4096)
