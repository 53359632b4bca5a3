"""Writing one table's cells into some rows of another. An empty cell never erases anything."""

import numpy as np
import pandas as pd


def overwrite(frame: pd.DataFrame, rows: np.ndarray, cells: pd.DataFrame) -> None:
    _write(frame, rows, cells, only_empty=False)


def fill(frame: pd.DataFrame, rows: np.ndarray, cells: pd.DataFrame) -> None:
    """Only where `frame` is empty."""
    _write(frame, rows, cells, only_empty=True)


def _write(frame: pd.DataFrame, rows: np.ndarray, cells: pd.DataFrame, only_empty: bool) -> None:
    for name in cells:
        column = frame[name].to_numpy(object, copy=True) if name in frame else np.full(len(frame), "", object)
        given = cells[name].to_numpy(object)
        wanted = given != ""
        if only_empty:
            wanted &= column[rows] == ""
        column[rows[wanted]] = given[wanted]
        frame[name] = pd.array(column, dtype=str)
