"""A place in the plane for each of a run's images, with like images together."""

import numpy as np

from sepl_core.features.cache import Cache
from sepl_core.seeds import rng_for
from sepl_core.workspace import files
from sepl_core.workspace.runs import Run

ANCHORS = 1200
"""Images that t-SNE lays out. Every other one is put among its nearest anchors."""
NEIGHBOURS = 4
FALLOFF = 20
"""An anchor counts exp(FALLOFF · cosine), so that an image goes with its nearest, and not between two clusters."""
SCATTER = 0.006
"""Of the map's width. Keeps images with the same anchors from hiding each other."""
CHUNK = 512
"""Images that are compared with the anchors at once, which bounds the memory."""
BROAD = 40
"""The embedding's directions of most variance, which come last. The rest only tell one case from another."""


def places(run: Run) -> np.ndarray:
    """(images, 2), from 0 to 1."""
    cache = Cache(files.home("cache") / "maps 1.sqlite")
    if not (stored := dict(cache.get([run.id])).get(run.id)):
        stored = lay_out(run.scores.embedding[:, -BROAD:].astype(np.float32)).tobytes()
        cache.put([(run.id, stored)])
    return np.frombuffer(stored, np.float32).reshape(-1, 2)


def lay_out(vectors: np.ndarray) -> np.ndarray:
    from sklearn.manifold import TSNE  # takes a second to import

    vectors = vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9)
    rng = rng_for("map")
    chosen = rng.permutation(len(vectors))[:ANCHORS]
    anchors = vectors[chosen]
    if len(anchors) <= NEIGHBOURS or not np.ptp(anchors, axis=0).any():
        return rng.random((len(vectors), 2), np.float32)
    spread = TSNE(perplexity=min(30, len(anchors) / 4), max_iter=400, angle=0.8, random_state=0).fit_transform(anchors)
    spread = (spread - spread.min(axis=0)) / np.ptp(spread, axis=0)
    chunks = (vectors[start : start + CHUNK] for start in range(0, len(vectors), CHUNK))
    found = np.concatenate([_among(chunk @ anchors.T, spread) for chunk in chunks])
    found += rng.normal(0, SCATTER, found.shape)
    found[chosen] = spread
    return found.astype(np.float32)


def within(points: np.ndarray, xs: list[float], ys: list[float]) -> np.ndarray:
    """Which points a lasso holds: those from which a ray crosses it an odd number of times.

    Counted here since Matplotlib's takes most of a second to import.
    """
    across, up = points.T.copy()
    inside = np.zeros(len(points), bool)
    for x, y, next_x, next_y in zip(xs, ys, np.roll(xs, -1), np.roll(ys, -1), strict=True):
        level = np.flatnonzero((up < np.float32(y)) != (up < np.float32(next_y)))
        crossing = x + (up[level] - y) * (next_x - x) / (next_y - y)
        inside[level] ^= across[level] < crossing
    return inside


def _among(cosines: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """The weighted mean of the nearest anchors. Striking them off one by one is far quicker than a partial sort."""
    rows = np.arange(len(cosines))
    weights = np.empty((NEIGHBOURS, len(cosines)))
    nearest = np.empty(weights.shape, int)
    for rank in range(NEIGHBOURS):
        nearest[rank] = cosines.argmax(axis=1)
        weights[rank] = np.exp(FALLOFF * cosines[rows, nearest[rank]])
        cosines[rows, nearest[rank]] = -np.inf
    return np.einsum("kn,knd->nd", weights / weights.sum(axis=0), spread[nearest])
