"""Train, test and store one run."""

import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from sepl_core.errors import SeplError
from sepl_core.method import entropy
from sepl_core.method.familiarity import outlier_scores
from sepl_core.method.fit import Fit
from sepl_core.method.model import Model, Output
from sepl_core.method.similarity import fit_embedder
from sepl_core.progress import Progress, silent
from sepl_core.review import findings
from sepl_core.seeds import rng_for
from sepl_core.settings import Settings
from sepl_core.training.dataset import Dataset, Split, assemble
from sepl_core.training.fitting import Prepared, Trainer
from sepl_core.training.record import make_record
from sepl_core.training.results import Answers, summarise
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
    study, settings = studies.find(study) if isinstance(study, str) else study, settings or Settings()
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
    final, plan, notes = data.split(settings.hold_out), [], []
    if settings.each_domain and len(data.study.domains) < 2:
        raise SeplError("Checking each domain in turn needs at least two domains.")
    for domain in data.study.domains if settings.each_domain else ():
        try:
            plan.append(data.split(domain))
        except SeplError as error:
            notes.append(f'"{domain}" was not tested. {error}')
    for split in [*plan, final]:
        if split.held_out is not None and (
            apart := int((data.given >= 0).sum() - len(split.train) - (data.given[split.test] >= 0).sum())
        ):
            notes.append(
                f'While "{split.held_out}" was held out, {apart:,} other images were set aside too: '
                "they share a group with it, or have no domain."
            )
    return [*plan, final], notes


def _work(trainer: Trainer, plan: list[Split], name: str, notes: list[str]) -> tuple[Record, bytes, Scores, bytes]:
    began, data, settings = time.monotonic(), trainer.data, trainer.settings
    tested, results, answers = np.zeros(len(data.given), bool), list[dict[str, Any]](), None
    for split in plan:
        prepared = trainer.prepare(split)
        model, fit = trainer.fit(prepared)
        answers = answers or Answers.blank(data, len(model.panel.voters) + 1)
        if len(split.test):
            answers.put(
                split.test,
                model,
                model(prepared.features.array, split.test),
                prepared.present,
                prepared.head_answers(split.test),
            )
            tested[split.test] = True
    assert answers
    answers.votes = answers.votes[:, : len(model.panel.voters)]
    scorable = [one for one in plan if (data.truth[one.test] >= 0).any()]
    results = [summarise(answers, data, one.test, "held_out", str(one.held_out)) for one in scorable]
    if len(results) > 1:
        results.insert(0, summarise(answers, data, np.flatnonzero(tested), "pooled"))

    trainer.progress("Looking for duplicates and other findings", 0, 0)
    own = _own_answers(data, prepared, model, fit)
    judged = split.train[prepared.sample.calibration()[0].numpy()]
    if prepared.sample.reference is None or prepared.sample.reference.unseen.any():
        results.append(summarise(own, data, judged, "folds"))
    else:
        judged = judged[:0]
        notes.append(
            "The network may have seen every training image, so only a held-out domain that it never saw can test it."
        )
    if not tested.any():
        answers, tested = own, np.isin(np.arange(len(tested)), judged)
    for field in ("probabilities", "named", "plausible", "attention", "familiar"):
        getattr(answers, field)[~tested] = getattr(own, field)[~tested]

    embedder = fit_embedder(prepared.sample, model.panel, rng_for(settings.seed, "embedder"))
    embedding = embedder(prepared.features.array)
    strangeness = outlier_scores(
        trainer.frozen.array, trainer.frozen.layers, data.groups, rng_for(settings.seed, "outliers")
    )
    found = findings.find(data.study, data.groups, embedding, strangeness)
    record = make_record(data, settings, prepared, model, fit, name, results, notes, time.monotonic() - began)
    # The model file travels, and a checkpoint's path may name its owner.
    model.card = asdict(
        replace(
            record, settings={**record.settings, "checkpoint": settings.checkpoint and Path(settings.checkpoint).name}
        )
    )
    scores = _scores(data, settings, prepared, fit, answers, own, tested, embedding, found)
    return record, model_file.dumps(model), scores, model_file.dumps(embedder)


def _own_answers(data: Dataset, prepared: Prepared, model: Model, fit: Fit) -> Answers:
    """The kept model's view of every image: out of fold for those it trained on."""
    own, rows = Answers.blank(data, len(model.panel.voters)), prepared.split.train
    own.put(
        rows,
        model,
        Output(fit.out_of_fold.numpy(), fit.votes.numpy(), np.ones(len(rows), bool)),
        prepared.present,
        prepared.head_answers(rows),
    )
    if len(rest := np.setdiff1d(np.arange(len(data.given)), rows)):
        own.put(rest, model, model(prepared.features.array, rest), prepared.present, None)
    return own


def _scores(
    data: Dataset,
    settings: Settings,
    prepared: Prepared,
    fit: Fit,
    answers: Answers,
    own: Answers,
    tested: np.ndarray,
    embedding: np.ndarray,
    found: np.ndarray,
) -> Scores:
    rows, count = prepared.split.train, len(data.given)
    trained, ambiguous, doubt, posterior = (
        np.zeros(count, bool),
        np.zeros(count, bool),
        np.full(count, np.nan),
        own.probabilities.copy(),
    )
    trained[rows], doubt[rows], ambiguous[rows] = True, fit.entropy, entropy.highest(fit.entropy, settings.gamma)
    posterior[np.ix_(rows, prepared.present)] = fit.posterior.numpy()
    return Scores(
        keys=data.study.images["key"].to_numpy(object),
        image_ids=data.study.images["image_id"].to_numpy(object),
        domains=data.domains,
        groups=data.groups,
        given=np.where(trained, data.given, data.truth),
        confirmed=data.confirmed,
        truth=data.truth,
        trained=trained,
        tested=tested & (data.truth >= 0),
        probabilities=answers.probabilities,
        named=answers.named,
        plausible=answers.plausible,
        attention=answers.attention,
        familiar=answers.familiar,
        votes=own.votes,
        posterior=posterior,
        entropy=doubt,
        ambiguous=ambiguous,
        embedding=embedding.astype(np.float16),
        findings=found,
    )
