"""Cases that a clinician saved from Diagnose, one file each."""

from dataclasses import asdict, dataclass
from pathlib import Path

from sepl_core.workspace import files
from sepl_core.workspace.studies import Study


@dataclass
class Case:
    """Classes are in the study's own labels."""

    key: str
    saved: str
    clinician: str
    age: float | None
    sex: str
    site: str
    impression: str
    model: str
    model_version: str
    answer: str
    """The model's best match when the case was saved, or empty if it gave none."""
    attention: bool
    chances: dict[str, float]
    names: dict[str, str]
    serious: list[str]
    result: str = ""
    """The biopsy's. A label from Review is no such thing."""


def write(study: Study, case: Case) -> None:
    (folder := study.folder / "cases").mkdir(exist_ok=True)
    files.write_json(folder / f"{case.key}.json", asdict(case))


def read_one(path: Path) -> Case:
    case = files.read_as(Case, path)
    if case.key != path.stem:  # the key becomes a path when the case is written again
        raise files.Damaged(f"{path} is damaged.")
    return case


def read(study: Study) -> list[Case]:
    """Those that open, oldest first."""
    return sorted(files.readable(list(study.folder.glob("cases/*.json")), read_one), key=lambda case: case.saved)
