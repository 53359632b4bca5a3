"""What a blind reading found: who agrees with whom, and for an audit how many labels are wrong."""

import itertools
from collections.abc import Mapping

import numpy as np
import pandas as pd

from sepl_core import wording
from sepl_core.reporting import tables
from sepl_core.reporting.verdict import CAUTION, NEUTRAL, Statement
from sepl_core.review.state import UNSURE, ReviewState, person
from sepl_core.review.worklist import Worklist
from sepl_core.scoring.agreement import kappa
from sepl_core.scoring.rates import rate, wilson
from sepl_core.workspace.readings import Reading

MOST_READERS = 8
"""Those who read most. Every pair of them gets a row."""


def agreement(worklist: Worklist, decided: ReviewState, reading: Reading) -> pd.DataFrame:
    """Each pair of readers, then each against the label and the model. Reads count once they are handed in."""
    answers = {
        one.reader: _as_column(worklist, decided.reads[reading.id][person(one.reader)])
        for one in reading.assignments
        if person(one.reader) in decided.finished[reading.id]
    }
    return pairwise(worklist, answers, {"the label": _as_column(worklist, reading.labels)})


def pairwise(worklist: Worklist, readers: Mapping[str, np.ndarray], others: Mapping[str, np.ndarray]) -> pd.DataFrame:
    """Each array has an answer, or an empty text, for every image."""
    reads = {name: (answers != "").sum() for name, answers in readers.items()}
    busiest = [(name, readers[name]) for name in sorted(readers, key=lambda name: -reads[name])[:MOST_READERS]]
    yardsticks = [*others.items(), ("the model", worklist.favourite)]
    groups = _groups(worklist)
    rows = []
    pairs = [*itertools.combinations(busiest, 2), *itertools.product(busiest, yardsticks)]
    for (first, ours), (second, theirs) in pairs:
        if (both := (ours != "") & (theirs != "")).any():
            agreeing = rate(ours[both] == theirs[both], groups[both])
            figure = None if agreeing.too_few else kappa(ours[both], theirs[both], groups[both])
            told = tables.decimal(figure) if figure else "–"
            rows.append((f"{first} and {second}", wording.rate(agreeing), told))
    return pd.DataFrame(rows, columns=["Between", "The same answer", "Kappa"])


def audit(worklist: Worklist, decided: ReviewState, reading: Reading) -> Statement:
    """An image that is not settled counts as right for the lower limit, and as wrong for the upper."""
    drawn_from, labels = _whole_sample(decided, reading)
    keys = [key for key in labels if key in worklist.study.row_of]
    groups = _groups(worklist)[[worklist.study.row_of[key] for key in keys]]
    being_read = decided.being_read
    settled = np.array([key in decided.labels and key not in being_read for key in keys], bool)
    wrong = settled & np.array([decided.labels.get(key) != labels[key] for key in keys], bool)
    if not settled.any():
        return Statement(NEUTRAL, "The audit has no result yet.", "An image counts once its readers have handed in.")
    least = rate(wrong, groups)
    most = rate(wrong | ~settled, groups)
    limits = f"{wording.percent(least.low)} to {wording.percent(most.high)}"
    headline = f"{limits} of the {drawn_from:,} labels that nobody had reviewed are wrong."
    earlier = " (earlier audits included)" * (len(labels) > len(reading.labels))
    detail = [f"In a random sample of {len(keys):,}{earlier}, blind reads and adjudication found {least.hits:,} wrong."]
    if unsettled := int((~settled).sum()):
        detail.append(f"The upper limit also counts those unread, unsure, excluded or in dispute: {unsettled:,}.")
    more = cases_to_halve(wrong[settled].mean(), len(keys))
    if len(keys) + more > drawn_from:
        detail.append("The study has too few further labels to halve the range.")
    else:
        detail.append(
            f"An audit of about {more:,} more would halve the range{', once all are settled' * bool(unsettled)}."
        )
    detail.append("An error that the readers share is not counted.")
    return Statement(CAUTION if unsettled else NEUTRAL, headline, " ".join(detail))


def outcome(decided: ReviewState, reading: Reading) -> dict[str, list[str]]:
    """The keys of the images whose reads are all in, by what became of their label."""
    words = {
        "kept": "Label confirmed",
        "relabelled": "Given a new label",
        "disputed": "Waiting for the adjudicator",
        "unsure": "Unsure",
        "excluded": "Excluded",
        "open": "Not read",
    }
    being_read = decided.being_read
    statuses = {key: decided.status(key, label) for key, label in reading.labels.items() if key not in being_read}
    found = {word: [key for key in statuses if statuses[key] == status] for status, word in words.items()}
    return {word: keys for word, keys in found.items() if keys}


def cases_to_halve(share: float, count: int) -> int:
    """Further cases, if the same share of them is wrong."""

    def width(total: int) -> float:
        limits = wilson(round(share * count), count, effective=total)
        return limits.high - limits.low

    return next(more for more in itertools.count(10, 10) if width(count + more) <= width(count) / 2)


def _whole_sample(decided: ReviewState, reading: Reading) -> tuple[int, dict[str, str]]:
    """An audit drawn from just what the one before left over continues its sample. A review between ends that."""
    drawn_from = reading.drawn_from
    labels = reading.labels
    audits = [one for one in decided.readings.values() if one.drawn_from and one.created < reading.created]
    for earlier in reversed(audits):
        if earlier.drawn_from - len(earlier.labels) != drawn_from:
            break
        drawn_from = earlier.drawn_from
        labels = earlier.labels | labels
    return drawn_from, labels


def _as_column(worklist: Worklist, answers: Mapping[str, str]) -> np.ndarray:
    column = np.full(len(worklist.keys), "", object)
    for key, answer in answers.items():
        if key in worklist.study.row_of and answer != UNSURE:
            column[worklist.study.row_of[key]] = answer
    return column


def _groups(worklist: Worklist) -> np.ndarray:
    """An image without a group is one of its own."""
    return np.where(worklist.groups < 0, -1 - np.arange(len(worklist.keys)), worklist.groups)
