"""The labelled cases in a run's study that look most like a new image."""

import numpy as np

from sepl_core.diagnose.diagnoser import Diagnoser
from sepl_core.method.similarity import Embedder
from sepl_core.workspace import model_file, runs
from sepl_core.workspace.records import TRAINED
from sepl_core.workspace.runs import Run
from sepl_core.workspace.studies import Study


def can_lend(run: Run, borrower: Diagnoser) -> bool:
    """Whether a model without a study can show this run's cases: they have its classes, and were seen as it sees."""
    frozen = [backbone for backbone in borrower.model.backbones if not backbone.cut]
    lender_is_stock = run.record.kind == TRAINED and not (run.settings.learner or run.settings.checkpoint)
    both_stock = lender_is_stock and not any(backbone.state for backbone in frozen)
    return (
        both_stock
        and run.settings.backbones == tuple(backbone.name for backbone in frozen)
        and run.record.reduced_side == borrower.model.reduced_side
        and set(run.record.classes) <= set(borrower.record.classes)
    )


class Library:
    def __init__(self, run: Run, study: Study) -> None:
        self.study = study
        self.embedder = model_file.loads((run.folder / runs.EMBEDDER).read_bytes())
        assert isinstance(self.embedder, Embedder)
        scores = run.scores
        usable = [i for i in np.flatnonzero(scores.revised >= 0) if scores.keys[i] in study.row_of]
        self.rows = [study.row_of[key] for key in scores.keys[usable]]
        self.labels = [run.record.classes[label] for label in scores.revised[usable]]
        self.groups = scores.groups[usable]
        self.embedding = scores.embedding[usable].astype(np.float32)

    def nearest(self, features: np.ndarray, count: int) -> list[tuple[int, str]]:
        """The study's row and the label of each, at most one to a group."""
        order = np.argsort(-self.embedding @ self.embedder(features[None])[0])[: 20 * count]
        firsts = np.sort(np.unique(self.groups[order], return_index=True)[1])[:count]
        return [(self.rows[index], self.labels[index]) for index in order[firsts]]
