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
CHUNK = 4096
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
    """Which points a lasso holds."""
    from matplotlib.path import Path

    return Path(np.c_[xs, ys]).contains_points(points)


def _among(cosines: np.ndarray, spread: np.ndarray) -> np.ndarray:
    nearest = np.argpartition(-cosines, NEIGHBOURS, axis=1)[:, :NEIGHBOURS]
    weights = np.exp(FALLOFF * np.take_along_axis(cosines, nearest, axis=1))
    return np.einsum("nk,nkd->nd", weights / weights.sum(axis=1, keepdims=True), spread[nearest])
