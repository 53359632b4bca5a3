"""What a run records about itself: enough to judge it, and to repeat it."""

import hashlib
import platform
from importlib.metadata import version

import numpy as np

from sepl_core.data import columns, look, patients
from sepl_core.data.decode import decode, square
from sepl_core.data.look import Look
from sepl_core.features import device
from sepl_core.features.pooling import SIDE
from sepl_core.method.learning_curve import as_the_model_sees, learning_curve
from sepl_core.scoring import suspicion
from sepl_core.scoring.answers import Answers, Key
from sepl_core.scoring.rates import FEW, Estimate
from sepl_core.scoring.results import HELD_OUT, Result, score_subgroups
from sepl_core.seeds import rng_for
from sepl_core.settings import Settings
from sepl_core.training.dataset import Dataset, grades_of
from sepl_core.training.trainer import Trained
from sepl_core.version import __version__
from sepl_core.wording import NO_GROUPS
from sepl_core.workspace import files
from sepl_core.workspace.records import CurvePoint, Diagnostics, LabelSummary, MemberRecord, Record
from sepl_core.workspace.scores import Scores
from sepl_core.workspace.studies import Study

MOST_SUBGROUPS = 30
DIAGNOSED_ROWS = 1000
FEWEST_FOR_CURVE = 80
"""Groups. With fewer, rare classes are not learnt at any point of the curve, and it looks flat where it is steep."""


def make_record(
    trained: Trained, data: Dataset, settings: Settings, scores: Scores, name: str, notes: list[str]
) -> Record:
    info = data.study.info
    rows = trained.prepared.split.train
    counts = np.bincount(data.best_labels[rows], minlength=len(data.classes))
    results = data.score(scores.answers, data.original)
    revised = (data.original != data.truth)[scores.answers.rows].any()
    libraries = {name: version(name) for name in ("torch", "timm", "numpy")}
    return Record(
        name=name,
        created=files.now(),
        study_name=info.name,
        description=info.description,
        synthetic=info.synthetic,
        settings=settings,
        classes=data.classes,
        grades=grades_of(data.study),
        class_names=info.class_names,
        serious=info.serious,
        counts=counts.tolist(),
        known=trained.model.classes,
        domains=sorted(set(data.domains[rows]) - {""}),
        members=_members(trained),
        results=results,
        revised_results=data.score(scores.answers, data.truth) if revised else [],
        subgroups=subgroups(scores.answers.take(~scores.answers.held_out), data.key(data.original), data.study),
        context=[effect.name for effect in trained.model.context],
        reduced_side=trained.model.reduced_side,
        look=look_in(data.study, rows),
        labels=_label_summary(trained, data, scores),
        curve=learning_curve_of(trained, settings.seed),
        fingerprint=fingerprint(data, rows),
        versions={"sepl": __version__, "python": platform.python_version(), **libraries},
        device=device.describe(),
        seconds=0.0,
        corrections=int((data.reviewed[rows] >= 0).sum()),
        notes=notes + _context_notes(settings, trained) + _notes(data, counts, results),
        diagnostics=_diagnostics(trained, data) if settings.flip else Diagnostics(trained.prepared.history),
    )


def subgroups(answers: Answers, key: Key, study: Study, by_domain: bool = True) -> dict[str, list[Result]]:
    by = {study.domain_word: key.domains} if by_domain and len(study.domains) > 1 else {}
    if column := patients.tone_column(list(study.table)):
        by["skin tone"] = columns.tidy(study.table[column]).to_numpy(object)
    found = {name: score_subgroups(answers, key, values) for name, values in by.items()}
    return {name: results for name, results in found.items() if 0 < len(results) <= MOST_SUBGROUPS}


def look_in(study: Study, rows: np.ndarray) -> Look:
    some = rows[np.argsort(study.images["sha"].to_numpy(object)[rows])[: look.IMAGES]]
    return look.look_of(square(decode(study.read(row), SIDE), SIDE) for row in some)


def learning_curve_of(trained: Trained, seed: int) -> list[CurvePoint]:
    """A network that saw the labels is replaced by the frozen one."""
    sample, outcome = trained.prepared.frozen or (trained.prepared.sample, trained.outcome)
    if len(np.unique(sample.groups)) < FEWEST_FOR_CURVE:
        return []
    rng = rng_for(seed, "learning curve")
    points = as_the_model_sees(sample, outcome, rng)
    return [CurvePoint(*point) for point in learning_curve(points, sample.best_labels, sample.groups, rng)]


def _members(trained: Trained) -> list[MemberRecord]:
    outcome = trained.outcome
    return [
        MemberRecord(name, layers, float(influence), matrix.astype(float).round(3).tolist())
        for (name, layers), influence, matrix in zip(
            outcome.panel.voters, outcome.influence, outcome.matrices, strict=True
        )
    ]


def _label_summary(trained: Trained, data: Dataset, scores: Scores) -> LabelSummary:
    split = trained.prepared.split
    share_wrong = Estimate(float(scores.p_wrong[split.train].mean()), *trained.outcome.check.interval)
    # On the labels from before review, so that agreeing with the model does not make it a better judge.
    rows = np.r_[split.train, data.excluded(split)]
    labels = np.where(data.given >= 0, data.given, data.original)[rows]
    corrected = float((data.best_labels != data.given)[split.train].mean())
    swaps = suspicion.swaps_noticed(scores.from_image[rows], labels, data.groups[rows], share_wrong.value + corrected)
    return LabelSummary(share_wrong, swaps, int(scores.trusted[split.train].sum()))


def fingerprint(data: Dataset, rows: np.ndarray) -> str:
    keys = data.study.images["key"].to_numpy(object)[rows]
    content = sorted(zip(keys, data.best_labels[rows].tolist(), data.domains[rows], strict=True))
    return hashlib.sha256(repr(content).encode()).hexdigest()[:16]


def _context_notes(settings: Settings, trained: Trained) -> list[str]:
    used = [effect.name for effect in trained.model.context]
    idle = [name for name in settings.context if name not in used]
    return [f"Not used, since knowing it did not clearly help: {', '.join(idle)}."] if idle else []


def _notes(data: Dataset, counts: np.ndarray, results: list[Result]) -> list[str]:
    notes = []
    if small := [data.study.class_name(label) for label, n in zip(data.classes, counts, strict=True) if n < FEW]:
        notes.append(f"Too few training images (under {FEW}) to learn or judge: {', '.join(small)}.")
    if small := [result.domain for result in results if result.kind == HELD_OUT and result.images < FEW]:
        notes.append(f"Too few images (under {FEW}) to judge as a domain: {', '.join(small)}.")
    if not data.study.has_groups:
        notes.append(NO_GROUPS)
    return notes


def _diagnostics(trained: Trained, data: Dataset) -> Diagnostics:
    prepared = trained.prepared
    rows = prepared.split.train[:: 1 + len(prepared.split.train) // DIAGNOSED_ROWS]
    votes = prepared.present[trained.model(prepared.features.at(rows)).votes.argmax(axis=2)]
    flipped = data.given[rows] != data.truth[rows]
    source = (votes == data.truth[rows, None]).mean(axis=0)
    by_heart = (votes == data.given[rows, None])[flipped].sum(axis=0) / max(flipped.sum(), 1)
    return Diagnostics(prepared.history, source.tolist(), by_heart.tolist())
