"""Domains, splits that keep groups together, and label flips for experiments."""

import itertools
import re
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from sepl_core.data import columns, limits
from sepl_core.errors import SeplError

MOST_DISTINCT_NUMBERS = 12
"""A column with more is a measurement, and is cut into ranges."""
NUMERIC_SHARE = 0.9
"""Of a column's filled cells, for it to count as numbers."""


def domains_from(cells: pd.Series, cuts: Sequence[float] = ()) -> pd.Series:
    """A column's values, or bins of it where it is a measurement: at `cuts`, else at its quartiles. "" is unknown."""
    cells = columns.tidy(cells)
    values = columns.numbers(cells)
    numeric = values.count() > NUMERIC_SHARE * (cells != "").sum()
    if cuts and not numeric:
        raise SeplError(f'The column "{cells.name}" does not hold numbers, so it cannot be cut into ranges.')
    is_code = bool(columns.named(cells.to_frame(), "domain"))  # clinic numbers are names, not measurements
    if not cuts and (not numeric or is_code or values.nunique() <= MOST_DISTINCT_NUMBERS):
        limits.check(cells.nunique(), limits.DOMAINS, f'different values in "{cells.name}" for them to be domains')
        return cells
    edges = sorted(set(cuts or values.quantile([0.25, 0.5, 0.75], interpolation="lower")))
    names = [f"up to {edges[0]:g}", *(f"{a:g} to {b:g}" for a, b in itertools.pairwise(edges)), f"over {edges[-1]:g}"]
    binned = pd.cut(values, [-np.inf, *edges, np.inf], labels=[f"{cells.name} {name}" for name in names])
    return binned.astype(object).fillna("").astype(str)


def in_order(names: Iterable[str]) -> list[str]:
    """The distinct names, with numbers by their value and ranges from low to high."""

    def position(name: str) -> list[str | float]:
        upper_end = re.sub(r"(up|[-\d.]+) to (?=[-\d])", "", name.casefold())
        upper_end = re.sub(r"\bover ([-\d.]+)$", r"\1+", upper_end)
        parts = re.split(r"((?:(?<!\S)-)?\d+(?:\.\d+)?)", upper_end)
        return [float(part) if place % 2 else part for place, part in enumerate(parts)]

    return sorted(set(names) - {""}, key=lambda name: (position(name), name))


def link(count: int, shared: Sequence[pd.Series], pairs: Sequence[tuple[int, int]] = ()) -> np.ndarray:
    """Number the sets of rows that are joined by a non-empty value in any of `shared`, or by one of `pairs`."""
    from scipy.sparse import coo_array, csgraph

    edges = [np.array(pairs, int).reshape(-1, 2)]
    for cells in shared:
        rows = np.flatnonzero(cells != "")
        codes = pd.factorize(cells.iloc[rows])[0]
        edges.append(np.c_[rows, at_first_image(rows, codes)])
    starts, ends = np.concatenate(edges).T
    graph = coo_array((np.ones(len(starts)), (starts, ends)), shape=(count, count))
    _, components = csgraph.connected_components(graph, directed=False)
    return components


def at_first_image(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each image, the value that its group's first image has."""
    _, firsts, codes = np.unique(groups, return_index=True, return_inverse=True)
    return values[firsts][codes]


def hold_out(domains: np.ndarray, groups: np.ndarray, domain: str) -> tuple[np.ndarray, np.ndarray]:
    """Masks (train, test). Images that share a group with the test domain, or may belong to it, are in neither."""
    test = domains == domain
    return ~np.isin(groups, groups[test]) & (domains != ""), test


def flip(labels: np.ndarray, share: float, classes: int, rng: np.random.Generator) -> np.ndarray:
    """Give `share` of the labels another class, chosen uniformly."""
    flipped = labels.copy()
    rows = rng.permutation(len(labels))[: round(share * len(labels))]
    flipped[rows] = (labels[rows] + rng.integers(1, classes, len(rows))) % classes
    return flipped
