"""Each row's label, domain and group, from the columns that play those roles."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from sepl_core.data import columns, ham10000, limits, splits
from sepl_core.data.columns import Roles
from sepl_core.errors import SeplError
from sepl_core.method.common import dawid_skene


def interpret(table: pd.DataFrame, roles: Roles, cuts: Sequence[float] = ()) -> pd.DataFrame:
    """Columns label, domain, group, patient and problem; "" where there is none."""
    rows = pd.DataFrame("", index=table.index, columns=["label", "domain", "group", "patient", "problem"], dtype=str)
    if roles.readers:
        rows["label"] = merge_readers(reader_labels(table, roles.readers))
    elif roles.one_hot:
        rows["label"], several = columns.one_hot_labels(table, roles.one_hot)
        rows.loc[several, "problem"] = "More than one class is ticked."
    elif roles.label:
        rows["label"] = columns.tidy(table[roles.label])
    rows["label"] = ham10000.standard_labels(rows["label"], table)
    limits.check(len(set(rows["label"]) - {""}), limits.CLASSES, f'classes in "{roles.label}"')
    if roles.domain:
        rows["domain"] = splits.domains_from(table[roles.domain], cuts)
    elif cuts:
        raise SeplError("Name the column to cut into ranges as the domain.")
    if roles.group:
        rows["group"] = columns.tidy(table[roles.group])
    # A table with both lesions and patients must keep both together, whichever is the group.
    if roles.group and (others := [name for name in columns.named(table, "group") if name != roles.group]):
        patient = next((name for name in others if name.lower().startswith(("patient", "subject", "mrn"))), None)
        if patient or (patient := next((name for name in others if name.lower().startswith("lesion")), None)):
            rows["patient"] = columns.tidy(table[patient])
    return rows


def reader_labels(table: pd.DataFrame, readers: Sequence[str]) -> pd.DataFrame:
    """One column a reader, all in one spelling."""
    cells = columns.tidy(pd.Series(table[list(readers)].to_numpy().ravel(), dtype=str))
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
    return pd.Series(
        np.where(read, classes[(posterior * votes.any(axis=1)).argmax(axis=1)], ""), answers.index, dtype=str
    )
