"""Train, test and store one run."""

import time
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from sepl_core.errors import SeplError
from sepl_core.method.common.familiarity import outlier_scores
from sepl_core.method.model import Output
from sepl_core.method.similarity import fit_embedder
from sepl_core.progress import Progress, silent
from sepl_core.review import findings
from sepl_core.seeds import rng_for
from sepl_core.settings import Settings
from sepl_core.training.dataset import Dataset, Split, assemble
from sepl_core.training.record import make_record
from sepl_core.training.results import Answers, make_scores, summarise
from sepl_core.training.trainer import Trainer
from sepl_core.workspace import jobs, model_file, runs, studies
from sepl_core.workspace.runs import Record, Run, Scores
from sepl_core.workspace.studies import Study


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
    if problems := study.source_problems():
        raise SeplError(
            f"{problems[0]} Images affected: {len(problems):,}. Import the study again under the same name."
        )
    trainer = Trainer(data, replace(settings, hold_out=plan[-1].held_out), progress)
    with jobs.turn(progress):
        record, model, scores, embedder = _work(trainer, plan, name, notes)
    progress("Saving", 0, 0)
    if not study.folder.exists():
        raise SeplError("The study was deleted while this run was training.")
    run = runs.save(replace(record, study=study.id, parent=parent, job=job), model, scores, embedder)
    trainer.discard_checkpoints()
    return run


def _plan(data: Dataset, settings: Settings) -> tuple[list[Split], list[str]]:
    """The splits to train on. The last gives the model that is kept."""
    final = data.split(settings.hold_out)
    plan = []
    notes = []
    if settings.each_domain and len(data.study.domains) < 2:
        raise SeplError("Checking each domain in turn needs at least two domains.")
    for domain in data.study.domains if settings.each_domain else ():
        try:
            plan.append(data.split(domain))
        except SeplError as error:
            notes.append(f'"{domain}" was not tested. {error}')
    for split in [*plan, final]:
        if apart := int(np.delete(data.given >= 0, np.r_[split.train, split.test]).sum()):
            notes.append(
                f'While "{split.held_out}" was held out, {apart:,} other images were set aside too: '
                "they share a group with it, or have no domain."
            )
    return [*plan, final], notes


def _work(trainer: Trainer, plan: list[Split], name: str, notes: list[str]) -> tuple[Record, bytes, Scores, bytes]:
    began = time.monotonic()
    data = trainer.data
    settings = trainer.settings
    test = Answers(data)
    for split in plan:
        prepared = trainer.prepare(split)
        model, fit = trainer.fit(prepared)
        test.put(split.test, prepared, model)
    results = [summarise(test, one.test, "held_out", str(one.held_out)) for one in plan if test.scored[one.test].any()]
    if len(results) > 1:
        results.insert(0, summarise(test, np.flatnonzero(test.scored), "pooled"))

    # The kept model's view of every image: out of fold for those it trained on.
    trainer.progress("Looking for duplicates and other findings", 0, 0)
    own = Answers(data)
    reference = prepared.sample.reference
    own.put(
        split.train,
        prepared,
        model,
        Output(fit.out_of_fold.numpy(), fit.votes.numpy(), np.ones(len(split.train), bool)),
    )
    if reference:
        own.scored[split.train[~reference.unseen]] = False
    if own.scored.any():
        results.append(summarise(own, np.flatnonzero(own.scored), "folds"))
    else:
        notes.append("The network may have seen every training image, so only a domain that it never saw can test it.")
    rest = np.setdiff1d(np.arange(len(data.given)), split.train)
    own.put(rest, prepared, model)
    own.scored[rest] = False

    embedder = fit_embedder(prepared.sample, model.panel, rng_for(settings.seed, "embedder"))
    embedding = embedder(prepared.features.array)
    frozen = trainer.frozen
    strangeness = outlier_scores(frozen.array, frozen.layers, data.groups, rng_for(settings.seed, "outliers"))
    found = findings.find(data.study, data.groups, embedding, strangeness)
    record = make_record(data, settings, prepared, model, fit, name, results, notes, time.monotonic() - began)
    # The model file travels, and a checkpoint's path may name its owner.
    checkpoint = settings.checkpoint and Path(settings.checkpoint).name
    model.card = asdict(replace(record, settings=record.settings | {"checkpoint": checkpoint}))
    scores = make_scores(prepared, fit, settings.gamma, test if test.scored.any() else own, own, embedding, found)
    return record, model_file.dumps(model), scores, model_file.dumps(embedder)
