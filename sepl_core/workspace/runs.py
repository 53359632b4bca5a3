"""A run on disk: its record, its model, and what it says about each image of its study."""

from dataclasses import asdict
from functools import cached_property
from pathlib import Path

from sepl_core.data.sources import close_zips
from sepl_core.errors import SeplError
from sepl_core.workspace import files, format_1, records
from sepl_core.workspace import scores as score_files
from sepl_core.workspace.records import Record
from sepl_core.workspace.scores import Scores
from sepl_core.workspace.studies import Study

MODEL = "model.sepl"
EMBEDDER = "embedder.sepl"


class Run:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.id = folder.name
        version, stored = files.read_versioned(folder / "run.json")
        if version == 1:
            format_1.upgrade_record(stored)
        self.record = records.from_json(stored)
        self.settings = self.record.settings

    @property
    def has_scores(self) -> bool:
        """False for a model that was imported from a file."""
        return (self.folder / score_files.ARRAY_FILE).exists()

    @cached_property
    def scores(self) -> Scores:
        if not self.has_scores:
            raise SeplError(f'"{self.record.name}" was imported as a model, without its study. It can only predict.')
        return score_files.read(self.folder, self.record)

    def study(self) -> Study | None:
        folder = files.home("studies") / self.record.study
        return Study(folder) if self.record.study and folder.exists() else None

    def rename(self, name: str) -> None:
        self.record.name = free_name(name, self.id)
        files.write_json(self.folder / "run.json", asdict(self.record))


def save(record: Record, model: bytes, scores: Scores | None = None, embedder: bytes = b"") -> Run:
    """The folder appears whole or not at all."""
    with files.scratch() as scratch:
        files.write_bytes(scratch / MODEL, model)
        if scores:
            score_files.write(scratch, scores)
            files.write_bytes(scratch / EMBEDDER, embedder)
        record.name = unused_name(record.name)
        files.write_json(scratch / "run.json", asdict(record))
        return Run(scratch.rename(files.home("runs") / files.new_id()))


def all_runs(study: Study | None = None) -> list[Run]:
    """Newest first."""
    found = (Run(file.parent) for file in files.home("runs").glob("*/run.json"))
    return sorted(
        (r for r in found if study is None or r.record.study == study.id), key=lambda r: r.record.created, reverse=True
    )


def find(name: str) -> Run:
    """By name or id."""
    known = all_runs()
    if run := next((run for run in known if name in (run.record.name, run.id)), None):
        return run
    raise SeplError(
        f'There is no run called "{name}". Runs: {", ".join(run.record.name for run in known) or "none yet"}.'
    )


def free_name(name: str, but: str = "") -> str:
    name = files.clean_name(name, "run")
    if any(run.record.name == name and run.id != but for run in all_runs()):
        raise SeplError(f'There is already a run called "{name}". Choose another name, or delete that run.')
    return name


def unused_name(name: str) -> str:
    taken = {run.record.name for run in all_runs()}
    return next(
        choice for n in range(1, len(taken) + 2) if (choice := name if n == 1 else f"{name[:92]} ({n})") not in taken
    )


def delete_study(study: Study) -> None:
    """With its runs and decisions. The user's own files are not touched."""
    close_zips()
    for run in all_runs(study):
        files.remove(run.folder)
    files.remove(study.folder)
