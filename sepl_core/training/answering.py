"""A trained model's answers for its own study's images."""

from dataclasses import replace

import numpy as np

from sepl_core.method.common.rule import Rule
from sepl_core.method.common.sample import folds_by_group
from sepl_core.method.model import Output
from sepl_core.scoring.answers import Answers, join
from sepl_core.seeds import rng_for
from sepl_core.training.dataset import Dataset
from sepl_core.training.trainer import Trained, Trainer, rule_from

FOLDS = 5


def for_new_images(trained: Trained, data: Dataset, rows: np.ndarray) -> Answers:
    """As Diagnose would answer. `rows` must not be empty."""
    output = trained.model(trained.prepared.features.array, rows)
    return _answers(trained, data, rows, output, trained.model.rule)


def for_held_out(trained: Trained, data: Dataset) -> Answers:
    answers = for_new_images(trained, data, trained.prepared.split.test)
    return replace(answers, held_out=np.ones(len(answers.rows), bool))


def for_training_images(trained: Trained, data: Dataset) -> Answers:
    """From probes that left each image's group out, under the kept calibration and rule. To show, not to score."""
    output = Output(trained.outcome.out_of_fold.by_group, trained.outcome.votes.numpy(), trained.familiar)
    return _answers(trained, data, trained.prepared.split.train, output, trained.model.rule)


def cross_validated(trained: Trained, data: Dataset, seed: int) -> list[Answers]:
    """For the training domains: no image's group had a part in the probes, calibration or rule that answer it."""
    sample = trained.prepared.sample
    if sample.reference and not sample.reference.unseen.any():
        return []
    usable = sample.calibration_rows
    folds = folds_by_group(sample.groups[usable], FOLDS, rng_for(seed, "cross-validation"))
    if folds.max() == 0:
        return []
    parts = []
    for fold in np.unique(folds):
        tested = usable[folds == fold]
        others = usable[folds != fold]
        answers = trained.outcome.recalibrated(others)
        rule = rule_from(sample, trained.outcome, answers, others, trained.aims)
        output = Output(answers.by_group[tested], trained.outcome.votes[tested].numpy(), trained.familiar[tested])
        parts.append(_answers(trained, data, sample.rows[tested], output, rule))
    return [join(parts)]


def for_excluded(trainer: Trainer, trained: Trained, rows: np.ndarray) -> Answers:
    """Images that review took out of training. Leaving them out of the test too would flatter the model.

    If the kept model learnt from other images of their groups, a model without those groups answers.
    """
    data = trainer.data
    if np.isin(data.groups[rows], data.groups[trained.prepared.split.train]).any():
        trained = trainer.fit(trainer.prepare(data.without_groups_of(rows, trained.prepared.split)))
    return for_new_images(trained, data, rows)


def _answers(trained: Trained, data: Dataset, rows: np.ndarray, output: Output, rule: Rule) -> Answers:
    """From the model's classes to the study's."""
    present = trained.prepared.present
    predictions = rule(output.probabilities)
    probabilities = np.zeros((len(rows), len(data.classes)), np.float32)
    probabilities[:, present] = output.probabilities
    plausible = np.zeros(probabilities.shape, bool)
    plausible[:, present] = predictions.plausible
    return Answers(
        rows=rows,
        held_out=np.zeros(len(rows), bool),
        probabilities=probabilities,
        named=present[predictions.named],
        plausible=plausible,
        attention=predictions.attention,
        familiar=output.familiar,
        votes=present[output.votes.argmax(axis=2)].astype(np.int16),
        head=trained.prepared.head_answers(rows),
    )
