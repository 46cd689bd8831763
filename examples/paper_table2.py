"""The paper's Table 2, positioning error against RSS noise, redone by simulation.

The paper gives no layout, area or path loss, so its figures can be matched only in shape. The layout here is
our own: 8 by 4 anchors spanning 14 x 6 m, 1.5 m above the tag, with a path-loss exponent of 3. The paper
calls its figure an MSE but gives it in centimetres, so it is a root: an RMSE.
"""

from dataclasses import replace
from itertools import product

import numpy as np

from crbtrack import planning

WIDTH_M, DEPTH_M = 14.0, 6.0
PAPER_CM = {3: 36, 5: 63, 7: 92, 9: 121, 11: 152}


def main():
    room = planning.room(WIDTH_M, DEPTH_M, "paper")
    places = product(np.linspace(0, WIDTH_M, 8), np.linspace(0, DEPTH_M, 4))
    anchors = [
        replace(room.default_anchor, id=f"a{number}", position_m=(x, y, room.tag_height_m + 1.5))
        for number, (x, y) in enumerate(places, 1)
    ]
    print(__doc__)
    print("sigma (dB)   the paper (cm)   bound (cm)   achieved (cm)")
    for row in planning.sweep(replace(room, anchors=tuple(anchors)), list(PAPER_CM)):
        achieved = f"{100 * row.achieved.rmse_m:.0f} ± {100 * row.achieved.standard_error_m:.1f}"
        print(f"{row.sigma:10.0f} {PAPER_CM[row.sigma]:16} {100 * row.bound.rmse_m:12.0f} {achieved:>15}")


if __name__ == "__main__":
    main()
