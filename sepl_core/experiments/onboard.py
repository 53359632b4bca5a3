"""The onboard protocol: what a few labels from a new clinic buy, against plain probes given the same labels."""

import itertools
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from sepl_core.clinic import choose, teach
from sepl_core.clinic.visit import Visit
from sepl_core.data import splits
from sepl_core.diagnose import models
from sepl_core.experiments import protocols
from sepl_core.experiments.baseline import last_layer, standardised
from sepl_core.experiments.scoring import Scorer
from sepl_core.features.encoder import Encoder
from sepl_core.method.common.sample import folds_by_group
from sepl_core.method.model import Output
from sepl_core.progress import Progress
from sepl_core.scoring import results
from sepl_core.scoring.answers import Answers
from sepl_core.seeds import rng_for
from sepl_core.settings import SMALL_VIT, Settings
from sepl_core.training.answering import as_answers, widened
from sepl_core.training.extraction import Features
from sepl_core.training.run import train
from sepl_core.training.trainer import Trainer
from sepl_core.workspace import files, runs
from sepl_core.workspace.studies import Study

DRAWS = 5
LABELS = (0, 25, 50, 100, 200)
FLIPS = (0, 0.1)
SMALL_STUDY = 150
ALONE_STRENGTH = 100.0
POOLED_STRENGTH = 1000 / 3
"""Of the L2 penalty for the plain probes: on the clinic's labels alone, and on those with the model's own images."""
POOLED_IMAGES = 4000
"""The most of the model's own images that the pooled probe learns from."""
BALANCED = "balanced accuracy"
LEGEND = "onboard: per cent; the mean of {draws} draws. Half of each clinic's lesions are the test."

type Figures = dict[str, float]


@dataclass(frozen=True)
class Plan:
    home: Path
    """Each of its clinics is held out from a model trained on the others."""
    abroad: Sequence[Path]
    """Each of their clinics meets the starter."""
    base: Settings
    labels: Sequence[int]
    flips: Sequence[float]
    draws: int


@dataclass(frozen=True)
class Cell:
    clinic: str
    labels: int
    flip: float
    figures: Figures


class Labelled(NamedTuple):
    """For the plain probes: the last layer's features, and labels by name."""

    features: np.ndarray
    labels: np.ndarray

    def take(self, rows: np.ndarray | slice) -> Labelled:
        return Labelled(self.features[rows], self.labels[rows])


def run(plan: Plan, progress: Progress) -> Iterator[Cell]:
    """Each clinic's cells as they finish, then their means, then the small studies."""
    cells = []
    for name, visit, source in _visits(plan, progress):
        clinic = _Clinic(visit, source)
        for count, flip in itertools.product(plan.labels, plan.flips):
            if count or not flip:
                draws = [clinic.figures(count, flip, seed) for seed in range(plan.draws)]
                cells.append(Cell(name, count, flip, _mean(draws, factor=100)))
                yield cells[-1]
    for count, flip in dict.fromkeys((cell.labels, cell.flip) for cell in cells):
        alike = [cell.figures for cell in cells if (cell.labels, cell.flip) == (count, flip)]
        yield Cell("mean of the clinics", count, flip, _mean(alike))
    for path in plan.abroad:
        draws = [_small_study(protocols.study_for("onboard", path, progress), seed) for seed in range(plan.draws)]
        yield Cell(f"a small study from {path.stem}", SMALL_STUDY, 0, _mean(draws, factor=100))


def as_line(cell: Cell) -> str:
    figures = ", ".join(f"{name} {value:.1f}" for name, value in cell.figures.items())
    return f"{cell.clinic}, {cell.labels} labels, {cell.flip:.0%} wrong: {figures}"


def _visits(plan: Plan, progress: Progress) -> Iterator[tuple[str, Visit, Labelled]]:
    home = protocols.study_for("onboard", plan.home, progress, again=True)
    labelled = Labelled(_plain_features(home, progress), home.images["label"].to_numpy(str))
    for clinic in home.domains:
        run = train(home, runs.unused_name("onboard"), replace(plan.base, hold_out=clinic), progress)
        model = models.load(run)
        source = labelled.take(run.scores.trained)
        files.remove(run.folder)
        yield clinic, Visit(_only(home, clinic), None, progress, model), source
    for path in plan.abroad:
        study = protocols.study_for("onboard", path, progress, again=True)
        for clinic in study.domains or [""]:
            yield clinic or path.stem, Visit(_only(study, clinic), None, progress), labelled


