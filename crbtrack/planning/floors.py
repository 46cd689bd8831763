"""A building's error, floor by floor."""

from dataclasses import asdict

from crbtrack.planning.links import Links, Spread, edge_points, floor_points
from crbtrack.planning.monte_carlo import achieved
from crbtrack.planning.mounting import mounts_of
from crbtrack.planning.plan import Plan
from crbtrack.planning.section import Column, Section, error_columns


def floors_section(plan: Plan) -> Section | None:
    site, trials = plan.chosen.accuracy.site, plan.question.trials
    if len(site.floors) < 2 or plan.question.at_m or trials is None:
        return None
    links, storeys = Links(site, plan.readings), site.sheet.storeys(mounts_of(site, site.anchors)[0])
    rows = []
    for storey, (floor, area) in enumerate(zip(site.floors, site.sheet.areas, strict=True)):
        points = floor_points(area)
        bound = Spread.of(links.bound_m(points), links.bound_m(edge_points(area)).max())
        found = achieved(links, points, trials)
        rows.append(
            {"floor": floor.id, "anchors": int((storeys == storey).sum())}
            | {f"bound_{key}": value for key, value in asdict(bound).items()}
            | {"bound_mse_m2": bound.rmse_m**2}
            | {"achieved_rmse_m": found.rmse_m, "achieved_mse_m2": found.rmse_m**2}
            | {"right_floor_share": found.right_floor_share}
        )
    columns = [
        Column("floor", "Floor", "s"),
        Column("anchors", "Anchors", "d"),
        *error_columns("Bound", "bound"),
    ]
    columns += [Column("bound_worst_m", "Worst (m)", group="Bound"), *error_columns("Achieved", "achieved")]
    columns += [
        Column("bound_covered_share", "Covered", ".0%"),
        Column("right_floor_share", "Right floor", ".0%"),
    ]
    sentence = "These are single fixes. Anchors on other floors hear a tag too, through the slabs."
    return Section("floors", f"Each floor, with {links.model.size} anchors in all", [sentence], columns, rows)
