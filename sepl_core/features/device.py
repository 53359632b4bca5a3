"""Which processor does the work, and at what precision."""

import logging
import os
import shlex
import subprocess
import sys
from functools import cache
from importlib.metadata import version
from typing import NamedTuple

import torch

from sepl_core.errors import SeplError

CPU = torch.device("cpu")
VARIABLE = "SEPL_DEVICE"
KINDS = ("cpu", "cuda", "mps")
CUDA_BUILD = "cu132"
"""Published for every torch from 2.12, and runs on cards from the GTX 16 series on."""
DRIVER_SECONDS = 10
"""How long a broken driver may take to name its card."""


class Choice(NamedTuple):
    device: torch.device
    unused: str = ""
    """Why this computer's graphics card is not used, if it has one that is not."""
    remedy: str = ""
    """A command that mends that."""


def choice() -> Choice:
    return _choose(os.environ.get(VARIABLE, "").strip().lower())


def best_device() -> torch.device:
    return choice().device


def for_probes() -> torch.device:
    """MPS has no float64, and in torch 2.11 no `cholesky_solve`, so a Mac fits its probes on the CPU."""
    return CPU if best_device().type == "mps" else best_device()


def fast_dtype() -> torch.dtype:
    """16 bits only where the hardware has them; emulating them is slower than float32."""
    kind = best_device().type
    if kind == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    if kind == "mps":
        return torch.float16
    held_to_avx2 = torch.backends.cpu.get_cpu_capability() != "AVX512"
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() and not held_to_avx2 else torch.float32


def autocast() -> torch.autocast:
    reduced = fast_dtype() != torch.float32
    return torch.autocast(best_device().type, fast_dtype() if reduced else None, enabled=reduced)


def describe() -> str:
    kind = best_device().type
    name = torch.cuda.get_device_name() if kind == "cuda" else "Apple GPU" if kind == "mps" else "CPU"
    return f"{name}, {str(fast_dtype()).removeprefix('torch.')}"


@cache
def _choose(asked: str) -> Choice:
    if not asked:
        found = _fastest()
        if found.unused:  # once a process, on standard error
            logging.getLogger(__name__).warning(f"{found.unused} {found.remedy}".strip())
        return found
    if asked not in KINDS:
        raise SeplError(f'{VARIABLE} is one of {", ".join(KINDS)}, not "{asked}". Unset it to let SEPL choose.')
    if fault := _fault(asked):
        raise SeplError(f"{VARIABLE} asks for {asked}, which does not work here ({fault}). Unset it to use the CPU.")
    return Choice(torch.device(asked))


def _fastest() -> Choice:
    kind = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else ""
    if not kind:
        return _without_gpu()
    if fault := _fault(kind):
        return Choice(
            CPU,
            "The graphics card failed a test, so SEPL uses the CPU, which is slower. The card may be too old for this "
            f"version of PyTorch, or in use by another program ({fault}).",
        )
    return Choice(torch.device(kind))


def _without_gpu() -> Choice:
    hidden_on_purpose = "CUDA_VISIBLE_DEVICES" in os.environ
    if hidden_on_purpose or not (card := _nvidia_card()):
        return Choice(CPU)
    unused = f"This computer's {card} is not used, so SEPL is slower than it could be."
    if torch.version.cuda:
        return Choice(CPU, f"{unused} PyTorch cannot reach it; a newer NVIDIA driver usually mends that.")
    advice = "PyTorch was installed for the CPU only. Close SEPL, run this command, and start it again:"
    return Choice(CPU, f"{unused} {advice}", _install_command())


def _fault(kind: str) -> str:
    """What goes wrong with one small kernel. torch calls a card available even if it holds no code for it."""
    try:
        (torch.ones(1, device=kind) + 1).item()
    except Exception as error:  # its class differs between builds
        return (str(error).strip() or type(error).__name__).splitlines()[0].split(". ")[0]
    return ""


def _nvidia_card() -> str:
    """The first card's name, from the tool that comes with NVIDIA's driver."""
    command = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
    try:
        names = subprocess.run(command, capture_output=True, check=True, timeout=DRIVER_SECONDS).stdout
    except OSError, subprocess.SubprocessError:
        return ""
    return names.decode(errors="replace").partition("\n")[0].strip()


def _install_command() -> str:
    """Names the build, since pip takes the CPU's torch of the same version to be enough."""
    wheels = [f"{name}=={version(name).partition('+')[0]}+{CUDA_BUILD}" for name in ("torch", "torchvision")]
    index = f"https://download.pytorch.org/whl/{CUDA_BUILD}"
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return join([sys.executable, "-m", "pip", "install", *wheels, "--index-url", index])
