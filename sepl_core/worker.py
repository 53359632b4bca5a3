"""What each kind of background job does. `python -m sepl_core.worker ID` is the job's process."""

import shutil
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from sepl_core import process
from sepl_core.data import download, sources
from sepl_core.errors import SeplError
from sepl_core.importing import derived
from sepl_core.importing.choices import Choices
from sepl_core.importing.study import Request, drafted, import_study, plan_for
from sepl_core.progress import Progress
from sepl_core.settings import Settings
from sepl_core.workspace import files, jobs, runs, studies
from sepl_core.workspace.jobs import Job
from sepl_core.workspace.runs import Run


def _import(job: Job, progress: Progress) -> str:
    """A change to a study that exists is held, for the Data screen to show."""
    asked: dict[str, Any] = job.request
    uploads = job.folder / "uploads"
    request = Request(
        asked["paths"],
        asked["name"],
        asked["labels"],
        Choices(**asked["roles"]),
        add=asked["add"],
        replace=asked.get("replace", False),
        uploads=uploads,
        roots=None if asked["roots"] is None else [uploads, *map(Path, asked["roots"])],
    )
    progress("Looking through the files", 0, 0)
    plan = plan_for(request)
    if asked.get("digest", plan.digest) != plan.digest:
        raise SeplError("The files have changed since the preview, so nothing was imported. Please look again.")
    with drafted(request, plan, progress) as draft:
        if draft.target.exists() and job.kind == "import":
            draft.hold()
        else:
            draft.apply()
    return draft.target.name


def _download(job: Job, progress: Progress) -> str:
    paths = download.download(download.find_offer(job.request["set"]), files.home("downloads"), progress)
    choices = Choices(finding=job.request.get("finding"))
    return import_study(paths, job.request["name"], choices=choices, progress=progress).id


def _train(job: Job, progress: Progress) -> str:
    from sepl_core.training.run import train  # loads torch, which an import never needs

    request = job.request
    if finished := _finished(job):
        return finished.id
    name = runs.unused_name(request["name"])
    return train(
        request["study"], name, Settings(**request["settings"]), progress, request.get("parent", ""), job.id
    ).id


def _demo(job: Job, progress: Progress) -> str:
    study = derived.demo_study(progress=progress)
    job.request = {"study": study.id, "name": "Demo run", "settings": {"each_domain": True}}
    return _train(job, progress)


def _look(job: Job, progress: Progress) -> str:
    from sepl_core.clinic.evaluate import evaluate  # loads torch

    if "paths" in job.request:
        study = studies.find(_import(job, progress))
        job.request = {"study": study.id, "model": job.request["model"], "name": ""}
        job.save()  # so that resuming does not import again
    return _visit(job, partial(evaluate, must_score=False), "at", progress)


def _adapt(job: Job, progress: Progress) -> str:
    from sepl_core.clinic.adapt import adapt  # loads torch

    return _visit(job, adapt, "adapted to", progress)


def _visit(job: Job, work: Callable[..., Run], relation: str, progress: Progress) -> str:
    if finished := _finished(job):
        return finished.id
    study = studies.find(job.request["study"])
    source = runs.find(job.request["model"]) if job.request["model"] else None
    model = source.record.name if source else "Starter model"
    name = runs.unused_name(job.request["name"] or f"{model[:40]} {relation} {study.info.name[:40]}")
    return work(study, source, name, progress, job.id).id


def _finished(job: Job) -> Run | None:
    """A job may have been stopped between saving its run and saying so."""
    return next((run for run in runs.all_runs() if run.record.job == job.id), None)


TASKS = {"look": _look, "adapt": _adapt, "import": _import, "download": _download, "train": _train, "demo": _demo}


def main(job_id: str) -> None:
    job = jobs.load(job_id)
    try:
        jobs.perform(job, lambda progress: TASKS[job.kind](job, progress))
    finally:
        sources.close_zips()
        shutil.rmtree(job.folder / "uploads", ignore_errors=True)


if __name__ == "__main__":
    process.share_the_cores()
    process.start_and_end_quickly()
    main(sys.argv[1])
