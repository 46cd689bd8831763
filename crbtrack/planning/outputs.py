"""A plan for the terminal, and as files."""

import json
import textwrap
from collections.abc import Iterable, Sequence
from itertools import chain, repeat
from pathlib import Path
from typing import Any

import numpy as np

from crbtrack.errors import InputError
from crbtrack.io.atomic import write_text
from crbtrack.io.own_files import check_own, own_files
from crbtrack.io.site_editor import SiteEditor, camera_keys, noise_keys, save_site
from crbtrack.io.site_file import load_site
from crbtrack.io.unlisted_files import planned
from crbtrack.io.writing import write_table
from crbtrack.planning.maps import BoundMap, bound_maps
from crbtrack.planning.plan import Plan, Question, without_infinities
from crbtrack.planning.section import Section
from crbtrack.planning.wording import sections, shortened
from crbtrack.radio.anchors import Anchor
from crbtrack.site import Site

TEXT_WIDTH = 100
SHOWN_LOSSES = 3


def plan_text(plan: Plan, notes: Sequence[str] = ()) -> str:
    blocks = []
    for section in sections(plan, notes):
        if section.name == "anchors" and not plan.question.place:  # a grid's places are for the files
            continue
        section = shortened(section, SHOWN_LOSSES)
        sentences = [textwrap.fill(sentence, TEXT_WIDTH) for sentence in section.sentences]
        table = _items(section) if section.name == "assumptions" else _table(section)
        blocks.append("\n".join([section.title, "=" * len(section.title), *table, *sentences]))
    # An id may hold characters that a terminal would obey.
    return "".join(c if c.isprintable() or c == "\n" else "?" for c in "\n\n".join(blocks))


def _items(section: Section) -> list[str]:
    width = 2 + max(len(subject) for subject, _ in section.cells())
    return [
        textwrap.fill(text, TEXT_WIDTH, initial_indent=subject.ljust(width), subsequent_indent=" " * width)
        for subject, text in section.cells()
    ]


def _table(section: Section) -> list[str]:
    if not section.rows:
        return []
    lines = [[column.heading for column in section.columns], *section.cells()]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    aligns = [str.ljust if column.form == "s" else str.rjust for column in section.columns]
    texts = [
        "  ".join(f(cell, n) for f, cell, n in zip(aligns, cells, widths, strict=True)) for cells in lines
    ]
    spans = []
    for group, count in section.groups():
        width, widths = sum(widths[:count]) + 2 * (count - 1), widths[count:]
        spans.append(f" {group} ".center(width, "-") if group else " " * width)
    return [line.rstrip() for line in ["  ".join(spans)] * bool(spans) + texts]


def write_plan(
    plan: Plan,
    folder: str | Path,
    spacing_m: float | None = None,
    notes: Sequence[str] = (),
    source: str | Path | None = None,
) -> list[Path]:
    """The report, the JSON, a CSV for each table and for the map, and a site file for each new layout.

    `source` is the site's own file: new site files keep its comments, and it is never overwritten.
    """
    from crbtrack.planning.report import report_html  # matplotlib takes half a second to import

    folder, parts = Path(folder), sections(plan, notes)
    new = [row.accuracy.site for row in plan.layouts if plan.is_new(row)]
    sites = {folder / f"site-{len(site.anchors)}-anchors.toml": site for site in new}
    if source and Path(source).resolve() in map(Path.resolve, sites):
        raise InputError(f"{source}: the plan would replace this file. Give another folder.")
    bounds = bound_maps(plan.chosen.accuracy.site, spacing_m, plan.readings)
    tables = {part.name: list(map(without_infinities, part.rows)) for part in parts if part.rows}
    words = {part.name: part.sentences for part in parts if part.sentences}
    names = ["report.html", "plan.json", *(f"{name}.csv" for name in tables), "map.csv"]
    names += [path.name for path in sites]
    with own_files(folder, "planned", names, [source], planned) as stale:
        stale -= {name for name in stale if name.endswith(".toml")}  # a layout may be on the walls by now
        write_text(folder / "report.html", report_html(plan, parts, bounds))
        write_text(folder / "plan.json", json.dumps(tables | {"words": words}, indent=2) + "\n")
        for name, rows in tables.items():
            write_table(folder / f"{name}.csv", list(rows[0]), (row.values() for row in rows))
        _write_map(folder / "map.csv", bounds)
        for path, site in sites.items():
            write_layout(site, path, source)
    return [folder / name for name in names]


