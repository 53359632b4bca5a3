"""The figures of one method on one split. Only here do held-out labels and known flips meet its output."""

from typing import Any

import numpy as np
from sklearn.metrics import average_precision_score

from sepl_core.method import metrics
from sepl_core.method.common.outcome import Outcome
from sepl_core.method.model import Model
from sepl_core.training.dataset import Dataset
from sepl_core.training.trainer import Prepared

Figures = dict[str, Any]
"""Shares from 0 to 1 by name. `confusion` and `gaps` are counts that add up over domains."""


class Scorer:
    def __init__(self, data: Dataset, prepared: Prepared) -> None:
        self.data = data
        self.prepared = prepared
        self.truth = data.truth[prepared.split.test]
        self.wrong = (data.given != data.truth)[prepared.split.train]

    def answers(self, named: np.ndarray) -> Figures:
        """`named` is in the model's own classes."""
        if not len(self.truth):
            return {}
        named = self.prepared.present[named]
        return {
            "accuracy": float((named == self.truth).mean()),
            "confusion": metrics.confusion(self.truth, named, len(self.data.classes)).tolist(),
        }

    def probabilities(self, probabilities: np.ndarray, named: np.ndarray | None = None) -> Figures:
        if not len(self.truth):
            return {}
        top = probabilities.argmax(axis=1)
        right = self.prepared.present[top] == self.truth
        confidence = probabilities.max(axis=1)
        figures = self.answers(top if named is None else named) | {
            "calibration error": metrics.reliability(confidence, right)["error"]
        }
        return figures if named is None else figures | {"accuracy of the likeliest class": float(right.mean())}

    def ranking(self, suspicion: np.ndarray) -> Figures:
        if not self.wrong.any():
            return {}
        return {
            "AP for wrong labels": float(average_precision_score(self.wrong, suspicion)),
            "AUROC for wrong labels": metrics.auroc(self.wrong, suspicion),
        }

    def model(self, model: Model, fit: Outcome) -> tuple[Figures, np.ndarray | None]:
        """All that a trained model is scored on, and its members' votes on the held-out images."""
        p_wrong = metrics.p_wrong(fit.posterior.numpy(), self.prepared.sample.labels)
        figures = self.ranking(p_wrong) | {
            "wrong labels, estimated": float(p_wrong.mean()),
            "wrong labels, true": float(self.wrong.mean()),
            "labels with p_wrong over 0.5": float((p_wrong > 0.5).mean()),
            "calibration error of p_wrong": metrics.reliability(p_wrong, self.wrong)["error"],
        }
        if not len(self.truth):
            return figures, None
        output = model(self.prepared.features.array, self.prepared.split.test)
        verdict = model.rule(output.probabilities)
        covered = (verdict.plausible & (self.prepared.present == self.truth[:, None])).any(axis=1)
        figures |= self.probabilities(output.probabilities, verdict.named) | {
            "coverage, mean of classes": float(
                np.mean([covered[self.truth == label].mean() for label in np.unique(self.truth)])
            ),
            "called unfamiliar": float(1 - output.familiar.mean()),
        }
        serious = np.isin(self.truth, self.prepared.present[model.rule.serious])
        if serious.any() and not serious.all():
            figures |= {
                "attention, sensitivity": float(verdict.attention[serious].mean()),
                "attention, specificity": float(1 - verdict.attention[~serious].mean()),
            }
        return figures, output.votes
