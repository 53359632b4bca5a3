"""The migration from format 1. It works on plain JSON and arrays as they are read, and rewrites no file.

The review log and job files are the same in formats 1 and 2.
"""

from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from sepl_core.data import confirmation, splits
from sepl_core.scoring.rates import FEW, wilson
from sepl_core.workspace.records import Record

type Json = dict[str, Any]

FINDING_KINDS = ("exact duplicate", "near duplicate", "possibly one case", "conflicting labels", "blank", "off-topic")
MODEL_PARTS = {
    "Model": "model",
    "Backbone": "backbone",
    "Layer": "layer",
    "KernelPanel": "kernel panel",
    "Member": "member",
    "Landmarks": "landmarks",
    "Projection": "projection",
    "Stack": "stack",
    "LinearPanel": "linear panel",
    "DawidSkene": "matrices",
    "Rule": "rule",
    "Familiarity": "familiarity",
    "Gaussian": "gaussian",
    "Embedder": "embedder",
}


def upgrade_info(info: Json, table: pd.DataFrame) -> None:
    """A study gains the column that says how its labels were confirmed."""
    if column := confirmation.usual_column(table):
        info["roles"]["confirmed"] = column
        info["trusted"] = confirmation.proven_values(table[column])


def upgrade_record(record: Json) -> None:
    serious = np.isin(record["classes"], record["serious"])
    by_domain = [r["calibration"]["error"] for r in record["results"] if r["kind"] == "held_out" and r["images"] >= FEW]
    for result in record["results"]:
        if result["kind"] == "pooled" and by_domain:
            result["calibration"]["error"] = sum(by_domain) / len(by_domain)
        _upgrade_result(result, serious)
    record["diagnostics"] |= record["diagnostics"].pop("layers", {})
    record["outdated"] = True


def upgrade_scores(arrays: dict[str, np.ndarray], text: Json, record: Record) -> None:
    """Only the named class and the attention flag of the scored answers were kept."""
    text["group_names"] = splits.at_first_image(np.array(text["image_ids"], object), arrays["groups"]).tolist()
    text["findings"] = [
        {"kind": FINDING_KINDS[int(kind)], "row": int(row), "other": int(other), "score": score}
        for kind, row, other, score in arrays["findings"].tolist()
    ]
    rows = np.flatnonzero(arrays["tested"])
    classes = len(record.classes)
    arrays |= {
        "original": arrays["truth"],
        "revised": arrays["truth"],
        "reviewed": arrays["confirmed"],
        "trusted": np.zeros_like(arrays["trained"]),
        "from_image": arrays["probabilities"],
        "layer_votes": arrays["votes"][:, [len(member.layers) == 1 for member in record.members]],
        "answers.rows": rows,
        "answers.held_out": np.full(len(rows), any(result.kind == "held_out" for result in record.results)),
        "answers.probabilities": np.full((len(rows), classes), np.nan),
        "answers.named": arrays["test_named"][rows],
        "answers.plausible": np.zeros((len(rows), classes), bool),
        "answers.attention": arrays["test_attention"][rows],
        "answers.familiar": arrays["familiar"][rows],
        "answers.votes": np.full((len(rows), len(record.members)), -1),
        "answers.head": np.full(len(rows), -1),
    }


def upgrade_part(name: str, fields: Json) -> str:
    """Bring one part of a model file up to date, once its own parts are built. Returns its kind."""
    if name == "Model":
        upgrade_record(fields["card"])
    elif name == "Projection":
        fields["equal_lengths"] = False
    elif name == "KernelPanel":
        # exp(-|x - l|² / 2) = exp(x·l - 1) exp(-|x|² / 2) exp(1 - |l|² / 2), and the last factor joins the weights.
        fields |= {"falloff": 0.5, "holds_images": True}
        for member in fields["members"]:
            landmarks = fields["landmarks"].take(member.layers, len(member.weights))
            member.weights = member.weights * (1 - landmarks.square().sum(1, keepdim=True) / 2).exp()
    return MODEL_PARTS[name]


def _upgrade_result(result: Json, serious: np.ndarray) -> None:
    """Counts are recovered from the confusion matrix. Intervals that were not stored treat images as independent."""
    images = result["images"]
    matrix = np.array(result["confusion"])
    have = matrix.sum(axis=1)
    false_calls = matrix.sum(axis=0) - matrix.diagonal()
    curve = result["calibration"]
    curve["by_chance"] = None
    curve["excess"] = float(np.average(np.subtract(curve["confidence"], curve["right"]), weights=curve["images"]))
    result["classes"] = [
        {
            "sensitivity": asdict(wilson(int(matrix[c, c]), int(have[c]))),
            "specificity": asdict(wilson(int(images - have[c] - false_calls[c]), int(images - have[c]))),
            "coverage": _rate(result["coverage"][c], have[c]),
            "auroc": _auroc(result["auroc"][c], min(have[c], images - have[c])),
        }
        for c in range(len(matrix))
    ]
    result["members"] = [
        {"plain": _rate(plain, images), "balanced": {"value": balanced, "low": 0.0, "high": 1.0}}
        for plain, balanced in result["members"]
    ]
    result["flagged"] = _rate(result["sensitivity"], have[serious].sum())
    result["cleared"] = _rate(result["specificity"], have[~serious].sum())
    result["unfamiliar"] = _rate(None if result["kind"] == "folds" else result["unfamiliar"], images)  # never measured
    result["alone"] = _accuracy(result["alone"], images) if "alone" in result else None
    result["accuracy"] = _accuracy(result, images)


def _rate(share: float | None, total: int) -> Json:
    return asdict(wilson(0, 0) if share is None else wilson(round(share * total), int(total)))


def _accuracy(figures: Json, images: int) -> Json:
    share, low, high = figures["accuracy"]
    plain = {"hits": round(share * images), "total": images, "low": low, "high": high}
    return {"plain": plain, "balanced": dict(zip(("value", "low", "high"), figures["balanced"], strict=True))}


def _auroc(value: float | None, cases: int) -> Json | None:
    if value is None:
        return None
    limits = _rate(value, cases)
    return {"value": value, "low": min(limits["low"], value), "high": max(limits["high"], value)}
