"""Identities across cameras and routers. Names are imported on first use, as some of them need OpenCV."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from crbtrack.reid.embedding import Embedder
    from crbtrack.reid.loading import ModelChoice, load_embedder
    from crbtrack.reid.models import CropModel, OwnModel, embed_crops

__all__ = ["CropModel", "Embedder", "ModelChoice", "OwnModel", "embed_crops", "load_embedder"]

_HOMES = {"Embedder": "embedding", "ModelChoice": "loading", "load_embedder": "loading"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'crbtrack.reid' has no attribute {name!r}")
    return getattr(import_module(f"crbtrack.reid.{_HOMES.get(name, 'models')}"), name)
