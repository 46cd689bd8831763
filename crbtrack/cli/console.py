"""Printing on a console that lacks some characters, as Windows' code pages do."""

import codecs
import io
import sys

PLAIN = {
    "σ": "sigma",
    "α": "alpha",
    "−": "-",
    "×": "x",
    "±": "+/-",
    "°": " deg",
    "²": "^2",
    "…": "...",
}


def spell_out_missing_characters() -> None:
    codecs.register_error("spell_out", _spelt_out)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="spell_out")


def _spelt_out(error: UnicodeError) -> tuple[str, int]:
    if not isinstance(error, UnicodeEncodeError):
        raise error
    missing = error.object[error.start : error.end].translate(str.maketrans(PLAIN))
    return missing.encode("ascii", "backslashreplace").decode(), error.end  # so that two ids stay distinct
