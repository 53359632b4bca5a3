"""From what a table calls an image to the file that holds it."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

from sepl_core.data.sources import IMAGE_SUFFIXES, Source


class Matcher:
    """Forgives case, a missing extension, lost leading zeros, backslashes and folders that have since moved."""

    def __init__(self, images: Iterable[Source]) -> None:
        self._folders: set[str] = set()
        self._by_tail: dict[tuple[str, ...], list[Source]] = defaultdict(list)
        for image in images:
            *folders, name = _parts(image.name)
            self._folders.update(folders)
            for depth in range(len(folders) + 1):
                self._by_tail[(*folders[depth:], _loose(name))].append(image)

    def find(self, cell: str, hint: str = "") -> list[Source]:
        """The files that fit `cell` best. `hint` is a folder name that settles a tie."""
        *folders, name = _parts(cell)
        for depth in range(len(folders) + 1):
            if found := self._by_tail.get((*folders[depth:], _loose(name))):
                break
        else:
            return []
        # A file in a folder that the cell does not name is another image: a/1.jpg never stands in for b/1.jpg.
        if depth and folders[depth - 1] in self._folders:
            return []
        for fits in (
            lambda image: _parts(image.name) == [*folders, name],
            lambda image: hint.casefold() in _parts(image.name)[:-1],
            lambda image: _parts(image.name)[-1] == name,
            lambda image: _stem(_parts(image.name)[-1]) == _stem(name),
        ):
            if len(found) > 1:
                found = [image for image in found if fits(image)] or found
        return found


def without_stand_ins(cells: list[str], matches: list[list[Source]]) -> list[list[Source]]:
    """A file that one row names exactly is not also the loose match of another row, whose own file is missing."""

    def closeness(cell: str, file: Source) -> int:
        wanted = _parts(cell)
        found = _parts(file.name)
        same_name = wanted[-1] in (found[-1], _stem(found[-1]))
        return same_name + (same_name and wanted[-2:-1] in ([], found[-2:-1]))

    rows = [[(file, closeness(cell, file)) for file in match] for cell, match in zip(cells, matches, strict=True)]
    best: dict[Source, int] = {}
    for file, score in (pair for row in rows for pair in row):
        best[file] = max(score, best.get(file, 0))
    return [[file for file, score in row if score == best[file]] for row in rows]


def _parts(path: str) -> list[str]:
    parts = re.split(r"[\\/]+", unicodedata.normalize("NFC", path).casefold())
    return [part for part in parts if part not in ("", ".", "..")] or [""]


def _stem(name: str) -> str:
    stem, suffix = os.path.splitext(name)
    return stem if suffix in IMAGE_SUFFIXES else name


def _loose(name: str) -> str:
    """Spreadsheets turn the id 007 into 7 or 7.0."""
    stem = _stem(name)
    number = re.fullmatch(r"0*(\d+)(?:[.,]0+)?", stem)
    return number[1] if number else stem
