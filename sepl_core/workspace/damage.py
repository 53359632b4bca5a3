"""What in the workspace cannot be read, and why."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

from sepl_core.data.sources import stamp
from sepl_core.errors import plain_message
from sepl_core.workspace import cases, clinic_plan, decisions, files, studies
from sepl_core.workspace.readings import Reading
from sepl_core.workspace.runs import Run
from sepl_core.workspace.studies import Study


@dataclass(frozen=True)
class Damage:
    kind: str
    """study or run."""
    folder: Path
    name: str
    reason: str
    too_new: bool = False
    """Nothing is wrong with it, but that it needs a later SEPL."""
    repairable: bool = False
    """The study's table is whole, so that it can go on without what is damaged."""


def survey() -> list[Damage]:
    found = [*map(of_study, files.folders("studies")), *map(of_run, files.folders("runs"))]
    return [one for one in found if one and one.folder.exists()]  # not what was deleted meanwhile


def of_study(folder: Path) -> Damage | None:
    if in_table := of_table(folder):
        return in_table
    study = Study(folder)
    error = _error(partial(decisions.count, folder)) or next(iter(damaged_notes(folder).values()), None)
    return _described("study", folder, study.info.name, error, isinstance(error, files.Damaged)) if error else None


def of_table(folder: Path) -> Damage | None:
    return _of_table(folder, stamp(str(folder / studies.FILE)))


def of_run(folder: Path) -> Damage | None:
    return _of_run(folder, tuple(stamp(str(path)) for path in folder.glob("*")))


def damaged_notes(folder: Path) -> dict[Path, Exception]:
    return {path: error for path, read in _notes(folder).items() if (error := _error(partial(read, path)))}


def repair(study: Study) -> str:
    """Go on with what can still be read. The damaged files are kept aside. Returns what was done."""
    study.check()
    done = []
    if isinstance(_error(partial(decisions.count, study.folder)), files.Damaged):
        had = decisions.read_seal(study.folder).entries
        left = decisions.what_is_left(study.folder)
        decisions.replace(study.folder, left)
        done.append(f"Entries saved from the log: {len(left):,}" + (f" of {had:,}." if had else "."))
    for path, error in damaged_notes(study.folder).items():
        if isinstance(error, files.Damaged):
            files.keep_aside(path, study.folder)
            files.delete(path)
            done.append(f"Set aside: {path.relative_to(study.folder)}.")
    return " ".join(done) or "Nothing needed repair."


@lru_cache(maxsize=256)
def _of_table(folder: Path, _stamp: str) -> Damage | None:
    error = _error(lambda: Study(folder).check())
    return _described("study", folder, _name_of_study(folder), error) if error else None


@lru_cache(maxsize=1024)
def _of_run(folder: Path, _stamps: tuple[str, ...]) -> Damage | None:
    if not (error := _error(lambda: Run(folder).check())):
        return None
    name = next((run.record.name for run in files.readable([folder], Run)), folder.name)
    return _described("run", folder, name, error)


def _name_of_study(folder: Path) -> str:
    return next((study.info.name for study in files.readable([folder], Study)), studies.last_name(folder))


def _notes(folder: Path) -> dict[Path, Callable[[Path], object]]:
    """A study's small files, each with its reader: saved cases, blind readings and the plan for labelling."""
    readers: dict[str, Callable[[Path], object]] = {
        "cases/*.json": cases.read_one,
        "readings/*.json": partial(files.read_as, Reading),
        clinic_plan.FILE: partial(files.read_as, clinic_plan.Plan),
    }
    return {path: read for pattern, read in readers.items() for path in folder.glob(pattern)}


def _error(attempt: Callable[[], object]) -> Exception | None:
    try:
        attempt()
    except files.UNREADABLE as error:
        return error
    return None


def _described(kind: str, folder: Path, name: str, error: Exception, repairable: bool = False) -> Damage:
    reason = plain_message(error) or str(error)
    return Damage(kind, folder, name, reason, isinstance(error, files.TooNew), repairable)
