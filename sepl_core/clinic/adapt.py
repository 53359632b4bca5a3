"""Adapt a model to a study, test it there, and store the result as a run."""

import time
from dataclasses import asdict, replace
from typing import NamedTuple

import numpy as np
import torch

from sepl_core.clinic import grading, storing, teach
from sepl_core.clinic.visit import Visit
from sepl_core.diagnose import models
from sepl_core.errors import SeplError
from sepl_core.method.common import entropy, priors
from sepl_core.method.common.familiarity import fit_familiarity
from sepl_core.method.common.label_check import LabelChecker
from sepl_core.method.common.siblings import Groups
from sepl_core.method.model import Model, Output
from sepl_core.method.paper.steps import VOTE_FLOOR
from sepl_core.progress import Progress, silent
from sepl_core.reporting.decision import MANY_REFUSED
from sepl_core.scoring import suspicion
from sepl_core.scoring.answers import Answers, Key, join
from sepl_core.scoring.rates import FEW, Estimate, paired_difference
from sepl_core.seeds import rng_for
from sepl_core.training.answering import as_answers, widened
from sepl_core.training.dataset import FEWEST_GROUPS, FEWEST_IMAGES
from sepl_core.training.record import fingerprint, subgroups
from sepl_core.training.trainer import skin_probe_for
from sepl_core.wording import percent
from sepl_core.workspace import jobs, model_file, runs
from sepl_core.workspace.records import ADAPTED, LabelSummary, Record
from sepl_core.workspace.runs import Run
from sepl_core.workspace.scores import Scores
from sepl_core.workspace.studies import Study

MOSTLY = 0.5
"""Above this share of images that were chosen to teach, a cross-validation on them says CHOSEN_ONLY."""
CHOSEN_ONLY = (
    "Too few of the test sample have a label. These figures come from images that were chosen for being hard, "
    "so they understate the model."
)


class Adapted(NamedTuple):
    model: Model
    output: Output
    """For every image. The chances of one that taught come from a fit without its fold."""
    answered_unseen: np.ndarray
    """Which images would get an answer if their own group were not among the usual ones."""


def adapt(study: Study, source: Run | None, name: str, progress: Progress = silent, job: str = "") -> Run:
    began = time.monotonic()
    name = runs.free_name(name)
    arrival = Visit(study, source, progress, models.shareable(source))
    arrival.check_classes()
    test = arrival.rows_of(arrival.plan.test)
    may_teach = (arrival.data.given >= 0) & ~np.isin(arrival.data.groups, arrival.data.groups[test])
    _check_enough(arrival, may_teach)
    with jobs.turn(progress):
        already_learnt = int((may_teach & arrival.learnt_from).sum())
        may_teach &= ~arrival.learnt_from
        _check_enough(arrival, may_teach, already_learnt)
        progress("Adapting the model", 0, 0)
        teaching = np.flatnonzero(may_teach)
        visit = arrival.taught_by(teaching)
        lesson = teach.learn(visit, visit.sample(teaching))
        model, output, answered_unseen = _adapted(visit, lesson)
    own = as_answers(np.arange(len(may_teach)), output, model.rule)
    key = visit.key(visit.data.original, len(visit.data.classes))
    test = test[key.labels[test] >= 0]
    has_test = len(test) >= FEW
    tested = own.take(test).as_held_out() if has_test else _folds(visit, lesson, output)
    tested = replace(tested, familiar=answered_unseen[tested.rows])

    record = _record(visit, name, tested, key)
    record.notes += _notes(arrival, visit, lesson, has_test)
    scores, embedder = storing.scores_of(visit, own, tested, key)
    record.revised_results = storing.revised_results(scores, tested, key)
    _add_label_check(scores, record, visit, lesson)
    record, scores = grading.in_grade_order(record, scores)
    model, record = grading.model_in_grade_order(model, record)
    record.seconds = time.monotonic() - began
    model.card = asdict(replace(record, study="", source=""))
    record.job = job
    return runs.save(record, model_file.dumps(model), scores, model_file.dumps(embedder))


def _check_enough(visit: Visit, may_teach: np.ndarray, already_learnt: int = 0) -> None:
    images = int(may_teach.sum())
    groups = len(set(visit.data.groups[may_teach]))
    if images < FEWEST_IMAGES or groups < FEWEST_GROUPS:
        learnt = f" “{visit.about.name}” has already learnt from {already_learnt:,} of this study's labelled images."
        raise SeplError(
            f"Adapting needs at least {FEWEST_IMAGES} labelled images of {FEWEST_GROUPS} lesions or patients, apart "
            f"from the test sample. There are {images} that could teach it, of {groups} lesions or patients."
            + learnt
            * bool(already_learnt)
        )


