"""A test of ordered grades, in sentences and tables."""

import pandas as pd

from sepl_core import wording
from sepl_core.reporting import tables
from sepl_core.scoring.grades import GradeResult
from sepl_core.scoring.results import Result
from sepl_core.workspace.records import Record

KAPPA = (
    "Agreement with the labels, where a miss by two grades costs four times a miss by one (quadratic weights). "
    "1 is perfect, and 0 is what chance gives."
)
CUTOFFS = (
    "Sensitivity: of the images labelled with that grade or worse, the share that the model named so too. "
    "Specificity: of the milder ones, the share that it named milder."
)


def order(record: Record) -> str:
    return f"The classes are grades. From the lowest: {', '.join(map(record.class_name, record.grades))}."


def agreement(result: Result, grades: GradeResult) -> tuple[str, str]:
    """A headline and its detail."""
    if grades.within_one.too_few:
        return "Too few images have a grade to judge how near it comes.", ""
    headline = f"It was within one grade for {wording.rate(grades.within_one)}."
    detail = f"It graded {grades.too_high.hits:,} too high and {grades.too_low.hits:,} too low."
    if grades.kappa:
        detail = f"Its quadratic weighted kappa is {tables.kappa(grades)}, where 1 is perfect and 0 is chance. {detail}"
    if apart := result.images - grades.within_one.total:
        detail += f" Left out, since the label or the answer is no grade: {wording.counted(apart, 'image')}."
    return headline, detail


def or_worse(record: Record, grade: int) -> str:
    name = f"“{record.names[grade]}”"
    return name if record.classes[grade] == record.grades[-1] else f"{name} or worse"


def cutoff_sentences(record: Record, grades: GradeResult) -> list[str]:
    return [
        f"For {or_worse(record, cutoff.grade)}, sensitivity is {wording.rate(cutoff.sensitivity)} "
        f"and specificity is {wording.rate(cutoff.specificity)}."
        for cutoff in grades.cutoffs
        if cutoff.sensitivity.total and cutoff.specificity.total
    ]


def by_cutoff(record: Record, grades: GradeResult) -> pd.DataFrame:
    cutoffs = grades.cutoffs
    return pd.DataFrame(
        {
            "Finding": [or_worse(record, one.grade) for one in cutoffs],
            "Sensitivity": [wording.rate(one.sensitivity) for one in cutoffs],
            "Specificity": [wording.rate(one.specificity) for one in cutoffs],
            "AUROC": [tables.area(one.auroc, one.sensitivity, one.specificity) for one in cutoffs],
        }
    )
