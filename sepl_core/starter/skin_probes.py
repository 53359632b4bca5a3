"""Fit the probes that tell dermoscopy from close-ups."""

import numpy as np
import pandas as pd

from sepl_core.features.encoder import Encoder
from sepl_core.method.common.sample import folds_by_group
from sepl_core.method.common.skin import SkinProbe, fit_skin_probe
from sepl_core.method.model import split
from sepl_core.progress import Progress
from sepl_core.seeds import rng_for
from sepl_core.settings import PRESETS
from sepl_core.starter.sources import CLOSE_UP, DERMOSCOPY
from sepl_core.training.extraction import OTHER_CAMERA, Features
from sepl_core.workspace.studies import Study

MILK_LESIONS = 800
"""Each is taken both ways, so the probe learns the camera and not the diagnosis."""
FROM_EACH_SITE = 40
"""In each of HAM10000's clinics. Palms, soles and faces are rare, and look most like close-ups."""
FOLDS = 3
"""One of them sets the probe's threshold, and the others fit it."""
COPIED = 0.6
"""The share of the images that also enter in another camera's look."""


def build(everything: Study, progress: Progress) -> dict[str, SkinProbe]:
    """One for the last network of each preset."""
    study = everything.subset(_chosen(everything))
    names = sorted({networks[-1] for networks in PRESETS.values()})
    return {name: _fit(Features(study, [Encoder(name, progress=progress)], progress)) for name in names}


def _chosen(study: Study) -> pd.DataFrame:
    images = study.images[study.table["use"].isin([DERMOSCOPY, CLOSE_UP])].sort_values("sha")
    is_milk = images["domain"] == "MILK10k"
    lesions = images["group"][is_milk].unique()[:MILK_LESIONS]
    rare_site = study.table["site"].where(_is_rare(study), "")
    of_ham = images[~is_milk].groupby(["domain", rare_site]).head(FROM_EACH_SITE)
    return pd.concat([images[images["group"].isin(lesions)], of_ham])


def _is_rare(study: Study) -> pd.Series:
    return study.patients["site"].isin(["hand or foot", "head or neck", "genital"])


def _fit(features: Features) -> SkinProbe:
    study = features.study
    rng = rng_for("skin probe")
    originals = np.arange(len(study.images))
    copied = np.flatnonzero(rng.random(len(originals)) < COPIED)
    vectors = np.concatenate([features.array, features.of_copies(copied, OTHER_CAMERA)])
    rows = np.r_[originals, copied]
    is_close_up = (study.table["use"] == CLOSE_UP).to_numpy()[rows]
    is_test = folds_by_group(study.images["group"].to_numpy(object), FOLDS, rng)[rows] == 0
    return fit_skin_probe(split(vectors, features.layers), features.layers, is_close_up, is_test)
