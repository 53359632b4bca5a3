"""Near neighbours among unit vectors, without comparing every pair."""

import numpy as np

from sepl_core.seeds import rng_for

CELL = 4000
"""Rows that are compared with each other."""
VISITS = 3
"""Cells that each row is searched in, so that a pair on a border still meets."""


def close_pairs(vectors: np.ndarray, each: int) -> np.ndarray:
    """(pairs, 2), lower row first: every row with its `each` nearest. Large sets are searched in overlapping cells."""
    count = len(vectors)
    if count < 2:
        return np.empty((0, 2), int)
    cells = [np.arange(count)]
    if count > VISITS * CELL:
        centres = vectors[rng_for("cells").permutation(count)[: VISITS * count // CELL]]
        homes = np.argsort(-vectors @ centres.T, axis=1)[:, :VISITS]
        cells = [np.flatnonzero((homes == cell).any(axis=1)) for cell in range(len(centres))]
    pairs = []
    for rows in (part for cell in cells for part in np.array_split(cell, 1 + len(cell) // (4 * CELL))):
        members = vectors[rows]
        for start in range(0, len(rows), 512):
            block = members[start : start + 512] @ members.T
            own = np.arange(len(block))
            block[own, start + own] = -np.inf
            for _ in range(min(each, len(rows) - 1)):
                nearest = block.argmax(axis=1)
                block[own, nearest] = -np.inf
                pairs.append(np.c_[rows[start + own], rows[nearest]])
    return np.unique(np.sort(np.concatenate(pairs), axis=1), axis=0)
