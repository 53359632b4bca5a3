"""Each row's label, from the columns that hold it."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from sepl_core.data import columns, ham10000, limits
from sepl_core.importing.choices import Choices
from sepl_core.method.common import dawid_skene

YES = "yes"
NO = "no"
UNSURE = "unsure"
BLANK = ""
MARKS = {
    **dict.fromkeys(("1", "true", "yes", "y", "x", "+"), YES),
    **dict.fromkeys(("0", "false", "no", "n", "-"), NO),
    "-1": UNSURE,
    "": BLANK,
}
SEVERAL_TICKS = "More than one class is ticked."
BETWEEN_FINDINGS = re.compile(r"\s*[|;]\s*")


def read(table: pd.DataFrame, roles: Choices) -> pd.DataFrame:
    """Columns label and problem; "" where there is none."""
    rows = pd.DataFrame("", index=table.index, columns=["label", "problem"], dtype=str)
    if roles.finding:
        rows["label"] = _against_absence(table, roles.finding, roles.label)
    elif roles.readers:
        rows["label"] = merge_readers(reader_labels(table, roles.readers))
    elif roles.one_hot:
        ticks = marks(table[roles.one_hot]) == YES
        count = ticks.sum(axis=1)
        rows["label"] = ticks.idxmax(axis=1).where(count == 1, "").astype(str)
        rows.loc[unticked_rows(table[roles.one_hot]), "label"] = roles.unticked or ""
        rows.loc[count > 1, "problem"] = SEVERAL_TICKS
    elif roles.label:
        rows["label"] = columns.tidy_labels(table[roles.label])
    if not roles.finding:
        rows["label"] = ham10000.standard_labels(rows["label"], table)
    limits.check(len(set(rows["label"].unique()) - {""}), limits.CLASSES, f'classes in "{roles.label}"')
    return rows


def marks(table: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({name: columns.tidy_labels(table[name]).str.lower().map(MARKS) for name in table}, table.index)


def is_ticked(cells: pd.Series) -> bool:
    distinct = pd.Series(cells.unique(), dtype=str)
    return len(distinct) <= 2 * len(MARKS) and set(columns.tidy_labels(distinct).str.lower()) <= MARKS.keys()


def unticked_rows(table: pd.DataFrame) -> pd.Series:
    """Where a table writes out its noes, a row left wholly blank was not filled in, and does not count."""
    found = marks(table)
    says_no = (found == NO).any(axis=1)
    return ~(found == YES).any(axis=1) & (says_no if says_no.any() else True)


def findings_in(cells: pd.Series) -> list[str]:
    names = [name for cell in columns.tidy_labels(cells).unique() for name in BETWEEN_FINDINGS.split(cell)]
    return sorted(set(columns.tidy(pd.Series(names, dtype=str))) - {""})


def lists_findings(cells: pd.Series) -> bool:
    """Whether cells join findings that also occur in other cells, as in "Edema|Mass"."""
    lists = [BETWEEN_FINDINGS.split(cell) for cell in cells.unique()]
    names = [name for found in lists for name in found]
    return any(len(found) > 1 for found in lists) and len(set(names)) < len(names)


def _against_absence(table: pd.DataFrame, finding: str, column: str | None) -> pd.Series:
    """A finding that a filled row does not mention is absent. One that is uncertain, as -1, has no label."""
    absent = f"No {finding}"
    if column:
        cells = columns.tidy_labels(table[column])
        wanted = columns.spelling(finding)
        present = {cell: wanted in map(columns.spelling, BETWEEN_FINDINGS.split(cell)) for cell in cells.unique()}
        return cells.map({cell: cell and (finding if found else absent) for cell, found in present.items()})
    every = marks(table[[name for name in table if is_ticked(table[name])]])
    filled = (every != BLANK).any(axis=1)
    return every[finding].map({YES: finding, NO: absent, BLANK: absent, UNSURE: ""}).where(filled, "")


def reader_labels(table: pd.DataFrame, readers: Sequence[str]) -> pd.DataFrame:
    """One column a reader, all in one spelling."""
    cells = columns.tidy_labels(pd.Series(table[list(readers)].to_numpy().ravel(), dtype=str))
    return pd.DataFrame(cells.to_numpy().reshape(len(table), -1), index=table.index, columns=list(readers))


def merge_readers(answers: pd.DataFrame) -> pd.Series:
    """Dawid-Skene's choice among the labels that an image's readers gave."""
    classes = np.array(sorted(set(answers.to_numpy().ravel()) - {""}))
    limits.check(len(classes), limits.CLASSES, "classes in the readers' columns")
    if not len(classes):
        return pd.Series("", answers.index, dtype=str)
    votes = (answers.to_numpy(str)[..., None] == classes).astype(np.float32)
    read = votes.any(axis=(1, 2))
    posterior = dawid_skene.e_step(votes, dawid_skene.fit(votes[read], smoothing=0.1))
    likeliest = classes[(posterior * votes.any(axis=1)).argmax(axis=1)]
    return pd.Series(np.where(read, likeliest, ""), answers.index, dtype=str)
