"""A plan as one HTML page that needs no other file and runs no script."""

import base64
import io
from collections.abc import Sequence
from html import escape

from matplotlib.figure import Figure

from crbtrack.planning import charts
from crbtrack.planning.maps import BoundMap, bound_maps
from crbtrack.planning.plan import Plan
from crbtrack.planning.section import Section

MOST_MAPS = 6
STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222; background: #fff }
body { max-width: 1100px; margin: 2em auto; padding: 0 1em }
h1 { overflow-wrap: anywhere } h2 { margin: 1.8em 0 .4em; font-size: 1.2em }
p { max-width: 75ch; margin: .4em 0 }
#verdict { background: #eef5fa; border-left: 4px solid #0072b2; padding: .6em 1em }
#verdict h2 { margin-top: 0 }
.table { overflow: auto; max-height: 46em; margin: .8em 0 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2em .8em; text-align: right; white-space: nowrap }
th { position: sticky; top: 0; background: #fff; box-shadow: 0 1px #222 }
tr:nth-child(even) td { background: #f4f4f4 }
.figures { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(440px, 100%), 1fr)); gap: 1em }
img { width: 100% }
"""


def report_html(
    plan: Plan, sections: Sequence[Section], chosen_maps: Sequence[BoundMap], notes: Sequence[str] = ()
) -> str:
    """The verdict first, then the other sections, each with its pictures."""
    site = plan.chosen.accuracy.site
    earlier = plan.layouts[-max(MOST_MAPS // len(site.floors), 1) : -1]
    others = [design.accuracy.site for design in earlier]
    maps = [(other, bounds) for other in others for bounds in bound_maps(other, readings=plan.readings)]
    maps += [(site, bounds) for bounds in chosen_maps]
    scale = charts.shared_scale([bounds for _, bounds in maps])
    heat = [charts.heat_map(each.on_floor(bounds.floor), bounds, scale) for each, bounds in maps]
    floors = [site.on_floor(floor.id) for floor in site.floors]
    figures = {
        "sweep": charts.sweep_curves(plan),
        "maps": [*heat, *(charts.ellipses(floor, plan.readings) for floor in floors)],
        "cameras": [charts.camera_coverage(floor) for floor in floors if floor.cameras],
    }
    row = plan.chosen.accuracy
    about = f"At σ = {row.sigma:.3g}, with {row.readings:.3g} of each anchor's readings in a fix."
    walls = (
        " Thick walls block the radio, and the others weaken it. Blue ones are glass."
        if site.building.walls
        else ""
    )
    ordered = [sections[-1], sections[0], Section("maps", "Over the floor", [about + walls]), *sections[1:-1]]
    title = escape(f"Radio plan for {plan.site.name}")
    return (
        '<!doctype html>\n<html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">'
        f"<title>{title}</title><style>{STYLE}</style>\n<h1>{title}</h1>{_each('p', notes)}\n"
        + "\n".join(_section(section, figures.get(section.name, [])) for section in ordered)
        + "\n</html>\n"
    )


def _section(section: Section, figures: list[Figure]) -> str:
    html = _each("h2", [section.title]) + _each("p", section.sentences)
    if section.rows:
        head = _each("th", [column.heading for column in section.columns])
        body = "".join(f"<tr>{_each('td', cells)}</tr>" for cells in section.cells())
        html += f'<div class="table"><table><tr>{head}</tr>{body}</table></div>'
    if figures:
        html += f'<div class="figures">{"".join(map(_image, figures))}</div>'
    return f'<section id="{section.name}">{html}</section>'


def _each(tag: str, texts: Sequence[str]) -> str:
    return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)


def _image(figure: Figure) -> str:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=130)
    encoded = base64.b64encode(picture.getvalue()).decode()
    return f'<img alt="{escape(figure.axes[0].get_title())}" src="data:image/png;base64,{encoded}">'
