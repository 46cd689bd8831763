"""A log's rows may be in any order, but times that merge different moments are never taken as data."""

from datetime import UTC, datetime

import numpy as np
import pytest

from crbtrack import read_readings
from crbtrack.errors import InputError
from crbtrack.io.readings_file import read_truth

NOON, DAY_S = 1740830400, 86400  # 2025-03-01 12:00 UTC
ORDERS = {
    "as logged": lambda rows: rows,
    "by tag": lambda rows: sorted(rows, key=lambda row: row[1]),
    "by anchor": lambda rows: sorted(rows, key=lambda row: row[2]),
    "by value": lambda rows: sorted(rows, key=lambda row: row[3]),
    "newest first": lambda rows: rows[::-1],
    "shuffled": lambda rows: [rows[at] for at in np.random.default_rng(0).permutation(len(rows))],
    "joined out of turn": lambda rows: rows[200:] + rows[:200],
    "joined with an overlap": lambda rows: rows[:300] + rows[200:],
    "a batch is late": lambda rows: rows[:100] + rows[200:300] + rows[100:200] + rows[300:],
    "a few are sent again late": lambda rows: sorted(rows, key=lambda row: row[0] + 30 * (row[3] == -90)),
}


def logged(times_s, seed=0):
    rng = np.random.default_rng(seed)
    return [
        (float(time_s), tag, anchor, int(rng.integers(-90, -60)))
        for time_s in times_s
        for tag in ("al", "bo")
        for anchor in ("a1", "000000000101")
    ]


@pytest.fixture
def read(saved, site):
    def times_of(rows, show=str):
        lines = (f"{show(time_s)},{tag},{anchor},{value}\n" for time_s, tag, anchor, value in rows)
        return read_readings(saved("time_s,tag,anchor,value\n" + "".join(lines)), site).time_s.tolist()

    return times_of


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("start_s", [0, NOON, DAY_S - 40])
def test_one_clock_reads_the_same_in_any_order(read, order, start_s):
    rows = logged(start_s + np.arange(100))
    shown = (lambda time_s: time_s % DAY_S) if start_s < DAY_S else str
    assert read(ORDERS[order](rows), shown) == [row[0] for row in rows]


def test_small_steps_back_are_jitter(read):
    times_s = [*range(50), 47.5, 48.5, 49.5, *range(50, 60)]
    assert read(logged(times_s))[::4] == sorted(times_s)


def test_a_log_of_days_counts_on_past_each_midnight(read):
    rows = logged(np.arange(80_000, 3 * DAY_S, 500))
    assert read(rows, lambda time_s: time_s % DAY_S) == [row[0] for row in rows]
    with pytest.raises(InputError, match="restarted"):  # which day a tag's rows begin on is not known
        read(ORDERS["by tag"](rows), lambda time_s: time_s % DAY_S)


def test_a_tag_first_heard_after_midnight_is_on_the_second_day(read):
    rows = [row for row in logged(DAY_S - 5 + np.arange(10)) if row[1] == "bo" or row[0] > DAY_S]
    assert read(ORDERS["by tag"](rows), lambda time_s: time_s % DAY_S) == [row[0] for row in rows]


def test_a_whole_day_sorted_by_tag_has_not_wrapped(read):
    rows = logged([*range(0, 3000, 500), *range(20_000, DAY_S, 500)])
    assert read(ORDERS["by tag"](rows)) == [row[0] for row in rows]


@pytest.mark.parametrize(("order", "line"), [("as logged", 242), ("by tag", 122), ("by anchor", 122)])
@pytest.mark.parametrize(
    ("first_s", "again_s"), [(0, 0), (0, 0.5), (5000, 0), (NOON, 0), (NOON, NOON + 20.5), (50_000, 3)]
)
def test_a_clock_that_restarts_is_refused_at_its_line(read, order, line, first_s, again_s):
    rows = logged(first_s + np.arange(60)) + logged(again_s + np.arange(90), seed=1)
    with pytest.raises(InputError, match=f"line {line}: time_s is '{again_s:.1f}', .* has restarted"):
        read(ORDERS[order](rows))


def test_truth_whose_clock_restarts_is_refused(saved):
    rows = "".join(f"{n % 10},{n / 10},1\n" for n in range(20))
    with pytest.raises(InputError, match=r"line 12: .* 9\.0 s before an earlier row"):
        read_truth(saved("time_s,x_m,y_m\n" + rows))


@pytest.mark.parametrize(
    ("show", "cause"),
    [
        (lambda time_s: f"{datetime.fromtimestamp(time_s, UTC):%Y-%m-%d %H:%M}", "cut to the minute"),
        (lambda time_s: f"{datetime.fromtimestamp(time_s, UTC):%Y-%m-%dT%H:%M:00Z}", "cut to the minute"),
        (lambda time_s: f"{time_s:.5E}", "a spreadsheet has rounded"),
        (lambda time_s: f"{round(time_s, -4):.0f}", "rounded to 100 s"),  # opened and saved once more
    ],
)
def test_times_that_lost_their_seconds_are_refused(read, show, cause):
    with pytest.raises(InputError, match=rf"line \d: time_s is .*{cause}"):
        read(logged(NOON + np.arange(0, 200, 5)), show)


def test_a_logger_that_reports_once_a_minute_has_lost_nothing(read):
    rows = logged(NOON + 60 * np.arange(5))
    assert read(rows) == [row[0] for row in rows]
