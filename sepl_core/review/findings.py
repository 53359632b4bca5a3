"""Problems other than a wrong label: duplicates, one lesion with two labels, blank and off-topic images."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sepl_core.method.neighbours import close_pairs
from sepl_core.workspace.scores import Finding
from sepl_core.workspace.studies import SKETCH_SIDE, Study

CONFLICT = "conflicting labels"
EXACT_DUPLICATE = "exact duplicate"
NEAR_DUPLICATE = "near duplicate"
POSSIBLE_CASE = "possibly one case"
BLANK = "blank"
OFF_TOPIC = "off-topic"
PAIR_KINDS = (EXACT_DUPLICATE, NEAR_DUPLICATE, POSSIBLE_CASE)
FREQUENCIES = 12
"""Cosine coefficients a side that are compared: half of what a sketch holds, since the finest are noise."""
DETAIL_POWER = 1.5
"""A coefficient counts by its frequency to this power."""
SAME_PICTURE = 0.98
"""The cosine of two pictures' coefficients, above which one is a copy of the other."""
SAME_CASE = 0.75
"""How alike two photos of one case are, where the study has too few known pairs to say."""
FEWEST_KNOWN_PAIRS = 30
IMAGES_A_SUGGESTION = 30
"""At most one possible case for this many images, so that the queue can be finished."""
BLANK_RANGE = 6
"""Grey levels."""
OUTLIER = 4.5
"""Robust standard deviations."""


def find(study: Study, groups: np.ndarray, embedding: np.ndarray, strangeness: np.ndarray) -> list[Finding]:
    images = study.images
    sketches = study.sketches()
    blank = np.ptp(sketches, axis=(1, 2)) < BLANK_RANGE
    first = images.index.to_series().groupby(images["sha"]).transform("first").to_numpy()
    is_copy = first != np.arange(len(first))
    distinct = np.flatnonzero(~is_copy & ~blank)

    near, likeness = _same_pictures(sketches[distinct])
    near = distinct[near]
    surprising = ~_expected(images, near)
    alike, cosines = _possible_cases(distinct[close_pairs(embedding[distinct], 3)], near, groups, embedding)
    conflicts = _conflicts(images, study.info.roles.get("group", ""))
    strange = np.flatnonzero((strangeness > OUTLIER) & ~blank)
    return [
        *_findings(EXACT_DUPLICATE, first[is_copy], np.flatnonzero(is_copy)),
        *_findings(NEAR_DUPLICATE, near[surprising, 0], near[surprising, 1], likeness[surprising]),
        *_findings(POSSIBLE_CASE, alike[:, 0], alike[:, 1], cosines),
        *_findings(CONFLICT, *conflicts),
        *_findings(BLANK, np.flatnonzero(blank)),
        *_findings(OFF_TOPIC, strange, scores=1 - 2 / strangeness[strange]),
    ]


def lesions_with_several_images(study: Study) -> tuple[np.ndarray, np.ndarray]:
    """The first and second image of each group that ought to have one label."""
    images = study.images[study.images["group"] != ""]
    if not _are_lesions(images, study.info.roles.get("group", "")):
        images = images[:0]
    rows = images.index.to_series().groupby(images["group"])
    is_second = rows.cumcount() == 1
    return rows.transform("first")[is_second].to_numpy(int), images.index[is_second].to_numpy(int)


def _findings(kind: str, rows: np.ndarray, others: ArrayLike = -1, scores: ArrayLike = 1.0) -> list[Finding]:
    columns = (column.tolist() for column in np.broadcast_arrays(rows, others, scores))
    return [Finding(kind, *values) for values in zip(*columns, strict=True)]


def _expected(images: pd.DataFrame, pairs: np.ndarray) -> np.ndarray:
    """Two shots of one lesion should look alike, unless they disagree about something."""
    cells = images[["group", "label", "domain"]].to_numpy(object)
    first, second = pairs.T
    has_group = images["group"].to_numpy(object)[first] != ""
    return has_group & (cells[first] == cells[second]).all(axis=1)


def _possible_cases(
    pairs: np.ndarray, duplicates: np.ndarray, groups: np.ndarray, embedding: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Unlinked pairs that are as alike as three quarters of the linked ones, and their cosines."""
    cosines = np.einsum("nd,nd->n", embedding[pairs[:, 0]], embedding[pairs[:, 1]])
    linked = groups[pairs[:, 0]] == groups[pairs[:, 1]]
    enough = np.quantile(cosines[linked], 0.25) if linked.sum() >= FEWEST_KNOWN_PAIRS else SAME_CASE
    as_one_number = [len(groups), 1]
    reported = np.isin(pairs @ as_one_number, duplicates @ as_one_number)
    fresh = np.flatnonzero(~linked & ~reported & (cosines > enough))
    best = fresh[np.argsort(-cosines[fresh])][: len(groups) // IMAGES_A_SUGGESTION]
    return pairs[best], cosines[best]


def _same_pictures(sketches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs that match after any quarter turn or mirroring, which only swap and negate cosine coefficients."""
    frequency = np.arange(FREQUENCIES)
    basis = np.cos(np.pi * np.outer(frequency, np.arange(SKETCH_SIDE) + 0.5) / SKETCH_SIDE).astype(np.float32)
    # All lesions share their coarse shape; it is the finer detail that tells two pictures apart.
    emphasis = np.hypot(*np.meshgrid(frequency, frequency), dtype=np.float32) ** DETAIL_POWER
    detail = _unit(basis @ sketches.astype(np.float32) @ basis.T * emphasis)

    # Candidates are found by what no turn changes: |coefficient| + |its mirror across the diagonal|.
    invariant = (np.abs(detail) + np.abs(detail.mT))[:, *np.triu_indices(FREQUENCIES)]
    mean = invariant.sum(axis=0) / max(len(invariant), 1)
    pairs = close_pairs(_unit(invariant - mean), 2)

    # Each is then tried in all eight poses. Mirroring an axis negates its odd frequencies.
    first = detail[pairs[:, 0]]
    second = detail[pairs[:, 1]]
    signs = [np.ones(FREQUENCIES), (-1.0) ** frequency]
    cosines = [(first * turned) @ across @ down for turned in (second, second.mT) for across in signs for down in signs]
    likeness = np.max(cosines, axis=0)
    is_same = likeness > SAME_PICTURE
    return pairs[is_same], likeness[is_same].clip(max=1)


def _unit(values: np.ndarray) -> np.ndarray:
    return values / (np.sqrt(np.square(values).sum(axis=tuple(range(1, values.ndim)), keepdims=True)) + 1e-9)


def _conflicts(images: pd.DataFrame, column: str) -> tuple[np.ndarray, np.ndarray]:
    """One pair for each lesion with two labels."""
    known = images[(images["group"] != "") & (images["label"] != "") & _are_lesions(images, column)]
    first = known.index.to_series().groupby(known["group"]).transform("first")
    differs = known["label"].to_numpy() != images["label"].to_numpy()[first]
    differing = known[differs].drop_duplicates("group").index
    return first[differing].to_numpy(), differing.to_numpy()


def _are_lesions(images: pd.DataFrame, column: str) -> bool:
    """Patients may have several diagnoses. Groups are taken for patients if most with several images have."""
    if "lesion" in column.lower():
        return True
    labels = images[(images["group"] != "") & (images["label"] != "")].groupby("group")["label"]
    return bool(2 * (labels.nunique() > 1).sum() <= (labels.size() > 1).sum())
