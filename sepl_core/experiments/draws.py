"""Small studies drawn from a large one, each with a test set of the same make-up."""

from typing import NamedTuple

import numpy as np

from sepl_core.seeds import rng_for

SIZES = (60, 150, 300, 1000)
TEST_IMAGES = 1000
LARGEST_SHARE = 0.6
"""Of a data set. A larger study would leave too few images to test it."""
RARITY_POWER = 0.5
"""A group's chance is its class's share to minus this power: clinicians collect their rare cases."""


class Draw(NamedTuple):
    study: np.ndarray
    test: np.ndarray


def draw(labels: np.ndarray, groups: np.ndarray, size: int, seed: int) -> Draw:
    """The rows of whole groups, until there are `size`."""
    rng = rng_for(seed, size, "small study")
    _, firsts, codes, sizes = np.unique(groups, return_index=True, return_inverse=True, return_counts=True)
    weights = np.bincount(labels)[labels[firsts]] ** -RARITY_POWER
    queue = np.argsort(rng.exponential(size=len(weights)) / weights)  # weighted sampling without replacement
    both = rng.permutation(_first_groups(queue, sizes, size + TEST_IMAGES))
    in_study = np.isin(codes, _first_groups(both, sizes, size))
    return Draw(np.flatnonzero(in_study), np.flatnonzero(np.isin(codes, both) & ~in_study))


def _first_groups(queue: np.ndarray, sizes: np.ndarray, images: int) -> np.ndarray:
    return queue[: np.searchsorted(sizes[queue].cumsum(), images) + 1]
