"""CSV, TSV and Excel files, as people save them, to frames of text."""

import csv
import io
import itertools
import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator

import charset_normalizer
import pandas as pd
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from sepl_core.data import columns, limits
from sepl_core.data.matching import format_of
from sepl_core.data.sources import Source
from sepl_core.errors import SeplError

HEAD_ROWS = 50
"""Enough to tell the separator and the header."""
PEEK_BYTES = 100_000
TITLE_ROWS = 12
"""The header is among the first so many rows that are wide enough."""
SEPARATORS = ",;\t|"
NOT_WESTERN = re.compile(r"[À-ÿ]{4}|[a-z][£³¹¿¯][a-z]|[£¯][a-z]{3}")
"""What Cyrillic, Greek or Polish text turns into when it is read as Windows-1252."""


def read_tables(source: Source, peek: bool = False, header_row: int | None = None) -> list[pd.DataFrame]:
    """One frame a sheet, indexed by the row number that a spreadsheet would show. `peek` reads only the start.

    Each frame's `attrs` give its `header_row`.
    """
    try:
        start = source.read(PEEK_BYTES)
        if start.startswith((b"PK", b"\xd0\xcf")):
            sheets = _sheets(source.read())
        elif peek and len(start) == PEEK_BYTES:
            sheets = [_text_rows(_whole_lines(start), strict=False)]
        else:
            sheets = [_text_rows(source.read())]
        return [frame for rows in sheets if (frame := _frame(rows, header_row)) is not None]
    except (SeplError, csv.Error, CalamineError, zipfile.BadZipFile) as error:
        raise SeplError(f"{source.name} cannot be read as a table. {error}") from error


def _whole_lines(start: bytes) -> bytes:
    width = 2 if b"\0" in start else 1  # UTF-16 must end on a whole character
    return start[: start.rfind(b"\n") // width * width]


def _sheets(data: bytes) -> list[Iterable[list[str]]]:
    if data.startswith(b"PK"):
        unpacked = sum(entry.file_size for entry in zipfile.ZipFile(io.BytesIO(data)).infolist())
        limits.check(unpacked, 5 * limits.TABLE_BYTES, "unpacked bytes")
    merged = b"opendocument" not in data[:100]  # calamine reads merged cells in Excel formats only
    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    return [_cells(book.get_sheet_by_name(name, load_merged_cells=merged), merged) for name in book.sheet_names]


def _cells(sheet: CalamineSheet, merged: bool) -> list[list[str]]:
    """A cell that is merged down several rows, as patients often are, counts for each of them."""
    limits.check(sheet.total_height * sheet.total_width, limits.TABLE_BYTES // 4, "cells")
    rows = sheet.to_python(skip_empty_area=False)
    ranges = (merged and sheet.merged_cell_ranges) or []
    for (top, left), (bottom, right) in ranges:
        if left == right:
            for row in rows[top + 1 : bottom + 1]:
                row[left : left + 1] = rows[top][left : left + 1]
    return [[_as_text(cell) for cell in row] for row in rows]


def _as_text(cell: object) -> str:
    """Spreadsheets keep every number as a float, so the id 7 arrives as 7.0."""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def _text_rows(data: bytes, strict: bool = True) -> Iterator[list[str]]:
    limits.check(len(data), limits.TABLE_BYTES, "bytes")
    read = charset_normalizer.from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=9).best()
    text = str(read or "")
    if read is None or (read.encoding == "cp1252" and NOT_WESTERN.search(text)):
        raise SeplError("Its encoding is not Unicode or Western European. Save it as CSV UTF-8, or as an Excel file.")

    def rows(separator: str) -> Iterator[list[str]]:
        return csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)

    def merit(separator: str) -> tuple[bool, int, int]:
        head = list(itertools.islice(rows(separator), HEAD_ROWS))
        split = [row for row in head if len(row) > 1]
        width, count = next(iter(Counter(map(len, split)).most_common(1)), (0, 0))
        has_header = any(columns.is_known(cell) for row in split for cell in row)
        return has_header, count, width

    separator = max(SEPARATORS, key=merit)
    has_odd_quote = strict and text.count('"') % 2 == 1
    for number, row in enumerate(rows(separator), 1):
        # An unclosed quote swallows every later row into one cell, which then ends as the text does.
        if has_odd_quote and row and "\n" in row[-1] and text.endswith(row[-1][-20:]):
            raise SeplError(f"Row {number} opens a quotation mark that is never closed.")
        yield row


