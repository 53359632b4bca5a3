"""The corrected labels in the user's own table layout, and the log."""

import json
from collections import Counter
from collections.abc import Callable

import pandas as pd

from sepl_core.importing import classes, labels
from sepl_core.review import state
from sepl_core.workspace import decisions
from sepl_core.workspace.studies import Study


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
        spelling = table[column].groupby(images["label"]).agg(lambda cells: cells.mode().iloc[0])
        table.loc[changed, column] = corrected[changed].map(spelling).fillna(corrected[changed])
    status = [decided.status(key, label) for key, label in zip(images["key"], images["label"], strict=True)]
    table = table.assign(sepl_label=corrected, sepl_original_label=images["label"], sepl_status=status)

    rows = table.to_numpy().tolist()
    for position, cells in (json.loads(text) for text in study.left_out["cells"] if text):
        rows.insert(position, [{**cells, "sepl_status": "left out"}.get(column, "") for column in table])
    return pd.DataFrame(rows, columns=table.columns)


def log_table(study: Study) -> pd.DataFrame:
    log = decisions.read(study)
    ids = dict(zip(study.images["key"], study.images["image_id"], strict=True))
    log = log.assign(other_image_id=log["other"].map(ids), undoes=log["other"].where(log["action"] == "undo")).fillna(
        ""
    )
    return log[
        [
            "time",
            "reviewer",
            "image_id",
            "action",
            "from_label",
            "to_label",
            "other_image_id",
            "comment",
            "run",
            "mode",
            "experiment",
            "batch",
            "undoes",
        ]
    ]


def _move_ticks(
    table: pd.DataFrame, columns: list[str], after: pd.Series, class_of: Callable[[str], str | None]
) -> None:
    """In the table's own signs for yes and no."""
    cells = table[columns].to_numpy().ravel()
    ticked = (labels.marks(table[columns]) == labels.YES).to_numpy().ravel()
    tick = next(iter(cells[ticked]), "1")
    blank = next(iter(Counter(cells[~ticked]).most_common(1)), ("0",))[0]
    column_of = {class_of(column): column for column in reversed(columns)}
    for column in columns:
        table.loc[after.index, column] = [tick if column_of.get(label) == column else blank for label in after]
