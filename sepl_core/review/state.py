"""What the log adds up to. Reviewers who disagree are never settled by who wrote last."""

import re
from collections import defaultdict
from dataclasses import dataclass, field, replace

import pandas as pd

from sepl_core.workspace import decisions, files, readings
from sepl_core.workspace.readings import Reading
from sepl_core.workspace.studies import Study

EXCLUDE = "\0exclude"
UNSURE = "\0unsure"
"""Answers that are not labels. No label can hold this character."""
ADJUDICATION = "adjudication"
APPEAL = "appeal"
"""The mode of an answer that contradicts an adjudication, and so opens the dispute again."""

type Answers = dict[str, dict[str, str]]


@dataclass
class ReviewState:
    live: pd.DataFrame
    """The log without what was undone, and with one spelling for each reviewer."""
    readings: dict[str, Reading]
    answers: Answers = field(default_factory=dict)
    """For each image, each reviewer's latest answer."""
    rulings: Answers = field(default_factory=dict)
    contested: dict[str, str] = field(default_factory=dict)
    """Images that only an adjudication settles, each with who must give it. An empty text is anyone."""
    pairs: dict[tuple[str, str], dict[str, bool]] = field(default_factory=dict)
    """Whether each reviewer called two images one case."""
    reads: dict[str, Answers] = field(default_factory=lambda: defaultdict(lambda: defaultdict(dict)))
    """Blind answers, by reading, `person` and image."""
    finished: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """For each reading, every `person` who has handed in."""

    labels: dict[str, str] = field(default_factory=dict)
    excluded: set[str] = field(default_factory=set)
    unsure: set[str] = field(default_factory=set)
    disputed: set[str] = field(default_factory=set)
    adjudicated: set[str] = field(default_factory=set)
    overruled: dict[str, str] = field(default_factory=dict)
    """Images whose decision a later table contradicted, each with the label that had been decided."""

    @property
    def same(self) -> set[tuple[str, str]]:
        """Pairs that any reviewer calls one case. Keeping a pair together by mistake costs less than splitting it."""
        return {pair for pair, said in self.pairs.items() if any(said.values())}

    @property
    def being_read(self) -> set[str]:
        return {
            key
            for reading in self.readings.values()
            for assignment in reading.assignments
            if person(assignment.reader) not in self.finished[reading.id]
            for key in assignment.keys
        }

    def awaits_audit(self, key: str) -> bool:
        """An audit must not lean on the model, so its view of such an image is shown to nobody."""
        is_drawn = any(reading.drawn_from and key in reading.labels for reading in self.readings.values())
        return is_drawn and key not in self.labels and key not in self.excluded

    def may_adjudicate(self, key: str, reviewer: str) -> bool:
        """A reading names its adjudicator. Otherwise it is anyone who is not a party."""
        if named := self.contested.get(key):
            return person(named) == person(reviewer)
        parties = [who for who, answer in self.answers.get(key, {}).items() if answer != UNSURE]
        return person(reviewer) not in map(person, parties)

    def status(self, key: str, label: str) -> str:
        if key in self.labels:
            return "kept" if self.labels[key] == label else "relabelled"
        states = {"excluded": self.excluded, "disputed": self.disputed, "unsure": self.unsure}
        return next((name for name, keys in states.items() if key in keys), "open")


def person(name: str) -> str:
    """The same for every way to write one reviewer. A signed-in name ends with its address, in brackets."""
    address = re.search(r"\(([^()]+@[^()]+)\)$", name)
    return " ".join((address[1] if address else name).split()).casefold()


def known_as(study: Study, reviewer: str) -> str:
    """The name as the log first spelt it."""
    reviewer = files.clean_name(reviewer, "reviewer")
    return _first_spellings(decisions.read(study)).get(person(reviewer), reviewer)


