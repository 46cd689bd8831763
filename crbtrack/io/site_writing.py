"""Replacing a site file and its radio map, so that a kill at any point leaves a matching pair."""

import shutil
import tomllib
from pathlib import Path

import tomlkit
from tomlkit import TOMLDocument

from crbtrack.io.atomic import atomic_path, check_writable, remove_leftovers, write_text
from crbtrack.io.map_file import map_path, write_map
from crbtrack.io.site_document import look_up, set_table
from crbtrack.radio.radio_map import RadioMap
from crbtrack.site import Site

MAP_KEY = ("filter", "radio_map")


def write_site(path: Path, document: TOMLDocument, new_map: RadioMap | None, site: Site) -> str:
    """Returns the text written. The caller holds the file's lock.

    A map holds departures from the site's own path loss, so it is wrong with any other site's. The new one
    is first written and used under an interim name, and takes the usual name once no site refers to that.
    """
    usual = map_path(path)
    # A killed save may have left the site using one of these, so there are two.
    interims = [usual.with_suffix(f".saving{number}.npz") for number in (1, 2)]
    for file in (usual, *interims):
        remove_leftovers(file)
    if new_map:
        check_writable(usual)
        if usual.exists() and path.is_file():
            interim = interims[interims[0].name.encode() in path.read_bytes()]
            write_map(interim, new_map, site)
            write_text(path, _using(document, interim.name))
            with atomic_path(usual) as temporary:
                shutil.copyfile(interim, temporary)
        else:
            write_map(usual, new_map, site)
    write_text(path, text := _using(document, usual.name) if new_map else tomlkit.dumps(document))
    for interim in interims:
        if interim.name != look_up(document, MAP_KEY):
            interim.unlink(missing_ok=True)
    return text


def with_map_of(text: str, written: str) -> str:
    """`text`, with the name that `write_site` gave to the map."""
    name = look_up(tomllib.loads(written), MAP_KEY)
    return text if name == look_up(tomllib.loads(text), MAP_KEY) else _using(tomlkit.parse(text), name)


def _using(document: TOMLDocument, map_name: str | None) -> str:
    set_table(document, "filter", {"radio_map": map_name})
    return tomlkit.dumps(document)
