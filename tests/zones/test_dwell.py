"""`crbtrack dwell`, against sums done by hand."""

import json
from pathlib import Path

import pytest

DAY = """time_s,tag,zone,event
10,007,hall,enter
12,7,hall,enter
40,007,hall,leave
40,007,ward,enter
100,007,ward,leave
100,007,hall,enter
105,007,hall,leave
3712,7,hall,leave
"""
UNIX_S = 1_740_830_400  # 2025-03-01T12:00:00Z


@pytest.fixture
def dwell(cli, tmp_path, monkeypatch):
    """Seconds, visits and open visits by tag and zone, from these files' texts."""
    monkeypatch.chdir(tmp_path)

    def run(*texts, options=()):
        for number, text in enumerate(texts):
            Path(f"{number}.csv").write_text(text)
        run.outcome = outcome = cli("dwell", *(f"{n}.csv" for n in range(len(texts))), "--json", *options)
        rows = json.loads(outcome.out or "[]")
        return {(r["tag"], r["zone"]): (r["dwell_s"], r["visits"], r["open_visits"]) for r in rows}

    return run


def table(*events, start_s=UNIX_S):
    return "time_s,tag,zone,event\n" + "".join(f"{start_s + at},a,{text}\n" for at, text in events)


def test_time_and_visits_in_each_zone(dwell, cli):
    expected = {("007", "ward"): (60, 1, 0), ("007", "hall"): (35, 2, 0), ("7", "hall"): (3700, 1, 0)}
    assert dwell(DAY) == dwell(DAY, DAY) == expected and not dwell.outcome.err
    header, *rows = DAY.replace(",", ";").replace("enter", "Enter").splitlines()
    for order in (sorted(rows, key=lambda row: row.split(";")[::-1]), rows[::-1]):
        assert dwell("\r\n".join(["Monday", header.upper(), *order, ";;;"])) == expected
    printed = cli("dwell", "0.csv", "--out", "sums.csv").out
    assert printed.splitlines()[-1].split() == ["7", "hall", "1:01:40", "1", "1:01:40"]
    assert "007,hall,35.0,2,30.0,0" in Path("sums.csv").read_text()


def test_a_span_cuts_the_visits(dwell):
    assert dwell(DAY, options=["--from", 40, "--to", 102]) == {
        ("007", "ward"): (60, 1, 0),
        ("007", "hall"): (2, 1, 0),
        ("7", "hall"): (62, 1, 0),
    }
    dated = "time,tag,zone,event\n2025-03-01 12:00:00Z,a,b,enter\n2025-03-01 14:30:01+01:00,a,b,leave\n"
    assert dwell(dated, options=["--from", "2025-03-01T13:00:00Z"]) == {("a", "b"): (1801, 1, 0)}


def test_an_open_stay_is_marked_and_does_not_run_through_an_outage(dwell):
    killed = table((1, "b,enter"), (21, "c,enter"))
    restarted = table((1000, "b,enter"), (1010, "b,leave"), (1010, "d,enter"))
    assert dwell(killed, restarted) == {("a", "b"): (30, 2, 1), ("a", "c"): (0, 1, 1), ("a", "d"): (0, 1, 1)}
    assert "lack an enter or a leave" in dwell.outcome.err
    assert dwell(killed + restarted) == dwell(restarted, killed) | {("a", "c"): (989, 1, 1)}
    until = dwell(killed, restarted, options=["--to", UNIX_S + 1100])
    assert (until["a", "b"], until["a", "d"]) == ((30, 2, 1), (90, 1, 1))


@pytest.mark.parametrize(("start_s", "expected"), [(UNIX_S, (29, 1, 0)), (0, (39, 2, 0))])
def test_dated_files_share_their_time_and_others_are_separate_recordings(dwell, start_s, expected):
    first, second = (table((a, "b,enter"), (b, "b,leave"), start_s=start_s) for a, b in ((1, 20), (10, 30)))
    assert dwell(first, second) == {("a", "b"): expected}
    halves = table((50, "b,leave"), start_s=start_s), table((1, "b,enter"), start_s=start_s)
    assert dwell(*halves) == {("a", "b"): (49, 1, 0)}


def test_events_of_one_time_may_be_in_either_order(dwell):
    events = (1, "b,enter"), (5, "b,enter"), (5, "b,leave"), (8, "b,leave"), (9, "b,leave"), (9, "b,enter")
    assert dwell(table(*events)) == {("a", "b"): (7, 3, 0)}


def test_lost_zeros_are_pointed_out(dwell):
    dwell(DAY.replace(",7,", ",8,"), DAY.replace(",7,", ",8,").replace("007", "7"))
    assert "'007' and '7' are counted apart" in dwell.outcome.err


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (DAY.replace("ward,leave", "ward,exit"), [], "0.csv, line 6: event is 'exit'"),
        (DAY.replace("ward,leave", ",leave"), [], "0.csv, line 6: the zone is empty"),
        (table((1, "b,enter")), ["--from", "09:00:00"], "Give a date and a time"),
        (DAY, ["--from", 50, "--to", 20], "is not after"),
        (DAY, ["--out", "0.csv"], "would overwrite"),
    ],
)
def test_refusals(dwell, text, options, cause):
    dwell(text, options=options)
    assert dwell.outcome.status == 2 and cause in dwell.outcome.err
