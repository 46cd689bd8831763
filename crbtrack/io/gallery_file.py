"""The gallery's file: a zip of plain arrays and a JSON index, with a format version. Nothing is pickled."""

import zipfile
from pathlib import Path
from typing import Annotated, BinaryIO

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from crbtrack.errors import InputError
from crbtrack.io.atomic import atomic_path
from crbtrack.io.csi import read_arrays

FORMAT_VERSION = 1
MAX_BYTES = 2**32


class _Keys(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class VisitKeys(_Keys):
    sensor: str
    time_s: Annotated[list[float], Field(min_length=1)]
    xy_m: list[tuple[float, float]] | None
    radius_m: Annotated[float, Field(gt=0)]
    on_camera: bool


class PersonKeys(_Keys):
    name: str
    tag: str
    enrolled: bool
    stored_s: float
    visits: list[VisitKeys]


class VectorKeys(_Keys):
    modality: str
    sensor: str
    sources: list[str]


class _Version(_Keys):
    format_version: int


class GalleryKeys(_Version):
    model: str
    max_entries: Annotated[int, Field(gt=0)]
    strangers_named: int
    sensors: list[str]
    people: list[PersonKeys]
    shelves: list[VectorKeys]


def write_gallery(path: str | Path, index: GalleryKeys, parts: list[tuple[np.ndarray, np.ndarray]]) -> None:
    """A new file can be read by its owner alone, since it is personal data."""
    arrays = {"index": np.frombuffer(index.model_dump_json().encode(), np.uint8)}
    for number, (vectors, entries) in enumerate(parts):
        arrays |= {f"vectors{number}": vectors, f"entries{number}": entries}
    with atomic_path(path) as temporary:
        temporary.touch(mode=0o600)
        with temporary.open("wb") as file:
            np.savez(file, **arrays)  # type: ignore[arg-type]


def checksums(file: Path | BinaryIO) -> list[int]:
    """What tells one saved gallery from another, without reading it all."""
    try:
        with zipfile.ZipFile(file) as archive:
            return [member.CRC for member in archive.infolist()]
    except zipfile.BadZipFile:
        return []


def read_gallery(path: str | Path, file: BinaryIO) -> tuple[GalleryKeys, list[tuple[np.ndarray, np.ndarray]]]:
    """The index, and each kind's vectors and entries. One open file stays whole while `path` is replaced."""
    try:
        text = read_arrays(path, ["index"], MAX_BYTES, file)["index"].tobytes()
    except InputError as error:
        raise InputError(f"{error} A gallery is a file made by `crbtrack reid enroll`.") from None
    try:
        if (version := _Version.model_validate_json(text).format_version) > FORMAT_VERSION:
            raise InputError(
                f"{path}: this gallery has format {version}, from a newer crbtrack. Upgrade to open it."
            )
        index = GalleryKeys.model_validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(
            f"{path}: a damaged gallery ({'.'.join(map(str, first['loc']))}: {first['msg']})."
        ) from None
    names = [(f"vectors{number}", f"entries{number}") for number in range(len(index.shelves))]
    arrays = read_arrays(path, [name for pair in names for name in pair], MAX_BYTES, file)
    return index, [(arrays[vectors], arrays[entries]) for vectors, entries in names]
