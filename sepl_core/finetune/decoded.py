"""Decoded images, kept between a network's passes over them."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import psutil

from sepl_core.features.pooling import SIDE

MOST_BYTES = 2 * 2**30
"""About 14,000 images."""
SHARE_OF_FREE = 0.25
"""The rest is for the network."""


def batches_of(load: Callable[[int], np.ndarray]) -> Callable[[np.ndarray], np.ndarray]:
    """From rows to their images, stacked. Any thread may call it."""
    room = min(MOST_BYTES, SHARE_OF_FREE * psutil.virtual_memory().available)
    kept = lru_cache(int(room) // (3 * SIDE**2))(load)
    return lambda rows: np.stack([kept(row) for row in rows.tolist()])
