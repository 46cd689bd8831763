"""A user's text file as text, whichever program saved it."""

import math
from pathlib import Path

from charset_normalizer import from_bytes

from crbtrack.errors import InputError, file_path

# In order of preference. Given every code page, the library takes a short file's "Søren" for Czech.
ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252"]


def read_text(path: str | Path, most_bytes: int = 10**9) -> str:
    """The text, with no byte-order mark, and with "\\n" at its lines' ends."""
    with file_path(path).open("rb") as file:  # a pipe does not tell its size beforehand
        if Path(path).stat().st_size > most_bytes or len(data := file.read(most_bytes + 1)) > most_bytes:
            raise InputError(f"{path}: over the limit of {most_bytes / 1e9:g} GB. Split it.")
    # Ids and numbers are not prose, so how much they look like a language must not count.
    matches = from_bytes(data, cp_isolation=ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    if not matches:
        raise InputError(f"{path}: not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8 text or CSV.")
    text = str(min(matches, key=lambda match: ENCODINGS.index(match.encoding)))
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
