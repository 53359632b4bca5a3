"""Loaded models, shared by all sessions. Importing this loads torch, so screens do it last and only when needed."""

from functools import lru_cache

import numpy as np
import streamlit as st

from sepl_core.data.decode import network_input
from sepl_core.diagnose import explain, models
from sepl_core.diagnose.diagnoser import Diagnoser
from sepl_core.diagnose.similar import Library
from sepl_core.features import weights
from sepl_core.features.pooling import SIDE
from sepl_core.progress import Progress
from sepl_core.settings import SMALL_VIT, Settings
from sepl_core.ui import session
from sepl_core.workspace.runs import Run
from sepl_core.workspace.studies import Study, fingerprint

KEPT = 3
"""Models in memory at once."""


def diagnoser(run: Run | None, progress: Progress) -> Diagnoser:
    settings = run.settings if run else Settings()
    public = list(settings.backbones[1:] if settings.checkpoint else settings.backbones)
    if run and run.record.is_tuned:
        public.append(SMALL_VIT)
    for name in public:
        weights.hub_file(name, progress)  # here, since a cached function cannot draw a progress bar
    return _diagnoser(run)


@st.cache_resource(max_entries=KEPT, show_spinner=False, hash_funcs={Run: lambda run: (run.id, run.record.name)})
def _diagnoser(run: Run | None) -> Diagnoser:
    return Diagnoser(models.load(run))


@lru_cache(maxsize=1)
def warm_up(model: Diagnoser) -> None:
    """Get ready while the user is still choosing a file."""
    blank = np.zeros((SIDE, SIDE, 3), np.uint8)
    for encoder in model.encoders:
        next(encoder.run([lambda: blank]))
    explain.maps(model, blank, 0)


def maps(model: Diagnoser, data: bytes, target: int) -> explain.Maps:
    """The latest is kept with the session, so that moving a slider does not run the network again."""
    key = (model, fingerprint(data), target)
    return session.remembered("maps", key, lambda: explain.maps(model, network_input(data, SIDE), target))


@lru_cache(maxsize=2)
def library(run: Run, study: Study) -> Library:
    return Library(run, study)
