"""Writing a site file, keeping the user's comments and every part that is not changed."""

import tomllib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit import TOMLDocument

from crbtrack.errors import InputError
from crbtrack.io.locking import locked
from crbtrack.io.site_building import building_tables, picture_keys, shape_keys
from crbtrack.io.site_cameras import camera_keys
from crbtrack.io.site_document import (
    Entry,
    Key,
    look_up,
    plain,
    remove_entry,
    set_entry,
    set_numbered,
    set_table,
)
from crbtrack.io.site_file import parse_site, site_keys, site_text
from crbtrack.io.site_schema import FORMAT_VERSION, TagKeys
from crbtrack.io.site_writing import with_map_of, write_site
from crbtrack.radio.anchors import Anchor
from crbtrack.radio.noise import Gaussian, LosMixture, Noise, StudentT
from crbtrack.radio.radio_map import RadioMap
from crbtrack.site import Origin, Site


class SiteEditor:
    """A site file's text, or an empty one if there is none yet. A value of None removes its key.

    If the file changes before `save`, the edits are made again in its new text. They are refused if a key
    that they set or depend on has changed.
    """

    def __init__(self, path: str | Path | None = None, origin: Origin | None = None) -> None:
        """Given the `origin` of a site that came from `path`, it starts from the text that was read then."""
        self.path = Path(path or "site.toml")
        if path and not (origin and origin.path == self.path.resolve()):
            origin = Origin(self.path.resolve(), site_text(path) if self.path.exists() else "")
        self._origin = origin if path else None
        self._start(self._origin.text if self._origin else "")

    def _start(self, text: str) -> None:
        self.keys, self._text = site_keys(text, self.path), text
        self._edits: list[Callable[[TOMLDocument], object]] = []
        self._dependencies: list[Key] = []
        self._new_map: RadioMap | None = None

    def set(self, title: str, values: Mapping[str, Any]) -> None:
        """Set keys of the table `[title]`."""
        self._dependencies += [(title, key) for key in values]
        self._edits.append(partial(set_table, title=title, values=plain(values)))

    def set_entry(self, title: Entry, id_: str, values: Mapping[str, Any], notes: Sequence[str] = ()) -> None:
        """Set keys of the `[[title]]` with this id, adding it if it is new. `notes` become comments in it."""
        self._dependencies += [(title, id_, key) for key in ("id", *values)]
        self._edits.append(partial(set_entry, title=title, id_=id_, values=plain(values), notes=notes))

    def set_numbered(self, title: str, index: int, values: Mapping[str, Any]) -> None:
        """Set keys of the `[[title]]` at this place in the file, counting from 0. A wall has no id."""
        self.depend_on(title)
        self._edits.append(partial(set_numbered, title=title, index=index, values=plain(values)))

    def remove_entry(self, title: Entry, id_: str) -> None:
        self._dependencies.append((title, id_))
        self._edits.append(partial(remove_entry, title=title, id_=id_))

    def edit(self, change: Callable[[TOMLDocument], object]) -> None:
        """Any other change. It may be called more than once, each time on a fresh document."""
        self._edits.append(change)

    def set_map(self, radio_map: RadioMap | None) -> None:
        """Give the site another radio map, for its anchors in their order, or none."""
        self._new_map = radio_map
        self.set("filter", {"radio_map": None})
        for title in ("anchor", "floor", "stairs", "wall"):
            self.depend_on(title)

    def depend_on(self, *key: str) -> None:
        """The edits were worked out from this part, such as `"area"` or `"camera", "hall", "K"`."""
        self._dependencies.append(key)

    def save(self, path: str | Path | None = None) -> Site:
        """Write atomically, and only what would load again.

        The radio map goes along, to a file beside it. Pictures stay where they are, and are still found.
        """
        target = Path(path or self.path)
        moving, own_text = target.resolve() != self.path.resolve(), tomlkit.dumps(self._edited(self._text))
        with locked(target):
            document = self._edited(self._latest_text(own_text))
            site = parse_site(tomlkit.dumps(document), self.path)
            if target.resolve().parent != self.path.resolve().parent:
                tables: Any = document.get("floor") or [document.get("area")]
                for table, floor in zip(tables, site.floors, strict=False):
                    if floor.picture and not Path(table["picture"]).is_absolute():
                        table["picture"] = picture_keys(floor.picture, target)["picture"]
            radio_map = self._new_map or (site.radio_map if moving else None)
            text = write_site(target.resolve(), document, radio_map, site)
        if self._origin and not moving:  # to the site that we came from, others' changes are still news
            self._origin.text = with_map_of(own_text, text)
        self.path, self._origin = target, Origin(target.resolve(), text)
        self._start(text)
        origin = Origin(target.resolve(), text)
        return replace(site, name=str(target), radio_map=radio_map or site.radio_map, origin=origin)

    def _edited(self, text: str) -> TOMLDocument:
        document = tomlkit.parse(text)
        document["format_version"] = FORMAT_VERSION
        for edit in self._edits:
            edit(document)
        return document

    def _latest_text(self, own_text: str) -> str:
        if not (self._origin and self.path.is_file()) or (text := site_text(self.path)) == self._text:
            return self._text
        site_keys(text, self.path)
        before, own, theirs = map(tomllib.loads, (self._text, own_text, text))
        for key in self._dependencies:
            if look_up(theirs, key) not in (look_up(before, key), look_up(own, key)):
                raise InputError(
                    f"{self.path}: {' '.join(key)!r} was changed in it while this was running, so nothing "
                    "was saved. Run this again to start from the file as it is now."
                )
        return text


