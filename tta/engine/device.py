"""Choosing and setting up the device."""

import torch

from tta.errors import InputError


def choose_device(name: str | torch.device | None = None) -> torch.device:
    """The named device, or else a GPU when there is one."""
    gpus = torch.cuda.device_count() if str(name) != "cpu" and torch.cuda.is_available() else 0
    available = ["cpu", *(["cuda"] if gpus else []), *(f"cuda:{index}" for index in range(gpus))]
    name = str(name or ("cuda" if gpus else "cpu"))
    if name not in available:
        raise InputError(f"Device {name!r} is not available. Choose one of: {', '.join(available)}.")
    return torch.device("cuda", torch.cuda.current_device()) if name == "cuda" else torch.device(name)


def has_bfloat16(device: torch.device) -> bool:
    """Natively. Torch also accepts it where it must be emulated, which is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def fast_dtype(device: torch.device) -> torch.dtype:
    """The narrowest type that the device computes natively."""
    if device.type == "cuda":
        return torch.float16
    return torch.bfloat16 if has_bfloat16(device) else torch.float32


def computing_in(dtype: torch.dtype, device: torch.device) -> torch.autocast:
    """Mixed precision, or none for float32, which autocast does not take."""
    narrow = dtype != torch.float32
    return torch.autocast(device.type, dtype if narrow else None, enabled=narrow)


def wait_for(device: torch.device) -> None:
    """Finish the queued work, so that a clock can be read."""
    if device.type == "cuda":
        torch.cuda.synchronize(device)
