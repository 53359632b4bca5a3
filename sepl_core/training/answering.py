"""A trained model's answers for its own study's images."""

from dataclasses import replace

import numpy as np

from sepl_core.method.common.rule import Rule
from sepl_core.method.common.sample import chunks, folds_by_group
from sepl_core.method.context import with_context
from sepl_core.method.model import Output
from sepl_core.scoring.answers import Answers, join
from sepl_core.seeds import rng_for
from sepl_core.training.dataset import Dataset
from sepl_core.training.trainer import Trained, Trainer, rule_from

FOLDS = 5


def for_new_images(trained: Trained, data: Dataset, rows: np.ndarray) -> Answers:
    """As Diagnose would answer. `rows` must not be empty."""
    features = trained.prepared.features
    outputs = [trained.model(features.at(rows[some])) for some in chunks(len(rows))]
    output = Output(*map(np.concatenate, zip(*outputs, strict=True)))
    return _answers(trained, data, rows, output, trained.model.rule)


def for_held_out(trained: Trained, data: Dataset) -> Answers:
    answers = for_new_images(trained, data, trained.prepared.split.test)
    return replace(answers, held_out=np.ones(len(answers.rows), bool))


def for_training_images(trained: Trained, data: Dataset) -> Answers:
    """From probes that left each image's group out, under the kept calibration and rule. To show, not to score."""
    output = _out_of_fold(trained, trained.outcome.out_of_fold.by_group, slice(None))
    return _answers(trained, data, trained.prepared.split.train, output, trained.model.rule)


def cross_validated(trained: Trained, data: Dataset, seed: int) -> Answers | None:
    """For the training domains: no image's group had a part in the probes, calibration or rule that answer it.

    Only the cleaned labels, and a trained network's anchors, were made with all the labels in view.
    """
    sample = trained.prepared.sample
    if sample.all_seen:
        return None
    usable = sample.calibration_rows
    folds = folds_by_group(sample.groups[usable], FOLDS, rng_for(seed, "cross-validation"))
    if folds.max() == 0:
        return None
    parts = []
    for fold in np.unique(folds):
        tested = usable[folds == fold]
        others = usable[folds != fold]
        answers = trained.outcome.recalibrated(others)
        rule = rule_from(sample, trained.outcome, answers, others, trained.aims)
        output = _out_of_fold(trained, answers.by_group, tested)
        parts.append(_answers(trained, data, sample.rows[tested], output, rule))
    return join(parts)


def for_excluded(trainer: Trainer, trained: Trained, rows: np.ndarray) -> Answers:
    """Images that review took out of training. Leaving them out of the test too would flatter the model.

    If the kept model learnt from other images of their groups, a model without those groups answers.
    """
    data = trainer.data
    if np.isin(data.groups[rows], data.groups[trained.prepared.split.train]).any():
        trained = trainer.fit(trainer.prepare(data.without_groups_of(rows, trained.prepared.split)))
    return for_new_images(trained, data, rows)


def _out_of_fold(trained: Trained, probabilities: np.ndarray, among: np.ndarray | slice) -> Output:
    familiar = trained.familiar[among]
    return Output(probabilities[among], trained.outcome.votes.numpy()[among], familiar, usual=familiar)


def _answers(trained: Trained, data: Dataset, rows: np.ndarray, output: Output, rule: Rule) -> Answers:
    present = trained.prepared.present
    answers = widened(as_answers(rows, output, rule), present, len(data.classes))
    votes = np.append(present, -1)[answers.votes].astype(np.int16)
    return replace(answers, votes=votes, head=trained.prepared.head_answers(rows))


def widened(answers: Answers, places: np.ndarray, classes: int) -> Answers:
    """From a model's classes to a longer list, in which they stand at `places`. The votes stay as they are."""
    probabilities = np.zeros((len(answers.rows), classes), np.float32)
    probabilities[:, places] = answers.probabilities
    plausible = np.zeros(probabilities.shape, bool)
    plausible[:, places] = answers.plausible
    return replace(answers, probabilities=probabilities, named=places[answers.named], plausible=plausible)


def as_answers(rows: np.ndarray, output: Output, rule: Rule) -> Answers:
    """In the model's own classes. A member whose chances are all zero cast no vote."""
    predictions = rule(output.probabilities)
    return Answers(
        rows=rows,
        held_out=np.zeros(len(rows), bool),
        probabilities=output.probabilities,
        named=predictions.named,
        plausible=predictions.plausible,
        attention=predictions.attention,
        familiar=output.familiar,
        votes=np.where(output.votes.any(axis=2), output.votes.argmax(axis=2), -1).astype(np.int16),
        head=np.full(len(rows), -1),
    )


def with_patients(trained: Trained, data: Dataset, answers: Answers) -> Answers:
    """The same answers, had each patient's details been given."""
    if not trained.model.context:
        return answers
    present = trained.prepared.present
    patients = data.study.patients.iloc[answers.rows]
    chances = with_context(answers.probabilities[:, present], trained.model.context, patients)
    return widened(informed(answers, chances, trained.model.rule), present, len(data.classes))


def informed(answers: Answers, chances: np.ndarray, rule: Rule) -> Answers:
    """With chances that allow for the patient. Those can raise the flag, but never lower it."""
    named, plausible, _, attention = rule(chances)
    return replace(
        answers, probabilities=chances, named=named, plausible=plausible, attention=attention | answers.attention
    )
