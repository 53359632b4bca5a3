"""The run that a report is about, with the test that it quotes."""

from functools import cached_property

import numpy as np

from sepl_core.errors import SeplError
from sepl_core.reporting import tables
from sepl_core.reporting.leanings import Compared, compare
from sepl_core.scoring.diagnostic import Calls
from sepl_core.workspace.runs import Run


class Subject:
    """The test is the run's hardest, against the labels as they were before review."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.record = run.record
        self.scores = run.scores
        tables.check_answers_were_kept(self.record)
        study = run.study()
        result = self.record.main_result
        if not study or not result:
            raise SeplError(
                f'"{self.record.name}" has no test with enough labelled images of two classes to report on.'
            )
        self.study = study
        self.result = result
        self.answers, self.key = tables.test_of(run, result)
        self.labels = self.key.labels[self.answers.rows]
        self.groups = self.key.groups[self.answers.rows]
        self.domains = self.key.domains[self.answers.rows]

    @property
    def has_flag(self) -> bool:
        """Whether the test holds both serious and other cases."""
        return bool(self.result.flagged.total and self.result.cleared.total)

    @cached_property
    def leanings(self) -> list[Compared]:
        return compare(self.run, self.study)

    @cached_property
    def rarest(self) -> int:
        counts = np.bincount(self.labels)
        return int(np.where(counts > 0, counts, np.inf).argmin())

    @property
    def condition(self) -> str:
        """What the curves are about."""
        return "a serious diagnosis" if self.has_flag else self.record.names[self.rarest]

    @cached_property
    def calls(self) -> Calls:
        if not self.has_flag:
            return self.calls_for(self.rarest)
        concern = self.answers.probabilities[:, self.key.serious].sum(axis=1)
        return Calls(self.key.serious[self.labels], self.answers.attention, concern, self.groups)

    def calls_for(self, index: int) -> Calls:
        chances = self.answers.probabilities[:, index]
        return Calls(self.labels == index, self.answers.named == index, chances, self.groups)
