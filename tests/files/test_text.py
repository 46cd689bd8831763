"""Text keeps its letters, whichever program saved it and whichever console shows it."""

import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crbtrack import load_site
from crbtrack.errors import InputError
from crbtrack.io.text import read_text

NAMES = ["José", "Søren", "Ångström", "Niño", "Büro 2", "Straße", "Œuvre", "€5", "n°1", "salle à manger"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_a_short_site_file_keeps_its_accents(tmp_path, encoding):
    for name in NAMES:
        text = f'[[anchor]]\r\nid = "{name}"\r\nposition_m = [0, 0, 2]\r\n'
        (tmp_path / "site.toml").write_bytes(text.encode(encoding))
        assert load_site(tmp_path / "site.toml").anchors[0].id == name


@given(
    st.text(st.characters(codec="utf-8", exclude_characters="\0\r\ufeff")),
    st.sampled_from(["utf-8", "utf-16"]),
)
def test_unicode_is_never_taken_for_a_code_page(tmp_path_factory, text, encoding):
    path = tmp_path_factory.getbasetemp() / "any.txt"
    path.write_bytes(text.encode(encoding))
    assert read_text(path) == text


def test_what_is_not_text_is_refused(tmp_path):
    (tmp_path / "book.xlsx").write_bytes(b"PK\x03\x04" + bytes(range(256)))
    with pytest.raises(InputError, match=r"book\.xlsx: not text"):
        read_text(tmp_path / "book.xlsx")


def test_a_console_without_greek_gets_the_letter_s_name(saved, site):
    command = [sys.executable, "-c", "from crbtrack.cli.main import main; main()", "plan", site.name]
    environment = {**os.environ, "PYTHONIOENCODING": "cp1252"}
    done = subprocess.run([*command, "--at", "5,4"], capture_output=True, env=environment, check=True)
    assert b"sigma" in done.stdout and b"\\u" not in done.stdout
