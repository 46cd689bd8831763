"""Saving a gallery, and loading it again."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from crbtrack.errors import InputError, file_path
from crbtrack.io import gallery_file as keys
from crbtrack.io.locking import locked
from crbtrack.reid.embedding import CSI, VIDEO
from crbtrack.reid.gallery import Gallery, Kind, Person
from crbtrack.reid.index import ENTRY, STORED, EmbeddingIndex
from crbtrack.reid.sighting import Visit


@contextmanager
def edit_gallery(path: str | Path) -> Iterator[Gallery]:
    """The file's gallery, or a new one, which is saved when the block ends. Other writers wait until then."""
    with locked(path):
        gallery = load_gallery(path) if Path(path).exists() else Gallery()
        yield gallery
        save_gallery(gallery, path)


def save_gallery(gallery: Gallery, path: str | Path) -> None:
    """Replace the file, unless that would undo a change that was saved while this gallery was in use."""
    target = Path(path).resolve()
    with locked(path):
        if target.is_file() and _has_changed(target, gallery):
            raise InputError(
                f"{path}: it was changed while this gallery was in use, and saving would undo that. Load it "
                "again and repeat your change, or save under another name."
            )
        _write(gallery, path)
        if target.is_file():
            gallery.checksums[target] = keys.checksums(target)


def _has_changed(path: Path, gallery: Gallery) -> bool:
    if path in gallery.checksums:
        return keys.checksums(path) != gallery.checksums[path]
    # Two programs that both found no file, and each began a gallery.
    return bool(keys.checksums(path)) and gallery.made_s < path.stat().st_mtime <= time.time()


def _write(gallery: Gallery, path: str | Path) -> None:
    people = [
        keys.PersonKeys(
            name=person.name,
            tag=person.tag,
            enrolled=person.enrolled,
            stored_s=person.stored_s,
            visits=[_visit_keys(visit) for visit in person.visits],
        )
        for person in gallery.people
    ]
    header = keys.GalleryKeys(
        format_version=keys.FORMAT_VERSION,
        model=gallery.model,
        max_entries=gallery.max_entries,
        strangers_named=gallery.strangers_named,
        sensors=gallery.sensors,
        people=people,
        shelves=[
            keys.VectorKeys(**kind._asdict(), sources=index.sources)
            for kind, index in gallery.indexes.items()
        ],
    )
    keys.write_gallery(
        path, header, [(index.vectors.astype(STORED), index.entries) for index in gallery.indexes.values()]
    )


def load_gallery(path: str | Path) -> Gallery:
    with file_path(path).open("rb") as file:
        header, arrays = keys.read_gallery(path, file)
        gallery = Gallery(header.max_entries)
        gallery.checksums[Path(path).resolve()] = keys.checksums(file)
    gallery.model, gallery.sensors, gallery.strangers_named = (
        header.model,
        header.sensors,
        header.strangers_named,
    )
    for number, saved in enumerate(header.people):
        if saved.name in gallery or any(
            v.xy_m is not None and len(v.xy_m) != len(v.time_s) for v in saved.visits
        ):
            raise InputError(f"{path}: a damaged gallery (the record of {saved.name!r}).")
        person = Person(saved.name, saved.tag, saved.enrolled)
        gallery.add_visits(person, [_visit(visit) for visit in saved.visits])
        person.stored_s, gallery.numbers[saved.name] = saved.stored_s, number
        gallery.people.append(person)
    for part, (vectors, entries) in zip(header.shelves, arrays, strict=True):
        if not (
            part.modality in (VIDEO, CSI)
            and (vectors.dtype, vectors.ndim, entries.dtype, entries.ndim) == (STORED, 2, ENTRY, 1)
            and len(vectors) == len(entries) == len(part.sources) > 0
            and np.isin(entries["person"], np.arange(len(gallery.people))).all()
            and np.isin(entries["sensor"], np.arange(len(gallery.sensors))).all()
        ):
            raise InputError(f"{path}: a damaged gallery (its {part.modality} vectors do not fit its index).")
        gallery.indexes[Kind(part.modality, part.sensor)] = EmbeddingIndex(vectors, entries, part.sources)
    return gallery


def _visit_keys(visit: Visit) -> keys.VisitKeys:
    xy_m = None if visit.xy_m is None else visit.xy_m.tolist()
    return keys.VisitKeys(
        sensor=visit.sensor,
        time_s=visit.time_s.tolist(),
        xy_m=xy_m,
        radius_m=visit.radius_m,
        on_camera=visit.on_camera,
    )


def _visit(saved: keys.VisitKeys) -> Visit:
    xy_m = None if saved.xy_m is None else np.array(saved.xy_m)
    return Visit(saved.sensor, np.array(saved.time_s), xy_m, saved.radius_m, saved.on_camera)
