"""A blind reading: assigning it, reading, handing in, and what waits for whom."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sepl_core.errors import SeplError
from sepl_core.review import state
from sepl_core.review.state import UNSURE, ReviewState, person
from sepl_core.review.worklist import Worklist
from sepl_core.seeds import rng_for
from sepl_core.workspace import decisions, files, readings
from sepl_core.workspace.decisions import Entry
from sepl_core.workspace.readings import Assignment, Reading
from sepl_core.workspace.studies import Study

MOST_CASES = 2000
"""In one reading: more than a reader gets through."""


class Team(NamedTuple):
    lead: str
    readers: Sequence[str]
    adjudicator: str
    reads: int
    """Of each image."""


@dataclass(frozen=True)
class Task:
    """One reader's part of one reading, until it is handed in."""

    study: Study
    reading: Reading
    assignment: Assignment
    answers: dict[str, str]

    @property
    def unread(self) -> list[str]:
        return [key for key in self.assignment.keys if key not in self.answers and key in self.study.row_of]

    def read(self, key: str, answer: str, press: str) -> None:
        decisions.append(self.study, [self.entry(key, answer, press, "blind")])

    def hand_in(self, press: str) -> None:
        """What is still unread is given up."""
        decisions.append(self.study, [Entry(press, self.assignment.reader, "", "", "finish", other=self.reading.id)])

    def entry(self, key: str, answer: str, batch: str, mode: str) -> Entry:
        return Entry(
            batch=batch,
            reviewer=self.assignment.reader,
            key=key,
            image_id=self.study.images["image_id"].iloc[self.study.row_of[key]],
            action="read",
            from_label=self.reading.labels[key],
            to_label="" if answer == UNSURE else answer,
            other=self.reading.id,
            mode=mode,
        )


class Waiting(NamedTuple):
    who: str
    images: int
    is_reading: bool
    """Otherwise these are disputes to settle."""


def assign(worklist: Worklist, title: str, team: Team, rows: Sequence[int] | None, count: int) -> Reading:
    """The first `count` of `rows` that none of the team has seen. Without `rows`, an audit of a random sample."""
    team = _checked(team)
    if not 0 < count <= MOST_CASES:
        raise SeplError(f"A reading holds 1 to {MOST_CASES:,} images.")
    if len(choices := worklist.choices()) < 2:
        raise SeplError("A reading needs at least two classes to choose from.")
    decided = worklist.review_state()
    reading_id = files.new_id()
    rng = rng_for("reading", reading_id)
    labels = worklist.labels_now(decided)
    log = decided.live
    if rows is None:
        pool = rng.permutation(np.flatnonzero((labels != "") & ~worklist.among([*log["key"], *decided.being_read])))
    else:
        theirs = log["reviewer"].map(person).isin([person(name) for name in (*team.readers, team.adjudicator)])
        seen = worklist.among([*log["key"][theirs], *decided.being_read, *decided.excluded])
        pool = np.array([row for row in rows if not seen[row]], int)
    if not len(pool):
        raise SeplError("No such image is left that this team has not seen, and that nobody else is reading.")
    chosen = pool[:count]
    reading = Reading(
        id=reading_id,
        title=title,
        created=files.now(),
        lead=team.lead,
        adjudicator=team.adjudicator,
        assignments=_shared_out(worklist.keys[chosen], team, rng),
        labels=dict(zip(worklist.keys[chosen], labels[chosen], strict=True)),
        choices=choices,
        drawn_from=len(pool) if rows is None else 0,
    )
    readings.write(worklist.study, reading)
    return reading


def name_adjudicator(study: Study, reading: Reading, name: str) -> None:
    team = _checked(Team(reading.lead, [one.reader for one in reading.assignments], name, 1))
    readings.write(study, replace(reading, adjudicator=team.adjudicator))


def close(study: Study, reading: Reading, lead: str) -> None:
    """Hand in for every reader who has not. What they have read so far counts."""
    decisions.append(study, [Entry(f"close {reading.id}", lead, "", "", "close", other=reading.id)])


def open_tasks(study: Study, decided: ReviewState) -> list[Task]:
    return [
        Task(study, reading, assignment, decided.reads[reading.id][person(assignment.reader)])
        for reading in decided.readings.values()
        for assignment in reading.assignments
        if person(assignment.reader) not in decided.finished[reading.id]
    ]


def task_of(study: Study, reader: str) -> Task | None:
    """While a reader has one, the study's labels are hidden from them."""
    if not reader or not readings.read(study):
        return None
    tasks = open_tasks(study, state.read(study))
    return next((task for task in tasks if person(task.assignment.reader) == person(reader)), None)


def waiting(study: Study, reviewer: str) -> list[Waiting]:
    """An empty `who` is anyone. Such disputes are left out where `reviewer` is a party."""
    decided = state.read(study)
    keys = (decided.disputed - decided.being_read) & study.row_of.keys() if decided.disputed else set()
    disputes = Counter(
        decided.contested.get(key, "") for key in keys if not reviewer or decided.may_adjudicate(key, reviewer)
    )
    reading = [Waiting(task.assignment.reader, len(task.unread), True) for task in open_tasks(study, decided)]
    return reading + [Waiting(who, count, False) for who, count in disputes.items()]


def _checked(team: Team) -> Team:
    readers = list({person(name): files.clean_name(name, "reader") for name in team.readers}.values())
    adjudicator = files.clean_name(team.adjudicator, "adjudicator")
    if len(readers) < team.reads:
        raise SeplError("Two reads of each image need two readers." if readers else "Name at least one reader.")
    if person(adjudicator) in map(person, readers):
        raise SeplError(f"{adjudicator} is a reader, and so cannot settle the readers' disputes. Name someone else.")
    return Team(team.lead, readers, adjudicator, team.reads)


def _shared_out(keys: np.ndarray, team: Team, rng: np.random.Generator) -> list[Assignment]:
    """Evenly, and with ties broken at random, so that every pair of readers shares some images."""
    shares: list[list[str]] = [[] for _ in team.readers]
    for key in keys:
        loads = np.array([len(share) for share in shares]) + rng.random(len(shares))
        for reader in np.argsort(loads)[: team.reads]:
            shares[reader].append(key)
    return [
        Assignment(reader, rng.permutation(share).tolist(), files.new_id())
        for reader, share in zip(team.readers, shares, strict=True)
        if share
    ]
