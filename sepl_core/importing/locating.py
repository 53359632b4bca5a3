"""Which column of a table names the images, and which file each row means: its own, or none."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from sepl_core.data import columns, limits, matching
from sepl_core.data.matching import Matcher
from sepl_core.data.sources import Source, is_inside
from sepl_core.errors import SeplError
from sepl_core.importing import inventory, namesakes
from sepl_core.importing.namesakes import Matches

SAMPLE = 300
"""Rows that are enough to tell which column names the images."""
FIRST_COLUMNS = 50
"""No table keeps its file names further right, and tables of pixels have thousands."""
MOST_PAIRS = 4 * limits.ROWS
"""Of a row and a file that it may mean: enough for the largest study with a few copies of each image."""
COMPARED_BYTES = 4096
"""Files that agree this far are taken for copies, until they are opened."""


class Candidate(NamedTuple):
    column: str
    basis: str
    matches: Matches
    """For a sample of the rows."""


class Finder:
    """Looks for a cell's image at the path it spells, then among the given images or those beside the table."""

    def __init__(self, images: list[Source], roots: Sequence[Path] | None, of_study: bool = False) -> None:
        self.of_study = of_study
        self.count = len(images)
        self._given = Matcher(images) if images else None
        self._by_path = {image.path: image for image in images if not image.member}
        self._beside: dict[str, Matcher] = {}
        self._roots = roots

    def find(self, cell: str, table: Source) -> list[Source]:
        folder = os.path.dirname(table.path)
        name = cell.replace("\\", "/")
        if not name:
            return []
        if "." in name or self._given is None:
            path = os.path.normpath(os.path.join(folder, name))
            if "/" in name and path in self._by_path:
                return [self._by_path[path]]
            may_spell = not table.member and (self._given is None or os.path.isabs(name))
            if may_spell and os.path.isfile(path) and is_inside(path, self._roots):
                return [Source(path, "", path.removeprefix(folder + os.sep).replace(os.sep, "/"))]
        return (self._given or self._in_folder(folder)).find(cell)

    def _in_folder(self, folder: str) -> Matcher:
        if folder not in self._beside:
            images = inventory.by_kind([Path(folder)], self._roots)["image"]
            masks = inventory.masks_among(images)
            self._beside[folder] = Matcher(image for image in images if image not in masks)
        return self._beside[folder]


def image_columns(frame: pd.DataFrame, table: Source, finder: Finder) -> list[Candidate]:
    """The columns that may name the images, likeliest first. No two of them name the same files."""
    found = _candidates(frame.iloc[:: max(1, len(frame) // SAMPLE)], frame.columns[:FIRST_COLUMNS], table, finder)
    if not found and len(frame) >= 2 * SAMPLE:  # only a few of the listed images may be here
        found = _candidates(frame, likely_names(frame), table, finder)
    distinct: list[Candidate] = []
    for candidate in sorted(found, key=lambda one: -sum(len(match) == 1 for match in one.matches)):
        if not any(_agree(candidate.matches, other.matches) for other in distinct):
            distinct.append(candidate)
    return distinct


def likely_names(frame: pd.DataFrame) -> list[str]:
    """Columns that look like the names of images, whether or not the files are at hand."""
    start = frame.iloc[:SAMPLE, :FIRST_COLUMNS]
    with_digits = [name for name in start if start[name].str.fullmatch(r"\S*[^\W\d]\S*\d\S*").all()]
    unique = [name for name in with_digits if start[name].is_unique]
    with_endings = [name for name in start if _are_file_names(start[name])]
    return list(dict.fromkeys([*columns.named(frame, "image"), *with_endings, *unique]))


def match_rows(frame: pd.DataFrame, column: str, table: Source, others: list[Source], finder: Finder) -> Matches:
    """For each row, the files that it may mean. `others` are the other tables that name images."""
    cells = frame[column].tolist()
    names = list(dict.fromkeys(cells))
    found = [finder.find(name, table) for name in names]
    found = namesakes.near_table(found, table, others)
    found = namesakes.named_after_table(found, table)
    by_name = dict(zip(names, matching.in_stated_format(names, found), strict=True))
    further = frame.iloc[:, :FIRST_COLUMNS].drop(columns=column, errors="ignore")
    matches = namesakes.by_folder_columns(further, [by_name[cell] for cell in cells], finder.of_study)
    if sum(map(len, matches)) > MOST_PAIRS:
        raise SeplError(
            f"The names in “{column}” each fit many files, and no column of {table.name} says which folder is meant. "
            "Write each image's folder before its name."
        )
    matches = [namesakes.nearest(match, table) for match in matches]
    matches = [matching.closest(cell, match) for cell, match in zip(cells, matches, strict=True)]
    return matching.without_stand_ins(cells, matches)


def rival_folders(matches: Matches) -> list[str]:
    """Where most rows fit different files in several folders, such as photos and their thumbnails, those folders."""
    several = [match for match in matches if len(match) > 1]
    if 2 * len(several) <= sum(map(bool, matches)):
        return []
    are_copies = all(len({file.read(COMPARED_BYTES) for file in match}) == 1 for match in several[:3])
    if are_copies:
        return []
    paths = [file.name.split("/")[:-1] for file in several[0]]
    shared = set.intersection(*map(set, paths))
    folders = [next((part for part in path if part not in shared), "") for path in paths]
    return folders if all(folders) and len(set(folders)) == len(folders) else []


def _candidates(rows: pd.DataFrame, names: Sequence[str], table: Source, finder: Finder) -> list[Candidate]:
    headed = [name for name in columns.named(rows, "image") if columns.plain(name) != "id"]
    sure: list[Candidate] = []
    numbered: list[Candidate] = []
    for name in sorted(names, key=lambda name: headed.index(name) if name in headed else len(headed)):
        found = {cell: finder.find(cell, table) for cell in rows[name].unique()}
        if not (hits := sum(map(bool, found.values()))):
            continue
        matches = [found[cell] for cell in rows[name]]
        if name in headed:
            sure.append(Candidate(name, "by its header", matches))
        elif _are_file_names(rows[name]):
            sure.append(Candidate(name, "its cells are the names of files", matches))
        elif columns.plain(name) == "id" or 2 * hits > min(len(rows), finder.count or len(rows)):
            # Row numbers and patient numbers match numbered files too, so they count only if nothing else does.
            is_number = columns.numbers(rows[name]).notna().mean() > 0.5
            (numbered if is_number else sure).append(Candidate(name, "its cells match the files' names", matches))
    return sure or numbered


def _are_file_names(cells: pd.Series) -> bool:
    filled = [cell for cell in cells[:SAMPLE] if cell]
    return 2 * sum(bool(matching.format_of(cell)) for cell in filled) > len(filled)


def _agree(first: Matches, second: Matches) -> bool:
    both = [not set(a[:SAMPLE]).isdisjoint(b[:SAMPLE]) for a, b in zip(first, second, strict=True) if a and b]
    return 2 * sum(both) > len(both)
