"""From what the user gives as `--model` to an embedder."""

import re
import sys
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, TypeAlias

from crbtrack.errors import InputError
from crbtrack.inference.sources import CONFIG, download, errors_naming, find_model, first_line, local_path
from crbtrack.reid.embedding import Embedder
from crbtrack.reid.models import BuiltIn

ModelChoice: TypeAlias = str | Path | Embedder | None
IMPORTABLE = re.compile(r"(?!hf:)[^\W\d][\w.]*:[^\W\d][\w.]*")
HOW_TO_EXPORT = "torchreid has tools/export.py, and fast-reid has tools/deploy/onnx_export.py."


def load_embedder(model: ModelChoice = None, *, device: str = "auto") -> Embedder:
    """The embedder in an ONNX file, a folder from `reid train`, a Hugging Face name or folder, or
    `module:attribute`. None gives the built-in descriptors, and an embedder is returned as it is.

    Several threads may call any of them at once, except that your own model must see to that itself.
    """
    if model is None:
        return BuiltIn()
    if not isinstance(model, str | Path):
        return _checked(model, f"{model!r:.60}")
    if not str(model).strip():
        raise InputError("The model's name is empty.")
    with errors_naming(model):
        path = local_path(model)
        if IMPORTABLE.fullmatch(str(model)) and not path.exists():
            return _imported(str(model))
        if not _is_trained_here(path):
            return _foreign(find_model(model, HOW_TO_EXPORT), device)
    from crbtrack.reid import network

    return network.load(path, device)


def _is_trained_here(path: Path) -> bool:
    """Other makers' weights come with a configuration, and ours hold their own."""
    if path.is_dir():
        return not (path / CONFIG).is_file()
    return path.is_file() and path.suffix.lower() not in (".onnx", ".json") and _is_safetensors(path)


def _is_safetensors(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(9)[8:] == b"{"  # its header follows eight bytes of length


def _foreign(source: str | Path, device: str) -> Embedder:
    if isinstance(source, Path) and source.is_file():
        from crbtrack.reid.onnx_model import load_onnx

        return load_onnx(source, device)
    from crbtrack.reid.hub_model import load_hub_model

    return load_hub_model(source if isinstance(source, Path) else download(source, "transformers"), device)


def _imported(name: str) -> Embedder:
    # An installed command does not look in the working folder. It goes last, so that it shadows nothing.
    if (folder := str(Path.cwd())) not in sys.path:
        sys.path.append(folder)
    try:
        found = resolve_name(name)
    except Exception as error:  # the module is the user's, and may raise anything
        reason = f"{type(error).__name__}: {first_line(error)}"
        raise InputError(f"no such folder, nor an embedder that can be imported ({reason}).") from None
    return _checked(found, "it")


def _checked(model: Any, subject: str) -> Embedder:
    if isinstance(model, type) or not all(hasattr(model, part) for part in ("name", "spaces", "embed")):
        raise InputError(
            f"{subject} is not an embedder, which has name, spaces and embed(). Make one from a function of "
            "crops with crbtrack.reid.CropModel(name, function)."
        )
    return model
