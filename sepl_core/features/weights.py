"""Pretrained weights from the hub, and users' own checkpoints. Neither can run code."""

import hashlib
import re
from functools import cache
from pathlib import Path
from typing import Any

import huggingface_hub
import torch
from safetensors.torch import load_file
from tqdm import tqdm

from sepl_core.data.download import CHUNK_BYTES
from sepl_core.errors import SeplError, is_out_of_memory
from sepl_core.progress import Progress, silent

type State = dict[str, torch.Tensor]
FILE = "model.safetensors"
LONGEST_WAIT = 24 * 3600
"""Seconds. The hub's client overflows on the far longer timeouts by which some networks say "wait for ever"."""


def hub_file(name: str, progress: Progress = silent) -> Path:
    """The weights of a timm model. The network is touched only when they are not on this machine yet."""
    repository = f"timm/{full_name(name)}"
    if isinstance(cached := huggingface_hub.try_to_load_from_cache(repository, FILE), str):
        return Path(cached)
    stage = "Downloading the network (once)"

    class Bar(tqdm):
        def __init__(self, *_: Any, total: int | None = None, initial: int = 0, **__: Any) -> None:
            super().__init__(total=total, initial=initial, disable=True)

        def update(self, n: float | None = 1) -> None:
            self.n += n or 0
            progress(stage, int(self.n), int(self.total or 0))

    # Xet reports seldom, and from threads where Cancel goes unheard. Plain HTTP would report every 10 MB.
    # The environment variable would come too late in a program that has already imported the hub.
    huggingface_hub.constants.HF_HUB_DISABLE_XET = True
    huggingface_hub.constants.DOWNLOAD_CHUNK_SIZE = CHUNK_BYTES
    huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT = min(huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT, LONGEST_WAIT)
    progress(stage, 0, 0)
    try:
        return Path(huggingface_hub.hf_hub_download(repository, FILE, tqdm_class=Bar))
    except Exception as error:
        if getattr(error, "errno", None):  # the disk, not the network
            raise
        raise SeplError(
            f"The network {name} could not be downloaded from huggingface.co. "
            "Connect to the internet once and try again."
        ) from error


def full_name(name: str) -> str:
    """With its weights' tag. Prefixes such as hf-hub: would let a name point anywhere, so they are refused."""
    if re.fullmatch(r"\w+\.[\w-]+", name, re.ASCII):
        return name
    import timm

    if re.fullmatch(r"\w+", name, re.ASCII) and timm.is_model(name) and timm.is_model_pretrained(name):
        config = timm.get_pretrained_cfg(name)
        return f"{name}.{config.tag if config else ''}"
    raise SeplError(f'"{name}" is not the name of a pretrained timm model, such as resnet50.a1_in1k.')


@cache
def file_digest(path: Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def state_digest(state: State) -> str:
    digest = hashlib.sha256()
    for key in sorted(state):
        digest.update(f"{key}{tuple(state[key].shape)}{state[key].dtype}".encode())
        digest.update(state[key].detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()


def read_checkpoint(path: Path) -> State:
    if not path.is_file():
        raise SeplError(f"There is no checkpoint at {path}.")
    try:
        state: Any = (
            load_file(path) if path.suffix.lower() == ".safetensors" else torch.load(path, "cpu", weights_only=True)
        )
        state = next((state[key] for key in ("state_dict", "model_state_dict", "model") if key in state), state)
        return {re.sub(r"^((module|_orig_mod)\.)+", "", key): value.detach().clone() for key, value in state.items()}
    except Exception as error:
        if is_out_of_memory(error):
            raise
        raise SeplError(f"{path.name} is not a safetensors file or a weights-only state dict.") from error
