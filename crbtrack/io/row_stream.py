"""A table that is written as a run goes."""

import csv
import io
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Self

from crbtrack.io.atomic import check_writable
from crbtrack.io.pieces import partial_path
from crbtrack.io.writing import table_row


class RowStream:
    """Rows go to NAME.partial.EXT, whole lines at a time; `finish` renames it. A failure loses nothing."""

    def __init__(self, path: Path, header: Sequence[str] | None) -> None:
        check_writable(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path = path
        for number in count(1):  # what a failed run left is not written over
            self.growing_as = partial_path(path, number)
            with suppress(FileExistsError):
                self._file = self.growing_as.open("xb", buffering=0)
                break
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
            self._file.seek(whole_lines_end)
            raise OSError(error.errno, error.strerror, str(self.growing_as)) from None

    def close(self) -> None:
        self._file.close()

    def finish(self) -> None:
        self.close()
        with self.growing_as.open("rb+") as file:
            os.fsync(file.fileno())
        self.growing_as.replace(self.path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self.close() if error_type else self.finish()
