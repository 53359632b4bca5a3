"""How each label was confirmed, and which of those ways can be trusted over a model."""

from collections.abc import Sequence

import pandas as pd

from sepl_core.data import columns
from sepl_core.errors import SeplError

HEADERS = ("dxtype", "diagnosisconfirmtype", "confirmedby")
"""HAM10000's, the ISIC archive's, and a plain one."""
PROOF = frozenset(
    [
        "histo",
        "histology",
        "histological",
        "histopathology",
        "histopathological",
        "pathology",
        "pathological",
        "biopsy",
        "biopsied",
        "biopsyproven",
        "biopsyconfirmed",
        "pathologyconfirmed",
        "pathologyproven",
        "histologyconfirmed",
    ]
)
"""Whole cells only, so that "no biopsy" proves nothing."""
YES = frozenset({"yes", "y", "true", "1", "x"})
NO = frozenset({"no", "n", "false", "0"})
MOST_VALUES = 50
"""Listed in one message."""
WORDS = {
    "histo": "pathology",
    "follow_up": "follow-up",
    "consensus": "expert consensus",
    "confocal": "confocal microscopy",
}
"""HAM10000's codes."""


def is_usual(header: str) -> bool:
    return columns.plain(header) in HEADERS


def usual_column(table: pd.DataFrame) -> str:
    return next(filter(is_usual, table.columns), "")


def values(cells: pd.Series) -> list[str]:
    return sorted(set(columns.tidy(cells)) - {""})


def proven_values(cells: pd.Series) -> list[str]:
    """Those that mean pathology, or yes in a column of yes and no."""
    found = values(cells)
    is_yes_or_no = {columns.plain(value) for value in found} <= YES | NO
    return [value for value in found if columns.plain(value) in (YES if is_yes_or_no else PROOF)]


def choose_trusted(cells: pd.Series, wanted: Sequence[str]) -> list[str]:
    """`wanted` in the column's own spelling."""
    spelling = {value.casefold(): value for value in values(cells)}
    if unknown := [value for value in wanted if value.strip().casefold() not in spelling]:
        raise SeplError(f'The column "{cells.name}" has no value "{unknown[0]}". {listing(cells)}')
    return list(dict.fromkeys(spelling[value.strip().casefold()] for value in wanted))


def is_trusted(cells: pd.Series, trusted: Sequence[str]) -> pd.Series:
    """By any letter case, since images that are added later can change the commonest spelling."""
    return columns.tidy(cells).str.casefold().isin([value.casefold() for value in trusted])


def listing(cells: pd.Series) -> str:
    return f"Its values are: {', '.join(values(cells)[:MOST_VALUES]) or 'none'}."


def describe(value: str, column: str) -> str:
    """How a label was confirmed, to follow "confirmed by". Empty where it was not, or nothing is known."""
    if columns.plain(value) in NO or value.casefold() in columns.MISSING:
        return ""
    return column if columns.plain(value) in YES else WORDS.get(value, value)