def _frame(rows: Iterable[list[str]], header_row: int | None) -> pd.DataFrame | None:
    filled = {}
    for number, row in enumerate(rows, 1):
        if any(cells := [_tidy(cell) for cell in row]):
            filled[number] = cells
            limits.check(len(filled) - 1, limits.ROWS, "rows")
    if len(filled) < 2:
        return None
    top = header_row or _header_row(dict(itertools.islice(filled.items(), HEAD_ROWS)))
    if top not in filled:
        raise SeplError(f"Row {top} is empty, so it cannot be the header.")
    header = filled[top]
    body = {number: cells for number, cells in filled.items() if number > top and cells != header}
    if len(header) == 1 and any(map(format_of, header[0].split()[:-1])):
        raise SeplError("It has no header, and only spaces between its cells. Save it as CSV, with a header row.")
    if any(map(format_of, header)):
        raise SeplError("It has no header. Add a first row that names the columns, such as image and label.")
    for number, cells in body.items():
        if any(cells[len(header) :]):
            raise SeplError(
                f"Row {number} has more cells than the header. Put quotes round cells that hold a separator."
            )
    padded = [(cells + [""] * len(header))[: len(header)] for cells in body.values()]
    frame = pd.DataFrame(padded, index=list(body), columns=_unique(header), dtype=str)
    is_used = [bool(name or frame.iloc[:, place].any()) for place, name in enumerate(header)]
    frame = frame.loc[:, is_used]
    frame.attrs["header_row"] = top
    return frame


def _tidy(cell: str) -> str:
    cell = cell.strip(" \t\n\xa0\ufeff\u200b\x1a\0")
    return cell[1:] if cell.startswith(("'=", "'+", "'-", "'@")) else cell  # as spreadsheets and our exports guard them


def _header_row(head: dict[int, list[str]]) -> int:
    """Titles above a table fill fewer cells than its header, or read like "Clinic: North", and name no image column."""
    usual = Counter(sum(map(bool, cells)) for cells in head.values()).most_common(1)[0][0]
    wide = [number for number, cells in head.items() if sum(map(bool, cells)) >= max(usual - 1, min(usual, 2))]
    possible = [number for number in wide[:TITLE_ROWS] if not head[number][0].endswith(":")] or wide

    def known(number: int) -> int:
        return sum(map(columns.is_known, head[number]))

    image_names = set(columns.NAMES["image"].split())
    if names_image := [number for number in possible if image_names & set(map(columns.plain, head[number]))]:
        return max(names_image, key=known)
    # Otherwise it is the row above the first that holds a file's name.
    first_file = next((number for number, cells in head.items() if any(map(format_of, cells))), 0)
    if above := [number for number in possible if number < first_file]:
        return max(reversed(above), key=lambda number: (number == above[-1]) + known(number))
    best = max(possible, key=known)
    full = (number for number in possible if sum(map(bool, head[number])) >= usual)
    return best if known(best) else next(full, best)


def _unique(header: list[str]) -> list[str]:
    seen: Counter[str] = Counter()
    names = []
    for position, cell in enumerate(header, 1):
        name = cell or f"column {position}"
        seen[name.casefold()] += 1
        names.append(name if seen[name.casefold()] == 1 else f"{name} ({seen[name.casefold()]})")
    return names
