"""Which of a worklist's cases each queue holds, and in what order."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from sepl_core.review.findings import CONFLICT, PAIR_KINDS
from sepl_core.review.state import ReviewState
from sepl_core.review.worklist import Worklist
from sepl_core.scoring.suspicion import LIKELY
from sepl_core.workspace import clinic_plan

LIKELY_WRONG = "Likely wrong"
HARD = "Hard cases"
AMBIGUOUS = "Ambiguous"
DISAGREE = "Readers disagree"
FINDINGS = "Duplicates and other findings"
EVERYTHING = "Everything"
DECIDED = ("Kept", "Relabelled", "Excluded")
QUEUES = (LIKELY_WRONG, HARD, AMBIGUOUS, "Unsure", DISAGREE, FINDINGS, EVERYTHING, *DECIDED)
TO_LABEL = "To label"
"""The images that New clinic chose."""
SELECTION = "Selection"
"""Images that were opened from a count, or found by name. It holds them whatever has been decided."""


@dataclass(frozen=True)
class Filters:
    label: str | None = None
    domain: str | None = None
    suggested: str | None = None


def cases_in(worklist: Worklist, decided: ReviewState, queue: str) -> np.ndarray:
    """Case numbers. An image that is being read blind is in no queue."""
    free = ~worklist.among(decided.being_read)
    if queue == FINDINGS:
        return _open_findings(worklist, decided, free)
    settled = worklist.among([*decided.labels, *decided.excluded])
    unanswered = ~settled & ~worklist.among(decided.answers)
    if queue == TO_LABEL:
        chosen = pd.Index(worklist.keys).get_indexer(pd.Index(clinic_plan.read(worklist.study).in_turns))
        chosen = chosen[chosen >= 0]
        return chosen[(free & unanswered & (worklist.labels == ""))[chosen]]
    reviewed = worklist.among(decided.labels)
    changed = worklist.labels_now(decided) != worklist.labels
    wanted = {
        LIKELY_WRONG: unanswered & (worklist.p_wrong >= LIKELY),
        HARD: unanswered & (worklist.hardness > 0),
        AMBIGUOUS: unanswered & worklist.ambiguous,
        "Unsure": worklist.among(decided.unsure),
        DISAGREE: worklist.among([*decided.disputed, *decided.overruled]) | (worklist.readers_disagree & ~settled),
        EVERYTHING: unanswered,
        "Kept": reviewed & ~changed,
        "Relabelled": reviewed & changed,
        "Excluded": worklist.among(decided.excluded),
    }[queue]
    rows = np.flatnonzero(wanted & free)
    urgency = {AMBIGUOUS: worklist.entropy, HARD: worklist.hardness}.get(queue, worklist.priority)
    return rows[np.argsort(-urgency[rows], kind="stable")]


def filtered(worklist: Worklist, decided: ReviewState, cases: np.ndarray, filters: Filters) -> np.ndarray:
    for value, column in (
        (filters.label, lambda: worklist.labels_now(decided)),
        (filters.domain, lambda: worklist.domains),
        (filters.suggested, lambda: worklist.suggested),
    ):
        if value is not None:
            cases = cases[column()[worklist.cases["row"].to_numpy()[cases]] == value]
    return cases


def by_name(worklist: Worklist, text: str) -> np.ndarray:
    """An image with just that name comes first."""
    names = worklist.study.images["image_id"].str.casefold()
    text = text.strip().casefold()
    stem = text.rpartition(".")[0]
    rows = np.flatnonzero(names.str.contains(text, regex=False) | (names == stem))
    return rows[np.argsort(names.to_numpy()[rows] != text, kind="stable")]


def _open_findings(worklist: Worklist, decided: ReviewState, free: np.ndarray) -> np.ndarray:
    """A case of several images is open until they agree, or are called different cases."""
    found = worklist.cases[len(worklist.keys) :]
    rows = found["row"].to_numpy()
    others = found["other"].to_numpy()
    labels = worklist.labels_now(decided)
    excluded = worklist.among(decided.excluded)
    pairs = list(zip(worklist.keys[rows], worklist.keys[others], strict=True))
    same = np.array([any(decided.pairs.get(pair, {}).values()) for pair in pairs], bool)
    apart = np.array([pair in decided.pairs for pair in pairs], bool) & ~same

    differ = (labels[rows] != labels[others]) & (labels[rows] != "") & (labels[others] != "")
    open_pair = ~apart & ~excluded[rows] & ~excluded[others] & (~same | differ)
    labelled = (labels != "") & (worklist.groups >= 0)
    kinds = pd.Series(labels[labelled]).groupby(worklist.groups[labelled]).nunique()
    open_conflict = ~apart & np.isin(worklist.groups[rows], kinds.index[kinds > 1])
    open_single = ~worklist.among([*decided.answers, *decided.rulings])[rows]
    is_open = np.select(
        [found["kind"].isin(PAIR_KINDS), found["kind"] == CONFLICT], [open_pair, open_conflict], open_single
    )
    waiting = found[is_open & free[rows] & (free[others] | (others < 0))]
    return waiting.sort_values("score", ascending=False, kind="stable").index.to_numpy()
