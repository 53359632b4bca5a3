"""The corrected labels in the user's own table layout, and the log."""

from collections import Counter
from collections.abc import Callable

import pandas as pd

from sepl_core.importing import classes, labels, left_out
from sepl_core.review import state
from sepl_core.workspace import decisions
from sepl_core.workspace.studies import Study

LOG_COLUMNS = [
    *("time", "reviewer", "image_id", "action", "from_label", "to_label", "other_image_id"),
    *("comment", "run", "mode", "experiment", "batch", "undoes"),
]


def corrected_table(study: Study) -> pd.DataFrame:
    """Every row and column of the imported table, with labels corrected in place and three columns added."""
    decided = state.read(study)
    images = study.images
    info = study.info
    table = study.table.copy()
    corrected = images["key"].map(decided.labels).astype(str).fillna(images["label"])
    changed = corrected != images["label"]
    if info.one_hot:
        _move_ticks(table, info.one_hot, corrected[changed], classes.finder(info))
    elif (column := info.roles["label"]) and not info.readers and not info.answers.get("finding"):
        spelling = _usual_spellings(table[column], images["label"])
        table.loc[changed, column] = corrected[changed].map(spelling).fillna(corrected[changed])
    status = [decided.status(key, label) for key, label in zip(images["key"], images["label"], strict=True)]
    table = table.assign(sepl_label=corrected, sepl_original_label=images["label"], sepl_status=status)

    rows = table.to_numpy().tolist()
    for row in map(left_out.decode, filter(None, study.left_out["cells"])):
        cells = row.cells | {"sepl_status": "left out"}
        rows.insert(row.position, [cells.get(column, "") for column in table])
    return pd.DataFrame(rows, columns=table.columns)


def log_table(study: Study) -> pd.DataFrame:
    log = decisions.read(study)
    ids = dict(zip(study.images["key"], study.images["image_id"], strict=True))
    log["other_image_id"] = log["other"].map(ids)
    log["undoes"] = log["other"].where(log["action"] == "undo")
    return log[LOG_COLUMNS].fillna("")


def _usual_spellings(cells: pd.Series, labels: pd.Series) -> pd.Series:
    """Each class's commonest cell. A class whose label came from elsewhere, such as another column, has none."""
    filled = cells != ""
    return cells[filled].groupby(labels[filled]).agg(lambda own: own.mode().iloc[0])


def _move_ticks(
    table: pd.DataFrame, columns: list[str], after: pd.Series, class_of: Callable[[str], str | None]
) -> None:
    """In the table's own signs for yes and no."""
    cells = table[columns].to_numpy().ravel()
    ticked = (labels.marks(table[columns]) == labels.YES).to_numpy().ravel()
    tick = next(iter(cells[ticked]), "1")
    blanks = Counter(cells[~ticked])
    blank = max(blanks, key=blanks.__getitem__, default="0")
    column_of = {class_of(column): column for column in reversed(columns)}
    for column in columns:
        table.loc[after.index, column] = [tick if column_of.get(label) == column else blank for label in after]
