"""A network's shape and how it is trained, with the paper's values and two presets for a CPU."""

from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import ConfigDict, Field, ValidationError, model_validator
from pydantic.dataclasses import dataclass

from crbtrack.errors import InputError, suggest

Count = Annotated[int, Field(ge=1, le=4096)]
Depth = Annotated[int, Field(ge=1, le=48)]
Positive = Annotated[float, Field(gt=0, le=1000)]
Share = Annotated[float, Field(ge=0, le=1)]
STRICT = ConfigDict(extra="forbid")


@dataclass(frozen=True, config=STRICT)
class Architecture:
    """The defaults are the paper's size. Where it is silent they are ViT-Base's and ViViT's."""

    modalities: Annotated[tuple[Literal["video", "csi"], ...], Field(min_length=1)] = ("video", "csi")
    width: Count = 768
    heads: Count = 12
    temporal_layers: Depth = 4
    csi_layers: Depth = 4
    fusion_layers: Depth = 2
    window_s: Positive = 5.0
    """A longer clip is cut into windows, whose embeddings are averaged."""

    frame_rate_hz: Positive = 5.0
    crop_px: tuple[Count, Count] = (128, 256)
    """Width and height."""
    patch_px: Count = 16
    spatial_width: Count = 768
    spatial_heads: Count = 12
    spatial_layers: Depth = 12

    packet_rate_hz: Positive = 100.0
    packets_per_token: Count = 1
    csi_tokens: Literal["amplitude", "doppler"] = "amplitude"
    """Each subcarrier's amplitude, as in the paper, or the spectrum of its change, which outlasts a room."""
    csi_shape: tuple[Count, Count] = (4, 234)
    """Antennas and subcarriers. Doppler tokens take any."""

    gait_cues: bool = False
    """Not in the paper: give the ViViT each frame's motion, and both streams the spectrum of their rhythm."""

    resnet_blocks: Annotated[tuple[Depth, ...], Field(max_length=4)] = ()
    """In each stage of a ResNet, which reads single pictures in place of the ViViT."""
    resnet_width: Count = 64
    bottleneck: bool = False
    """Whether the blocks are those of ResNet-50, and not of ResNet-18."""

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.width % self.heads or self.spatial_width % self.spatial_heads:
            raise ValueError("a width must be a multiple of its number of heads")
        if not self.resnet_blocks and any(side % self.patch_px for side in self.crop_px):
            raise ValueError("crop_px must be multiples of patch_px")
        if not all(1 <= count <= 4096 for count in (self.frames, self.csi_steps)):
            raise ValueError("a window must hold from 1 to 4096 frames, and as many CSI tokens")
        return self

    @property
    def frames(self) -> int:
        return round(self.window_s * self.frame_rate_hz)

    @property
    def token_rate_hz(self) -> float:
        return self.packet_rate_hz / self.packets_per_token

    @property
    def csi_steps(self) -> int:
        return round(self.window_s * self.token_rate_hz)


@dataclass(frozen=True, config=STRICT)
class Recipe:
    """The default schedule is the paper's. It gives no batch size, margin, scale or temperature."""

    epochs: Annotated[int, Field(ge=1, le=100_000)] = 120
    learning_rate: Positive = 1e-4
    warm_up_from: Share = 0.035
    warm_up: Share = 10 / 120
    decays: tuple[Share, ...] = (40 / 120, 90 / 120)
    """The shares of the training after which the rate drops to a tenth."""
    linear_decay: bool = False
    """Fall evenly to zero after the warm-up, in place of `decays`."""
    weight_decay: Share = 0.0
    people_per_batch: Annotated[int, Field(ge=2, le=4096)] = 4
    clips_per_person: Count = 2
    """A ResNet's batch is the product of these two, drawn at random from all the pictures."""
    shortest_cut: Share = 1.0
    """Each batch is cut in time to between this share of its windows and the whole."""

    cosface_scale: Positive = 30.0
    cosface_margin: Share = 0.35
    softtriple_weight: Annotated[float, Field(ge=0)] = 1.0
    softtriple_scale: Positive = 20.0
    softtriple_centres: Count = 10
    contrastive_weight: Annotated[float, Field(ge=0)] = 1.0
    """Of the paper's VWC."""
    temperature: Positive = 0.07
    hard_negative_weight: Annotated[float, Field(ge=0)] = 1.0
    """Of the paper's VWD."""
    hard_negative_margin: Positive = 1.0
    """A distance between unit vectors."""
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0

    def rate_share(self, progress: float) -> float:
        """The share of `learning_rate` in force once this share of the training is done."""
        if progress < self.warm_up:
            return self.warm_up_from + (1 - self.warm_up_from) * progress / self.warm_up
        if self.linear_decay:
            return (1 - progress) / (1 - self.warm_up)
        return 0.1 ** sum(progress >= decay for decay in self.decays)


