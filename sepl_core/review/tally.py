"""How far the review has come."""

from typing import NamedTuple

import numpy as np

from sepl_core.review.state import ReviewState
from sepl_core.review.worklist import Worklist

RECENT = 20
"""Decisions that show whether errors are still being found."""
PRIOR_ERRORS = 5
"""The model's estimate counts as this many errors' worth of evidence against the reviewers' own."""


class Tally(NamedTuple):
    reviewed: int
    errors: int
    recent: list[bool]
    """Whether each of the last few labels was wrong. Blind readings are left out, since their disputes end last."""
    limits: tuple[float, float] | None
    """Of the wrong labels that remain, where the run has an interval that still stands."""


def tally(worklist: Worklist, decided: ReviewState) -> Tally:
    live = decided.live
    answered = live["key"][live["action"].isin(["keep", "relabel", "read"])]
    by_last_answer = answered.drop_duplicates(keep="last").tolist()
    keys = [key for key in by_last_answer if key in decided.labels and worklist.label_of(key)]
    wrong = [decided.labels[key] != worklist.label_of(key) for key in keys]
    remaining = _remaining(worklist, decided, keys, sum(wrong))
    read_blind = {key for reading in decided.readings.values() for key in reading.labels}
    recent = [is_wrong for key, is_wrong in zip(keys, wrong, strict=True) if key not in read_blind][-RECENT:]
    return Tally(len(keys), sum(wrong), recent, _limits(worklist, keys, wrong, remaining))


def _remaining(worklist: Worklist, decided: ReviewState, keys: list[str], found: int) -> float:
    """Σ p_wrong of the unseen images · (errors found + prior) / (Σ p_wrong of the reviewed ones + prior)."""
    reviewed = worklist.among(keys)
    unseen = ~reviewed & ~worklist.among(decided.excluded)
    correction = (found + PRIOR_ERRORS) / (np.nansum(worklist.p_wrong[reviewed]) + PRIOR_ERRORS)
    return float(np.nansum(worklist.p_wrong[unseen]) * correction)


def _limits(worklist: Worklist, keys: list[str], wrong: list[bool], remaining: float) -> tuple[float, float] | None:
    """The run's interval, less the errors found since it was trained, and no more than the images not yet seen."""
    if not worklist.run or not (summary := worklist.run.record.labels):
        return None
    scores = worklist.run.scores
    places = worklist.in_run[[worklist.study.row_of[key] for key in keys]]
    trained = (places >= 0) & scores.trained[places]
    found_since = int((np.array(wrong, bool) & trained & (scores.reviewed[places] < 0)).sum())
    images = int(scores.trained.sum())
    if found_since > images * summary.share_wrong.high:  # the reviewers have proved the interval wrong
        return None
    low = min(images * summary.share_wrong.low - found_since, remaining)
    high = max(images * summary.share_wrong.high - found_since, remaining)
    unseen = images - int(trained.sum())
    return float(np.clip(low, 0, unseen)), float(np.clip(high, 0, unseen))