def _adapted(visit: Visit, lesson: teach.Lesson) -> Adapted:
    """The clinic's images become the usual ones. The patient's details are dropped, being untested here."""
    everything = np.arange(len(lesson.chances))
    # An image that was refused, and that nobody has labelled, may be anything that strayed into the folder.
    vouched_for = np.flatnonzero(visit.output.familiar | (visit.data.given >= 0))
    skin = skin_probe_for(visit.features.encoders)
    familiarity, answered = fit_familiarity(visit.sample(vouched_for), skin, rng_for("familiar"))
    model = replace(
        visit.model,
        classes=visit.data.classes,
        panel=visit.clinic.panel(lesson.fit),
        rule=teach.rule_for(visit, lesson, everything),
        familiarity=familiarity,
        context=[],
    )
    output = model(visit.features.array)._replace(probabilities=lesson.chances)
    answered_unseen = output.familiar.copy()
    answered_unseen[vouched_for] = answered
    return Adapted(model, output, answered_unseen)


def _folds(visit: Visit, lesson: teach.Lesson, output: Output) -> Answers:
    """With no test sample, each image is answered by a fit and a rule that its fold had no part in."""
    parts = []
    for fold in np.unique(lesson.folds):
        rows = lesson.sample.rows[lesson.folds == fold]
        rule = teach.rule_for(visit, lesson, np.flatnonzero(~np.isin(visit.data.groups, visit.data.groups[rows])))
        parts.append(as_answers(rows, Output(*(part[rows] for part in output)), rule))
    return join(parts)


def _record(visit: Visit, name: str, tested: Answers, key: Key) -> Record:
    classes = visit.data.classes
    new = visit.new_classes
    before = widened(visit.answers.take(tested.rows), np.arange(len(visit.model.classes)), len(classes))
    before = replace(before, held_out=tested.held_out)
    record = storing.record_of(visit, name, ADAPTED, storing.results_of(tested, key))
    learnt = ", ".join(map(visit.study.class_name, new))
    return replace(
        record,
        classes=classes,
        known=classes,
        class_names={label: visit.study.class_name(label) for label in new} | record.class_names,
        serious=np.array(classes)[visit.serious].tolist(),
        counts=record.counts + [0] * len(new),
        members=[replace(one, matrix=np.pad(one.matrix, (0, len(new))).tolist()) for one in record.members],
        results_before=storing.results_of(before, key),
        gain=_gain(tested, before, key),
        subgroups=subgroups(tested, key, visit.study),
        context=[],
        notes=record.notes + [f"Learnt as new, since the model had no such class: {learnt}."] * bool(new),
    )


def _notes(arrival: Visit, visit: Visit, lesson: teach.Lesson, has_test: bool) -> list[str]:
    """`arrival` has all of the study's new classes, and `visit` those that were learnt."""
    not_learnt = [label for label in arrival.new_classes if label not in visit.new_classes]
    notes = storing.counted_apart(arrival, not_learnt)
    were_chosen = np.isin(lesson.sample.rows, visit.rows_of(visit.plan.teach))
    if not has_test and were_chosen.mean() > MOSTLY:
        notes.append(CHOSEN_ONLY)
    if (refused := float((~visit.output.familiar).mean())) > MANY_REFUSED:
        notes.append(
            f"{percent(refused)} of these images are another kind than “{visit.about.name}” knows. "
            "Training on the study itself may do better."
        )
    return notes


def _gain(after: Answers, before: Answers, key: Key) -> Estimate:
    labels = key.labels[after.rows]
    return paired_difference(after.named == labels, before.named == labels, key.groups[after.rows], labels)


def _add_label_check(scores: Scores, record: Record, visit: Visit, lesson: teach.Lesson) -> None:
    """The standard method's check, on the out-of-fold answers as its one member."""
    sample = lesson.sample
    rows = sample.rows
    logits = torch.from_numpy(lesson.chances[rows] + VOTE_FLOOR).log()[:, None] / priors.usual_scale(sample.classes)
    groups = Groups(sample.groups, sample.groups_are_lesions)
    check = LabelChecker(sample, logits, torch.ones(1), groups).check(logits)

    everything = np.arange(len(scores.keys))
    scores.trained = np.isin(everything, rows)
    scores.given = np.where(scores.trained, visit.data.given, scores.given)
    scores.reviewed = visit.data.reviewed
    scores.posterior[rows] = check.suspicion.numpy()
    scores.entropy[rows] = entropy.of_votes(visit.output.votes[rows])
    most_split = rows[entropy.highest(scores.entropy[rows], record.settings.gamma)]
    scores.ambiguous = np.isin(everything, most_split)
    share_wrong = Estimate(float(scores.p_wrong[rows].mean()), *check.interval)
    swaps = suspicion.swaps_noticed(lesson.chances[rows], sample.labels, sample.groups, share_wrong.value)
    record.labels = LabelSummary(share_wrong, swaps, int(scores.trusted[rows].sum()))
    record.corrections = int((sample.best_labels != sample.labels).sum())
    record.taught = len(rows)
    record.fingerprint = fingerprint(visit.data, rows)
