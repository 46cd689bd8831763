"""Tables as people save them give the clean file's result, or a message that names the cause."""

import csv
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crbtrack.errors import InputError
from crbtrack.io import table_text
from crbtrack.io.tables import read_mot, read_table

CLEAN = "tag,x_m,y_m\n007,1.234,-2.5\nann,0.5,3\n"
MOT = [[1, 2, 10.5, 20, 30, 40.25, 0.5], [2, 2, 11.5, 21, 30, 40, 1]]
NOON = 1740830400  # 2025-03-01 12:00 UTC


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
        ("x;y\n1.234,5;1\n", "line 2: .* without thousands separators"),
        ("x,y\n1,5,2,5\n", "line 2: 4 cells, not 2.* semicolons"),
        ("Title\nx,y\n1,2\n1_0,2\n", "line 4: x is '1_0', not a number"),
        ("x,y\ninf,2\n", "line 2: x is 'inf', not a number"),
        ("x,y\n,2\n", "line 2: x is '', not a number"),
        ("x,y,X\n1,2,3\n", "two columns are named 'X'"),
        ('x,y\n1,2\n3,"4\n5,6\n', "line 3: a stray quotation mark"),
        ("Title\nx,z\n1,2\n", "the header lacks y. Line 2 is 'x,z'"),
        ("\n", "the file is empty"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(saved, text, message):
    with pytest.raises(InputError, match=message):
        read_table(saved(text), ["x", "y"]).numbers("x", "y")


def test_other_encodings_are_refused(tmp_path):
    (tmp_path / "t.csv").write_text(CLEAN, encoding="utf-16")
    with pytest.raises(InputError, match="not UTF-8"):
        read_table(tmp_path / "t.csv", ["tag"])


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
        patch.setattr(table_text, "HEAD_LINES", 1)
        patch.setattr(table_text, "BLOCK_CHARACTERS", 5)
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
    return read_table(saved(f"{title};tag\n" + "".join(f"{cell};t\n" for cell in cells)), ["time_s"]).times()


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
    ],
)
def test_every_form_of_time_is_the_same_moment(saved, in_berlin, title, cell):
    assert times(saved, cell, title=title).tolist() == [NOON + 0.25]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/02/2024 10:00:00"], "line 2: time_s is '01/02/2024 10:00:00', .*day and month.*ISO 8601"),
        (["12:00:01.5"], "a time with no date"),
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
    assert read_mot(saved("")).shape == (0, 7)
    for text, message in [
        ("1,2,x,4,5,6\n2,2,3,4,5,6\n", "line 1: .* not a MOTChallenge row"),
        ("1,2,3,4,5,6\n2,2,3,4\n", "line 2: w is ''"),
        ("0,2,3,4,5,6\n", "frames count from 1"),
    ]:
        with pytest.raises(InputError, match=message):
            read_mot(saved(text))
