"""Tables as people save them give the clean file's result, or a message that names the cause."""

import csv
import io
import subprocess
import sys
from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crbtrack.errors import InputError
from crbtrack.io import columns, table_text
from crbtrack.io.tables import read_mot, read_table
from crbtrack.io.time_column import read_times

CLEAN = "tag,x_m,y_m\n007,1.234,-2.5\nann,0.5,3\n"
MOT = [[1, 2, 10.5, 20, 30, 40.25, 0.5], [2, 2, 11.5, 21, 30, 40, 1]]
DATE_FORMS = ["%Y-%m-%dT%H:%M:%S.%f", "%Y/%m/%d %I:%M:%S.%f %p ", "%a, %d %b %Y %H:%M:%S.%f"]
NOON = 1740830400  # 2025-03-01 12:00 UTC


@pytest.fixture(autouse=True, scope="module", params=[columns.MANY_ROWS, 1], ids=["short", "as if long"])
def either_length(request):
    """Long tables are converted by other code, which must give the same."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(columns, "MANY_ROWS", request.param)
        yield


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace(".", ","),
        CLEAN.replace(",", " , "),
        CLEAN.replace("-", "−"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",\r\n"),
        CLEAN.replace("\n", "\n\n  \n,,\n"),
        CLEAN.replace("ann", "tag,x_m,y_m\nann"),
        CLEAN.strip(),
        CLEAN.replace("ann", '\ufeff"Tag","X_m","Y_m"\nann'),
        CLEAN.replace("\nann", "tag,x_m,y_m\nann"),
        "Run, east\n" + CLEAN.replace("ann", "Run, east\ntag,x_m,y_m\n# resumed\nann"),
        CLEAN.replace("5\n", "5,,\n"),
        CLEAN.replace("007,1.234", ' "007" , "1.234"') + "\0\0\0",
        "\ufeff" + CLEAN,
        'sep=,\nSurvey; "east wing, 2025\n\n' + CLEAN,
        'Y [m],Note,TAG,X (m)\n-2.5,"two\nlines, one cell",007,1.234\n3,,ann,0.5',
        '"tag","x_m","y_m"\n"007","1,234","-2,5"\n"ann","0,5","3"\n"","",""\n',
        ",tag,x_m,y_m,note\n0,007,1.234e0,-2.5\n1,ann,.5,3,hello\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(saved, text):
    table = read_table(saved(text), ["tag", "x_m", "y_m"])
    assert table.text("tag") == ["007", "ann"]
    assert table.numbers("x_m", "y_m").tolist() == [[1.234, -2.5], [0.5, 3]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x;y\n1.234;0,5\n", r"line 2: x is '1.234', which is ambiguous. Write 1.2340 .* or 1234"),
        ("x\ty\n7\t1\n1,234\t2\n", "line 3: x is '1,234', which is ambiguous"),
        ('x,y\n"1,234",0.5\n', "line 2: x is '1,234', which is ambiguous"),
        ("x;y\n0,5;1\n\n1.234;2\n", "line 4: x is '1.234', but line 2 has a decimal comma"),
        ("x;y\n1.234,5;1\n1.234;1\n", "line 3: x is '1.234', but line 2 has a decimal comma"),
        ("x;y\n1.23,5;1\n", "line 2: x is '1.23,5', not a number"),
        ("x,y\n1,5,2,5\n", "line 2: 4 cells, not 2.* semicolons"),
        ("Title\nx,y\n1,2\n1_0,2\n", "line 4: x is '1_0', not a number"),
        ("x,y\ninf,2\n", "line 2: x is 'inf', not a number"),
        ("x,y\n,2\n", "line 2: x is '', not a number"),
        ("x,y,X\n1,2,3\n", "two columns are named 'X'"),
        ('x,y\n1,2\n3,"4\n5,6\n', "line 3: a stray quotation mark"),
        ('x,y\n1,"2\n3,4\n5,"6\n', "line 2: a stray quotation mark"),
        ('x,y,z\n1,"2\n"\n\n3\n5,6,7,8\n', "line 6: 4 cells, not 3"),
        ("Title\nx,z\n1,2\n", "the header lacks y. Line 2 is 'x,z'"),
        ("\n", "the file is empty"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(saved, text, message):
    with pytest.raises(InputError, match=message):
        read_table(saved(text), ["x", "y"]).numbers("x", "y")


@given(st.integers(-(10**10), 10**10), st.sampled_from([",.", ".,", " ,", "\xa0,", "'."]))
def test_thousands_separators_beside_a_decimal_mark_are_plain(tmp_path_factory, cents, marks):
    path, cell = tmp_path_factory.getbasetemp() / "grouped.csv", f"{cents / 100:,.2f}"
    path.write_text(f"x;y\n{cell.translate(str.maketrans(',.', marks))};1\n0{marks[1]}5;1\n", "utf-8")
    assert read_table(path, ["x"]).numbers("x").tolist() == [cents / 100, 0.5]


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("utf-16", "tag\tx_m\r\nSøren\t1,5\r\nJosé\t2\r\n"),  # Excel's "Unicode text"
        ("cp1252", "tag;x_m\r\nSøren;1,5\r\nJosé;2\r\n"),
        ("utf-16", '#TYPE System.Object\r\n"tag","x_m"\r\n"Søren","1.5"\r\n"José","2"\r\n'),  # PowerShell
    ],
)
@pytest.mark.parametrize("files", [1, 2])
def test_what_windows_saves_reads_alone_or_joined(tmp_path, encoding, text, files):
    (tmp_path / "t.csv").write_bytes(text.encode(encoding) * files)
    table = read_table(tmp_path / "t.csv", ["tag"])
    assert table.text("tag") == ["Søren", "José"] * files
    assert table.numbers("x_m").tolist() == [1.5, 2] * files


@given(
    rows=st.lists(st.lists(st.text('ab ,;\t"\n', max_size=4), min_size=2, max_size=2), max_size=12),
    separator=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_any_rows_read_back_across_blocks(tmp_path_factory, rows, separator, quoting):
    text, path = io.StringIO(), tmp_path_factory.getbasetemp() / "blocks.csv"
    csv.writer(text, delimiter=separator, quoting=quoting).writerows([["x", "y"], *rows])
    path.write_text(text.getvalue(), newline="")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(table_text, "BLOCK_BYTES", 32)
        table = read_table(path, ["x", "y"])
    expected = [(x.strip(), y.strip()) for x, y in rows if (x + y).strip()]
    assert list(zip(table.text("x"), table.text("y"), strict=True)) == expected


def test_a_bad_cell_far_down_is_named_by_its_line(saved):
    text = "x,y\n" + "1.5,2\n" * 20_000 + '\n1,"a\nb"\n' + "1.5,2\n" * 20_000 + "oops,2\n"
    with pytest.raises(InputError, match="line 40005: x is 'oops'"):
        read_table(saved(text), ["x", "y"]).numbers("x")


def test_sizes_past_the_limits_are_refused(saved):
    for text, message in [("x,y" + ",z" * 10_000, "10,002 columns"), ("x,y\n" + "1" * 1_000_001, "a line")]:
        with pytest.raises(InputError, match=f"{message}.* limit"):
            read_table(saved(text), ["x", "y"])
    with saved("x,y\n").open("r+") as file:
        file.truncate(table_text.MAX_TABLE_BYTES + 1)  # a hole, which takes no room
    with pytest.raises(InputError, match="limit of 1 GB"):
        read_table(file.name, ["x", "y"])


def times(saved, *cells, title="time_s"):
    path = saved(f"{title};tag\n" + "".join(f"{cell};t\n" for cell in cells))
    return read_times(read_table(path, ["time_s"]))[0]


@pytest.mark.parametrize(
    ("title", "cell"),
    [
        ("time_s", "1740830400,25"),
        ("time_ms", "1740830400250"),
        ("Timestamp", "1740830400.25"),
        ("Time", "2025-03-01T12:00:00.25Z"),
        ("time_s", "2025-03-01 07:00:00,250-05:00"),
        ("time_s", "20250301T120000.25Z"),
        ("time_s", "2025/03/01 12:00:00.25 UTC"),
        ("time_s", "2025-03-01 13:00:00.25"),
        ("time_s", "2025/3/1 13:00:00.25"),
        ("time_s", "2025-03-01 1:00:00.25 PM"),
        ("time_s", "2025/3/1 12:00:00.25 p.m. +00:00"),
        ("time_s", "2025/3/1 12:00:00.25 AM -12:00"),
        ("time_s", "1-Mar-2025 13:00:00.25"),
        ("time_s", "Saturday, March 1, 2025 1:00:00.25 PM"),
        ("time_s", "1.74083040025E+09"),
    ],
)
def test_every_form_of_time_is_the_same_moment(saved, in_berlin, title, cell):
    assert times(saved, cell, title=title).tolist() == [NOON + 0.25]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/02/2024 10:00:00"], "line 2: time_s is '01/02/2024 10:00:00', .*day and month.*ISO 8601"),
        (["59:01.5"], "lacks its hours or its seconds"),
        (["13/02/2024 10:00:00", "02/14/2024 10:00:00"], "line 3: .* other dates begin with their day"),
        (["13/02/24 10:00:00"], "year has two digits"),
        (["2025-03-01T12:00Z", "2025-03-02"], "line 3: .* a date with no time"),
        (["2025-03-01"], "a date with no time"),
        (["2025-03-01T12:00Z", "2025-03-01T12:01"], "line 3: .* but line 2 has a time zone"),
        (["2025-03-01T12:00", "2025-03-01T12:01Z"], "line 3: .* but line 2 has no time zone"),
        (["2025-03-01T12:00Z", "17.5"], "line 3: .* but line 2 has a date"),
        (["2025-10-26T01:59", "2025-10-26T02:30"], "line 3: .* when the clocks change"),
        (["1740830400250"], "milliseconds, name the column time_ms"),
        (["1,74083E+09", "1,74083E+09"], "a spreadsheet has rounded"),
        (["45717.4166666667", "45717.4167245370"], "day number"),
    ],
)
def test_a_doubtful_time_is_refused(saved, in_berlin, cells, message):
    with pytest.raises(InputError, match=message):
        times(saved, *cells)


def test_milliseconds_that_a_spreadsheet_rounded_are_refused(saved):
    with pytest.raises(InputError, match=r"line 3: time_ms is '1.74083E\+12', .* has rounded"):
        times(saved, "1740820000123", "1.74083E+12", "1.74084E+12", title="time_ms")


@pytest.mark.parametrize(
    "cells",
    [
        ["3/12/2025 11:59:50 PM", "3/13/2025 12:00:10 AM"],
        ["12/03/2025 23:59:50", "13/03/2025 00:00:10"],
        ["12.03.2025 23:59:50", "13.03.2025 0:00:10"],
        ["2025/3/12 23:59:50", "2025/3/13 0:00:10"],
    ],
)
def test_one_plain_date_settles_the_order_of_day_and_month(saved, in_berlin, cells):
    midnight = NOON + 11 * 86400 + 11 * 3600
    assert times(saved, *cells).tolist() == [midnight - 10, midnight + 10]


def test_a_time_of_day_counts_from_midnight_or_takes_the_date_beside_it(saved, in_berlin):
    assert times(saved, "12:00:01.5", "1:00:00 PM", title="Time").tolist() == [43201.5, 46800]
    assert times(saved, "2025-03-01;13:00:00", title="Date;Time").tolist() == [NOON]


@given(st.datetimes(datetime(1975, 1, 1), datetime(2100, 1, 1)), st.sampled_from(DATE_FORMS))
def test_any_date_reads_back(tmp_path_factory, date, form):
    path = tmp_path_factory.getbasetemp() / "dates.csv"
    path.write_text(f"time_s;tag\n{date:{form}}Z;t\n")
    assert read_times(read_table(path, ["time_s"]))[0] == [date.replace(tzinfo=UTC).timestamp()]


def test_a_short_table_loads_neither_pandas_nor_arrow_s_kernels(saved, tmp_path):
    saved("raise SystemExit('pandas was imported')", "pandas.py")
    script = (
        "import sys; from crbtrack.io.readings_file import read_truth; read_truth('short.csv');"
        "assert 'pyarrow.compute' not in sys.modules; read_truth('long.csv')"
    )
    saved("time_s,tag,x_m,y_m\n1,t,2.5,3\n", "short.csv")
    saved("time_s;tag;x_m;y_m\n\n" + "2025-03-01T12:00:01Z;t;2,5;3\n" * 40_000, "long.csv")
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, capture_output=True)


def test_a_small_timestamp_needs_its_unit(saved):
    with pytest.raises(InputError, match=r"unknown unit\. Name the column time_s or time_ms"):
        times(saved, "5200", title="timestamp")


def test_local_times_follow_the_clocks_change(saved, in_berlin):
    assert np.diff(times(saved, "2025-03-30T01:59:59", "2025-03-30T03:00:00")) == [1]


@pytest.mark.parametrize(
    "text",
    [
        "1,2,10.5,20,30,40.25,0.5,-1,-1,-1\n2,2,11.5,21,30,40,1,-1,-1,-1\n",
        "\ufeff2025 run\n\n1;2;10,5;20;30;40,25;0,5\n;;;;;;\n2;2;11,5;21;30;40\n",
        "1 2  10.5 20 30 40.25 0.5\n2 2  11.5 21 30 40 1 \n",
        "1, 2, 10.5, 20, 30, 40.25, 0.5\n2, 2, 11.5, 21, 30, 40, 1\n",
        "ID,Frame,x,y,bb_left,bb_top,bb_width,bb_height,conf\n2,1,-1,-1,10.5,20,30,40.25,.5\n2,2,0,0,11.5,21,30,40,1",
    ],
)
def test_mot_files_read_the_same(saved, text):
    assert read_mot(saved(text)).tolist() == MOT


def test_bad_mot_files_are_named(saved):
    assert read_mot(saved("")).shape == read_mot(saved("frame,id,x,y,w,h\n")).shape == (0, 7)
    for text, message in [
        ("1,2,x,4,5,6\n2,2,3,4,5,6\n", "line 1: .* not a MOTChallenge row"),
        ("1,2,3,4,5,6\n2,2,3,4\n", "line 2: w is ''"),
        ("0,2,3,4,5,6\n", "frames count from 1"),
    ]:
        with pytest.raises(InputError, match=message):
            read_mot(saved(text))
