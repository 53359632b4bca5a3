"""A reader's part of a blind reading as one offline page, and the file of answers that comes back."""

from typing import Annotated

import msgspec

from sepl_core.data.decode import data_url, fitted
from sepl_core.errors import SeplError
from sepl_core.reporting.pages import TEMPLATES
from sepl_core.review import protocol, state
from sepl_core.review.protocol import MOST_CASES, Task
from sepl_core.review.state import UNSURE
from sepl_core.wording import counted
from sepl_core.workspace import decisions, files
from sepl_core.workspace.studies import Study

SIDE = 900
"""The most pixels a side: enough to fill a laptop's screen."""
LARGEST_RETURN = 100_000
"""Bytes."""
NOT_A_RETURN = "This is not a file of answers from a packet. The reader makes it with “Save my answers”."


class Returned(msgspec.Struct):
    format: int
    packet: str
    answers: Annotated[list[Annotated[int, msgspec.Meta(ge=0)] | None], msgspec.Meta(max_length=MOST_CASES)]
    """For each case, its place among the choices. The place after the last is "unsure"."""


def make(task: Task) -> bytes:
    """Pixels only. A case is known by its place, and the reader by a token."""
    study = task.study
    pictures = [
        data_url(fitted(study.read(study.row_of[key]), SIDE, enlarge=False)) if key in study.row_of else ""
        for key in task.assignment.keys
    ]
    content = {
        "format": files.FORMAT,
        "packet": task.assignment.token,
        "choices": [*task.reading.choices.values(), "Unsure"],
        "pictures": pictures,
    }
    return TEMPLATES.get_template("packet.html").render(content=content).encode()


def merge(study: Study, data: bytes) -> str:
    """The first answer for a case stands, however often the file is sent. Returns what happened, in words."""
    returned = _parsed(data)
    decided = state.read(study)
    tokens = {one.token: one.reader for reading in decided.readings.values() for one in reading.assignments}
    if returned.packet not in tokens:
        raise SeplError("These answers belong to a reading of another study.")
    reader = tokens[returned.packet]
    tasks = protocol.open_tasks(study, decided)
    if not (task := next((task for task in tasks if task.assignment.token == returned.packet), None)):
        return f"{reader} has already handed in, or the reading was closed. Nothing was changed."
    choices = [*task.reading.choices, UNSURE]
    keys = task.assignment.keys
    if len(returned.answers) != len(keys) or max(filter(None, returned.answers), default=0) >= len(choices):
        raise SeplError(NOT_A_RETURN)
    given = {key: choices[place] for key, place in zip(keys, returned.answers, strict=True) if place is not None}
    batch = f"packet {returned.packet}"
    fresh = [task.entry(key, given[key], batch, "packet") for key in task.unread if key in given]
    decisions.append(study, fresh)
    if not (left := len(task.unread) - len(fresh)):
        task.hand_in(batch)
    changed = sum(task.answers.get(key, answer) != answer for key, answer in given.items())
    said = [f"Saved {counted(len(fresh), 'new read')} by {reader}."]
    said.append(f"{left:,} to go." if left else "That completes their part.")
    if changed:
        said.append(f"For {counted(changed, 'image')} an earlier answer differs, and stands.")
    return " ".join(said)


def _parsed(data: bytes) -> Returned:
    try:
        returned = msgspec.json.decode(data[:LARGEST_RETURN], type=Returned)
    except (msgspec.MsgspecError, UnicodeError) as error:
        raise SeplError(NOT_A_RETURN) from error
    files.check_format(returned.format, "This file of answers")
    return returned