class Preset(NamedTuple):
    architecture: Architecture
    recipe: Recipe


PRESETS = {
    "paper": Preset(Architecture(), Recipe()),
    "small": Preset(
        Architecture(
            width=64,
            heads=2,
            temporal_layers=1,
            csi_layers=2,
            fusion_layers=1,
            frame_rate_hz=10.0,
            crop_px=(24, 36),
            patch_px=12,
            spatial_width=32,
            spatial_heads=1,
            spatial_layers=1,
            packets_per_token=10,
            csi_tokens="doppler",
            gait_cues=True,
        ),
        Recipe(
            epochs=8,
            learning_rate=2e-3,
            decays=(0.75, 0.95),
            people_per_batch=16,
            shortest_cut=0.7,
            cosface_scale=12.0,
            cosface_margin=0.1,
            softtriple_scale=12.0,
            softtriple_centres=2,
            contrastive_weight=4.0,
            temperature=0.1,
            hard_negative_weight=4.0,
        ),
    ),
}
PRESETS["resnet"] = Preset(
    replace(
        PRESETS["small"].architecture,
        resnet_blocks=(2, 2, 2, 1),
        crop_px=(64, 128),
        frame_rate_hz=2.0,
        csi_tokens="amplitude",
        gait_cues=False,
    ),
    Recipe(
        epochs=22,
        learning_rate=1e-3,
        warm_up=0.1,
        linear_decay=True,
        weight_decay=0.05,
        people_per_batch=64,
        clips_per_person=1,
        cosface_scale=16.0,
        cosface_margin=0.15,
        softtriple_weight=0.0,
        contrastive_weight=0.0,
        hard_negative_weight=0.0,
    ),
)
SINCE_FORMAT_2 = {
    *("resnet_blocks", "resnet_width", "bottleneck"),
    *("linear_decay", "weight_decay", "softtriple_weight"),
}


def as_stored(settings: Architecture | Recipe) -> dict[str, Any]:
    """Later fields are left out at their defaults, so that a training stored in format 1 is still known."""
    defaults = asdict(type(settings)())
    return {k: v for k, v in asdict(settings).items() if k not in SINCE_FORMAT_2 or v != defaults[k]}


def preset_with(name: str, changes: Mapping[str, object]) -> Preset:
    """A preset with some fields changed. Values may be text, with commas between a tuple's items."""
    if name not in PRESETS:
        raise InputError(f"There is no preset {name!r}. {suggest(name, PRESETS)}")
    parts: list[Any] = list(PRESETS[name])
    owners = {field.name: index for index, part in enumerate(parts) for field in fields(part)}
    wanted: list[dict[str, object]] = [{} for _ in parts]
    for key, value in changes.items():
        if key not in owners:
            raise InputError(f"There is no setting {key!r}. {suggest(key, owners)}")
        if isinstance(value, str) and isinstance(getattr(parts[owners[key]], key), tuple):
            value = tuple(item.strip() for item in value.split(",") if item.strip())
        wanted[owners[key]][key] = value
    try:
        return Preset(*(replace(part, **own) for part, own in zip(parts, wanted, strict=True)))
    except ValidationError as error:
        first = error.errors()[0]
        subject = f"The setting {first['loc'][0]}" if first["loc"] else "The settings"
        raise InputError(f"{subject}: {first['msg'].removeprefix('Value error, ')}.") from None
