"""One model at one clinic, with the runs that have come of it."""

from typing import NamedTuple

import numpy as np
import streamlit as st

from sepl_core.ui import job_cards, selection
from sepl_core.ui.text import onward
from sepl_core.workspace.records import ADAPTED, EVALUATION, Record
from sepl_core.workspace.runs import Run
from sepl_core.workspace.studies import Study


class Trial(NamedTuple):
    study: Study
    source: Run | None
    """None is the starter."""

    @property
    def looked(self) -> Run | None:
        """The latest evaluation, if it still covers the study's images."""
        run = self._latest(EVALUATION)
        return run if run and np.array_equal(run.scores.keys, self.study.images["key"]) else None

    @property
    def adapted(self) -> Run | None:
        return self._latest(ADAPTED)

    @property
    def model(self) -> Record:
        assert self.looked
        return self.looked.record

    def start(self, kind: str) -> None:
        """`kind` is look or adapt."""
        title = f"{'Looking at' if kind == 'look' else 'Adapting to'} {self.study.info.name}"
        job_cards.launch(kind, title, {"study": self.study.id, "model": self.source and self.source.id, "name": ""})

    def _latest(self, kind: str) -> Run | None:
        wanted = (kind, self.source.id if self.source else "")
        return next(
            (run for run in selection.all_runs(self.study) if (run.record.kind, run.record.source) == wanted), None
        )


def trial_of(study: Study, chosen: Run | None) -> Trial:
    """A model that was adapted to this very study stands for the one that it came from."""
    if not chosen or (chosen.record.kind, chosen.record.study) != (ADAPTED, study.id):
        return Trial(study, chosen)
    if not chosen.record.source:
        return Trial(study, None)
    return Trial(study, next((run for run in selection.all_runs() if run.id == chosen.record.source), chosen))


def to_step(label: str, step: str, primary: bool = True) -> None:
    onward(label, primary, on_click=st.session_state.update, kwargs={"step": step})
