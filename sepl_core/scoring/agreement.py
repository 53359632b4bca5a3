"""How far two or more readers agree, beyond what chance gives."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from sepl_core.scoring.rates import Estimate, rate


def kappa(first: np.ndarray, second: np.ndarray, groups: np.ndarray) -> Estimate | None:
    """Cohen's (observed - chance) / (1 - chance), or None if both always gave one and the same answer.

    Its limits are those of the observed agreement, put through the same formula. Unlike the usual ones, they do not
    shrink to a point when a few images all agree.
    """
    classes, codes = np.unique(np.r_[first, second], return_inverse=True)
    if len(classes) < 2:
        return None
    first_shares, second_shares = (np.bincount(half, minlength=len(classes)) / len(half) for half in np.split(codes, 2))
    chance = first_shares @ second_shares
    observed = rate(first == second, groups)
    figures = (np.array([observed.value, observed.low, observed.high]) - chance) / (1 - chance)
    return Estimate(*figures.clip(-1, 1).tolist())


def alpha(items: Iterable[Iterable[str]]) -> tuple[float | None, int]:
    """Krippendorff's alpha for nominal answers, and the number of items with two or more. An empty text is none.

    1 - Σ_items D(item) / D(all answers), where D = (n² - Σ_class n_class²) / (n - 1).
    """
    counts = [count for item in items if (count := Counter(filter(None, item))).total() > 1]
    overall = sum(counts, Counter[str]())
    if len(overall) < 2:
        return None, len(counts)

    def unlike_pairs(count: Counter[str]) -> float:
        return (count.total() ** 2 - sum(n**2 for n in count.values())) / (count.total() - 1)

    return 1 - sum(map(unlike_pairs, counts)) / unlike_pairs(overall), len(counts)
