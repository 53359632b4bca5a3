"""Open, export and import models."""

from dataclasses import asdict, replace

from sepl_core.errors import SeplError
from sepl_core.features import weights
from sepl_core.method.model import Model
from sepl_core.method.standard.anonymise import anonymised
from sepl_core.method.standard.kernel_panel import KernelPanel
from sepl_core.workspace import files, model_file, records, runs
from sepl_core.workspace.records import EVALUATION
from sepl_core.workspace.runs import Run

STARTER = ("assets", "starter.sepl")


def load(run: Run | None) -> Model:
    """A run's model, or the starter model."""
    return _checked(model_bytes(run), run)


def export(run: Run | None) -> bytes:
    """With the run's name as it is now."""
    return model_file.dumps(shareable(run))


def shareable(run: Run | None) -> Model:
    """Never with an image's features."""
    model = load(run)
    if isinstance(model.panel, KernelPanel) and model.panel.holds_images:
        model.panel = anonymised(model.panel)
    return model


def import_model(data: bytes, name: str | None = None) -> Run:
    record = records.from_json(_checked(data, None).card)
    name = runs.free_name(name) if name else files.clean_name(record.name, "run")
    return runs.save(replace(record, name=name, study="", parent="", source="", job=""), data)


def model_bytes(run: Run | None) -> bytes:
    return (run.folder / runs.MODEL if run else files.packaged(*STARTER)).read_bytes()


def _checked(data: bytes, run: Run | None) -> Model:
    model = model_file.loads(data)
    try:
        record = records.from_json(model.card)
        sound = record.known == model.classes and len(record.members) == len(model.panel.voters)
        for backbone in model.backbones:
            if backbone.hub_digest:
                weights.full_name(backbone.name)
    except AttributeError, TypeError, ValueError:
        sound = False
    if not sound:
        raise SeplError(model_file.DAMAGED)
    if run and run.record.kind != EVALUATION:
        model.card = asdict(replace(record, name=run.record.name))
    return model
