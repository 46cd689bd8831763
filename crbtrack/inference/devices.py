"""Where PyTorch runs, and in what precision."""

from typing import Any

import torch

from crbtrack.errors import InputError


def choose_device(name: str) -> Any:
    present = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present += ["mps"] * torch.backends.mps.is_available() + ["cpu"]
    chosen = {"auto": present[0], "cuda": "cuda:0"}.get(name, name)
    if chosen not in present:
        raise InputError(f"PyTorch finds no device {name} here, only {', '.join(present)}.")
    return torch.device(chosen)


def has_bfloat16(device: Any) -> bool:
    """Whether the hardware has it: emulated, it is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)()
