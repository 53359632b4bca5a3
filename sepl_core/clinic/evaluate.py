"""Score a model, unchanged, on another study."""

import time

from sepl_core.clinic import grading, storing
from sepl_core.clinic.visit import Visit
from sepl_core.diagnose import models
from sepl_core.errors import SeplError
from sepl_core.progress import Progress, silent
from sepl_core.scoring.answers import Answers
from sepl_core.training.record import subgroups
from sepl_core.workspace import jobs, model_file, runs
from sepl_core.workspace.records import EVALUATION
from sepl_core.workspace.runs import Run
from sepl_core.workspace.studies import Study


def evaluate(
    study: Study, source: Run | None, name: str, progress: Progress = silent, job: str = "", must_score: bool = True
) -> Run:
    """Without `must_score`, a study with no usable label gives a run that only holds the model's answers."""
    began = time.monotonic()
    name = runs.free_name(name)
    visit = Visit(study, source, progress)
    if must_score:
        _check_labels(visit)
    with jobs.turn(progress):
        answers = held_out_answers(visit)
    class_count = len(visit.model.classes)
    key = visit.key(visit.data.original, class_count)
    results = storing.results_of(answers, key)
    if must_score and not results:
        raise SeplError("The model learnt from all of this study's labelled images, so they cannot test it.")
    record = storing.record_of(visit, name, EVALUATION, results)
    scores, embedder = storing.scores_of(visit, visit.answers, answers, key)
    record.revised_results = storing.revised_results(scores, answers, key)
    record.subgroups = subgroups(answers, key, study, by_domain=False)
    record.notes += storing.counted_apart(visit, visit.new_classes)
    record, scores = grading.in_grade_order(record, scores)
    record.job = job
    record.seconds = time.monotonic() - began
    return runs.save(record, models.model_bytes(source), scores, model_file.dumps(embedder))


def held_out_answers(visit: Visit) -> Answers:
    return visit.answers.as_held_out()


def _check_labels(visit: Visit) -> None:
    if not visit.class_map:
        raise SeplError("The study has no labels to score against. `sepl to-label` picks the images to label.")
    visit.check_classes()
