"""Whether something is commoner in a subgroup than chance explains."""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from sepl_core.seeds import rng_for

FALSE_ALARMS = 0.01
"""The chance that a search of data with nothing in it reports anything, however many subgroups it tries."""
NEGLIGIBLE = 1e-18
"""Of the likeliest count's chance. Dropping rarer counts keeps the convolutions short."""


class Excess(NamedTuple):
    found: int
    expected: float
    p_value: float


def one_of_each(groups: np.ndarray) -> np.ndarray:
    """One image of each group, at random and in random order. A group's images are not independent."""
    order = rng_for("one of each").permutation(len(groups))
    return order[np.sort(np.unique(groups[order], return_index=True)[1])]


def excess(inside: np.ndarray, outcome: np.ndarray, strata: np.ndarray) -> Excess:
    """The exact Mantel-Haenszel test: by chance, the count inside is a sum of one hypergeometric draw a stratum."""
    counts = np.bincount(4 * strata + 2 * inside + outcome, minlength=4 * (strata.max() + 1))
    tables = counts.reshape(-1, 2, 2)  # indexed by stratum, inside and outcome
    chances = np.ones(1)
    least = 0
    for table in tables[tables[:, 1].any(axis=1)]:
        first, part = _hypergeometric(total=table.sum(), marked=table[:, 1].sum(), drawn=table[1].sum())
        chances = np.convolve(chances, part)
        least += first
    found = int(tables[:, 1, 1].sum())
    expected = least + chances @ np.arange(len(chances))
    at_least_as_many = chances[max(found - least, 0) :].sum()
    return Excess(found, float(expected), float(at_least_as_many))


def _hypergeometric(total: int, marked: int, drawn: int) -> tuple[int, np.ndarray]:
    """The least count that matters, and from there P(k) ∝ C(marked, k) C(total - marked, drawn - k)."""
    k = np.arange(max(0, drawn + marked - total), min(marked, drawn) + 1)
    cells = np.array([k, marked - k, drawn - k, total - marked - drawn + k])
    log_chances = -gammaln(cells + 1).sum(axis=0)
    chances = np.exp(log_chances - log_chances.max())
    matters = chances > NEGLIGIBLE
    return int(k[matters][0]), chances[matters] / chances.sum()
