"""A plan as one HTML page that needs no other file and runs no script."""

import base64
import io
import re
from collections.abc import Sequence
from html import escape
from pathlib import PurePath

from matplotlib.figure import Figure

from crbtrack.planning import charts
from crbtrack.planning.maps import BoundMap, bound_maps
from crbtrack.planning.noise_words import UNITS
from crbtrack.planning.plan import Plan
from crbtrack.planning.section import Section
from crbtrack.planning.wording import shortened

MOST_OTHER_MAPS = 4
SHOWN_LOSSES = 5
LONG_TABLE = 16  # rows: a longer one may run over the end of a page
STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222; background: #fff }
body { max-width: 960px; margin: 2em auto; padding: 0 1em }
h1 { overflow-wrap: anywhere; font-size: 1.7em } h2 { margin: 1.6em 0 .4em; font-size: 1.2em }
p { margin: .4em 0 }
#recommendation { background: #eef5fa; border-left: 4px solid #0072b2; padding: .6em 1em }
#recommendation h2 { margin-top: 0 } #recommendation p:first-of-type { font-weight: 600 }
.table { overflow-x: auto; margin: .8em 0 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2em .55em; text-align: right; white-space: nowrap }
th { white-space: normal; vertical-align: bottom; font-size: .9em }
thead tr:last-child th { border-bottom: 1px solid #222 }
th.group { text-align: center; background: linear-gradient(#999, #999) bottom / 90% 1px no-repeat }
.text { text-align: left; white-space: normal; vertical-align: top; overflow-wrap: break-word }
th.text { vertical-align: bottom }
tbody tr:nth-child(even) td { background: #f4f4f4 }
tbody tr.chosen td { background: #dcecf6; font-weight: 600 }
#assumptions td:first-child { font-weight: 600 }
img { width: 50%; vertical-align: top; margin-top: .5em; object-fit: contain }
#maps img, #cameras img { width: 100%; max-height: 30em }
@media screen and (max-width: 700px) { img { width: 100% !important } }
@page { margin: 16mm }
@media print {
  body { font-size: 9.5pt; margin: 0; padding: 0; max-width: none; print-color-adjust: exact }
  section { orphans: 1; widows: 1 } p { orphans: 2; widows: 2 } /* each row of pictures is a line */
  .table { overflow: visible } h2 { break-after: avoid } img, tr, .whole { break-inside: avoid }
}
"""


def report_html(plan: Plan, sections: Sequence[Section], chosen_maps: Sequence[BoundMap]) -> str:
    """The recommendation, the assumptions and the maps, and then the other sections with their pictures."""
    site = plan.chosen.accuracy.site
    others = [design.accuracy.site for design in plan.layouts if not plan.is_chosen(design)]
    others = others[: MOST_OTHER_MAPS // len(site.floors)]
    other_maps = [(one, bounds) for one in others for bounds in bound_maps(one, readings=plan.readings)]
    scale = charts.shared_scale([*chosen_maps, *(bounds for _, bounds in other_maps)])
    maps = [charts.main_map(site.on_floor(one.floor), one, scale, plan.readings) for one in chosen_maps]
    seen, floors = plan.coverage, [site.on_floor(floor.id) for floor in site.floors]
    figures = {
        "maps": maps,
        "cameras": [charts.camera_coverage(floor, seen) for floor in floors] if seen else [],
        "curves": charts.sweep_curves(plan),
        "others": [charts.heat_map(one.on_floor(bounds.floor), bounds, scale) for one, bounds in other_maps],
    }
    curves = Section(
        "curves", "How the error changes", ["Both axes are logarithmic. Bars are two standard errors."]
    )
    compared = Section(
        "others", "The other layouts", ["These have the same σ and colours as the first maps."]
    )
    ordered = [*sections[:2], _maps(plan)]
    for section in sections[2:]:
        ordered.append(shortened(section, SHOWN_LOSSES))
        ordered += [more for more in (curves, compared) if section.name == "sweep" and figures[more.name]]
    title = escape(f"Radio plan for {PurePath(plan.site.name).name}")
    return (
        '<!doctype html>\n<html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">'
        f"<title>{title}</title><style>{STYLE}</style>\n<h1>{title}</h1>\n"
        + "\n".join(_section(section, figures.get(section.name, [])) for section in ordered)
        + "\n</html>\n"
    )


def _maps(plan: Plan) -> Section:
    row = plan.chosen.accuracy
    text = (
        "Triangles are anchors. The colours give the least error of a single fix at each place, and so show "
        "where the radio is strong and where it is weak. An ellipse holds 95% of the fixes of a tag "
        "at its cross."
    )
    walls = row.site.building.walls
    text += " Straight lines are walls, which weaken the radio." * bool(walls)
    text += " The thick ones block it." * any(wall.blocks for wall in walls)
    text += " Cameras see through the blue ones." * any(wall.transparent for wall in walls)
    text += " Stripes are stairs." * bool(row.site.building.stairs)
    title = f"Maps: {row.anchors} anchors at σ = {row.sigma:.3g} {UNITS[plan.question.sigma_of]}"
    return Section("maps", title, [text])


def _section(section: Section, figures: list[Figure]) -> str:
    """A heading stays on one page with a short table, or with the first picture."""
    sentences = [
        re.sub(r"(?<=\d) (?=(?:m|m²|s|dB|px)\b)", "\N{NO-BREAK SPACE}", s) for s in section.sentences
    ]
    html = _each("h2", [section.title]) + _each("p", sentences) + _table(section)
    images = list(map(_image, figures))
    if len(section.rows) <= LONG_TABLE:
        first = 0 if section.rows else 1 + (section.name != "maps")
        html, images = f'<div class="whole">{html}{"".join(images[:first])}</div>', images[first:]
    return f'<section id="{section.name}">{html}{"".join(images)}</section>'


def _table(section: Section) -> str:
    if not section.rows:
        return ""
    kinds = [' class="text"' * (column.form == "s") for column in section.columns]

    def row(tag: str, texts: Sequence[str], is_chosen: bool = False) -> str:
        cells = "".join(
            f"<{tag}{kind}>{escape(text)}</{tag}>" for kind, text in zip(kinds, texts, strict=True)
        )
        return f'<tr class="chosen">{cells}</tr>' if is_chosen else f"<tr>{cells}</tr>"

    groups = "".join(
        f'<th colspan="{count}" class="{"group" * bool(group)}">{escape(group)}</th>'
        for group, count in section.groups()
    )
    headings = [column.heading for column in section.columns]
    head = f"<tr>{groups}</tr>" * bool(groups) + row("th", headings) * any(headings)
    body = "".join(row("td", cells, n == section.marked) for n, cells in enumerate(section.cells()))
    return f'<div class="table"><table><thead>{head}</thead><tbody>{body}</tbody></table></div>'


def _each(tag: str, texts: Sequence[str]) -> str:
    return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)


def _image(figure: Figure) -> str:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=150, bbox_inches="tight")
    encoded = base64.b64encode(picture.getvalue()).decode()
    return f'<img alt="{escape(figure.axes[0].get_title())}" src="data:image/png;base64,{encoded}">'
