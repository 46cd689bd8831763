"""The walls' and slabs' stated and fitted losses, in plain words."""

import numpy as np

from crbtrack.geometry.building import Floor, Wall
from crbtrack_calibration.radio.loss_fit import CONTRADICTED_SIGMAS, Losses


def loss_table(losses: Losses) -> list[str]:
    partitions = losses.partitions
    parts = (*partitions.walls, *partitions.site.building.floors)
    shown = np.flatnonzero(partitions.is_passable).tolist()
    names = [_name(parts[index], index + 1) for index in shown]
    width = max(map(len, names))
    return [f"{'loss (dB)':{width}}  stated  fitted  give or take"] + [
        f"{name:{width}}  {partitions.stated_db[index]:6.1f}  {losses.fitted_db[index]:6.1f}  "
        f"{losses.sigma_db[index]:4.1f}" + ("" if losses.is_crossed[index] else "  no path crossed it")
        for name, index in zip(names, shown, strict=True)
    ]


def loss_verdict(losses: Losses) -> str:
    text = "Each loss is given with one standard deviation, and leans on those that were stated alike. "
    if np.array_equal(losses.layers_db[-1], losses.partitions.stated_db):
        return (
            text + f"None is {CONTRADICTED_SIGMAS:g} of those from its stated value, so the stated ones stay."
        )
    return text + "The fitted losses replace the stated ones."


def _name(part: Wall | Floor, number: int) -> str:
    if isinstance(part, Floor):
        return f"slab under {part.id!r}"
    (x, y), (to_x, to_y) = part.line_m[:2]
    floor = f" on {part.floor!r}" * (part.floor is not None)
    return f"wall {number}{floor}, ({x:.10g}, {y:.10g}) to ({to_x:.10g}, {to_y:.10g})"