def save_site(site: Site, path: str | Path) -> None:
    """Write a site made in Python as a new file. One that was read from there must not have changed since."""
    editor = SiteEditor()
    editor.path = Path(path)
    if site.polygon is not None:
        editor.set("area", shape_keys(site.polygon) | picture_keys(site.building.picture, Path(path)))
    tag = TagKeys(position_sigma_m=site.position_sigma_m, **site.motion._asdict())
    editor.set("tag", {"height_m": site.tag_height_m, **tag.model_dump(exclude_defaults=True)})
    described = [anchor_keys(anchor) for anchor in site.anchors]
    shared = {
        key: value
        for key, value in (described[0] if described else {}).items()
        if key != "position_m" and all(other.get(key) == value for other in described)
    }
    if shared:
        editor.set("radio", shared)
    for anchor, keys in zip(site.anchors, described, strict=True):
        editor.set_entry(
            "anchor", anchor.id, {key: value for key, value in keys.items() if key not in shared}
        )
    for camera_id, camera in site.cameras.items():
        offset_s = site.clock_offsets_s.get(camera_id)
        editor.set_entry(
            "camera", camera_id, camera_keys(camera) | {"clock_offset_s": offset_s, "floor": camera.floor}
        )
    for asset, height_m in site.assets.items():
        editor.set_entry("asset", asset, {"height_m": height_m})
    if site.region_scale != 1:
        editor.set("filter", {"region_scale": site.region_scale})
    editor.set_map(site.radio_map)
    editor.edit(lambda document: document.update(building_tables(site.building, Path(path))))
    if site.sources:
        editor.edit(lambda document: document.update(source=plain(site.sources)))
    origin = site.origin if site.origin and site.origin.path == Path(path).resolve() else None
    with locked(path):
        if origin and Path(path).is_file() and site_text(path) != origin.text:
            raise InputError(
                f"{path}: it has changed since this site was read from it, and saving would undo that. Load "
                "it again and repeat your change, or save under another name."
            )
        editor.save(path)
        if origin:
            origin.text = editor._text


def anchor_keys(anchor: Anchor) -> dict[str, Any]:
    """The keys that differ from their defaults."""
    simple = (field for field in fields(Anchor) if field.name not in ("id", "noise"))
    keys = {field.name: value for field in simple if (value := getattr(anchor, field.name)) != field.default}
    return keys | noise_keys(anchor.noise)


def noise_keys(noise: Noise) -> dict[str, Any]:
    if isinstance(noise, Gaussian):
        return {}
    if isinstance(noise, StudentT):
        return {"noise": "student-t", "dof": noise.dof}
    if isinstance(noise, LosMixture):
        return {
            "noise": "los-mixture",
            "blocked_share": noise.blocked_share,
            "blocked_bias_sigmas": noise.blocked_bias,
            "blocked_spread_sigmas": noise.blocked_spread,
        }
    raise InputError(f"A site file cannot hold {type(noise).__name__} noise.")
