"""Deleted studies and runs, kept for a while. An item is laid out like the workspace: `studies/ID` and `runs/ID`."""

import math
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec

from sepl_core.errors import SeplError
from sepl_core.workspace import decisions, files, runs, studies
from sepl_core.workspace.runs import Run
from sepl_core.workspace.studies import Study

DAYS = 30
"""How long an item is kept."""
NOTE = "deleted.json"


@dataclass
class Item:
    id: str
    kind: str
    """study or run."""
    name: str
    deleted: str
    by: str = ""

    @property
    def folder(self) -> Path:
        return files.home("bin") / self.id

    @property
    def days_left(self) -> int:
        age = datetime.now(UTC) - datetime.fromisoformat(self.deleted)
        return math.ceil(DAYS - age / timedelta(days=1))

    def held(self, shelf: str) -> list[Path]:
        return sorted(path for path in self.folder.glob(f"{shelf}/*") if path.is_dir())


def delete(kind: str, folder: Path, name: str, by: str = "") -> Item:
    """A study goes with its log and runs. The user's own files are not touched."""
    with studies.lock():
        if not folder.exists():
            raise SeplError(f'"{name}" has already been deleted.')
        its_runs = [run.folder for run in runs.all_runs() if kind == "study" and run.record.study == folder.name]
        item = Item(files.new_id(), kind, name, files.now(), by)
        _create(item)
        with decisions.lock():  # if this is cut short, each folder is in its place or in the item
            files.move_all({one: item.folder / one.parent.name / one.name for one in [folder, *its_runs]})
    return item


def items() -> list[Item]:
    """Latest first. What has been there too long goes for good."""
    found = files.readable(files.folders("bin"), _read)
    for item in found:
        if item.days_left <= 0:
            files.tidy_away(item.folder)
    kept = [item for item in found if item.days_left > 0 and (item.held("studies") or item.held("runs"))]
    return sorted(kept, key=lambda item: item.deleted, reverse=True)


def find(name: str) -> Item:
    """By name or id."""
    known = items()
    found = [item for item in known if " ".join(name.split()) in (item.name, item.id)]
    if len(found) > 1:
        raise SeplError(f'The bin holds {len(found)} called "{name}". Give the id of one, which sepl bin lists.')
    if not found:
        names = ", ".join(item.name for item in known) or "nothing"
        raise SeplError(f'Nothing in the bin is called "{name}". It holds: {names}.')
    return found[0]


def holding(shelf: str, folder_id: str) -> Item | None:
    return next((item for item in items() if folder_id in [path.name for path in item.held(shelf)]), None)


def bring_back(item: Item) -> str:
    """Returns its name, which gains a number if another has taken it meanwhile."""
    with studies.lock():
        if not item.folder.exists():
            raise SeplError(f'"{item.name}" is no longer in the bin.')
        its_studies = files.readable(item.held("studies"), Study)
        its_runs = files.readable(item.held("runs"), Run)
        if item.kind == "run" and its_runs and (owner := _binned_study(its_runs[0])):
            raise SeplError(f'Its study, "{owner.name}", is in the bin too. Bring that back first.')
        places = {path: files.home(shelf) / path.name for shelf in ("runs", "studies") for path in item.held(shelf)}
        give_free_names(its_studies, its_runs)
        files.move_all(places)
        files.tidy_away(item.folder)
    names = [*(study.info.name for study in its_studies), *(run.record.name for run in its_runs if item.kind == "run")]
    return next(iter(names), item.name)


def give_free_names(new_studies: list[Study], new_runs: list[Run]) -> None:
    """To studies and runs that are about to enter the workspace."""
    for study in new_studies:
        name = files.unused_name(study.info.name, {other.info.name for other in studies.all_studies()})
        if name != study.info.name:
            study.info.name = name
            study.save_info()
    taken = {run.record.name for run in runs.all_runs()}
    for run in new_runs:
        name = files.unused_name(run.record.name, taken)
        taken.add(name)
        if name != run.record.name:
            run.record.name = name
            run.save_record()


def empty(chosen: list[Item]) -> None:
    """For good."""
    with studies.lock():
        for item in chosen:
            if item.folder.exists():
                files.remove(item.folder)


def _create(item: Item) -> None:
    with files.scratch() as scratch:
        files.write_json(scratch / NOTE, asdict(item))
        for shelf in ("studies", "runs"):
            (scratch / shelf).mkdir()
        files.move(scratch, item.folder)


def _binned_study(run: Run) -> Item | None:
    return None if run.study() else holding("studies", run.record.study)


def _read(folder: Path) -> Item:
    """An item whose note is damaged is still kept, and its days start again."""
    with suppress(FileNotFoundError, files.Damaged), files.reading(NOTE):
        item = msgspec.convert(files.read_json(folder / NOTE) | {"id": folder.name}, Item)
        item.deleted = datetime.fromisoformat(item.deleted).astimezone(UTC).isoformat(timespec="milliseconds")
        return item
    study = next(folder.glob("studies/*"), None)
    item = Item(folder.name, "study" if study else "run", studies.last_name(study or folder), files.now())
    files.write_json(folder / NOTE, asdict(item))
    return item
