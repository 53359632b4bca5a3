"""Pick the images to label: a random test sample, and a batch that teaches most."""

import numpy as np
import pandas as pd

from sepl_core.clinic.visit import Visit
from sepl_core.errors import SeplError
from sepl_core.method.teaching import most_instructive
from sepl_core.review import sheet
from sepl_core.workspace import clinic_plan

MOST = 1000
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
    data = visit.data
    plan = visit.plan
    keys = visit.study.images["key"].to_numpy(object)
    waits = (data.original < 0) & ~visit.study.images["key"].isin(sheet.passed_over(visit.study)).to_numpy()
    if (data.original >= 0).all():  # the choice still sets a test sample aside
        waits[:] = True
    queue = one_of_each_group(visit)
    test = visit.rows_of(plan.test)
    teach = visit.rows_of(plan.teach)
    wanted = count - int(waits[np.r_[test, teach]].sum())

    free = queue[~np.isin(data.groups[queue], data.groups[np.r_[test, teach]])]
    for_test = int(np.clip((len(teach) - len(test) + wanted + 1) // 2, 0, max(wanted, 0)))
    for_test = min(for_test, (int(waits[free].sum()) + 1) // 2)
    # Images that have a label already stay in the sample, or it would not be random.
    test = np.r_[test, free[: np.searchsorted(np.r_[0, waits[free].cumsum()], for_test)]]
    free = free[waits[free] & ~np.isin(free, test)]
    spare = max(len(free) - (wanted - for_test), 0)
    reserved = min(int(np.isin(free, queue[: round(KEPT_FOR_TESTS * len(queue))]).sum()), spare)
    known = np.union1d(teach, queue[~waits[queue] & ~np.isin(data.groups[queue], data.groups[test])])
    teach = np.r_[teach, batch(visit, known, free[reserved:], wanted - for_test)]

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
    order = np.argsort(visit.study.images["key"].to_numpy(str))
    order = order[~visit.learnt_from[order]]
    firsts = np.unique(visit.data.groups[order], return_index=True)[1]
    # Read backwards, since the lowest fingerprint of a large group would come early.
    shuffled = np.argsort([key[::-1] for key in visit.study.images["key"].to_numpy(object)[order[firsts]]])
    return order[firsts][shuffled]


def batch(visit: Visit, known: np.ndarray, candidates: np.ndarray, count: int) -> np.ndarray:
    """Those of `candidates` that teach most, given that the rows `known` are labelled."""
    if count < 1 or not len(candidates):
        return candidates[:0]
    known = known[:CANDIDATES]
    rows = np.r_[known, candidates[:CANDIDATES]]
    return rows[most_instructive(visit.clinic.points[rows], visit.clinic.chances[rows], len(known), count)]
