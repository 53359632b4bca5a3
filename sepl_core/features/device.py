"""Which processor does the work, and at what precision."""

from functools import cache

import torch


@cache
def best_device() -> torch.device:
    if torch.cuda.is_available():
        return torch.device("cuda")
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


@cache
def fast_dtype() -> torch.dtype:
    """16 bits only where the hardware has them; emulating them is slower than float32."""
    kind = best_device().type
    if kind == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    if kind == "mps":
        return torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


def autocast() -> torch.autocast:
    reduced = fast_dtype() != torch.float32
    return torch.autocast(best_device().type, fast_dtype() if reduced else None, enabled=reduced)


def describe() -> str:
    kind = best_device().type
    name = torch.cuda.get_device_name() if kind == "cuda" else "Apple GPU" if kind == "mps" else "CPU"
    return f"{name}, {str(fast_dtype()).removeprefix('torch.')}"
