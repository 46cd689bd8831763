"""Whether a log's times are of one clock, which only their order in the file can show.

A source is one tag at one anchor, or one tag's positions. Its rows stay in the order of logging when a file
is sorted by tag or by anchor, so a step back within a source is a step of the clock.
"""

import numpy as np

from crbtrack.io.cleaning import repeats
from crbtrack.io.columns import Table
from crbtrack.io.time_column import COLUMN, read_times
from crbtrack.io.times import UNIX_FROM_S

DAY_S = 86_400.0
MIDNIGHT_GAP_S = 900.0  # a clock that wraps in a longer silence could as well have restarted
JITTER_S = 2.0  # packets overtake each other by less
SHUFFLED = 0.4  # a shuffled file has half of its steps backward, and a log has very few
MERGED = 0.1  # a larger share of rows at their source's last time is more than a few doubled packets
RESENT = 0.25  # late rows are a smaller share of those that came on time
LARGEST_STEPS = 100  # how many steps back are examined


def logged_times(
    table: Table, rows: np.ndarray, source: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, bool]:
    """`read_times` for some rows, counting on past midnight. Times that merge moments are refused."""
    time_s, zoneless = read_times(table)
    time_s = time_s[rows]
    if len(time_s) < 2:
        return time_s, zoneless
    fault = _coarse(time_s, source)
    if not fault and (np.maximum.accumulate(time_s) - time_s).max() > JITTER_S:
        time_s = _past_midnight(time_s, source)
        fault = _restart(time_s, source, values)
    if fault:
        raise table.bad(COLUMN, int(np.arange(len(table))[rows][fault[0]]), fault[1])
    return time_s, zoneless


def _steps(time_s: np.ndarray, source: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows by source, and each one's time after the row before it; NaN for a source's first."""
    order = np.argsort(
        source.astype(np.min_scalar_type(source.max())), kind="stable"
    )  # short ones sort faster
    steps_s = np.diff(time_s[order], prepend=np.nan)
    steps_s[1:][np.diff(source[order]) != 0] = np.nan
    return order, steps_s


def _is_shuffled(steps_s: np.ndarray) -> bool:
    return bool((steps_s < 0).sum() > SHUFFLED * (np.abs(steps_s) > 0).sum())


def _coarse(time_s: np.ndarray, source: np.ndarray) -> tuple[int, str] | None:
    for unit_s, cause in ((60, "cut to the minute"), (100, "rounded to 100 s or more")):
        if time_s[0] < UNIX_FROM_S or time_s[0] % unit_s or (time_s % unit_s).any():
            continue
        again = repeats([time_s, source])
        if again.mean() > MERGED:
            fix = "Use the logger's own file, or format the column to show its seconds before saving"
            return int(
                again.argmax()
            ), f"as on an earlier row of this tag: the times have been {cause}. {fix}"
    return None


def _past_midnight(time_s: np.ndarray, source: np.ndarray) -> np.ndarray:
    """Seconds since midnight that wrap, as seconds since the first day's midnight."""
    wrap_s = DAY_S - MIDNIGHT_GAP_S
    if time_s.min() < 0 or time_s.max() > DAY_S or np.ptp(time_s) < wrap_s:
        return time_s
    order, steps_s = _steps(time_s, source)
    own_days = np.bincount(source[order], steps_s < -wrap_s).max()
    in_file_order = np.unwrap(time_s, wrap_s, period=DAY_S)
    days = np.rint((in_file_order - time_s) / DAY_S)
    if 0 < days[-1] <= own_days and np.diff(in_file_order).min() > -MIDNIGHT_GAP_S:
        return time_s + DAY_S * days
    # In any other order, only a log of less than a day can be put right: it begins after its longest silence.
    ordered_s = np.sort(time_s)
    last = np.diff(ordered_s).argmax()
    enough_s = MIDNIGHT_GAP_S if own_days and not _is_shuffled(steps_s) else DAY_S / 2
    wraps = own_days or _is_shuffled(steps_s) or not (steps_s > enough_s).any()
    if wraps and ordered_s[last + 1] - ordered_s[last] > enough_s:
        return time_s + DAY_S * (time_s <= ordered_s[last])
    return time_s


def _restart(time_s: np.ndarray, source: np.ndarray, values: np.ndarray) -> tuple[int, str] | None:
    if not (_steps(time_s, source)[1] < -JITTER_S).any():  # only sorted by tag or by anchor
        return None
    new = np.flatnonzero(~repeats([time_s, source, values]))  # joined files may overlap
    order, steps_s = _steps(time_s[new], source[new])
    if _is_shuffled(steps_s):
        return None
    rows, back = new[order], np.flatnonzero(steps_s < -JITTER_S)
    bounds = np.append(np.flatnonzero(np.isnan(steps_s)), len(rows))
    for at in sorted(back[np.argsort(steps_s[back])[:LARGEST_STEPS]], key=rows.__getitem__):
        first, end = bounds[np.searchsorted(bounds, at) + np.array([-1, 0])]
        own = rows[first:end]
        if _runs_again(time_s[own], at - first) and not _is_sorted_by(values[own], steps_s[first:end]):
            fix = "Split the file at this line, or, if it is all on one clock, sort it by time"
            return rows[at], f"{-steps_s[at]:.1f} s before an earlier row: the clock has restarted. {fix}"
    return None


def _runs_again(time_s: np.ndarray, at: int) -> bool:
    """Whether one source's step back is a new run of the clock, not late rows or files joined out of turn."""
    before_s, after_s = time_s[:at], time_s[at:]
    ends = (after_s > before_s[-1]) | (np.diff(after_s, prepend=after_s[0]) < -JITTER_S)
    behind_s = after_s[: ends.argmax()] if ends.any() else after_s
    overlap = ((before_s >= behind_s.min()) & (before_s <= behind_s.max())).sum()
    if overlap:
        return min(overlap, len(behind_s)) > 1 and len(behind_s) > RESENT * overlap
    # A clock that counts from switching on need not get as far as it did before.
    silence_s = max(JITTER_S, 2 * np.diff(time_s).max())
    return behind_s[0] < UNIX_FROM_S and before_s.min() - behind_s.max() > silence_s


def _is_sorted_by(values: np.ndarray, steps_s: np.ndarray) -> bool:
    """Whether the steps back come of sorting the file by its values."""
    changes = np.diff(values.reshape(len(values), -1)[:, 0])
    one_way = (changes > 0).any() != (changes < 0).any()
    return bool(one_way and (steps_s < 0).sum() > 2)
