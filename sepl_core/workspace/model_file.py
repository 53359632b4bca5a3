"""A model as one file: a zip of JSON and safetensors. Reading one builds only the types listed here."""

import dataclasses
import io
import json
import zipfile
from typing import Any

import numpy as np
import safetensors.torch
import torch

from sepl_core.errors import SeplError
from sepl_core.features.pooling import Layer
from sepl_core.method.common.dawid_skene import DawidSkene
from sepl_core.method.common.familiarity import Familiarity, Gaussian
from sepl_core.method.common.rule import Rule
from sepl_core.method.common.stack import Stack
from sepl_core.method.model import Backbone, Model
from sepl_core.method.paper.steps import LinearPanel
from sepl_core.method.similarity import Embedder
from sepl_core.method.standard.kernel_panel import KernelPanel, Member
from sepl_core.method.standard.landmarks import Landmarks
from sepl_core.method.standard.projection import Projection
from sepl_core.workspace import files

MOST_BYTES = 2_000_000_000
# These names and their fields are the stored format.
TYPES: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        Model,
        Backbone,
        Layer,
        KernelPanel,
        Member,
        Landmarks,
        Projection,
        Stack,
        LinearPanel,
        DawidSkene,
        Rule,
        Familiarity,
        Gaussian,
        Embedder,
    )
}


def dumps(model: Model | Embedder) -> bytes:
    tensors: dict[str, torch.Tensor] = {}

    def pack(value: Any) -> Any:
        if isinstance(value, torch.Tensor | np.ndarray):
            tensors[name := str(len(tensors))] = (
                torch.as_tensor(value).detach().cpu().clone(memory_format=torch.contiguous_format)
            )
            return {"type": "tensor" if isinstance(value, torch.Tensor) else "array", "value": name}
        if isinstance(value, dict):
            return {"type": "dict", "value": {key: pack(item) for key, item in value.items()}}
        if type(value) in TYPES.values():
            names = value._fields if isinstance(value, tuple) else [field.name for field in dataclasses.fields(value)]  # type: ignore[attr-defined]
            return {"type": type(value).__name__, "value": {name: pack(getattr(value, name)) for name in names}}
        return [pack(item) for item in value] if isinstance(value, list | tuple) else value

    tree = pack(model)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("model.json", json.dumps({"format": files.FORMAT, "model": tree}))
        archive.writestr("tensors.safetensors", safetensors.torch.save(tensors))
    return buffer.getvalue()


def loads(data: bytes) -> Any:
    def unpack(value: Any) -> Any:
        if not isinstance(value, dict):
            return [unpack(item) for item in value] if isinstance(value, list) else value
        kind = value["type"]
        content = value["value"]
        if kind in ("tensor", "array"):
            return tensors[content] if kind == "tensor" else tensors[content].numpy()
        return (dict if kind == "dict" else TYPES[kind])(**{name: unpack(item) for name, item in content.items()})

    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MOST_BYTES:
                raise SeplError(f"This file unpacks to more than {MOST_BYTES // 10**9} GB, the limit for a model.")
            record = json.loads(archive.read("model.json"))
            files.check_format(record["format"], "This model")
            tensors = safetensors.torch.load(archive.read("tensors.safetensors"))
        model = unpack(record["model"])
        blank = np.zeros((1, min(sum(layer.width for layer in model.layers), 10**6)), np.float16)
        output = model(blank)  # parts that do not fit together fail here, not in front of a patient
        if (
            isinstance(model, Model)
            and not np.isfinite(model.rule(output.probabilities).concern + output.probabilities).all()
        ):
            raise ValueError("not finite")
    except SeplError:
        raise
    except Exception as error:
        raise SeplError("This is not a SEPL model file, or it is damaged.") from error
    return model
