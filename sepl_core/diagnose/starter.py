"""Build the starter model from HAM10000."""

from dataclasses import asdict, replace
from pathlib import Path

from sepl_core.diagnose import models
from sepl_core.errors import SeplError
from sepl_core.importing.study import import_study
from sepl_core.progress import Progress
from sepl_core.reporting.pages import model_card
from sepl_core.settings import Settings
from sepl_core.training.run import train
from sepl_core.workspace import files, model_file, runs
from sepl_core.workspace.records import Record

IMAGES = 10_015
CREDIT = (
    "Trained on HAM10000 (Tschandl, Rosendahl and Kittler 2018, doi:10.7910/DVN/DBW86T). "
    "The data and this model are under CC BY-NC 4.0: non-commercial use only."
)
LIMITS = [
    "Dermoscopy only: not for phone or clinical photos.",
    "Its images show mostly light skin, and come from Austria and Australia.",
]


def build(data: Path, folder: Path, progress: Progress) -> Record:
    """Write starter.sepl and its model card into `folder`."""
    study = import_study(data, "HAM10000", progress=progress, shelf="benchmarks/studies")
    if study.info.count != IMAGES or len(study.domains) != 4:
        raise SeplError(
            f"Expected HAM10000's {IMAGES:,} images from 4 clinics, "
            f"found {study.info.count:,} from {len(study.domains)}."
        )
    run = train(study, runs.unused_name("Starter"), Settings(each_domain=True), progress)
    model = models.load(run)
    files.remove(run.folder)
    record = replace(
        run.record,
        name="Starter model",
        study="",
        description="dermoscopy images of pigmented skin lesions",
        credit=CREDIT,
        limits=LIMITS,
    )
    model.card = asdict(record)
    files.write_bytes(folder / "starter.sepl", model_file.dumps(model))
    files.write_bytes(folder / "starter-model-card.html", model_card(record))
    return record
