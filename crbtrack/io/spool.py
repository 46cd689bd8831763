"""A list kept on disk, so that a pass over a long recording needs no more memory than a short one."""

import pickle
import tempfile
import weakref
from collections.abc import Iterator
from typing import Generic, TypeVar

Item = TypeVar("Item")
SIZE_BYTES = 8


class Spool(Generic[Item]):
    """Items are pickled into a private, nameless temporary file, each between two copies of its size."""

    def __init__(self) -> None:
        self._file, self._end = tempfile.TemporaryFile(), 0  # noqa: SIM115 (closed with the spool)
        weakref.finalize(self, self._file.close)

    def append(self, item: Item) -> None:
        data = pickle.dumps(item)
        size = len(data).to_bytes(SIZE_BYTES)
        self._file.seek(self._end)
        self._end += self._file.write(size + data + size)

    def __iter__(self) -> Iterator[Item]:
        start = 0
        while start < self._end:
            size = int.from_bytes(self._read(start, SIZE_BYTES))
            yield pickle.loads(self._read(start + SIZE_BYTES, size))
            start += size + 2 * SIZE_BYTES

    def __reversed__(self) -> Iterator[Item]:
        end = self._end
        while end:
            size = int.from_bytes(self._read(end - SIZE_BYTES, SIZE_BYTES))
            end -= size + 2 * SIZE_BYTES
            yield pickle.loads(self._read(end + SIZE_BYTES, size))

    def _read(self, start: int, size: int) -> bytes:
        self._file.seek(start)
        return self._file.read(size)
