"""Which of a study's images a model has learnt from, as far as that can be known."""

import numpy as np
import pandas as pd

from sepl_core.method.common.sample import chunks
from sepl_core.method.model import Model
from sepl_core.workspace import model_file, runs
from sepl_core.workspace.records import TRAINED
from sepl_core.workspace.runs import Run
from sepl_core.workspace.studies import SHA_LENGTH, Study

PUBLIC_LESION = r"(HAM|IL|BCN)_\d+"
"""Only these ids mean one lesion everywhere. Two clinics may each have a "patient 12"."""
SURELY_SAME = 0.8
PERHAPS_SAME = 0.6
"""Likenesses to a training image. A few in a hundred unrelated images reach the second."""
MANY_REPEATS = 0.02
"""So it counts only where this share of the images reaches the first, and the two sets plainly overlap."""


def isic_numbers(study: Study) -> np.ndarray:
    """The number in each image's ISIC id, or -1."""
    found = study.images["image_id"].str.extract(r"(?i)ISIC_(\d{7})", expand=False)
    return pd.to_numeric(found).fillna(-1).to_numpy(np.int32)


def learnt_from(model: Model, source: Run | None, study: Study, features: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """With the other images of their groups."""
    found = np.isin(isic_numbers(study), model.isic_numbers)
    for run in lineage(source):
        trained = run.scores.trained
        names = pd.Series(run.scores.group_names[trained], dtype=str)
        shas = {key[:SHA_LENGTH] for key in run.scores.keys[trained]}
        found |= study.images["sha"].isin(shas).to_numpy()  # np.isin would compare every pair of texts
        found |= study.images["group"].isin(names[names.str.fullmatch(PUBLIC_LESION)]).to_numpy()
        if len(rest := np.flatnonzero(~np.isin(groups, groups[found]))):
            found[rest] = _repeats(closest_likeness(run, features[rest]))
    return np.isin(groups, groups[found])


def can_be_known(model: Model, source: Run | None) -> bool:
    """Not if any run that the model came from was imported without its study, or has been deleted."""
    if not (chain := _chain(source)):
        return True
    *later, oldest = chain
    if not all(run.has_scores for run in later):
        return False
    if oldest.record.kind == TRAINED and not oldest.has_scores:
        return bool(len(model.isic_numbers))  # a copy of the starter
    return oldest.has_scores and not oldest.record.source


def lineage(source: Run | None) -> list[Run]:
    """The run and those that it came from, where their training images are on record here."""
    return [run for run in _chain(source) if run.has_scores and run.scores.trained.any()]


def _chain(run: Run | None) -> list[Run]:
    """The run, the one that it came from, and so on, as far as they are here."""
    by_id = {other.id: other for other in runs.all_runs()}
    chain = []
    while run:
        chain.append(run)
        run = by_id.get(run.record.source)
    return chain


def closest_likeness(run: Run, features: np.ndarray) -> np.ndarray:
    """Each image's highest cosine with any of the run's training images."""
    embedding = model_file.loads((run.folder / runs.EMBEDDER).read_bytes())(features)
    trained = run.scores.embedding[run.scores.trained].astype(np.float32)
    by_block = [
        np.concatenate([(embedding[ours] @ trained[theirs].T).max(axis=1) for ours in chunks(len(embedding))])
        for theirs in chunks(len(trained))
    ]
    return np.max(by_block, axis=0)


def _repeats(likeness: np.ndarray) -> np.ndarray:
    sure = likeness > SURELY_SAME
    return likeness > PERHAPS_SAME if sure.mean() > MANY_REPEATS else sure
