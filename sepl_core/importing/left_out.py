"""The list of what an import left out: the reasons that other steps recognise, and the table rows that it keeps."""

import json
from collections.abc import Callable
from typing import NamedTuple

import pandas as pd

NO_OWN_ROW = "No row is surely this file's own."
SEVERAL_FILES = "different files fit this name"
REPEATED = "The same image as in row"
IDENTICAL = "It is identical to"
GENERAL_REASONS = {
    SEVERAL_FILES: "Several different files fit the name.",
    REPEATED: "The image is listed twice.",
    IDENTICAL: "The image is a copy of another, with a different label.",
}
"""For each reason that goes on to name a file or a row, a wording that names none."""


class TableRow(NamedTuple):
    """A row of the user's table, kept so that the export can give it back. The column `cells` holds it as JSON."""

    position: int
    cells: dict[str, str]


def encode(row: TableRow) -> str:
    return json.dumps([row.position, row.cells])


def decode(text: str) -> TableRow:
    position, cells = json.loads(text)
    return TableRow(position, cells)


def with_rows_changed(left_out: pd.DataFrame, change: Callable[[TableRow], TableRow]) -> pd.DataFrame:
    """A file that no table listed has no row, and stays as it is."""
    return left_out.assign(cells=[text and encode(change(decode(text))) for text in left_out["cells"]])


def in_general(reason: str) -> str:
    """For a report, since a file's name may be a patient's."""
    return next((general for words, general in GENERAL_REASONS.items() if words in reason), reason)
