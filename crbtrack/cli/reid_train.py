"""`crbtrack reid train` and `crbtrack reid simulate-pairs`."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from crbtrack.cli.progress import with_progress


class PresetName(StrEnum):
    RESNET = "resnet"
    SMALL = "small"
    PAPER = "paper"


class Modalities(StrEnum):
    VIDEO = "video"
    CSI = "csi"
    BOTH = "both"


def register(group: typer.Typer) -> None:
    group.command("train")(train)
    group.command("simulate-pairs")(simulate_pairs)


def train(
    clips: Annotated[Path, typer.Argument(help="A table of person, sensor, video and csi.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for model.safetensors.")],
    preset: Annotated[
        PresetName | None,
        typer.Option(
            help="resnet learns appearance from pictures. small and paper are ViFi-ReID, which matches "
            "walking to CSI; paper needs a GPU. The default is small for CSI, alone or beside moving clips, "
            "and otherwise resnet."
        ),
    ] = None,
    modalities: Annotated[
        Modalities | None, typer.Option(help="What to learn from. Default: whatever the clips have.")
    ] = None,
    pretrained: Annotated[
        str | None,
        typer.Option(metavar="MODEL", help="Start from this ResNet or ViT: a folder or a hub OWNER/NAME."),
    ] = None,
    epochs: Annotated[int | None, typer.Option(min=1, help="The schedule stretches to fit.")] = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="Change a setting, such as learning_rate=0.001."),
    ] = None,
    device: Annotated[str, typer.Option(help="auto takes a GPU if there is one; or cpu, cuda:1...")] = "auto",
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace another model in DIR.")] = False,
) -> None:
    """Train a model on labelled clips. If it is stopped, the same command goes on from the last epoch."""
    from crbtrack.errors import InputError
    from crbtrack.reid import network

    changes: dict[str, object] = {"seed": seed}
    if epochs:
        changes["epochs"] = epochs
    if modalities:
        changes["modalities"] = ("video", "csi") if modalities is Modalities.BOTH else (modalities.value,)
    for setting in settings or []:
        name, equals, value = (part.strip() for part in setting.partition("="))
        if not equals:
            raise InputError(f"--set {setting}: write it as NAME=VALUE.")
        changes[name] = value

    def report(epoch: network.Epoch) -> None:
        losses = ", ".join(f"{name} {loss:.3f}" for name, loss in epoch.losses.items())
        print(f"epoch {epoch.number}/{epoch.of}: {losses}", file=sys.stderr, flush=True)

    model = network.train_on_clips(
        clips,
        out,
        preset.value if preset else None,
        changes,
        pretrained=pretrained,
        device=device,
        overwrite=overwrite,
        report=report,
        progress=with_progress,
    )
    print(f"{out / 'model.safetensors'}: {model.name}, which embeds {', '.join(model.spaces)}")


def simulate_pairs(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for clips.csv and its files.")],
    people: Annotated[int, typer.Option(min=1)] = 20,
    clips: Annotated[int, typer.Option(min=1, help="For each person, each in new clothes and room.")] = 4,
    seed: Annotated[int, typer.Option(min=0, help="Another seed gives other people.")] = 0,
    antennas: Annotated[int, typer.Option(min=1, max=16)] = 4,
    subcarriers: Annotated[int, typer.Option(min=2, max=512)] = 16,
) -> None:
    """Write simulated walkers, on video and in WiFi CSI at once, to train or test on."""
    from crbtrack.simulation import pairs
    from crbtrack.simulation.csi import Radio

    simulated = pairs.simulate_pairs(people, clips, seed, Radio(antennas, subcarriers))
    table = pairs.write_pairs(with_progress(simulated, "Simulating", people * clips), out)
    print(f"{table}: {people * clips} simulated clips of {people} people")