class _Clinic:
    """One model at one clinic. `source` are the images that the model learnt from."""

    def __init__(self, visit: Visit, source: Labelled) -> None:
        self.visit = visit
        self.features = _plain_features(visit.study, visit.progress)
        stride = 1 + len(source.labels) // POOLED_IMAGES
        self.source = source.take(slice(None, None, stride))

    def figures(self, count: int, flip: float, seed: int) -> Figures:
        visit = self.visit
        data = visit.data
        rng = rng_for(seed, "onboard")
        is_test = folds_by_group(data.groups, 2, rng) == 0
        test = np.flatnonzero(is_test & (data.truth >= 0))
        if not count:
            known_classes = np.arange(len(visit.model.classes))
            return _scored(visit, widened(visit.answers.take(test), known_classes, len(data.classes)))
        pool = rng.permutation(np.flatnonzero(~is_test & (data.truth >= 0)))
        firsts = pool[np.sort(np.unique(data.groups[pool], return_index=True)[1])]
        repeats = pool[~np.isin(pool, firsts)]  # for a clinic with fewer lesions than labels
        chosen = np.r_[choose.batch(visit, pool[:0], firsts, count), repeats][:count]
        at_random = np.r_[firsts, repeats][:count]
        labels = splits.flip(data.truth[chosen], flip, len(data.classes), rng)
        random_labels = splits.flip(data.truth[at_random], flip, len(data.classes), rng)
        ours = Labelled(self.features[chosen], np.array(data.classes)[labels])
        pooled = Labelled(*map(np.concatenate, zip(self.source, ours, strict=True)))
        return _scored(visit, _adapted(visit, chosen, labels, pool, test)) | {
            "with random labels": _scored(visit, _adapted(visit, at_random, random_labels, pool, test))[BALANCED],
            "probe alone": self._probe(ours, ALONE_STRENGTH, test),
            "probe pooled": self._probe(pooled, POOLED_STRENGTH, test),
        }

    def _probe(self, known: Labelled, strength: float, test: np.ndarray) -> float:
        """Its balanced accuracy, with the classes weighted equally."""
        data = self.visit.data
        named = np.full(len(test), known.labels[0])
        if len(set(known.labels)) > 1:
            with warnings.catch_warnings(action="ignore"):
                probe = LogisticRegression(alpha=strength, class_weight="balanced", tol=3e-3)
                probe.fit(standardised(known.features, self.source.features), known.labels)
                named = probe.predict(standardised(self.features[test], self.source.features))
        truth = np.array(data.classes)[data.truth[test]]
        return results.accuracy(truth, named, data.groups[test]).balanced.value


def _adapted(visit: Visit, rows: np.ndarray, labels: np.ndarray, pool: np.ndarray, test: np.ndarray) -> Answers:
    lesson = teach.learn(visit, replace(visit.sample(rows), labels=labels))
    output = Output(lesson.chances, *visit.output[1:])
    return as_answers(np.arange(len(lesson.chances)), output, teach.rule_for(visit, lesson, pool)).take(test)


def _scored(visit: Visit, answers: Answers) -> Figures:
    key = visit.key(visit.data.truth, len(visit.data.classes))
    result = results.score(answers, key._replace(domains=np.full(len(key.labels), "")), results.HELD_OUT)
    return {
        BALANCED: result.accuracy.balanced.value,
        "calibration error": result.calibration.error,
        "sensitivity": result.flagged.value,
        "specificity": result.cleared.value,
    }


def _small_study(whole: Study, seed: int) -> Figures:
    """Balanced accuracy from the starter and from nothing, on the same images."""
    clean = protocols.dataset("small", whole, seed=0, flip=0)
    data, split = protocols.small_study(clean, SMALL_STUDY, seed, flip=0)
    trainer = Trainer(data, Settings(seed=seed), diagnostics=False)
    prepared = trainer.prepare(split)
    from_nothing = Scorer(data, prepared).model(trainer.fit(prepared))[BALANCED]
    assert isinstance(from_nothing, float)
    visit = Visit(data.study, None)
    answers = _adapted(visit, split.train, visit.data.truth[split.train], split.train, split.test)
    return {"from the starter": _scored(visit, answers)[BALANCED], "from nothing": from_nothing}


def _only(study: Study, clinic: str) -> Study:
    return study.subset(study.images[study.images["domain"] == clinic])


def _plain_features(study: Study, progress: Progress) -> np.ndarray:
    features = Features(study, [Encoder(SMALL_VIT, progress=progress)], progress)
    return last_layer(features.array, features.layers)


def _mean(figures: list[Figures], factor: float = 1) -> Figures:
    return {str(name): factor * float(value) for name, value in pd.DataFrame(figures).mean().dropna().items()}
