"""The figures of one method on one split. Only here do held-out labels and known flips meet its output."""

import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score

from sepl_core.scoring import results, suspicion
from sepl_core.scoring.answers import Answers
from sepl_core.scoring.calibration import calibration
from sepl_core.training import answering
from sepl_core.training.dataset import Dataset
from sepl_core.training.trainer import Prepared, Trained

type Figures = dict[str, float | list[list[int]]]
"""Shares from 0 to 1 by name, and `confusion`, whose counts add up over domains."""
SURE = 0.9
"""A p_wrong above this is an accusation."""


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
        accuracy = results.accuracy(self.truth, named, self.data.groups[self.prepared.split.test])
        confusion = results.confusion(self.truth, named, len(self.data.classes))
        return {"accuracy": accuracy.plain.value, "confusion": confusion.tolist()}

    def probabilities(self, probabilities: np.ndarray) -> Figures:
        if not len(self.truth):
            return {}
        likeliest = probabilities.argmax(axis=1)
        right = self.prepared.present[likeliest] == self.truth
        return self.answers(likeliest) | {"calibration error": calibration(probabilities.max(axis=1), right).error}

    def ranking(self, scores: np.ndarray) -> Figures:
        if not self.wrong.any():
            return {}
        return {
            "AP for wrong labels": float(average_precision_score(self.wrong, scores)),
            "AUROC for wrong labels": float(roc_auc_score(self.wrong, scores)),
        }

    def model(self, trained: Trained) -> Figures:
        tested = self._test_figures(answering.for_held_out(trained, self.data)) if len(self.truth) else {}
        return self._label_figures(trained) | tested

    def with_patients(self, trained: Trained) -> Figures:
        answers = answering.for_held_out(trained, self.data)
        return self._test_figures(answering.with_patients(trained, self.data, answers))

    def _label_figures(self, trained: Trained) -> Figures:
        check = trained.outcome.check
        p_wrong = suspicion.p_wrong(check.suspicion.numpy(), trained.prepared.sample.labels)
        return self.ranking(p_wrong) | {
            "wrong labels, estimated": float(p_wrong.mean()),
            "wrong labels, true": float(self.wrong.mean()),
            "interval holds the truth": float(check.interval[0] <= self.wrong.mean() <= check.interval[1]),
            "width of the interval": check.interval[1] - check.interval[0],
            "labels with p_wrong over 0.5": float((p_wrong > suspicion.LIKELY).mean()),
            "right labels with p_wrong over 0.9": float(((p_wrong > SURE) & ~self.wrong).mean()),
            "calibration error of p_wrong": calibration(p_wrong, self.wrong).error,
        }

    def _test_figures(self, answers: Answers) -> Figures:
        """By the scorer of the Results screen. The test images count as one domain."""
        key = self.data.key(self.data.truth)._replace(domains=np.full(len(self.data.truth), ""))
        result = results.score(answers, key, results.HELD_OUT)
        figures: Figures = {
            "accuracy": result.accuracy.plain.value,
            "confusion": result.confusion,
            "balanced accuracy": result.accuracy.balanced.value,
            "calibration error": result.calibration.error,
            "confidence less accuracy": result.calibration.excess,
            "accuracy of the likeliest class": float((answers.probabilities.argmax(axis=1) == self.truth).mean()),
            "coverage, mean of classes": result.coverage.value,
            "called unfamiliar": result.unfamiliar.value,
        }
        if result.flagged.total and result.cleared.total:
            figures |= {"attention, sensitivity": result.flagged.value, "attention, specificity": result.cleared.value}
        return figures
