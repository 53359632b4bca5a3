"""What the log adds up to. Reviewers who disagree are never settled by who wrote last."""

from collections import defaultdict
from dataclasses import dataclass, field

import pandas as pd

from sepl_core.workspace import decisions, files
from sepl_core.workspace.studies import Study

EXCLUDE = "\0exclude"
UNSURE = "\0unsure"
"""Answers that are not labels. No label can hold this character."""


@dataclass
class ReviewState:
    live: pd.DataFrame
    """The log without what was undone."""
    answers: dict[str, dict[str, str]] = field(default_factory=dict)
    """For each image, each reviewer's latest answer."""
    labels: dict[str, str] = field(default_factory=dict)
    excluded: set[str] = field(default_factory=set)
    unsure: set[str] = field(default_factory=set)
    disputed: set[str] = field(default_factory=set)
    adjudicated: set[str] = field(default_factory=set)
    same: set[tuple[str, str]] = field(default_factory=set)
    """Pairs that any reviewer calls one case. Keeping a pair together by mistake costs less than splitting it."""

    def status(self, key: str, label: str) -> str:
        if key in self.labels:
            return "kept" if self.labels[key] == label else "relabelled"
        states = {"excluded": self.excluded, "disputed": self.disputed, "unsure": self.unsure}
        return next((name for name, keys in states.items() if key in keys), "open")


def known_as(study: Study, reviewer: str) -> str:
    """The name as the log first spelt it, so that another letter case is not a second reviewer."""
    reviewer = files.clean_name(reviewer, "reviewer")
    earlier = decisions.read(study)["reviewer"].unique().tolist()
    return (
        reviewer
        if reviewer in earlier
        else next((one for one in earlier if one.casefold() == reviewer.casefold()), reviewer)
    )


def read(study: Study, experiment: str = "") -> ReviewState:
    log = decisions.read(study)
    log = log[log["experiment"] == experiment]
    undoes = log["action"] == "undo"
    decided = ReviewState(log[~undoes & ~log["batch"].isin(log["other"][undoes])])
    opinions: dict[str, dict[str, str]] = defaultdict(dict)
    rulings: dict[str, dict[str, str]] = defaultdict(dict)
    pairs: dict[tuple[str, str, str], str] = {}
    for reviewer, key, action, label, other, mode in (
        decided.live[["reviewer", "key", "action", "to_label", "other", "mode"]].to_numpy().tolist()
    ):
        if action in ("same", "different"):
            pairs[key, other, reviewer] = action
        elif answer := {"keep": label, "relabel": label, "exclude": EXCLUDE, "unsure": UNSURE}.get(action):
            (rulings if mode == "adjudication" else opinions)[key][reviewer] = answer
    decided.answers = dict(opinions)
    decided.same = {(a, b) for (a, b, _), action in pairs.items() if action == "same"}
    for key in {*opinions, *rulings}:
        ruled = set(rulings[key].values()) - {UNSURE}
        definite = ruled or set(opinions.get(key, {}).values()) - {UNSURE}
        if len(definite) != 1:
            (decided.disputed if definite else decided.unsure).add(key)
            continue
        if (answer := definite.pop()) == EXCLUDE:
            decided.excluded.add(key)
        else:
            decided.labels[key] = answer
        if rulings[key]:
            decided.adjudicated.add(key)
    return decided
