"""Which column of a table names the images, and which file each row means: its own, or none."""

import os
import posixpath
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from sepl_core.data import columns, matching
from sepl_core.data.matching import Matcher
from sepl_core.data.sources import Source
from sepl_core.importing import inventory

SAMPLE = 300
"""Rows that are enough to tell which column names the images."""
FIRST_COLUMNS = 50
"""No table keeps its file names further right, and tables of pixels have thousands."""

Matches = list[list[Source]]


class Candidate(NamedTuple):
    column: str
    basis: str
    matches: Matches
    """For a sample of the rows."""


class Finder:
    """Looks for a cell's image at the path it spells, then among the given images or those beside the table."""

    def __init__(self, images: list[Source], roots: Sequence[Path] | None, only_these: bool = False) -> None:
        self.count = len(images)
        self._given = Matcher(images) if images or only_these else None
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
            if may_spell and os.path.isfile(path) and inventory.is_inside(path, self._roots):
                return [Source(path, "", path.removeprefix(folder + os.sep).replace(os.sep, "/"))]
        if self._given is None and folder not in self._beside:
            images = inventory.by_kind([Path(folder)], self._roots)["image"]
            masks = inventory.masks_among(images)
            self._beside[folder] = Matcher(image for image in images if image not in masks)
        return (self._given or self._beside[folder]).find(cell)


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
    return list(
        dict.fromkeys([*columns.named(frame, "image"), *filter(lambda name: _files(start[name]), start), *unique])
    )


def match_rows(frame: pd.DataFrame, column: str, table: Source, others: list[Source], finder: Finder) -> Matches:
    """For each row, the files that it may mean. `others` are the other tables that name images."""
    cells = frame[column].tolist()
    matches = [finder.find(cell, table) for cell in cells]
    matches = _under_own_folder(matches, table, others)
    matches = matching.in_stated_format(cells, matches)
    matches = _by_folder_columns(frame, column, matches)
    matches = [matching.closest(cell, _nearest(match, table)) for cell, match in zip(cells, matches, strict=True)]
    return matching.without_stand_ins(cells, matches)


def rival_folders(matches: Matches) -> list[str]:
    """Where most rows fit different files in several folders, such as photos and their thumbnails, those folders."""
    several = [match for match in matches if len(match) > 1]
    if 2 * len(several) <= sum(map(bool, matches)):
        return []
    if all(len({file.read(4096) for file in match}) == 1 for match in several[:3]):  # second copies are no rivals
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
        elif _files(rows[name]):
            sure.append(Candidate(name, "its cells are the names of files", matches))
        elif columns.plain(name) == "id" or 2 * hits > min(len(rows), finder.count or len(rows)):
            # Row numbers and patient numbers match numbered files too, so they count only if nothing else does.
            is_number = columns.numbers(rows[name]).notna().mean() > 0.5
            (numbered if is_number else sure).append(Candidate(name, "its cells match the files' names", matches))
    return sure or numbered


def _files(cells: pd.Series) -> bool:
    filled = [cell for cell in cells[:SAMPLE] if cell]
    return 2 * sum(bool(matching.format_of(cell)) for cell in filled) > len(filled)


def _agree(first: Matches, second: Matches) -> bool:
    both = [bool(set(a) & set(b)) for a, b in zip(first, second, strict=True) if a and b]
    return 2 * sum(both) > len(both)


def _folder_of(file: Source) -> str:
    path = file.path.replace(os.sep, "/")
    return posixpath.dirname(f"{path}/{file.member}" if file.member else path) + "/"


def _under_own_folder(matches: Matches, table: Source, others: list[Source]) -> Matches:
    """Where each clinic's folder has a table, none speaks for another's files."""
    own = _folder_of(table)
    theirs = tuple(
        folder for folder in map(_folder_of, others) if not own.startswith(folder) and not folder.startswith(own)
    )
    if not theirs or not any(_folder_of(file).startswith(own) for match in matches for file in match):
        return matches
    return [[file for file in match if not _folder_of(file).startswith(theirs)] for match in matches]


def _nearest(match: list[Source], table: Source) -> list[Source]:
    if len(match) < 2:
        return match
    own = _folder_of(table)
    return [file for file in match if _folder_of(file).startswith(own)] or match


def _by_folder_columns(frame: pd.DataFrame, image: str, matches: Matches) -> Matches:
    """Where names repeat, a column whose values are folders, such as the clinic, says which file a row means."""
    claims = Counter(file for match in matches for file in match)
    if max(map(len, matches), default=0) < 2 and max(claims.values(), default=0) < 2:
        return matches
    folders = {file: set(matching.parts(file.name)[:-1]) for file in claims}
    every_folder = set().union(*folders.values())
    labels = columns.named(frame, "label")
    for name in sorted(frame.columns[:FIRST_COLUMNS].drop(image, errors="ignore"), key=lambda name: name in labels):
        cells = [matching.parts(cell)[-1] for cell in frame[name].tolist()]
        places = set(cells) & every_folder
        if 2 * len(places) < len(set(cells) - {""}):
            continue
        at_home = [
            [file for file in match if cell in folders[file]] for cell, match in zip(cells, matches, strict=True)
        ]
        if name in labels:  # a corrected label no longer names its image's folder, so it only chooses between claims
            foreign = {file for match in at_home for file in match}
        else:
            foreign = {file for file in claims if folders[file] & places}
        matches = [
            home or [file for file in match if not cell or file not in foreign]
            for cell, home, match in zip(cells, at_home, matches, strict=True)
        ]
    return matches