def check_folder(folder: Path, site: Site, question: Question) -> None:
    """Refuse before the sweep, if a file that the plan is likely to write is the user's."""
    tables = ["map", "sweep", *([] if question.at_m else ["losses"]), *(["cameras"] if site.cameras else [])]
    tables += ["floors"] if len(site.floors) > 1 and not question.at_m else []
    tables += ["assumptions", "filter", *["target"] * bool(question.target)]
    tables += ["naming"] * (question.simulate != "none" and not question.at_m)
    tables += ["placement"] * bool(question.place)
    tables += ["anchors"] * bool(question.place or question.anchors or not site.anchors)
    names = ["report.html", "plan.json", *(f"{name}.csv" for name in tables)]
    names += [f"site-{count}-anchors.toml" for count in question.anchors or () if question.place]
    check_own(folder, "planned", names, unlisted=planned)


def _write_map(path: Path, maps: Sequence[BoundMap]) -> None:
    def cells(bounds: BoundMap) -> Iterable[tuple[object, ...]]:
        rows, columns = np.nonzero(~np.isnan(bounds.rmse_m))
        values = np.where(np.isinf(bounds.rmse_m), np.nan, bounds.rmse_m)[rows, columns]
        floor = [] if bounds.floor is None else [repeat(bounds.floor)]
        return zip(bounds.x_m[columns], bounds.y_m[rows], values, *floor, strict=False)

    header = ["x_m", "y_m", "bound_rmse_m", *([] if maps[0].floor is None else ["floor"])]
    write_table(path, header, chain.from_iterable(map(cells, maps)))


def write_layout(site: Site, path: str | Path, source: str | Path | None = None) -> None:
    """A site file with these anchors, and otherwise the text of `source`."""
    if source is None:
        return save_site(site, path)
    before = load_site(source)
    editor = SiteEditor(source, before.origin)
    staying = {(anchor.id, anchor.position_m) for anchor in site.anchors}
    for anchor in before.anchors:
        if (anchor.id, anchor.position_m) not in staying:
            editor.remove_entry("anchor", anchor.id)
    if not set(before.anchors) <= set(site.anchors):  # what was measured was for other anchors
        editor.set_map(None)
        editor.set("filter", {"region_scale": None})
    assert before.default_anchor is not None
    inherited = _all_keys(before.default_anchor) | {"position_m": None}
    if not set(before.anchors) & set(site.anchors):  # what all the anchors share is said once
        each = [_all_keys(anchor) for anchor in site.anchors]
        shared = {
            key: value for key, value in each[0].items() if all(keys.get(key) == value for keys in each)
        }
        shared = {key: v for key, v in shared.items() if key != "position_m" and v != inherited.get(key)}
        editor.set("radio", shared)
        inherited |= shared
    for anchor in site.anchors:
        if anchor not in before.anchors:
            own = {
                key: None if value == inherited.get(key) else value
                for key, value in _all_keys(anchor).items()
            }
            editor.set_entry("anchor", anchor.id, own)
    for camera_id in site.cameras.keys() - before.cameras.keys():
        editor.set_entry("camera", camera_id, camera_keys(site.cameras[camera_id]))
    editor.save(path)


def _all_keys(anchor: Anchor) -> dict[str, Any]:
    """Defaults too, since they may have to override what `[radio]` says."""
    return (
        {key: value for key, value in vars(anchor).items() if key != "id"}
        | {"noise": "gaussian"}
        | noise_keys(anchor.noise)
    )
