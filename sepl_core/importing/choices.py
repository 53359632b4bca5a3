"""What a user can decide about an import, and how a plan says what it decided or cannot decide."""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sepl_core.errors import SeplError

CHOSEN = "as you chose"
AS_BEFORE = "as before in this study"
MOST_LISTED = 6
"""Names in one sentence."""


@dataclass
class Choices:
    """None means "work it out", and an empty string means "there is none"."""

    image: str | None = None
    label: str | None = None
    domain: str | None = None
    group: str | None = None
    readers: list[str] | None = None
    one_hot: list[str] = field(default_factory=list)
    """Columns that each stand for a class, and are ticked."""
    unticked: str | None = None
    """The label of a row that ticks none of them."""
    finding: str | None = None
    """One of several findings, to study against its absence."""
    ids_within: str | None = None
    """The column, such as the clinic, within which alone a patient's id is unique."""
    table: str | None = None
    header_row: int | None = None
    image_folder: str | None = None
    folders: str | None = None
    """What each level of folders stands for, such as domain/class."""

    @property
    def names_labels(self) -> bool:
        return bool(self.label or self.readers or self.one_hot or self.finding)


FLAGS = {
    "image": "--image-column",
    "label": "--label-column",
    "domain": "--domain",
    "group": "--group",
    "readers": "--readers",
    "one_hot": "--class-columns",
    "unticked": "--unticked",
    "finding": "--finding",
    "ids_within": "--ids-within",
    "table": "--labels",
    "header_row": "--header-row",
    "image_folder": "--image-folder",
    "folders": "--folders",
}


class Option(NamedTuple):
    title: str
    answers: dict[str, Any]
    """Fields of Choices."""
    typed: str = ""
    """The field whose value the user should type, if any."""

    @property
    def flags(self) -> str:
        words = []
        for name, value in self.answers.items():
            given = value if isinstance(value, list) else [value]
            values = ["NAME"] if name == self.typed else given
            words += [FLAGS[name], *(shlex.quote(str(one)) if one else '""' for one in values)]
        return " ".join(words)


def column_option(name: str, role: str = "label") -> Option:
    return Option(f"The column “{name}”", {role: name})


class Question(NamedTuple):
    text: str
    options: list[Option]

    def __str__(self) -> str:
        return "\n".join([self.text, *(f"  {option.flags}: {option.title}" for option in self.options)])


class NeedsAnswer(SeplError):
    """The files can be read in more than one way."""


class Step(NamedTuple):
    subject: str
    choice: str
    basis: str

    def __str__(self) -> str:
        return f"{self.subject}: {self.choice} ({self.basis})"


@dataclass
class Reasoning:
    """Planning goes on past a question, with its first option, so that there is always a whole plan to show."""

    steps: list[Step] = field(default_factory=list)
    questions: list[Question] = field(default_factory=list)
    origins: dict[str, str] = field(default_factory=dict)
    """Where each column came from that is not the user's own."""

    def say(self, subject: str, choice: str, basis: str) -> None:
        if (step := Step(subject, choice, basis)) not in self.steps:
            self.steps.append(step)

    def say_column(self, subject: str, column: str, cells: Iterable[str], basis: str) -> None:
        if column in self.origins:
            examples = [cell for cell in dict.fromkeys(cells) if cell][:3]
            self.say(subject, self.origins[column], f"such as {quoted(examples)}")
        else:
            self.say(subject, f"the column “{column}”" if column else "none", basis)

    def ask(self, text: str, options: list[Option]) -> str:
        """The basis to give for the first option."""
        self.questions.append(Question(text, options))
        return "in doubt"


def quoted(names: list[str]) -> str:
    more = len(names) - MOST_LISTED
    return ", ".join(f"“{name}”" for name in names[:MOST_LISTED]) + f" and {more:,} more" * (more > 0)
