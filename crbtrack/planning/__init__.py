"""The planner: how many anchors, how good, where, and whether they will help a tracker."""

from crbtrack.planning.inverse import Answer, Target, fewest_anchors, largest_sigma
from crbtrack.planning.layouts import on_grid, with_sigma
from crbtrack.planning.maps import BoundMap, bound_map
from crbtrack.planning.monte_carlo import Trials
from crbtrack.planning.outputs import plan_text, write_layout, write_plan
from crbtrack.planning.placement import anchor_losses, place_anchors
from crbtrack.planning.plan import Plan, Question, make_plan
from crbtrack.planning.presets import PRESETS, room
from crbtrack.planning.sweeps import Accuracy, accuracy, sweep
from crbtrack.planning.verdict import Verdict, verdict
from crbtrack.planning.views import coverage, view

__all__ = [
    "PRESETS",
    "Accuracy",
    "Answer",
    "BoundMap",
    "Plan",
    "Question",
    "Target",
    "Trials",
    "Verdict",
    "accuracy",
    "anchor_losses",
    "bound_map",
    "coverage",
    "fewest_anchors",
    "largest_sigma",
    "make_plan",
    "on_grid",
    "place_anchors",
    "plan_text",
    "room",
    "sweep",
    "verdict",
    "view",
    "with_sigma",
    "write_layout",
    "write_plan",
]
