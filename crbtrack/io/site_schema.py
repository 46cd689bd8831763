"""The site file's tables and keys."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, Strict

from crbtrack.geometry.lens import LensModel
from crbtrack.io.site_schema_building import (
    MAX_FLOORS,
    MAX_STAIRS,
    MAX_WALLS,
    MAX_ZONES,
    AreaKeys,
    FloorKeys,
    Id,
    Keys,
    MountingKeys,
    Number,
    StairsKeys,
    WallKeys,
    ZoneKeys,
)
from crbtrack.io.site_schema_sources import MAX_SOURCES, SourceKeys
from crbtrack.radio.anchors import MAX_WINDOW_S, Kind
from crbtrack.radio.motion import WALKING

FORMAT_VERSION = 1
MAX_ANCHORS = 2048
MAX_SIDE_PX = 16_384

Positive = Annotated[float, Strict(), Field(gt=0, le=1e8)]
Vector = tuple[Number, Number, Number]
Matrix = tuple[Vector, Vector, Vector]
AnyCase = BeforeValidator(lambda word: word.strip().lower() if isinstance(word, str) else word)
Side = Annotated[int, Field(gt=0, le=MAX_SIDE_PX)]


class TagKeys(Keys):
    height_m: Number = 1.0
    speed_m_s: Annotated[Positive, Field(le=50)] = WALKING.speed_m_s
    heading_memory_s: Positive = WALKING.heading_memory_s
    position_sigma_m: Positive = 1.0


class AssetKeys(Keys):
    id: Id
    height_m: Number | None = None


class FilterKeys(Keys):
    radio_map: Annotated[str, Field(min_length=1)] | None = None
    region_scale: Annotated[Number, Field(ge=0.1, le=100)] = 1.0


class RadioKeys(Keys):
    """Defaults for every anchor; an anchor may override each."""

    kind: Annotated[Kind | None, AnyCase] = None
    sigma: Positive | None = None
    rss_at_1m_dbm: Number | None = None
    path_loss_exponent: Positive | None = None
    bias_m: Number = 0.0
    heading_deg: Number = 0.0
    reference: Id | None = None
    noise: Annotated[Literal["gaussian", "student-t", "los-mixture"], AnyCase] = "gaussian"
    dof: Annotated[Number, Field(ge=1)] = 4.0
    blocked_share: Annotated[Number, Field(gt=0, lt=1)] = 0.1
    blocked_bias_sigmas: Number = 5.0
    blocked_spread_sigmas: Positive = 5.0
    persistent_share: Annotated[Number, Field(ge=0, le=1)] | None = None
    correlation_m: Positive | None = None
    window_s: Annotated[Number, Field(ge=0, le=MAX_WINDOW_S)] = 0.0
    rate_hz: Positive | None = None
    range_m: Positive | None = None
    planning_scale: Annotated[Number, Field(ge=0.1, le=10)] = 1.0


class AnchorKeys(RadioKeys):
    id: Id
    position_m: Vector


class CameraKeys(Keys):
    id: Id
    size_px: tuple[Side, Side] | None = None
    lens: Annotated[LensModel, AnyCase] = "pinhole"
    K: Matrix | None = None
    dist: list[Number] = []
    rough_lens: Annotated[bool, Strict()] = False
    fov_deg: Number | None = None
    R: Matrix | None = None
    T_m: Vector | None = None
    position_m: Vector | None = None
    heading_deg: Number | None = None
    tilt_deg: Number | None = None
    roll_deg: Number | None = None
    clock_offset_s: Number = 0.0
    floor: Id | None = None


class SiteKeys(Keys):
    format_version: int = FORMAT_VERSION
    area: AreaKeys | None = None
    tag: TagKeys = TagKeys()
    radio: RadioKeys = RadioKeys()
    anchor: Annotated[list[AnchorKeys], Field(max_length=MAX_ANCHORS)] = []
    camera: list[CameraKeys] = []
    asset: list[AssetKeys] = []
    filter: FilterKeys = FilterKeys()
    floor: Annotated[list[FloorKeys], Field(max_length=MAX_FLOORS)] = []
    stairs: Annotated[list[StairsKeys], Field(max_length=MAX_STAIRS)] = []
    wall: Annotated[list[WallKeys], Field(max_length=MAX_WALLS)] = []
    zone: Annotated[list[ZoneKeys], Field(max_length=MAX_ZONES)] = []
    mounting: MountingKeys = MountingKeys()
    source: Annotated[list[SourceKeys], Field(max_length=MAX_SOURCES)] = []
