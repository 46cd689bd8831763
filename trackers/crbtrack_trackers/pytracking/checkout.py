"""Importing pytracking's ECO from the user's checkout, on a PyTorch much newer than it.

The import is private: afterwards `sys.modules`, `sys.path`, torch and the checkout are as they were.
"""

import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any
from unittest.mock import MagicMock

from crbtrack.errors import InputError, import_extra

# Imported by pytracking but never used by its ECO. They would need visdom, jpeg4py, timm and torchvision.
_UNUSED = (
    "ltr.models.backbone.swin_transformer_flex",
    "pytracking.evaluation.environment",
    "pytracking.run_tracker",
    "pytracking.run_webcam",
    "pytracking.utils.loading",
    "pytracking.utils.plotting",
    "torchvision",
    "torchvision.models.resnet",
)
_PRIVATE_ROOTS = ("ltr", "pytracking", "torchvision")


@cache
def import_eco(checkout: Path) -> SimpleNamespace:
    """The checkout's tracker class, its default parameters, its features' module and its network builder."""
    if not (checkout / "pytracking" / "tracker" / "eco").is_dir():
        raise InputError(
            f"{checkout}: not a checkout of pytracking. "
            "Make one with: git clone https://github.com/visionml/pytracking"
        )
    torch = import_extra("torch", "network")
    with _private_imports(checkout):
        eco = importlib.import_module("pytracking.tracker.eco")
        defaults = importlib.import_module("pytracking.parameter.eco.default")
        package, backbone = sys.modules["pytracking"], sys.modules["ltr.models.backbone"]
    backbone.resnet18_vggm.BasicBlock = backbone.resnet.BasicBlock  # its own block is torchvision's twin
    package.fourier.torch = package.dcf.torch = _TorchWithOldFft(torch)
    _hide_special_names(package.TensorList)
    return SimpleNamespace(
        tracker=eco.get_tracker_class(),
        parameters=defaults.parameters,
        features=defaults.deep,
        network=backbone.resnet18_vggmconv1,
    )


@contextmanager
def _private_imports(checkout: Path) -> Iterator[None]:
    def take_out() -> dict[str, ModuleType]:
        names = [name for name in sys.modules if name.partition(".")[0] in _PRIVATE_ROOTS]
        return {name: sys.modules.pop(name) for name in names}

    users_own, wrote_nothing = take_out(), sys.dont_write_bytecode
    sys.modules.update({name: MagicMock(name=name) for name in _UNUSED})
    sys.path.insert(0, str(checkout))
    sys.dont_write_bytecode = True
    try:
        yield
    finally:
        sys.dont_write_bytecode = wrote_nothing
        sys.path.remove(str(checkout))
        take_out()
        sys.modules.update(users_own)


class _TorchWithOldFft:
    """torch, with the two transforms that 1.8 removed. They hold a complex number as a last axis of two."""

    def __init__(self, torch: ModuleType) -> None:
        self._torch = torch

    def __getattr__(self, name: str) -> Any:
        return getattr(self._torch, name)

    def rfft(self, signal: Any, axes: int) -> Any:
        return self.view_as_real(self.fft.rfftn(signal, dim=tuple(range(-axes, 0))))

    def irfft(self, spectrum: Any, axes: int, signal_sizes: Any = None) -> Any:
        values = self.view_as_complex(spectrum.contiguous())
        return self.fft.irfftn(values, s=signal_sizes, dim=tuple(range(-axes, 0)))


def _hide_special_names(tensor_list: Any) -> None:
    """Its list forwards every name that a tensor has, and autograd then takes it for a tensor subclass."""
    forward = tensor_list.__getattr__

    def forward_plain_names(self: Any, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return forward(self, name)

    tensor_list.__getattr__ = forward_plain_names
