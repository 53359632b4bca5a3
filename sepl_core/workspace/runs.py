"""A run on disk: its record, its model, and what it says about each image of its study."""

import zipfile
from dataclasses import asdict
from functools import cached_property
from pathlib import Path

from safetensors import SafetensorError, safe_open

from sepl_core.errors import SeplError
from sepl_core.workspace import files, format_1, records
from sepl_core.workspace import scores as score_files
from sepl_core.workspace.records import Record
from sepl_core.workspace.scores import Scores
from sepl_core.workspace.studies import Study

MODEL = "model.sepl"
EMBEDDER = "embedder.sepl"
RECORD = "run.json"


class Run:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.id = folder.name
        if not (folder / RECORD).exists():
            raise files.Damaged(f"{folder / RECORD} is missing.")
        version, stored = files.read_versioned(folder / RECORD)
        with files.reading(folder / RECORD):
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
        self.check()
        if not self.has_scores:
            raise SeplError(f'"{self.record.name}" was imported as a model, without its study. It can only predict.')
        with files.reading(f'The run "{self.record.name}"'):
            return score_files.read(self.folder, self.record)

    def check(self) -> None:
        """Whether each file is there to its end. No model is loaded."""
        for name in (MODEL, EMBEDDER):
            path = self.folder / name
            is_expected = name == MODEL or (path.exists() and path.stat().st_size)
            if is_expected and not zipfile.is_zipfile(path):
                raise files.Damaged(f"{path} is missing or damaged.")
        if self.record.study:
            try:
                safe_open(self.folder / score_files.ARRAY_FILE, "numpy")
                files.read_json(self.folder / score_files.TEXT_FILE)
            except (SafetensorError, FileNotFoundError) as error:
                raise files.Damaged(f"The scores in {self.folder} are missing or damaged.") from error

    def study(self) -> Study | None:
        """None if it has none, or that does not open."""
        folder = files.home("studies") / self.record.study
        return next(iter(files.readable([folder], Study)), None) if self.record.study else None

    def rename(self, name: str) -> None:
        self.record.name = free_name(name, self.id)
        self.save_record()

    def save_record(self) -> None:
        files.write_json(self.folder / RECORD, asdict(self.record))


def save(record: Record, model: bytes, scores: Scores | None = None, embedder: bytes = b"") -> Run:
    """The folder appears whole or not at all."""
    with files.scratch() as scratch:
        files.write_bytes(scratch / MODEL, model)
        if scores:
            score_files.write(scratch, scores)
            files.write_bytes(scratch / EMBEDDER, embedder)
        record.name = unused_name(record.name)
        files.write_json(scratch / RECORD, asdict(record))
        return Run(files.move(scratch, files.home("runs") / files.new_id()))


def all_runs(study: Study | None = None) -> list[Run]:
    """Those that open, newest first."""
    return newest_first(files.readable(files.folders("runs"), Run), study)


def newest_first(found: list[Run], study: Study | None) -> list[Run]:
    """With a study, only its own."""
    wanted = [run for run in found if study is None or run.record.study == study.id]
    return sorted(wanted, key=lambda run: run.record.created, reverse=True)


def find(name: str) -> Run:
    """By name or id."""
    known = all_runs()
    if run := next((run for run in known if name in (run.record.name, run.id)), None):
        return run
    for folder in files.folders("runs"):
        if folder.name == name:
            return Run(folder)  # says why it does not open
    names = ", ".join(run.record.name for run in known) or "none yet"
    raise SeplError(f'There is no run called "{name}". Runs: {names}.')


def free_name(name: str, but: str = "") -> str:
    name = files.clean_name(name, "run")
    if any(run.record.name == name and run.id != but for run in all_runs()):
        raise SeplError(f'There is already a run called "{name}". Choose another name, or delete that run.')
    return name


def unused_name(name: str) -> str:
    return files.unused_name(name, {run.record.name for run in all_runs()})
