"""A model's folder: safetensors files whose header says what they hold. Nothing is ever unpickled."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save

from crbtrack.errors import InputError
from crbtrack.io.atomic import atomic_path

FORMAT_VERSION = 2
MODEL_FILE, CHECKPOINT_FILE = "model.safetensors", "checkpoint.safetensors"


def write_tensors(path: Path, tensors: Mapping[str, torch.Tensor], header: Mapping[str, Any]) -> None:
    metadata = {"crbtrack": json.dumps({"format_version": FORMAT_VERSION, **header})}
    with atomic_path(path) as temporary:
        # The library's own `save_file` would make the file readable by its owner alone.
        temporary.write_bytes(
            save({name: value.cpu().contiguous() for name, value in tensors.items()}, metadata)
        )


def read_tensors(path: Path) -> dict[str, torch.Tensor]:
    try:
        return load_file(path)
    except SafetensorError as error:
        raise InputError(f"{path}: not a safetensors file, or one cut short ({error}).") from None


def read_header(path: Path) -> dict[str, Any]:
    try:
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})["crbtrack"])
        is_newer = header["format_version"] > FORMAT_VERSION
    except SafetensorError as error:
        raise InputError(f"{path}: not a safetensors file, or one cut short ({error}).") from None
    except (KeyError, TypeError, ValueError):
        raise InputError(f"{path}: not written by `crbtrack reid train`.") from None
    if is_newer:
        raise InputError(f"{path}: format {header['format_version']} needs a newer crbtrack.")
    return header
