"""Tables as CSV and Excel files in which a user's text stays text."""

import io
import math
import re

import pandas as pd

from sepl_core.data.columns import NUMBER

FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
KEPT_AS_NUMBER = re.compile(r"0|-?[1-9]\d{0,10}|-?(0|[1-9]\d{0,5})\.\d{0,3}[1-9]")
"""Text that a spreadsheet shows unchanged as a number. 007, 1.10 and long ids are not."""
COLUMN_WIDTH = 18
"""In characters: enough for an image's id."""


def to_csv(table: pd.DataFrame, bom: bool = False) -> bytes:
    """A spreadsheet would run a cell that starts like a formula, so it gets a leading apostrophe. Excel needs `bom`."""

    def guard(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) and not NUMBER.fullmatch(cell) else cell

    guarded = table.map(guard).rename(columns=lambda name: str(guard(name)))
    text = guarded.to_csv(index=False, float_format="%.6g", lineterminator="\n")
    return text.encode("utf-8-sig" if bom else "utf-8", "replace")


def to_excel(sheets: dict[str, pd.DataFrame]) -> bytes:
    import xlsxwriter  # slow to import

    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as book:
        bold = book.add_format({"bold": True})
        for title, table in sheets.items():
            sheet = book.add_worksheet(title)
            sheet.freeze_panes(1, 0)
            sheet.set_column(0, len(table.columns), COLUMN_WIDTH)
            for row, cells in enumerate([list(table.columns), *table.fillna("").to_numpy().tolist()]):
                for column, cell in enumerate(cells):
                    is_figure = isinstance(cell, float) and math.isfinite(cell)
                    if is_figure or KEPT_AS_NUMBER.fullmatch(str(cell)):
                        sheet.write_number(row, column, float(cell))
                    elif cell != "":
                        sheet.write_string(row, column, str(cell), None if row else bold)
    return buffer.getvalue()
