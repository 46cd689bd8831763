"""Score a run's MOTChallenge files with TrackEval.

    python examples/score_with_trackeval.py RUN_FOLDER CAMERA LABELS

Run it in an environment of its own (pip install trackeval): TrackEval brings an OpenCV that would replace
crbtrack's. So this imports nothing of crbtrack. Label only the tags' wearers, or the others count as missed.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import trackeval


def main(run: Path, camera: str, labels: Path) -> None:
    files = (labels, run / f"{camera}.txt")
    frames = max(
        int(float(row.split(",")[0])) for path in files for row in path.read_text().split("\n") if row
    )
    quiet = {"PRINT_CONFIG": False}
    with tempfile.TemporaryDirectory() as scratch:
        dataset = trackeval.datasets.MotChallenge2DBox(
            {
                "BENCHMARK": "MOT15",  # one class, so the labels need no class column
                "SEQ_INFO": {camera: frames},
                "GT_FOLDER": str(labels.resolve().parent),
                "GT_LOC_FORMAT": "{gt_folder}" + labels.name,
                "TRACKERS_FOLDER": str(run.parent),
                "TRACKERS_TO_EVAL": [run.name],
                "TRACKER_SUB_FOLDER": "",
                "SKIP_SPLIT_FOL": True,
                "OUTPUT_FOLDER": scratch,
                **quiet,
            }
        )
        metrics = [
            trackeval.metrics.HOTA(),
            trackeval.metrics.CLEAR(quiet),
            trackeval.metrics.Identity(quiet),
        ]
        settings = {
            "PRINT_RESULTS": False,
            "TIME_PROGRESS": False,
            "PLOT_CURVES": False,
            "LOG_ON_ERROR": None,
        }
        results, _ = trackeval.Evaluator(settings | quiet).evaluate([dataset], metrics)
    scores = results["MotChallenge2DBox"][run.name][camera]["pedestrian"]
    hota, mota, idf1 = np.mean(scores["HOTA"]["HOTA"]), scores["CLEAR"]["MOTA"], scores["Identity"]["IDF1"]
    print(f"HOTA {hota:.3f}, MOTA {mota:.3f}, IDF1 {idf1:.3f}")


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    main(Path(sys.argv[1]).resolve(), sys.argv[2], Path(sys.argv[3]))
