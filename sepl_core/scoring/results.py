"""The figures of a test."""

from dataclasses import dataclass, replace

import numpy as np

from sepl_core.data.splits import in_order
from sepl_core.scoring.answers import Answers, Key
from sepl_core.scoring.calibration import Calibration, calibration
from sepl_core.scoring.grades import GradeResult, score_grades
from sepl_core.scoring.rates import Estimate, Rate, auroc, mean_of, paired_difference, rate

HELD_OUT = "held_out"
"""One domain that the model never saw."""
POOLED = "pooled"
"""All such domains together."""
FOLDS = "folds"
"""The training domains, each image answered without its group."""
SUBGROUP = "subgroup"
"""Those of a test's images that share a clinic, a skin tone or any other value."""


@dataclass(frozen=True)
class Accuracy:
    plain: Rate
    balanced: Estimate
    """The mean sensitivity of the classes that occur."""


@dataclass(frozen=True)
class ClassResult:
    sensitivity: Rate
    specificity: Rate
    coverage: Rate
    """How often the class was among the plausible ones when it was the true one."""
    auroc: Estimate | None


@dataclass(frozen=True)
class Result:
    kind: str
    domain: str
    accuracy: Accuracy
    """Of the named class."""
    confusion: list[list[int]]
    """Rows are the labels."""
    classes: list[ClassResult]
    members: list[Accuracy]
    calibration: Calibration
    set_size: float
    flagged: Rate
    """Of the serious cases."""
    cleared: Rate
    """Of the others."""
    unfamiliar: Rate
    over_commonest: Estimate | None = None
    """Accuracy less that of always naming the commonest label."""
    alone: Accuracy | None = None
    """Of a trained network's own head."""
    new_domain: bool = True
    """For a held-out test, whether the model is known never to have seen the domain, and not only the images."""
    domain_word: str = "domain"
    """What the study calls one."""
    grades: GradeResult | None = None

    @property
    def images(self) -> int:
        return self.accuracy.plain.total

    @property
    def can_judge(self) -> bool:
        """On one class, a model that always names it is perfect."""
        return not self.accuracy.plain.too_few and sum(any(row) for row in self.confusion) > 1

    @property
    def coverage(self) -> Estimate:
        """With each class counting equally."""
        return mean_of([one.coverage for one in self.classes])


def score_tests(answers: Answers, key: Key, domains: list[str], domain_word: str = "domain") -> list[Result]:
    """All held-out domains, each of `domains` that was held out, and the folds: whichever there are."""
    answers = answers.take(key.labels[answers.rows] >= 0)
    results = []
    for domain in domains:
        if (among := answers.held_out & (key.domains[answers.rows] == domain)).any():
            results.append(score(answers.take(among), key, HELD_OUT, domain))
    if len(results) > 1:
        results.insert(0, score(answers.take(answers.held_out), key, POOLED))
    if not answers.held_out.all():
        results.append(score(answers.take(~answers.held_out), key, FOLDS))
    return [replace(result, domain_word=domain_word) for result in results]


def score_subgroups(answers: Answers, key: Key, values: np.ndarray) -> list[Result]:
    """One for each of the images' `values`, with "" for those that have none."""
    answers = answers.take(key.labels[answers.rows] >= 0)
    own = values[answers.rows]
    names = in_order(own.tolist())
    if (own == "").any():
        names.append("")
    return [score(answers.take(own == name), key, SUBGROUP, name) for name in names]


def score(answers: Answers, key: Key, kind: str, domain: str = "") -> Result:
    labels = key.labels[answers.rows]
    groups = key.groups[answers.rows]
    serious = key.serious[labels]
    likeliest = answers.probabilities.argmax(axis=1)
    commonest = np.bincount(labels).argmax()
    grades = None
    if key.ranks is not None:
        grades = score_grades(labels, answers.named, answers.probabilities, groups, key.ranks)
    return Result(
        kind=kind,
        domain=domain,
        accuracy=accuracy(labels, answers.named, groups),
        confusion=confusion(labels, answers.named, len(key.serious)).tolist(),
        classes=[_class_result(answers, labels, groups, index) for index in range(len(key.serious))],
        members=[accuracy(labels, votes, groups) for votes in answers.votes.T],
        calibration=calibration(answers.probabilities.max(axis=1), likeliest == labels, key.domains[answers.rows]),
        set_size=float(answers.plausible.sum(axis=1).mean()),
        flagged=rate(answers.attention[serious], groups[serious]),
        cleared=rate(~answers.attention[~serious], groups[~serious]),
        unfamiliar=rate(~answers.familiar, groups),
        over_commonest=paired_difference(answers.named == labels, labels == commonest, groups, np.zeros(len(labels))),
        alone=accuracy(labels, answers.head, groups) if (answers.head >= 0).all() else None,
        grades=grades,
    )


def accuracy(labels: np.ndarray, named: np.ndarray, groups: np.ndarray) -> Accuracy:
    right = labels == named
    by_class = [rate(right[labels == label], groups[labels == label]) for label in np.unique(labels)]
    return Accuracy(rate(right, groups), mean_of(by_class))


def confusion(labels: np.ndarray, named: np.ndarray, classes: int) -> np.ndarray:
    return np.bincount(labels * classes + named, minlength=classes**2).reshape(classes, classes)


def _class_result(answers: Answers, labels: np.ndarray, groups: np.ndarray, index: int) -> ClassResult:
    has = labels == index
    called = answers.named == index
    return ClassResult(
        sensitivity=rate(called[has], groups[has]),
        specificity=rate(~called[~has], groups[~has]),
        coverage=rate(answers.plausible[has, index], groups[has]),
        auroc=auroc(has, answers.probabilities[:, index], groups),
    )
