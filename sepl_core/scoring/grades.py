"""The figures of a test whose classes are ordered grades."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sepl_core.scoring.diagnostic import Calls
from sepl_core.scoring.rates import Estimate, Rate, rate, sums_by_group, wilson_limits


@dataclass(frozen=True)
class Cutoff:
    """The named grade as a test for one grade or worse."""

    grade: int
    """Which class."""
    sensitivity: Rate
    specificity: Rate
    auroc: Estimate | None


@dataclass(frozen=True)
class GradeResult:
    """Of the images whose label and answer are both grades."""

    kappa: Estimate | None
    within_one: Rate
    too_high: Rate
    too_low: Rate
    cutoffs: list[Cutoff]


def ranks_of(classes: Sequence[str], grades: Sequence[str]) -> np.ndarray | None:
    """Each class's place among the grades, or -1 for one that is no grade. None where there are no grades."""
    if not grades:
        return None
    return np.array([grades.index(label) if label in grades else -1 for label in classes])


def score_grades(
    labels: np.ndarray, named: np.ndarray, probabilities: np.ndarray, groups: np.ndarray, ranks: np.ndarray
) -> GradeResult:
    graded = (ranks[labels] >= 0) & (ranks[named] >= 0)
    given = ranks[labels[graded]]
    said = ranks[named[graded]]
    groups = groups[graded]

    def cutoff(index: int) -> Cutoff:
        chance = probabilities[graded][:, ranks >= ranks[index]].sum(axis=1)
        found = Calls(given >= ranks[index], said >= ranks[index], chance, groups).figures()
        return Cutoff(index, found.sensitivity, found.specificity, found.auroc)

    lowest_first = [index for index in np.argsort(ranks).tolist() if ranks[index] >= 0]
    return GradeResult(
        kappa=weighted_kappa(given, said, groups),
        within_one=rate(np.abs(said - given) <= 1, groups),
        too_high=rate(said > given, groups),
        too_low=rate(said < given, groups),
        cutoffs=[cutoff(index) for index in lowest_first[1:]],
    )


def weighted_kappa(given: np.ndarray, said: np.ndarray, groups: np.ndarray) -> Estimate | None:
    """1 - mean (given - said)² / the same between unrelated images (Cohen 1968). None if one grade was given to all.

    The interval is Wilson's for the share (1 - kappa) / 2, at the sample size that its variance between groups implies.
    One imagined group that is graded quite wrongly is added, so that a few images that agree do not look certain.
    """
    if len(np.unique(given)) < 2:
        return None
    observed = (given - said) ** 2
    by_chance = given.var() + said.var() + (given.mean() - said.mean()) ** 2
    share = observed.mean() / by_chance / 2

    # The delta method: how far each image moves the share, through its numerator and its denominator.
    own_chance = (given - said.mean()) ** 2 + said.var() + (said - given.mean()) ** 2 + given.var()
    influence = (observed / 2 - share * (own_chance - by_chance)) / by_chance / len(given)
    by_group = sums_by_group(influence, groups)
    imagined = 1 / len(by_group)
    smoothed = (share + imagined / 2) / (1 + imagined)
    variance = by_group @ by_group + imagined**2
    low, high = wilson_limits(share, size=smoothed * (1 - smoothed) / variance)
    return Estimate(float(1 - 2 * share), float(1 - 2 * high), float(1 - 2 * low))
