"""Figures with their 95% intervals. Images of one group err together, and every interval allows for that."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sepl_core.seeds import rng_for

Z = 1.959964
"""The normal quantile of a 95% interval."""
FEW = 10
"""Below this many images, a rate, a class or a domain is too small to judge."""
GUESSED_TESTS = 4000
"""Enough to place a quantile of 97.5% within a quarter of a per cent."""


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Rate:
    hits: int
    total: int
    low: float
    high: float

    @property
    def value(self) -> float:
        return self.hits / self.total if self.total else np.nan

    @property
    def too_few(self) -> bool:
        return self.total < FEW

    @property
    def rest(self) -> Rate:
        """The rate of the other cases."""
        return Rate(self.total - self.hits, self.total, 1 - self.high, 1 - self.low)


def rate(flags: np.ndarray, groups: np.ndarray) -> Rate:
    return wilson(int(flags.sum()), len(flags), _effective_size(flags, groups))


def wilson(hits: int, total: int, effective: float | None = None) -> Rate:
    if not total:
        return Rate(0, 0, 0.0, 1.0)
    return Rate(hits, total, *wilson_limits(hits / total, effective or total))


def wilson_limits(share: float, size: float) -> tuple[float, float]:
    """Wilson's interval: (p + z²/2n ± z √(p(1 - p)/n + z²/4n²)) / (1 + z²/n), with n the effective size."""
    centre = share + Z**2 / (2 * size)
    variance = share * (1 - share) / size
    reach = Z * (variance + Z**2 / (4 * size**2)) ** 0.5
    limits = np.array([centre - reach, centre + reach]) / (1 + Z**2 / size)
    low, high = limits.clip(0, 1).tolist()
    return min(low, share), max(high, share)


def mean_of(rates: Sequence[Rate]) -> Estimate:
    """Of those that counted anything. Each limit lies √Σ(distance to that rate's limit)² / k away (Newcombe)."""
    values, lows, highs = np.array([(one.value, one.low, one.high) for one in rates if one.total]).T
    below = np.linalg.norm(values - lows) / len(values)
    above = np.linalg.norm(highs - values) / len(values)
    return Estimate(float(values.mean()), float(values.mean() - below), float(values.mean() + above))


def best_by_guessing(confusion: list[list[int]]) -> float:
    """The balanced accuracy that guesses pass in one test of 40, if they name each class as often as the model did.

    An interval alone is too narrow where a class has only a few images, which a guess may well get right.
    """
    counts = np.array(confusion)
    sizes = counts.sum(axis=1)
    occurs = sizes > 0
    named_shares = counts.sum(axis=0) / counts.sum()
    hits = rng_for("guessing").binomial(sizes[occurs], named_shares[occurs], (GUESSED_TESTS, occurs.sum()))
    return float(np.quantile((hits / sizes[occurs]).mean(axis=1), 0.975, method="higher"))


def paired_difference(first: np.ndarray, second: np.ndarray, groups: np.ndarray, strata: np.ndarray) -> Estimate:
    """How much more often `first` holds than `second` on the same images, with each stratum counting equally.

    The variance is Σ_g (Σ_i∈g w_i (d_i - mean of its stratum))², plus one imagined disagreement in a typical stratum,
    so that runs that happen to agree on a few images are not called equal.
    """
    differences = first.astype(float) - second
    _, codes, sizes = np.unique(strata, return_inverse=True, return_counts=True)
    weights = 1 / (len(sizes) * sizes)
    means = np.bincount(codes, differences) / sizes
    by_group = sums_by_group(weights[codes] * (differences - means[codes]), groups)
    reach = Z * np.sqrt(by_group @ by_group + np.square(weights).mean())
    mean = means.mean()
    return Estimate(float(mean), float(max(mean - reach, -1)), float(min(mean + reach, 1)))


def auroc(positive: np.ndarray, scores: np.ndarray, groups: np.ndarray) -> Estimate | None:
    """The chance that a positive scores above a negative, with ties counted half.

    Counted here since scikit-learn's takes a second to import. The interval is Wilson's for as many cases as the
    smaller side has groups, since the variance is at most A(1 - A) / that number (Birnbaum and Klose).
    """
    negatives = np.sort(scores[~positive])
    if not positive.any() or not len(negatives):
        return None
    below = np.searchsorted(negatives, scores[positive], "left")
    not_above = np.searchsorted(negatives, scores[positive], "right")
    cases = min(len(np.unique(groups[positive])), len(np.unique(groups[~positive])))
    pairs = wilson(int((below + not_above).sum()), 2 * len(below) * len(negatives), cases)
    return Estimate(pairs.value, pairs.low, pairs.high)


def sums_by_group(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return np.bincount(np.unique(groups, return_inverse=True)[1], values)


def _effective_size(flags: np.ndarray, groups: np.ndarray) -> float:
    """p(1 - p) / the variance between groups, kept between n and what it would be if each group erred as one."""
    if not len(flags):
        return 0
    codes = np.unique(groups, return_inverse=True)[1]
    sizes = np.bincount(codes)
    as_one = len(flags) ** 2 / (sizes @ sizes)
    share = flags.mean()
    residuals = np.bincount(codes, flags - share)
    if (variance := residuals @ residuals / len(flags) ** 2) == 0:
        return float(as_one)
    return float(np.clip(share * (1 - share) / variance, as_one, len(flags)))
