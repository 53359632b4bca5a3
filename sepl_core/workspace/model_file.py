"""A model as one file: a zip of JSON and safetensors. Reading one builds only the parts listed here."""

import io
import json
import zipfile
from functools import cache
from typing import Any

import numpy as np
import safetensors.torch
import torch

from sepl_core.errors import SeplError, is_out_of_memory
from sepl_core.features.pooling import Cut, Layer
from sepl_core.method.adaptation import AdaptedPanel
from sepl_core.method.common.dawid_skene import DawidSkene
from sepl_core.method.common.familiarity import Familiarity
from sepl_core.method.common.gaussian import Gaussian
from sepl_core.method.common.rule import Rule
from sepl_core.method.common.skin import Gate, SkinProbe
from sepl_core.method.common.stack import Stack
from sepl_core.method.context import Effect
from sepl_core.method.model import Backbone, Model
from sepl_core.method.paper.linear_panel import LinearPanel
from sepl_core.method.reordering import ReorderedPanel
from sepl_core.method.similarity import Embedder
from sepl_core.method.standard.kernel_panel import KernelPanel, Member
from sepl_core.method.standard.landmarks import Landmarks
from sepl_core.method.standard.paired import Blend, PairedPanel, Probe
from sepl_core.method.standard.projection import Projection
from sepl_core.workspace import files, format_1

MOST_BYTES = 2_000_000_000
MOST_FEATURES = 1_000_000
SKIN_PROBES = "skin-probes.sepl"
DAMAGED = "This is not a SEPL model file, or it is damaged."

# The stored format: each part's name in the file, what is built from it, and its fields.
PARTS: dict[str, tuple[Any, str]] = {
    "model": (Model, "backbones layers classes panel rule familiarity card context isic_numbers"),
    "backbone": (Backbone, "name hub_digest classes state cut public side"),
    "cut": (Cut, "blocks turns"),
    "layer": (Layer, "name width plain depth is_head"),
    "kernel panel": (KernelPanel, "projections landmarks members stack falloff holds_images"),
    "paired panel": (PairedPanel, "frozen probe blend"),
    "adapted panel": (AdaptedPanel, "base widths sharpness weights offsets"),
    "reordered panel": (ReorderedPanel, "base order"),
    "probe": (Probe, "weights bias"),
    "blend": (Blend, "shares bias"),
    "member": (Member, "name layers weights bias own_stack"),
    "landmarks": (Landmarks, "codes steps"),
    "projection": (Projection, "mean scale basis step equal_lengths"),
    "stack": (Stack, "weights mixing bias"),
    "linear panel": (LinearPanel, "names layers weights biases aggregator matrices temperature skipped sharpness"),
    "matrices": (DawidSkene, "matrices prior"),
    "rule": (Rule, "boost floors serious alert"),
    "familiarity": (Familiarity, "gaussians centre spread limit deep reach gate"),
    "gate": (Gate, "layers widths weights bias"),
    "skin probe": (SkinProbe, "mean scale against_close_ups"),
    "effect": (Effect, "name levels logits"),
    "gaussian": (Gaussian, "layer mean scale whitener step"),
    "embedder": (Embedder, "layers projections basis"),
}
KINDS = {built: kind for kind, (built, _) in PARTS.items()}


def dumps(model: Model | Embedder | dict[str, SkinProbe]) -> bytes:
    tensors: dict[str, torch.Tensor] = {}

    def pack(value: Any) -> Any:
        if isinstance(value, torch.Tensor | np.ndarray):
            name = str(len(tensors))
            tensors[name] = torch.as_tensor(value).detach().cpu().clone(memory_format=torch.contiguous_format)
            return {"type": "tensor" if isinstance(value, torch.Tensor) else "array", "value": name}
        if isinstance(value, dict):
            return {"type": "dict", "value": {key: pack(item) for key, item in value.items()}}
        if kind := KINDS.get(type(value)):
            return {"type": kind, "value": {name: pack(getattr(value, name)) for name in PARTS[kind][1].split()}}
        return [pack(item) for item in value] if isinstance(value, list | tuple) else value

    tree = pack(model)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("model.json", json.dumps({"format": files.FORMAT, "model": tree}))
        archive.writestr("tensors.safetensors", safetensors.torch.save(tensors))
    return buffer.getvalue()


def loads(data: bytes) -> Any:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MOST_BYTES:
                raise SeplError(f"This file unpacks to more than {MOST_BYTES // 10**9} GB, the limit for a model.")
            stored = json.loads(archive.read("model.json"))
            files.check_format(stored["format"], "This model")
            tensors = safetensors.torch.load(archive.read("tensors.safetensors"))
        model = _unpack(stored["model"], tensors, stored["format"])
        if not isinstance(model, dict):
            _try_out(model)
    except SeplError:
        raise
    except Exception as error:
        if is_out_of_memory(error):
            raise
        raise SeplError(DAMAGED) from error
    return model


@cache
def skin_probes() -> dict[str, SkinProbe]:
    """By the name of the network that each reads."""
    return loads(files.packaged("assets", SKIN_PROBES).read_bytes())


def _unpack(value: Any, tensors: dict[str, torch.Tensor], version: int) -> Any:
    if not isinstance(value, dict):
        return [_unpack(item, tensors, version) for item in value] if isinstance(value, list) else value
    kind = value["type"]
    if kind == "tensor":
        return tensors[value["value"]]
    if kind == "array":
        return tensors[value["value"]].numpy()
    fields = {name: _unpack(item, tensors, version) for name, item in value["value"].items()}
    if kind == "dict":
        return fields
    if version == 1:
        kind = format_1.upgrade_part(kind, fields)
    return PARTS[kind][0](**fields)


def _try_out(model: Model | Embedder) -> None:
    """Parts that do not fit together fail here, not in front of a patient."""
    blank = np.zeros((1, min(sum(layer.width for layer in model.layers), MOST_FEATURES)), np.float16)
    if isinstance(model, Embedder):
        model(blank)
        return
    probabilities = model(blank).probabilities
    if not np.isfinite(model.rule(probabilities).concern + probabilities).all():
        raise ValueError("not finite")
