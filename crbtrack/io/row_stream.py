"""A table that is written as a run goes."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

from crbtrack.io.writing import table_row


class RowStream:
    """Rows go to NAME.partial.EXT, whole lines at a time; `finish` renames it, so a failed run loses nothing."""

    def __init__(self, path: Path, header: Sequence[str] | None) -> None:
        self.path, self._partial = path, path.with_suffix(f".partial{path.suffix}")
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file = self._partial.open("wb", buffering=0)
        self.write([header] if header else [])

    def write(self, rows: Iterable[Iterable[object]]) -> None:
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(map(table_row, rows))
        rest, whole_lines_end = text.getvalue().encode(), self._file.tell()
        try:
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError as error:  # a full disk must not leave half a line
            self._file.truncate(whole_lines_end)
            raise OSError(error.errno, error.strerror, str(self._partial)) from None

    def close(self) -> None:
        self._file.close()

    def finish(self) -> None:
        self.close()
        self._partial.replace(self.path)
