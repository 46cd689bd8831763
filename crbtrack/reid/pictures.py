"""Pictures of a query's best matches, and of an evaluation's curves."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from crbtrack.errors import InputError, SetupError
from crbtrack.io.atomic import atomic_path
from crbtrack.io.clips import ClipRow, read_frames
from crbtrack.io.csi_captures import read_csi
from crbtrack.reid.metrics import Retrieval
from crbtrack.reid.resolver import Answer

MAX_ROWS = 20
KNOWN_COLOUR = "#1a7f37"
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".pdf", ".svg")


def check_picture_path(path: Path) -> None:
    if path.suffix.lower() not in PICTURE_SUFFIXES:
        raise InputError(f"{path}: a picture's name must end in one of {', '.join(PICTURE_SUFFIXES)}.")


def draw_matches(path: Path, answers: Sequence[tuple[ClipRow, Answer]]) -> None:
    """A row for each of the first `MAX_ROWS` queries: the clip, then each likely person's nearest clip."""
    answers = answers[:MAX_ROWS]
    columns = 1 + max(len(answer.matches) for _, answer in answers)
    figure = Figure(figsize=(1.7 * columns, 2.3 * len(answers)), layout="constrained")
    for cells, (row, answer) in zip(
        figure.subplots(len(answers), columns, squeeze=False), answers, strict=True
    ):
        source = row.video or row.csi or Path()
        _show(cells[0], source, source.name, f"query: {answer.status}")
        for cell, match in zip(cells[1:], answer.matches, strict=False):
            _show(
                cell,
                Path(match.source) if match.source else None,
                match.person,
                f"p = {match.probability:.2f}",
            )
            if match.person == answer.person:
                cell.spines[:].set(color=KNOWN_COLOUR, linewidth=4)
        for cell in cells[1 + len(answer.matches) :]:
            cell.set_axis_off()
    _save(figure, path)


def _show(cell: Axes, source: Path | None, name: str, note: str) -> None:
    cell.set_title(f"{name if len(name) <= 20 else name[:19] + '…'}\n{note}", fontsize=9, parse_math=False)
    cell.set(xticks=[], yticks=[])
    if source is None or not source.exists():
        cell.text(0.5, 0.5, "no file", ha="center", va="center", transform=cell.transAxes)
        return
    try:
        amplitude = None if source.is_dir() else read_csi(source).amplitude()
    except (InputError, SetupError):
        amplitude = None
    try:
        if amplitude is None:
            frames, _ = read_frames(source)
            cell.imshow(frames[len(frames) // 2][..., ::-1])
        else:
            cell.imshow(
                amplitude.reshape(len(amplitude), -1).T, aspect="auto", origin="lower", vmin=0, vmax=2
            )
    except InputError:
        cell.text(0.5, 0.5, "unreadable", ha="center", va="center", transform=cell.transAxes)


def draw_curves(path: Path, results: Mapping[str, Retrieval]) -> None:
    """The CMC and ROC curves of each pair of modalities."""
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    cmc, roc = figure.subplots(1, 2)
    for name, result in results.items():
        cmc.plot(np.arange(len(result.cmc[:20])) + 1, result.cmc[:20], marker=".", label=name)
        if result.roc:
            roc.plot(result.roc.false_positive_rate, result.roc.true_positive_rate, label=name)
    cmc.set(
        title="CMC",
        xlabel="Rank",
        ylabel="Share of queries matched",
        ylim=(0, 1.02),
        xticks=[1, 5, 10, 15, 20],
    )
    roc.set(title="ROC", xlabel="False positive rate", ylabel="True positive rate", ylim=(0, 1.02))
    roc.set(xscale="log", xlim=(1e-4, 1))
    cmc.legend(loc="lower right")
    _save(figure, path)


def _save(figure: Figure, path: Path) -> None:
    check_picture_path(path)
    with atomic_path(path) as temporary:
        figure.savefig(temporary, dpi=100)
