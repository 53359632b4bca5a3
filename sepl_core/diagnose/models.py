"""Open, export and import models."""

from dataclasses import asdict, replace

from sepl_core.errors import SeplError
from sepl_core.features import weights
from sepl_core.method.model import Model
from sepl_core.settings import Settings
from sepl_core.workspace import files, model_file, runs
from sepl_core.workspace.runs import Record, Run

STARTER = ("assets", "starter.sepl")


def load(run: Run | None) -> Model:
    """A run's model, or the starter model."""
    return _checked(model_bytes(run), run)


def export(run: Run | None) -> bytes:
    return model_file.dumps(load(run))  # with the run's name as it is now


def import_model(data: bytes, name: str | None = None) -> Run:
    record = Record(**_checked(data, None).card)
    return runs.save(
        replace(
            record, name=runs.free_name(name) if name else files.clean_name(record.name, "run"), study="", parent=""
        ),
        data,
    )


def model_bytes(run: Run | None) -> bytes:
    return (run.folder / runs.MODEL if run else files.packaged(*STARTER)).read_bytes()


def _checked(data: bytes, run: Run | None) -> Model:
    model = model_file.loads(data)
    try:
        record = Record(**model.card)
        Settings(**record.settings)
        sound = (
            record.known == model.classes
            and len(record.members) == len(model.panel.voters)
            and isinstance(record.created, str)
        )
        for backbone in model.backbones:
            if backbone.hub_digest:
                weights.full_name(backbone.name)
    except (AttributeError, TypeError):
        sound = False
    if not sound:
        raise SeplError("This is not a SEPL model file, or it is damaged.")
    model.card = asdict(replace(record, name=run.record.name)) if run else model.card
    return model
