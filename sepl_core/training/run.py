"""Train, test and store one run."""

import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sepl_core.errors import SeplError
from sepl_core.method.adaptation import frozen_panel
from sepl_core.method.common.gaussian import outlier_scores
from sepl_core.method.model import Model
from sepl_core.method.similarity import Embedder, fit_embedder
from sepl_core.progress import Progress, silent
from sepl_core.review import findings
from sepl_core.scoring.answers import Answers, join
from sepl_core.seeds import rng_for
from sepl_core.settings import FEWEST_TO_TUNE, Settings
from sepl_core.training import answering
from sepl_core.training.dataset import Dataset, Split, assemble
from sepl_core.training.image_scores import make_scores
from sepl_core.training.record import make_record
from sepl_core.training.trainer import Trained, Trainer, enough_to_tune
from sepl_core.wording import counted
from sepl_core.workspace import jobs, model_file, runs, studies
from sepl_core.workspace.records import Record
from sepl_core.workspace.runs import Run
from sepl_core.workspace.scores import Scores
from sepl_core.workspace.studies import Study


class Finished(NamedTuple):
    record: Record
    model: Model
    scores: Scores
    embedder: Embedder


def train(
    study: Study | str,
    name: str,
    settings: Settings | None = None,
    progress: Progress = silent,
    parent: str = "",
    job: str = "",
) -> Run:
    study = studies.find(study) if isinstance(study, str) else study
    settings = settings or Settings()
    name = runs.free_name(name)
    data = assemble(study, settings)
    plan, notes = _plan(data, settings)
    progress("Checking the image files", 0, 0)
    study.check_sources()
    may_tune = all(map(enough_to_tune, plan))  # or the tests would be of another kind of model than the one kept
    trainer = Trainer(data, replace(settings, hold_out=plan[-1].held_out), progress, may_tune=may_tune)
    with jobs.turn(progress):
        finished = _work(trainer, plan, name, notes)
    progress("Saving", 0, 0)
    if not study.folder.exists():
        raise SeplError("The study was deleted while this run was training.")
    record = replace(finished.record, study=study.id, parent=parent, job=job)
    run = runs.save(record, model_file.dumps(finished.model), finished.scores, model_file.dumps(finished.embedder))
    trainer.discard_checkpoints()
    return run


def _plan(data: Dataset, settings: Settings) -> tuple[list[Split], list[str]]:
    """The splits to train on. The last gives the model that is kept."""
    final = data.split(settings.hold_out)
    plan = []
    notes = []
    if settings.each_domain and len(data.study.domains) < 2:
        raise SeplError("Checking each domain in turn needs at least two domains.")
    if missing := [name for name in settings.context if name not in data.study.patient_columns]:
        raise SeplError(f"The study's table has no column for {missing[0]}, so that cannot be an input.")
    for domain in data.study.domains if settings.each_domain else ():
        try:
            plan.append(data.split(domain))
        except SeplError as error:
            notes.append(f'"{domain}" was not tested. {error}')
    if settings.tunes and (too_small := [split for split in [final, *plan] if not enough_to_tune(split)]):
        notes.append(_not_tuned(too_small[0]))
    for split in [*plan, final]:
        if split.held_out is not None and (data.original[split.test] < 0).all():
            notes.append(f'"{split.held_out}" was held out, but could not be tested: its images have no labels.')
        if apart := int(np.delete(data.given >= 0, np.r_[split.train, split.test]).sum()):
            notes.append(
                f'While "{split.held_out}" was held out, {apart:,} other images were set aside too: '
                "they share a group with it, or have no domain."
            )
    return [*plan, final], notes


def _not_tuned(split: Split) -> str:
    without = "" if split.held_out is None else f' without "{split.held_out}"'
    return (
        f"No network was tuned, since that needs {FEWEST_TO_TUNE:,} training images. "
        f"The study has {len(split.train):,}{without}."
    )


def _work(trainer: Trainer, plan: list[Split], name: str, notes: list[str]) -> Finished:
    began = time.monotonic()
    data = trainer.data
    settings = trainer.settings
    tests = []
    with_patients = []
    for split in plan:
        trained = trainer.fit(trainer.prepare(split))
        if len(split.test):
            tests.append(answering.for_held_out(trained, data))
            with_patients.append(answering.with_patients(trained, data, tests[-1]))

    trainer.progress("Testing within the training domains", 0, 0)
    if within := answering.cross_validated(trained, data, settings.seed):
        for answers in (within, *_excluded(trainer, trained, notes)):
            tests.append(answers)
            with_patients.append(answering.with_patients(trained, data, answers))
    else:
        notes.append("The network may have seen every training image, so only a domain that it never saw can test it.")

    trainer.progress("Looking for duplicates and other findings", 0, 0)
    embedder = fit_embedder(
        trained.prepared.sample, frozen_panel(trained.model.panel), rng_for(settings.seed, "embedder")
    )
    embedding = embedder(trained.prepared.features.array)
    frozen = trainer.frozen
    strangeness = outlier_scores(frozen.array, frozen.layers, data.groups, rng_for(settings.seed, "outliers"))
    found = findings.find(data.study, data.groups, embedding, strangeness)

    scores = make_scores(trained, data, tests, settings.gamma, embedding, found)
    record = make_record(trained, data, settings, scores, name, notes)
    if trained.model.context and with_patients:
        record.context_results = data.score(join(with_patients), data.original)
    record.seconds = time.monotonic() - began
    # The model file travels, and a checkpoint's path may name its owner.
    checkpoint = settings.checkpoint and Path(settings.checkpoint).name
    trained.model.card = asdict(replace(record, settings=replace(settings, checkpoint=checkpoint)))
    return Finished(record, trained.model, scores, embedder)


def _excluded(trainer: Trainer, trained: Trained, notes: list[str]) -> list[Answers]:
    """Answers for the excluded images of the training domains, or a note on why there are none."""
    if not len(rows := trainer.data.excluded(trained.prepared.split)):
        return []
    untested = f"{counted(len(rows), 'excluded image')} could not be tested, which may flatter the training domains."
    if trained.prepared.frozen:  # only some of the other images are tested
        notes.append(untested)
        return []
    try:
        return [answering.for_excluded(trainer, trained, rows)]
    except SeplError as error:
        notes.append(f"{untested} {error}")
        return []
