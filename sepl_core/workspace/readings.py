"""Blind readings: who was asked to read which images. The answers are in the log."""

from collections import defaultdict
from dataclasses import asdict, dataclass
from functools import cached_property

from sepl_core.workspace import files
from sepl_core.workspace.studies import Study


@dataclass
class Assignment:
    reader: str
    keys: list[str]
    """In the order in which they are shown, which is random."""
    token: str
    """Names this assignment in a packet, which must not name its reader."""


@dataclass
class Reading:
    id: str
    title: str
    created: str
    lead: str
    adjudicator: str
    assignments: list[Assignment]
    labels: dict[str, str]
    """Each image's label when the reading began."""
    choices: dict[str, str]
    """The labels on offer, each with its name."""
    drawn_from: int = 0
    """For an audit, how many labels its random sample stands for."""

    @cached_property
    def readers_of(self) -> dict[str, list[str]]:
        readers = defaultdict(list)
        for assignment in self.assignments:
            for key in assignment.keys:
                readers[key].append(assignment.reader)
        return dict(readers)


def write(study: Study, reading: Reading) -> None:
    (folder := study.folder / "readings").mkdir(exist_ok=True)
    files.write_json(folder / f"{reading.id}.json", asdict(reading))


def read(study: Study) -> list[Reading]:
    """Oldest first."""
    found = [files.read_as(Reading, path) for path in study.folder.glob("readings/*.json")]
    return sorted(found, key=lambda reading: reading.created)
