"""Build the starter model, its card and the skin probes. Run again after an interruption, it goes on."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sepl_core.clinic import overlap
from sepl_core.clinic.evaluate import held_out_answers
from sepl_core.clinic.visit import Visit
from sepl_core.data.splits import in_order
from sepl_core.diagnose import models
from sepl_core.importing.study import import_study
from sepl_core.method.context import with_context
from sepl_core.method.model import Model
from sepl_core.progress import Progress
from sepl_core.reporting import tables
from sepl_core.reporting.pages import model_card
from sepl_core.scoring.results import score_subgroups, score_tests
from sepl_core.settings import CONTEXT, Settings
from sepl_core.starter import skin_probes, sources
from sepl_core.training.answering import informed
from sepl_core.training.run import train
from sepl_core.workspace import files, model_file, runs, studies
from sepl_core.workspace.records import Record
from sepl_core.workspace.runs import Run
from sepl_core.workspace.studies import Study

SETTINGS = Settings("tuned", context=CONTEXT)
CREDITS = {
    "HAM10000": "HAM10000 (Tschandl, Rosendahl and Kittler 2018, doi:10.7910/DVN/DBW86T)",
    "MILK10k": "MILK10k (the MILK study team)",
}
LICENCE = "The data and this model are under CC BY-NC 4.0: non-commercial use only."
LIMITS = ["Dermoscopy only: not for phone or clinical photos.", "Few of its images show dark skin."]


class Paths(NamedTuple):
    ham: Path
    milk: Path | None
    overlap: Path | None
    test: Path | None
    """Labelled images from other clinics. They are scored for the card, and change nothing in the model."""


def build(paths: Paths, folder: Path, progress: Progress) -> Record:
    elsewhere = paths.test and import_study(paths.test, paths.test.name, progress=progress, shelf=studies.HIDDEN)
    everything = sources.gather(paths.ham, paths.milk, paths.overlap, progress)
    if paths.milk:
        files.write_bytes(folder / model_file.SKIN_PROBES, model_file.dumps(skin_probes.build(everything, progress)))
    study = sources.used_as(everything, sources.DERMOSCOPY)
    job = f"starter from {len(study.images)} images"
    finished = next((run for run in runs.all_runs() if run.record.job == job), None)
    run = finished or train(study, runs.unused_name("Starter"), SETTINGS, progress, job=job)

    model = models.load(run)
    model.backbones = [replace(backbone, public=True) for backbone in model.backbones]
    known = sources.used_as(everything, sources.DERMOSCOPY, sources.CLOSE_UP, sources.REPEAT)
    model.isic_numbers = np.setdiff1d(overlap.isic_numbers(known), [-1]).astype(np.int32)
    record = _described(run, study)
    if elsewhere:
        _add_test(record, model, elsewhere, progress)
    model.card = asdict(record)
    files.write_bytes(folder / "starter.sepl", model_file.dumps(model))
    files.write_bytes(folder / "starter-model-card.html", model_card(record))
    files.remove(run.folder)
    return record


def _described(run: Run, study: Study) -> Record:
    collections = study.table["collection"]
    answers, key = tables.test_of(run, run.record.results[0])
    by_collection = score_subgroups(answers, key, tables.in_run(run, study, collections))
    credits = " and ".join(CREDITS[name] for name in collections.unique())
    return replace(
        run.record,
        name="Starter model",
        study="",
        job="",
        study_name=" and ".join(collections.unique()),
        description="dermoscopy images of skin lesions",
        credit=f"Trained on {credits}. {LICENCE}",
        limits=LIMITS,
        subgroups={"collection": by_collection, **run.record.subgroups},
    )


def _add_test(record: Record, model: Model, study: Study, progress: Progress) -> None:
    visit = Visit(study, None, progress, model)
    answers = held_out_answers(visit)
    key = visit.key(visit.data.original, len(model.classes))
    domains = in_order(key.domains.tolist())
    record.results[:0] = score_tests(answers, key, domains, study.domain_word)  # first, since they are the harder test
    if model.context:
        chances = with_context(answers.probabilities, model.context, study.patients)
        with_patients = informed(answers, chances, model.rule)
        record.context_results[:0] = score_tests(with_patients, key, domains, study.domain_word)