def read(study: Study, experiment: str = "") -> ReviewState:
    log = decisions.read(study)
    spelling = _first_spellings(log)
    log["reviewer"] = log["reviewer"].map({name: spelling[person(name)] for name in log["reviewer"].unique()})
    live = _not_undone(log[log["experiment"] == experiment])
    live = live.assign(**{column: live[column].map(study.class_now) for column in ("from_label", "to_label")})
    stale = _contradicted(study, live) & (not experiment)

    decided = ReviewState(live[~stale], {} if experiment else _readings(study))
    _replay(decided, spelling)
    answered = {*decided.answers, *decided.rulings}
    for key in answered:
        _settle(decided, key)
    overruled = live.loc[stale, ["key", "to_label"]].to_numpy().tolist()
    decided.overruled = {key: label for key, label in overruled if key not in answered}
    return decided


def _not_undone(log: pd.DataFrame) -> pd.DataFrame:
    is_undo = log["action"] == "undo"
    return log[~is_undo & ~log["batch"].isin(log["other"][is_undo])]


def _replay(decided: ReviewState, spelling: dict[str, str]) -> None:
    """Take in the live entries, oldest first."""
    fields = ["reviewer", "key", "action", "to_label", "other", "mode"]
    for reviewer, key, action, label, other, mode in decided.live[fields].to_numpy().tolist():
        if answer := {"keep": label, "relabel": label, "exclude": EXCLUDE, "unsure": UNSURE}.get(action):
            _take_answer(decided, key, reviewer, answer, mode)
        elif action in ("same", "different"):
            decided.pairs.setdefault((key, other), {})[reviewer] = action == "same"
        elif action == "read" and person(reviewer) not in decided.finished[other]:
            decided.reads[other][person(reviewer)][key] = label or UNSURE
        elif action in ("finish", "close") and (reading := decided.readings.get(other)):
            readers = [one.reader for one in reading.assignments] if action == "close" else [reviewer]
            _hand_in(decided, reading, set(map(person, readers)), spelling)


def _contradicted(study: Study, live: pd.DataFrame) -> pd.Series:
    """Decisions about a label that a later import has changed, and to something other than what was decided."""
    decides = live["action"].isin(["keep", "relabel"])
    if not decides.any():
        return decides
    now = live["key"].map(study.label_by_key).fillna("")
    return decides & (now != "") & (now != live["from_label"]) & (now != live["to_label"])


def _readings(study: Study) -> dict[str, Reading]:
    return {
        reading.id: replace(reading, labels={key: study.class_now(label) for key, label in reading.labels.items()})
        for reading in readings.read(study)
    }


def _first_spellings(log: pd.DataFrame) -> dict[str, str]:
    return {person(name): name for name in reversed(log["reviewer"].unique().tolist())}


def _take_answer(decided: ReviewState, key: str, reviewer: str, answer: str, mode: str) -> None:
    if mode == APPEAL:
        decided.rulings.pop(key, None)
        decided.contested.setdefault(key, "")
    given = decided.rulings if mode == ADJUDICATION else decided.answers
    given.setdefault(key, {})[reviewer] = answer


def _hand_in(decided: ReviewState, reading: Reading, people: set[str], spelling: dict[str, str]) -> None:
    """An image's reads count once all are in. The label is a party too: blind reads never change one by themselves."""
    finished = decided.finished[reading.id]
    fresh = people - finished
    finished |= people
    reads = decided.reads[reading.id]
    for key, names in reading.readers_of.items():
        readers = set(map(person, names))
        if readers & fresh and readers <= finished:
            given = {spelling[reader]: reads[reader][key] for reader in sorted(readers) if key in reads[reader]}
            if given:
                decided.answers.setdefault(key, {}).update(given)
            if len({*given.values(), reading.labels[key]} - {"", UNSURE}) > 1:
                decided.rulings.pop(key, None)
                decided.contested[key] = reading.adjudicator


def _settle(decided: ReviewState, key: str) -> None:
    ruled = set(decided.rulings.get(key, {}).values()) - {UNSURE}
    definite = ruled or set(decided.answers.get(key, {}).values()) - {UNSURE}
    if len(definite) > 1 or (key in decided.contested and not ruled):
        decided.disputed.add(key)
    elif not definite:
        decided.unsure.add(key)
    elif (answer := next(iter(definite))) == EXCLUDE:
        decided.excluded.add(key)
    else:
        decided.labels[key] = answer
    if ruled and key not in decided.disputed:
        decided.adjudicated.add(key)
