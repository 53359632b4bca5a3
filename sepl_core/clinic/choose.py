"""Pick the images to label: a random test sample, and a batch that teaches most."""

import numpy as np
import pandas as pd

from sepl_core.clinic.visit import Visit
from sepl_core.errors import SeplError
from sepl_core.method.teaching import most_instructive
from sepl_core.review import sheet
from sepl_core.workspace import clinic_plan

MOST = 1000
"""Images in one request: more than anyone labels at a sitting."""
CANDIDATES = 1500
"""The batch is picked among this many random images, and knows of as many labelled ones. The work is their square."""
KEPT_FOR_TESTS = 1 / 3
"""The share of the groups that no batch takes from, so that a later, larger test sample is still a random one."""


def to_label(visit: Visit, count: int) -> pd.DataFrame:
    """`count` images, or as many as there are, with those that were picked before and still wait among them.

    Half are for the test. The choice is stored with the study.
    """
    if not 1 <= count <= MOST:
        raise SeplError(f"Ask for 1 to {MOST:,} images at a time, not {count:,}.")
    groups = visit.data.groups
    plan = visit.plan
    waits = _wants_a_label(visit)
    queue = one_of_each_group(visit)
    test = visit.rows_of(plan.test)
    teach = visit.rows_of(plan.teach)
    picked = np.r_[test, teach]
    wanted = count - int(waits[picked].sum())
    free = queue[~np.isin(groups[queue], groups[picked])]

    to_even_out = (len(teach) - len(test) + wanted + 1) // 2
    half_of_the_free = (int(waits[free].sum()) + 1) // 2
    for_test = max(min(to_even_out, wanted, half_of_the_free), 0)
    for_teaching = wanted - for_test

    # Images that have a label already stay in the sample, or it would not be random.
    waiting_so_far = np.r_[0, waits[free].cumsum()]
    test = np.r_[test, free[: np.searchsorted(waiting_so_far, for_test)]]
    free = free[waits[free] & ~np.isin(free, test)]

    # The front of the queue is kept for later tests, as far as the batch can spare it.
    kept_for_tests = queue[: round(KEPT_FOR_TESTS * len(queue))]
    spare = max(len(free) - for_teaching, 0)
    reserved = min(int(np.isin(free, kept_for_tests).sum()), spare)
    labelled = queue[~waits[queue] & ~np.isin(groups[queue], groups[test])]
    teach = np.r_[teach, batch(visit, np.union1d(teach, labelled), free[reserved:], for_teaching)]

    keys = visit.study.images["key"].to_numpy(object)
    plan.test = keys[test].tolist()
    plan.teach = keys[teach].tolist()
    if not (waiting := [key for key in plan.in_turns if waits[visit.study.row_of[key]]]):
        raise SeplError(
            "No image is left to label: every lesion or patient has a label, or is known to the model. Add "
            "new images to the study."
        )
    clinic_plan.write(visit.study, plan)
    return sheet.listing(visit.study, plan, waiting[:count])


def one_of_each_group(visit: Visit) -> np.ndarray:
    """In a random order that does not depend on labels or on the table: that of the images' fingerprints."""
    keys = visit.study.images["key"].to_numpy(str)
    by_key = np.argsort(keys)
    by_key = by_key[~visit.learnt_from[by_key]]
    firsts = by_key[np.unique(visit.data.groups[by_key], return_index=True)[1]]
    # Not by key again, since the lowest key of a large group would come early.
    return firsts[np.argsort([clinic_plan.random_rank(key) for key in keys[firsts]])]


def batch(visit: Visit, known: np.ndarray, candidates: np.ndarray, count: int) -> np.ndarray:
    """Those of `candidates` that teach most, given that the rows `known` are labelled."""
    if count < 1 or not len(candidates):
        return candidates[:0]
    known = known[:CANDIDATES]
    rows = np.r_[known, candidates[:CANDIDATES]]
    return rows[most_instructive(visit.clinic.points[rows], visit.clinic.chances[rows], len(known), count)]


def _wants_a_label(visit: Visit) -> np.ndarray:
    """In a study that is wholly labelled every image does, so that the choice still sets a test sample aside."""
    unlabelled = visit.data.original < 0
    if not unlabelled.any():
        return np.ones(len(unlabelled), bool)
    return unlabelled & ~visit.study.images["key"].isin(sheet.passed_over(visit.study)).to_numpy()
