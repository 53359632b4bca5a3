"""What a run records about itself: enough to judge it, and to repeat it."""

import hashlib
import platform
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

import numpy as np

from sepl_core.features import device
from sepl_core.method.common.outcome import Outcome
from sepl_core.method.model import Model
from sepl_core.settings import Settings
from sepl_core.training.dataset import Dataset
from sepl_core.training.results import by_layer
from sepl_core.training.trainer import Prepared
from sepl_core.version import __version__
from sepl_core.workspace import files
from sepl_core.workspace.runs import FEW, Record


def make_record(
    data: Dataset,
    settings: Settings,
    prepared: Prepared,
    model: Model,
    fit: Outcome,
    name: str,
    results: list[dict[str, Any]],
    notes: list[str],
    seconds: float,
) -> Record:
    info = data.study.info
    rows = prepared.split.train
    present = prepared.present
    counts = np.bincount(data.best_labels[rows], minlength=len(data.classes))
    if small := [
        data.study.class_name(label) for label, count in zip(data.classes, counts, strict=True) if count < FEW
    ]:
        notes.append(f"Too few training images (under {FEW}) to learn or judge: {', '.join(small)}.")
    if small := [result["domain"] for result in results if result["kind"] == "held_out" and result["images"] < FEW]:
        notes.append(f"Too few images (under {FEW}) to judge as a domain: {', '.join(small)}.")
    judged = prepared.sample.calibration()[0]
    right = fit.posterior[judged].gather(1, fit.votes[judged].argmax(2)).mean(0).tolist()
    members = [
        {
            "name": title,
            "layers": layers,
            "influence": float(pull),
            "reliability": share,
            "matrix": matrix.astype(float).round(3).tolist(),
        }
        for (title, layers), pull, share, matrix in zip(
            model.panel.voters, fit.influence, right, fit.matrices, strict=True
        )
    ]
    content = sorted(
        zip(
            data.study.images["key"].to_numpy(object)[rows],
            data.best_labels[rows].tolist(),
            data.domains[rows],
            strict=True,
        )
    )
    diagnostics = {
        "steps": prepared.history,
        "layers": by_layer(model, prepared.features.array, data, rows, present) if settings.flip else {},
    }
    return Record(
        name=name,
        created=files.now(),
        study_name=info.name,
        description=info.description,
        synthetic=info.synthetic,
        settings=asdict(settings),
        classes=data.classes,
        class_names=info.class_names,
        serious=info.serious,
        counts=counts.tolist(),
        known=model.classes,
        domains=sorted(set(data.domains[rows]) - {""}),
        members=members,
        results=results,
        fingerprint=hashlib.sha256(repr(content).encode()).hexdigest()[:16],
        versions={"sepl": __version__, "python": platform.python_version()}
        | {p: version(p) for p in ("torch", "timm", "numpy")},
        device=device.describe(),
        seconds=seconds,
        corrections=int((data.confirmed[rows] >= 0).sum()),
        notes=notes,
        diagnostics=diagnostics,
    )
