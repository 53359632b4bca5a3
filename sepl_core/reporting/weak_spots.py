"""Subgroups, by column or by look, where a model errs more than its diagnoses and chance explain."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.cluster.vq import kmeans, vq

from sepl_core import wording
from sepl_core.data import confirmation, splits
from sepl_core.errors import SeplError
from sepl_core.reporting import tables
from sepl_core.reporting.shortcuts import Lead
from sepl_core.scoring.excess import FALSE_ALARMS, Excess, excess, one_of_each
from sepl_core.scoring.rates import FEW
from sepl_core.scoring.results import Result
from sepl_core.workspace.runs import Run
from sepl_core.workspace.studies import Study

LEAST_EXCESS = 0.05
"""Of a subgroup's cases. A large study makes trifles significant."""
MOST_TOLD = 3
MOST_SHARED = 0.6
"""A subgroup that shares more of its images with one that is already told is the same finding."""
MOST_COLUMNS = 40
MOST_VALUES = 30
"""A column with more is an id or free text, and gives no subgroups."""
SAMPLED_CELLS = 500
"""Filled cells that are enough to tell that a column holds labels."""
MOST_TESTED = 20_000
"""Cases in the exact test, whose work grows faster than their number."""
LOOK_SIZE = 60
MOST_LOOKS = 24
"""Images are clustered by look into sets of about LOOK_SIZE, and no more sets than this."""
MOST_CLUSTERED = 3000
"""Images that the centres are fitted on."""


class Search(NamedTuple):
    leads: list[Lead]
    tried: int


def find(run: Run, study: Study, result: Result, revised: bool = False) -> Search:
    answers, key = tables.test_of(run, result, revised)
    rows = answers.rows
    labels = key.labels[rows]
    wrong = answers.named != labels
    candidates = dict([*_by_column(run, study, rows), *_by_look(run.scores.embedding[rows])])
    spots, tried = search(candidates, wrong, labels, key.groups[rows])
    leads = []
    for title in spots:
        inside = candidates[title]
        own_labels = labels[inside]
        class_error_rates = np.bincount(labels, wrong)[own_labels] / np.bincount(labels)[own_labels]
        sentence = (
            f"{title}: wrong for {wrong[inside].sum():,} of {wording.counted(int(inside.sum()), 'image')}. "
            f"About {class_error_rates.sum():,.0f} would be usual for those diagnoses."
        )
        mistakes_first = rows[inside][np.argsort(~wrong[inside], kind="stable")]
        leads.append(Lead(sentence, f"{title}, mistakes first", run.scores.keys[mistakes_first]))
    return Search(leads, tried)


def search(
    candidates: dict[str, np.ndarray], wrong: np.ndarray, labels: np.ndarray, groups: np.ndarray
) -> tuple[list[str], int]:
    """The worst first, and how many were tried. Each class is a stratum, and Bonferroni allows for the number."""
    cases = one_of_each(groups)[:MOST_TESTED]
    sizes = {title: int(inside[cases].sum()) for title, inside in candidates.items()}
    tested = {
        title: excess(candidates[title][cases], wrong[cases], labels[cases])
        for title, size in sizes.items()
        if FEW <= size <= len(cases) - FEW
    }
    told: list[str] = []
    for title in sorted(tested, key=lambda title: _surest_first(tested[title])):
        spot = tested[title]
        inside = candidates[title]
        is_real = spot.p_value * len(tested) < FALSE_ALARMS
        is_large = spot.found - spot.expected >= LEAST_EXCESS * sizes[title]
        if is_real and is_large and all(candidates[other][inside].mean() <= MOST_SHARED for other in told):
            told.append(title)
    return told[:MOST_TOLD], len(tested)


def _surest_first(spot: Excess) -> tuple[float, float]:
    return spot.p_value, spot.expected - spot.found


def _by_column(run: Run, study: Study, rows: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Columns that hold labels are left out, since an image on which readers differ is no subgroup of patients."""
    info = study.info
    taken = {*(info.roles.get(role) for role in ("image", "label", "group")), *info.readers, *info.one_hot}
    places = pd.Index(study.images["key"]).get_indexer(pd.Index(run.scores.keys[rows]))
    for column in [column for column in study.table if column not in taken][:MOST_COLUMNS]:
        cells = study.table[column]
        sample = cells[cells != ""].iloc[:SAMPLED_CELLS]
        if set(sample) <= set(info.classes):
            continue
        with suppress(SeplError):  # too many values
            codes, values = pd.factorize(splits.domains_from(cells))
            codes = np.where(places >= 0, codes[places], -1)
            for code, value in enumerate(values if len(values) <= MOST_VALUES else []):
                if value:
                    yield _title(study, column, value), codes == code


def _title(study: Study, column: str, value: str) -> str:
    """In the words of the other screens, where SEPL knows what the column is for."""
    roles = study.info.roles
    if column == roles.get("confirmed") and (way := confirmation.describe(value, column)):
        return f"Labels confirmed by {way}"
    word = study.domain_word if column == roles.get("domain") else column.replace("_", " ")
    named = value if value.startswith(f"{column} ") else f"{word} “{value}”"
    return named[0].upper() + named[1:]


def _by_look(embedding: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    if (count := min(len(embedding) // LOOK_SIZE, MOST_LOOKS)) < 2:
        return
    points = embedding.astype(np.float32)
    centres = kmeans(points[:: 1 + len(points) // MOST_CLUSTERED], count, iter=1, seed=0)[0]
    clusters = vq(points, centres)[0]
    for cluster in range(len(centres)):
        yield f"A set of images that look alike (no. {cluster + 1})", clusters == cluster
