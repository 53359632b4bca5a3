"""Which of a study's readers and domains grade high or low, in sentences and tables."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from sepl_core import wording
from sepl_core.data import splits
from sepl_core.importing.labels import reader_labels
from sepl_core.reporting import tables
from sepl_core.scoring import leaning
from sepl_core.scoring.leaning import Gradings, Leaning
from sepl_core.scoring.rates import Estimate
from sepl_core.workspace.runs import Run
from sepl_core.workspace.studies import Study

SAME_IMAGES = "the same images"
LIKE_IMAGES = "images that look as severe"
DOUBTS = {
    SAME_IMAGES: "The comparison cannot show who is right.",
    LIKE_IMAGES: (
        "A camera that hides or mimics disease would look the same as a habit of grading. "
        "To tell them apart, have one reader grade a sample of each, blind."
    ),
}


class Compared(NamedTuple):
    """A study's readers, or its domains."""

    word: str
    basis: str
    leanings: list[Leaning]

    @property
    def findings(self) -> list[str]:
        """One sentence for each that stands out."""
        clear = [(one, one.gap) for one in self.leanings if one.gap and one.stands_out]
        # Of two, either may be the one that is off, and one sentence says it all.
        return [self._sentence(one, gap) for one, gap in clear if len(one.others) > 1 or gap.value > 0]

    @property
    def conclusion(self) -> str:
        if self.findings:
            return " ".join(self.findings)
        if not self.leanings:
            return f"The {self.word}s cannot be compared, since the images show too little of the grade."
        if not any(one.gap for one in self.leanings):
            return f"The {self.word}s cannot be compared, since they have too few like cases."
        return f"No {self.word} is shown to grade higher or lower than the others. A gap within the ranges could hide."

    @property
    def doubt(self) -> str:
        """What a finding does not show."""
        return DOUBTS[self.basis]

    @property
    def caption(self) -> str:
        text = f"For {self.basis}, in the whole study. The ranges allow for how many were compared"
        text += ", for worse cases and for a different look." if self.basis == LIKE_IMAGES else "."
        if any(len(one.others) < len(self.leanings) - 1 for one in self.leanings):
            text += " Those furthest out are not counted among the others."
        return text

    @property
    def table(self) -> pd.DataFrame:
        """Empty if none could be compared."""
        by_name = {one.source: one for one in self.leanings}
        shown = [by_name[name] for name in splits.in_order(by_name) if any(one.gap for one in self.leanings)]
        return pd.DataFrame(
            {
                self.word.capitalize(): [one.source for one in shown],
                "Images": [f"{one.images:,}" for one in shown],
                "Grades above the others": [_signed(one.gap) if one.gap else "too few like cases" for one in shown],
            }
        )

    def _sentence(self, one: Leaning, gap: Estimate) -> str:
        apart = [f"“{other.source}”" for other in self.leanings if other.source not in [one.source, *one.others]]
        others = f"the other {self.word}s" + (f" (without {wording.listed(apart, 'and')})" if apart else "")
        if len(one.others) == 1:
            others = f"“{one.others[0]}”"
        least, most = sorted([abs(gap.low), abs(gap.high)])
        return (
            f"“{one.source}” gives {'higher' if gap.value > 0 else 'lower'} grades than {others} to {self.basis}, "
            f"by {abs(gap.value):.2f} of a grade on average ({least:.2f} to {most:.2f})."
        )


def compare(run: Run, study: Study, revised: bool = False) -> list[Compared]:
    """On all the run's labelled images. The run's own model has no part, since it may have learnt the habit."""
    if (ranks := run.record.ranks) is None:
        return []
    scores = run.scores
    grades = np.append(ranks, -1)[scores.revised if revised else scores.original]
    found = [_by_look(run, study.domain_word, grades, scores.domains), _readers(run, study)]
    return [one for one in found if one]


def _readers(run: Run, study: Study) -> Compared | None:
    if len(study.info.readers) < 2:
        return None
    answers = reader_labels(study.table, study.info.readers)
    scale = pd.Index(study.info.classes if study.info.ordered else run.record.grades)
    by_reader = [tables.in_run(run, study, answers[name]) for name in answers]
    grades = np.column_stack([scale.get_indexer(pd.Index(labels)) for labels in by_reader])
    names = np.array(study.info.readers, object)
    images, readers = np.nonzero(grades >= 0)
    if len(np.unique(images)) == len(images):
        return _by_look(run, "reader", grades.max(axis=1), names[grades.argmax(axis=1)])
    given = Gradings(grades[images, readers], names[readers], run.scores.groups[images])
    return Compared("reader", SAME_IMAGES, leaning.on_the_same_images(given, images))


def _by_look(run: Run, word: str, grades: np.ndarray, sources: np.ndarray) -> Compared | None:
    rows = np.flatnonzero((grades >= 0) & (sources != ""))
    if len(set(sources[rows])) < 2:
        return None
    given = Gradings(grades[rows], sources[rows], run.scores.groups[rows])
    return Compared(word, LIKE_IMAGES, leaning.on_like_images(given, run.scores.embedding[rows].astype(np.float32)))


def _signed(gap: Estimate) -> str:
    return f"{gap.value:+z.2f} ({gap.low:+z.2f} to {gap.high:+z.2f})"
