"""The planner: how many anchors, how good, where, and how soon they name a wearer."""

from crbtrack.planning.inverse import Answer, Target, fewest_anchors, largest_sigma
from crbtrack.planning.layouts import on_grid, with_sigma
from crbtrack.planning.located import Located, located
from crbtrack.planning.maps import BoundMap, bound_map
from crbtrack.planning.monte_carlo import Trials
from crbtrack.planning.naming import Naming, naming
from crbtrack.planning.outputs import plan_text, write_layout, write_plan
from crbtrack.planning.placement import anchor_losses, place_anchors
from crbtrack.planning.plan import Plan, Question
from crbtrack.planning.presets import PRESETS, room
from crbtrack.planning.study import make_plan
from crbtrack.planning.sweeps import Accuracy, accuracy, sweep
from crbtrack.planning.traffic import Hearing
from crbtrack.planning.views import coverage, view
from crbtrack.planning.visits import Crowd

__all__ = [
    "PRESETS",
    "Accuracy",
    "Answer",
    "BoundMap",
    "Crowd",
    "Hearing",
    "Located",
    "Naming",
    "Plan",
    "Question",
    "Target",
    "Trials",
    "accuracy",
    "anchor_losses",
    "bound_map",
    "coverage",
    "fewest_anchors",
    "largest_sigma",
    "located",
    "make_plan",
    "naming",
    "on_grid",
    "place_anchors",
    "plan_text",
    "room",
    "sweep",
    "view",
    "with_sigma",
    "write_layout",
    "write_plan",
]
