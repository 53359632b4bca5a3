"""A model's answers for a study's images, and the figures made from them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sepl_core.method import metrics
from sepl_core.method.model import Model, Output
from sepl_core.training.dataset import Dataset


@dataclass
class Answers:
    """One row for each image of the study, in the study's classes."""

    probabilities: np.ndarray
    named: np.ndarray
    plausible: np.ndarray
    attention: np.ndarray
    familiar: np.ndarray
    votes: np.ndarray
    head: np.ndarray

    @classmethod
    def blank(cls, data: Dataset, members: int) -> "Answers":
        count, classes = len(data.given), len(data.classes)
        return cls(
            np.zeros((count, classes), np.float32),
            np.full(count, -1),
            np.zeros((count, classes), bool),
            np.zeros(count, bool),
            np.ones(count, bool),
            np.full((count, members), -1, np.int16),
            np.full(count, -1),
        )

    def put(self, rows: np.ndarray, model: Model, output: Output, present: np.ndarray, head: np.ndarray | None) -> None:
        verdict = model.rule(output.probabilities)
        self.probabilities[np.ix_(rows, present)], self.plausible[np.ix_(rows, present)] = (
            output.probabilities,
            verdict.plausible,
        )
        self.named[rows], self.attention[rows], self.familiar[rows] = (
            present[verdict.named],
            verdict.attention,
            output.familiar,
        )
        self.votes[rows, : output.votes.shape[1]] = present[output.votes.argmax(axis=2)]
        self.head[rows] = -1 if head is None else head


def summarise(answers: Answers, data: Dataset, rows: np.ndarray, kind: str, domain: str = "") -> dict[str, Any]:
    """`kind` is held_out (one domain), pooled (all of them) or folds (by group, within the training domains)."""
    rows = rows[data.truth[rows] >= 0]
    truth, named, groups = data.truth[rows], answers.named[rows], data.groups[rows]
    serious = np.isin(np.array(data.classes)[truth], data.study.info.serious)
    result = {
        "kind": kind,
        "domain": domain,
        "images": len(rows),
        **metrics.with_intervals(truth, named, groups),
        "confusion": metrics.confusion(truth, named, len(data.classes)).tolist(),
        "members": [
            [float((votes == truth).mean()), metrics.balanced_accuracy(truth, votes)] for votes in answers.votes[rows].T
        ],
        "calibration": metrics.calibration(answers.probabilities[rows], truth),
        "auroc": [metrics.auroc(truth == c, p) for c, p in enumerate(answers.probabilities[rows].T)],
        "coverage": [metrics.share(answers.plausible[rows[truth == c], c]) for c in range(len(data.classes))],
        "set_size": float(answers.plausible[rows].sum(axis=1).mean()),
        "sensitivity": metrics.share(answers.attention[rows][serious]),
        "specificity": metrics.share(~answers.attention[rows][~serious]) if serious.any() else None,
        "unfamiliar": float(1 - answers.familiar[rows].mean()),
    }
    if (answers.head[rows] >= 0).all():
        result["alone"] = metrics.with_intervals(truth, answers.head[rows], groups)
    return result


def by_layer(
    model: Model, features: np.ndarray, data: Dataset, rows: np.ndarray, present: np.ndarray
) -> dict[str, list[float]]:
    """How each member does on the images it trained on, and how many flipped labels it has learnt by heart."""
    rows = rows[:: 1 + len(rows) // 3000]
    votes, flipped = present[model(features, rows).votes.argmax(axis=2)], data.given[rows] != data.truth[rows]
    return {
        "source": (votes == data.truth[rows, None]).mean(axis=0).tolist(),
        "flipped": ((votes == data.given[rows, None])[flipped].sum(axis=0) / max(flipped.sum(), 1)).tolist(),
    }
