"""From what a table calls an image to the files that it may mean."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from urllib.parse import unquote

from sepl_core.data.sources import IMAGE_SUFFIXES, Source

SAME_FORMAT = {".jpeg": ".jpg", ".jfif": ".jpg", ".tiff": ".tif", ".dicom": ".dcm", ".heif": ".heic"}
UPLOAD_PREFIX = re.compile(r"^.*/upload/(\d+/)?[0-9a-f]{8}-")
"""Label Studio puts this before the name of a file that was uploaded to it."""


class Matcher:
    """Forgives case, a missing extension, lost leading zeros, backslashes and folders that have since moved."""

    def __init__(self, images: Iterable[Source]) -> None:
        self._folders: set[str] = set()
        self._by_tail: dict[tuple[str, ...], list[Source]] = defaultdict(list)
        for image in sorted(images, key=folder_of):
            *folders, name = parts(image.name)
            self._folders.update(folders)
            bare = loose(name)
            for depth in range(len(folders) + 1):
                self._by_tail[(*folders[depth:], bare)].append(image)

    def find(self, cell: str) -> list[Source]:
        """Every file that fits `cell`, in the order of their folders."""
        return next(filter(None, map(self._find_path, _readings(cell))), [])

    def _find_path(self, path: str) -> list[Source]:
        *folders, name = parts(path)
        bare = loose(name)
        for depth in range(len(folders) + 1):
            if found := self._by_tail.get((*folders[depth:], bare)):
                # A file in a folder that the cell does not name is another image: a/1.jpg is never b/1.jpg.
                return [] if depth and folders[depth - 1] in self._folders else found
        return []


def closest(cell: str, found: list[Source]) -> list[Source]:
    """Those of several files whose names are nearest to the cell's spelling."""
    if len(found) < 2:
        return found
    wanted = parts(cell)
    for fits in (
        lambda name: name == wanted,
        lambda name: name[-1] == wanted[-1],
        lambda name: stem(name[-1]) == stem(wanted[-1]),
    ):
        found = [image for image in found if fits(parts(image.name))] or found
    return found


def in_stated_format(cells: list[str], matches: list[list[Source]]) -> list[list[Source]]:
    """A whole set may have been converted. But where most rows state their file's format, 3.png is not 3.jpg."""
    formats = [format_of(cell) for cell in cells]
    exact = [
        [file for file in match if format_of(file.name) == stated] if stated else match
        for stated, match in zip(formats, matches, strict=True)
    ]
    return exact if 2 * sum(map(bool, exact)) >= sum(map(bool, matches)) else matches


def without_stand_ins(cells: list[str], matches: list[list[Source]]) -> list[list[Source]]:
    """A file that one row names exactly is not also the loose match of another row, whose own file is missing."""

    def closeness(cell: str, file: Source) -> int:
        wanted = parts(cell)
        found = parts(file.name)
        same_name = wanted[-1] in (found[-1], stem(found[-1]))
        return same_name + (same_name and wanted[-2:-1] in ([], found[-2:-1]))

    claims: dict[Source, list[str]] = defaultdict(list)
    for cell, match in zip(cells, matches, strict=True):
        for file in match:
            claims[file].append(cell)
    best = {file: max(closeness(cell, file) for cell in named) for file, named in claims.items() if len(named) > 1}
    return [
        [file for file in match if file not in best or closeness(cell, file) == best[file]]
        for cell, match in zip(cells, matches, strict=True)
    ]


def parts(path: str) -> list[str]:
    pieces = unicodedata.normalize("NFC", path).casefold().replace("\\", "/").split("/")
    return [piece for piece in pieces if piece not in ("", ".", "..")] or [""]


def folder_of(file: Source) -> str:
    """Its whole path, ending in a slash. A zip counts as a folder."""
    place = f"{file.path}/{file.member}" if file.member else file.path
    return place.replace(os.sep, "/").rpartition("/")[0] + "/"


def bare_name(path: str) -> str:
    return loose(parts(path)[-1])


def format_of(name: str) -> str:
    """Its extension, if that is an image's."""
    suffix = name[name.rfind(".") :].lower()
    return SAME_FORMAT.get(suffix, suffix) if suffix in IMAGE_SUFFIXES else ""


def stem(name: str) -> str:
    return os.path.splitext(name)[0] if format_of(name) else name


def _readings(cell: str) -> Iterator[str]:
    """As written, and then as the address that a labelling tool exports."""
    yield cell
    if "/" in cell or "%" in cell:
        path = unquote(cell.rpartition("?d=")[2].partition("?")[0])
        if path != cell:
            yield path
        if UPLOAD_PREFIX.match(path):
            yield UPLOAD_PREFIX.sub("", path)


def loose(name: str) -> str:
    """Spreadsheets turn the id 007 into 7 or 7.0."""
    bare = stem(name)
    number = re.fullmatch(r"0*(\d+)(?:[.,]0+)?", bare)
    return number[1] if number else bare
