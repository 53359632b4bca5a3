"""Which of several files of one name a row means, from where its table lies and from its other cells."""

import os
import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import lru_cache

import pandas as pd

from sepl_core.data import columns, matching, patients
from sepl_core.data.matching import folder_of
from sepl_core.data.sources import Source

COUNTED = re.compile(r"\D*\d{1,5}")
MOST_FILES = 0.6
"""The share of files that must lie in their row's folder. Two numbers agree half of the time by chance."""

type Matches = list[list[Source]]
"""Rows that give one name share one list. Work is done once a list, since every patient may have a 1.jpg."""


def distinct(matches: Matches) -> Iterable[list[Source]]:
    return {id(match): match for match in matches}.values()


def near_table(matches: Matches, table: Source, others: list[Source]) -> Matches:
    """Where each clinic's folder has a table, none speaks for another's files."""
    own = folder_of(table)
    apart = [folder for folder in map(folder_of, others) if not (own.startswith(folder) or folder.startswith(own))]
    if not apart:
        return matches
    at_home = [_under(own, match) for match in matches]
    if not any(at_home):
        return matches
    theirs = tuple(apart)
    return [
        home or [file for file in match if not folder_of(file).startswith(theirs)]
        for home, match in zip(at_home, matches, strict=True)
    ]


def nearest(match: list[Source], table: Source) -> list[Source]:
    return match if len(match) < 2 else _under(folder_of(table), match) or match


def named_after_table(matches: Matches, table: Source) -> Matches:
    """Where names repeat, train.csv speaks of the folder train, and "North labels.xlsx" of North."""
    stem = os.path.splitext(os.path.basename(table.name))[0]
    names = {_key(stem), *filter(str.isalpha, columns.words(stem))} - {"images", "data", "labels"}

    def at_home(match: list[Source]) -> list[Source]:
        return [file for file in match if names & _folders(file)]

    if any(0 < len(at_home(match)) < len(match) for match in matches if len(match) > 1):
        return list(map(at_home, matches))
    return matches


def by_folder_columns(frame: pd.DataFrame, matches: Matches, correcting: bool) -> Matches:
    """A column whose values are folders, such as the clinic, says which file a row means.

    A table that is `correcting` a study may give an image another clinic, so there it only tells namesakes apart.
    """
    places = columns.named(frame, "place")
    owners = columns.named(frame, "group")
    labels = columns.named(frame, "label")
    repeated = _names_repeat(matches)
    if not repeated and (correcting or not places or not _are_counted(matches)):
        return matches
    folders = {file: _folders(file) for match in distinct(matches) for file in match}
    every_folder = set().union(*folders.values())
    details = list(patients.find_columns(list(frame), taken=places).values())
    for name in dict.fromkeys([*places, *owners, *frame.columns.drop([*labels, *details]), *labels]):
        if not repeated and name not in places:
            break
        keys = {cell: _key(matching.parts(cell)[-1]) for cell in frame[name].unique().tolist()}
        named = set(keys.values()) & every_folder - {""}
        if not named or (name not in [*places, *owners] and 2 * len(named) < len(keys)):
            continue
        cells = frame[name].map(keys).tolist()
        at_home = _in_folders(matches, cells, folders)
        housed = {file for match in distinct(at_home) for file in match}
        # Numbers name folders by chance, as when clinics and classes are both 1 and 2.
        by_chance = len(housed) < MOST_FILES * len(folders) or (not columns.is_known(name) and _names_repeat(at_home))
        if not housed or (by_chance and all(map(str.isdigit, named))):
            continue
        foreign = {file for file in folders if name in owners or folders[file] & named}
        if name in labels:  # a corrected label no longer names its image's folder, so it only chooses between claims
            foreign = housed
        free = {id(match): [file for file in match if file not in foreign] for match in distinct(matches)}
        rows = zip(cells, at_home, matches, strict=True)
        matches = [home or (free[id(match)] if cell else match) for cell, home, match in rows]
        repeated = _names_repeat(matches)
    return matches


def _in_folders(matches: Matches, cells: list[str], folders: dict[Source, set[str]]) -> Matches:
    """Of each row's files, those in the folder that its cell names."""
    index: dict[tuple[int, str], list[Source]] = defaultdict(list)
    for match in distinct(matches):
        for file in match:
            for folder in folders[file]:
                index[id(match), folder].append(file)
    return [index.get((id(match), cell), []) for match, cell in zip(matches, cells, strict=True)]


def _names_repeat(matches: Matches) -> bool:
    if any(len(match) > 1 for match in matches):
        return True
    return max(Counter(match[0] for match in matches if match).values(), default=0) > 1


def _are_counted(matches: Matches) -> bool:
    """Any clinic may have a 3.png or an IMG_0042.jpg. A long id is one image, wherever it was filed."""
    return all(COUNTED.fullmatch(matching.stem(os.path.basename(match[0].name))) for match in matches if match)


@lru_cache(maxsize=4096)
def _key(name: str) -> str:
    """The same for "Clinic A" and clinic_a, and for 7 and 007."""
    return columns.plain(matching.loose(name))


def _folders(file: Source) -> set[str]:
    return set(map(_key, matching.parts(file.name)[:-1]))


def _under(folder: str, match: list[Source]) -> list[Source]:
    """A matcher gives files in the order of their folders, so those below one lie together."""

    def start_of(file: Source) -> str:
        return folder_of(file)[: len(folder)]

    return match[bisect_left(match, folder, key=start_of) : bisect_right(match, folder, key=start_of)]
