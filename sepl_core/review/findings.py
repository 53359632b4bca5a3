"""Problems other than a wrong label: duplicates, one lesion with two labels, blank and off-topic images."""

import numpy as np
import pandas as pd

from sepl_core.method.neighbours import close_pairs
from sepl_core.workspace.studies import SKETCH_SIDE, Study

KINDS = ("exact duplicate", "near duplicate", "possibly one case", "conflicting labels", "blank", "off-topic")
FREQUENCIES = 12
SAME_PICTURE = 0.98
SAME_CASE = 0.75
BLANK_RANGE = 6
OUTLIER = 4.5


def find(study: Study, groups: np.ndarray, embedding: np.ndarray, strangeness: np.ndarray) -> np.ndarray:
    """(findings, 4): index into KINDS, row, other row or -1, and a score from 0 to 1."""
    images = study.images
    sketches = study.sketches()
    blank = np.ptp(sketches, axis=(1, 2)) < BLANK_RANGE
    first = images.index.to_series().groupby(images["sha"]).transform("first").to_numpy()
    copies = np.flatnonzero(first != np.arange(len(first)))
    distinct = np.flatnonzero((first == np.arange(len(first))) & ~blank)
    named_group = images["group"].to_numpy(object)

    near, likeness = _same_pictures(sketches[distinct])
    near = distinct[near]
    # Two shots of one lesion are expected to look alike, unless they disagree about something.
    labels = images["label"].to_numpy(object)
    domains = images["domain"].to_numpy(object)
    expected = (named_group[near[:, 0]] != "") & np.all(
        [column[near[:, 0]] == column[near[:, 1]] for column in (named_group, labels, domains)], axis=0
    )
    alike = distinct[close_pairs(embedding[distinct], 3)]
    cosine = np.einsum("nd,nd->n", embedding[alike[:, 0]], embedding[alike[:, 1]])
    linked = groups[alike[:, 0]] == groups[alike[:, 1]]
    # Known groups show how alike two images of one case are in this study.
    enough = np.quantile(cosine[linked], 0.25) if linked.sum() >= 30 else SAME_CASE
    fresh = ~linked & ~np.isin(alike @ [len(first), 1], near @ [len(first), 1]) & (cosine > enough)
    best = np.flatnonzero(fresh)[np.argsort(-cosine[fresh])][: len(images) // 30]
    strange = np.flatnonzero((strangeness > OUTLIER) & ~blank)
    found = [
        (first[copies], copies, 1),
        (*near[~expected].T, likeness[~expected]),
        (*alike[best].T, cosine[best]),
        (*_conflicts(images, study.info.roles.get("group", "")), 1),
        (np.flatnonzero(blank), -1, 1),
        (strange, -1, 1 - 2 / strangeness[strange]),
    ]
    return np.concatenate(
        [np.stack(np.broadcast_arrays(kind, *columns), axis=1) for kind, columns in enumerate(found)]
    ).astype(np.float32)


def _same_pictures(sketches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs that match after any quarter turn or mirroring, which only swap and negate cosine coefficients."""
    frequency = np.arange(FREQUENCIES)
    basis = np.cos(np.pi * np.outer(frequency, np.arange(SKETCH_SIDE) + 0.5) / SKETCH_SIDE).astype(np.float32)
    # All lesions share their coarse shape; it is the finer detail that tells two pictures apart.
    detail = _unit(
        basis
        @ sketches.astype(np.float32)
        @ basis.T
        * np.hypot(*np.meshgrid(frequency, frequency), dtype=np.float32) ** 1.5
    )
    size = (np.abs(detail) + np.abs(detail.mT))[:, *np.triu_indices(FREQUENCIES)]
    pairs = close_pairs(_unit(size - size.sum(axis=0) / max(len(size), 1)), 2)
    a = detail[pairs[:, 0]]
    b = detail[pairs[:, 1]]
    signs = [np.ones(FREQUENCIES), (-1.0) ** frequency]
    likeness = np.max([(a * turned) @ x @ y for turned in (b, b.mT) for x in signs for y in signs], axis=0)
    return pairs[likeness > SAME_PICTURE], likeness[likeness > SAME_PICTURE].clip(max=1)


def _unit(values: np.ndarray) -> np.ndarray:
    return values / (np.sqrt(np.square(values).sum(axis=tuple(range(1, values.ndim)), keepdims=True)) + 1e-9)


def _conflicts(images: pd.DataFrame, column: str) -> tuple[np.ndarray, np.ndarray]:
    """One pair for each group with two labels, unless the groups are patients, who may have several diagnoses."""
    known = images[(images["group"] != "") & (images["label"] != "")]
    first = known.index.to_series().groupby(known["group"]).transform("first")
    differing = known[known["label"].to_numpy() != images["label"].to_numpy()[first]].drop_duplicates("group").index
    several = (known["group"].value_counts() > 1).sum()
    if "lesion" not in column.lower() and 2 * len(differing) > several:
        differing = differing[:0]
    return first[differing].to_numpy(), differing.to_numpy()
