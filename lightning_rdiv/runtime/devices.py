"""Choosing a device and a precision."""

import os

import torch

from lightning_rdiv.errors import InputError


def pick_device(name: str | torch.device, distributed: bool = False) -> torch.device:
    """Resolve `auto`, `cpu`, `cuda` or `cuda:N`. Under DDP each process takes its own GPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, index = str(name).partition(":")
    if kind == "cpu":
        return torch.device("cpu")
    if kind != "cuda" or not (index or "0").isdigit():
        raise InputError(f"Unknown device {name!r}. Use auto, cpu, cuda or cuda:N.")
    if distributed:
        index = os.environ.get("LOCAL_RANK", os.environ.get("SLURM_LOCALID", "0"))
    if int(index or 0) >= torch.cuda.device_count():
        raise InputError(
            f"Device {name!r} is not there: torch sees {torch.cuda.device_count()} GPUs."
        )
    return torch.device("cuda", int(index) if index else torch.cuda.current_device())


def has_bfloat16(device: torch.device) -> bool:
    """Whether bf16 runs in hardware. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu._is_avx512_bf16_supported())
