"""The radio map's file, which lies beside the site file: an .npz of plain arrays, with no pickles."""

import logging
import zipfile
import zlib
from dataclasses import astuple
from pathlib import Path

import numpy as np
from shapely.errors import ShapelyError

from crbtrack.errors import InputError
from crbtrack.io.atomic import atomic_path
from crbtrack.io.map_building import MOVED_M, PLAIN_MODEL, MapBuilding, carried_over
from crbtrack.radio.noise import Gaussian, LosMixture, StudentT
from crbtrack.radio.radio_map import Grid, RadioMap
from crbtrack.site import Site

MAP_VERSION = 1
MAX_MAP_BYTES = 400_000_000  # unpacked
LAWS = {"gaussian": Gaussian, "student-t": StudentT, "los-mixture": LosMixture}

logger = logging.getLogger(__name__)


def map_path(site_path: Path) -> Path:
    """Each site file has a map of its own, so that calibrating one never changes another."""
    return site_path.with_name(f"{site_path.stem}-radio-map.npz")


def write_map(path: Path, radio_map: RadioMap, site: Site) -> None:
    """With the anchors, floors and walls of the site that it belongs to."""
    grid, anchors = radio_map.grid, site.anchors
    tables = {name: getattr(radio_map, name).reshape(*grid.shape, -1) for name in PLAIN_MODEL}
    if radio_map.routes is not None:
        tables["routes"] = radio_map.routes.reshape(grid.shape)
    with atomic_path(path) as temporary:
        np.savez_compressed(
            temporary,
            format_version=MAP_VERSION,
            anchor=[anchor.id for anchor in anchors],
            position_m=[anchor.position_m for anchor in anchors],
            building=MapBuilding.of(site).to_json(),
            corner_m=grid.corner_m,
            cell_m=grid.cell_m,
            noise=next(name for name, law in LAWS.items() if isinstance(radio_map.noise, law)),
            noise_values=astuple(radio_map.noise),  # type: ignore[call-overload]
            persistent_share=radio_map.persistent_share,
            correlation_m=radio_map.correlation_m,
            **tables,
        )


def read_map(path: Path, site: Site) -> RadioMap:
    """The map for this site's anchors and walls. A new or moved anchor gets the plain model."""
    remedy = "run `crbtrack calibrate radio` again, or remove [filter] radio_map from the site file."
    if not path.is_file():
        raise InputError(f"{path}: the site's radio map is missing. Put it beside the site file, {remedy}")
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_MAP_BYTES:
                raise InputError(f"over {MAX_MAP_BYTES // 10**6} MB unpacked")
        with np.load(path, allow_pickle=False) as file:
            return _map_of(dict(file), site, path)
    except (
        ValueError,
        KeyError,
        TypeError,
        AttributeError,
        IndexError,
        MemoryError,
        ShapelyError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise InputError(
            f"{path}: not a radio map that can be read ({error}). Restore it, {remedy}"
        ) from None


def _map_of(arrays: dict[str, np.ndarray], site: Site, path: Path) -> RadioMap:
    if (version := arrays["format_version"]) != MAP_VERSION:
        raise InputError(f"its format_version is {version}, and this crbtrack reads {MAP_VERSION}")
    rows, columns, _ = arrays["offset"].shape
    x, y = arrays["corner_m"].tolist()
    share, correlation_m = float(arrays["persistent_share"]), float(arrays["correlation_m"])
    grid = Grid((x, y), float(arrays["cell_m"]), (rows, columns))
    tables = {
        name: np.full((rows * columns, len(site.anchors)), plain, np.float32)
        for name, plain in PLAIN_MODEL.items()
    }
    stored = {id_: column for column, id_ in enumerate(arrays["anchor"].tolist())}
    mapped = []
    for channel, anchor in enumerate(site.anchors):
        if (column := stored.get(anchor.id)) is None:
            continue
        if np.linalg.norm(arrays["position_m"][column] - anchor.position_m) > MOVED_M:
            logger.warning(
                "%s: anchor %r has moved, so its map is not used. Calibrate again.", path, anchor.id
            )
            continue
        mapped.append(channel)
        for name, table in tables.items():
            table[:, channel] = arrays[name][..., column].ravel()
    if "routes" in arrays:
        tables["routes"] = arrays["routes"].astype(np.float32).reshape(rows * columns)
    positive = np.min([tables["spread"].min(initial=1), grid.cell_m, correlation_m, rows * columns]) > 0
    if not (
        positive and 0 <= share <= 1 and all(np.isfinite(part).all() for part in (*tables.values(), x, y))
    ):
        raise InputError("it holds impossible values")
    noise = LAWS[str(arrays["noise"])](*arrays["noise_values"].tolist())
    radio_map = RadioMap(grid, **tables, noise=noise, persistent_share=share, correlation_m=correlation_m)
    then = MapBuilding.from_json(str(arrays["building"])) if "building" in arrays else MapBuilding()
    if not site.floors or then.is_like(MapBuilding.of(site)):
        return radio_map
    logger.warning(
        "%s: it was not fitted with these walls and floors, so the signal strengths that it measured "
        "stand in for their losses. Run `crbtrack calibrate radio` again.",
        path,
    )
    return carried_over(radio_map, then, site, mapped)
