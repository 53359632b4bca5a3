"""A model's answers for a study's images, and the figures made from them."""

from typing import Any

import numpy as np

from sepl_core.method import metrics
from sepl_core.method.common import entropy
from sepl_core.method.common.outcome import Outcome
from sepl_core.method.model import Model, Output
from sepl_core.training.dataset import Dataset
from sepl_core.training.trainer import Prepared
from sepl_core.workspace.runs import Scores


class Answers:
    """One row for each image of the study, in the study's classes."""

    def __init__(self, data: Dataset) -> None:
        count = len(data.given)
        classes = len(data.classes)
        self.data = data
        self.probabilities = np.zeros((count, classes), np.float32)
        self.plausible = np.zeros((count, classes), bool)
        self.named = np.full(count, -1)
        self.head = np.full(count, -1)
        self.votes = np.empty((count, 0), np.int16)
        self.attention, self.familiar, self.scored = np.zeros((3, count), bool)

    def put(self, rows: np.ndarray, prepared: Prepared, model: Model, output: Output | None = None) -> None:
        if not len(rows):
            return
        output = output or model(prepared.features.array, rows)
        present = prepared.present
        verdict = model.rule(output.probabilities)
        cells = np.ix_(rows, present)
        self.probabilities[cells] = output.probabilities
        self.plausible[cells] = verdict.plausible
        self.named[rows] = present[verdict.named]
        self.attention[rows] = verdict.attention
        self.familiar[rows] = output.familiar
        self.scored[rows] = self.data.truth[rows] >= 0
        if not self.votes.size:
            self.votes = np.full((len(self.named), output.votes.shape[1]), -1, np.int16)
        self.votes[rows] = present[output.votes.argmax(axis=2)]
        if (head := prepared.head_answers(rows)) is not None:
            self.head[rows] = head


def summarise(answers: Answers, rows: np.ndarray, kind: str, domain: str = "") -> dict[str, Any]:
    """`kind` is held_out (one domain), pooled (all of them) or folds (by group, within the training domains)."""
    data = answers.data
    rows = rows[answers.scored[rows]]
    truth = data.truth[rows]
    named = answers.named[rows]
    groups = data.groups[rows]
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
    votes = present[model(features, rows).votes.argmax(axis=2)]
    flipped = data.given[rows] != data.truth[rows]
    return {
        "source": (votes == data.truth[rows, None]).mean(axis=0).tolist(),
        "flipped": ((votes == data.given[rows, None])[flipped].sum(axis=0) / max(flipped.sum(), 1)).tolist(),
    }


def make_scores(
    prepared: Prepared,
    fit: Outcome,
    gamma: float,
    test: Answers,
    own: Answers,
    embedding: np.ndarray,
    found: np.ndarray,
) -> Scores:
    data = own.data
    rows = prepared.split.train
    trained, ambiguous = np.zeros((2, len(data.given)), bool)
    doubt = np.full(len(data.given), np.nan)
    posterior = own.probabilities.copy()
    trained[rows] = True
    doubt[rows] = fit.entropy
    ambiguous[rows] = entropy.highest(fit.entropy, gamma)
    posterior[np.ix_(rows, prepared.present)] = fit.posterior.numpy()
    return Scores(
        keys=data.study.images["key"].to_numpy(object),
        image_ids=data.study.images["image_id"].to_numpy(object),
        domains=data.domains,
        groups=data.groups,
        given=np.where(trained, data.given, data.truth),
        confirmed=data.confirmed,
        truth=data.truth,
        trained=trained,
        tested=test.scored,
        test_named=test.named,
        test_attention=test.attention,
        probabilities=own.probabilities,
        named=own.named,
        familiar=own.familiar,
        votes=own.votes,
        posterior=posterior,
        entropy=doubt,
        ambiguous=ambiguous,
        embedding=embedding.astype(np.float16),
        findings=found,
    )
