"""Which tables speak of the images, and those tables joined into one."""

import itertools
import os
import re
from collections import defaultdict
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from sepl_core.data import columns, matching
from sepl_core.data.sources import Location, Source
from sepl_core.errors import SeplError
from sepl_core.importing import cells, folder_names, headers, label_columns, locating
from sepl_core.importing.choices import CHOSEN, Choices, Option, Reasoning, column_option, quoted
from sepl_core.importing.inventory import Inventory
from sepl_core.importing.locating import Finder
from sepl_core.importing.namesakes import Matches
from sepl_core.workspace.studies import PASSED_OVER

PLACEHOLDERS = re.compile(r"sample.?submission", re.IGNORECASE)
"""Competitions ship a table of this name, filled with made-up labels."""
FILE_COLUMN = "image file"
UNUSED = PASSED_OVER + "no column of this table names the images."


@dataclass
class Sheet:
    source: Source
    title: str
    frame: pd.DataFrame
    """The user's own columns as text, indexed by row number."""
    image: str
    rivals: list[str] = field(default_factory=list)
    """Other columns that name other images."""
    files: Matches = field(default_factory=list)


@dataclass
class Survey:
    sheets: list[Sheet] = field(default_factory=list)
    unmatched: list[Sheet] = field(default_factory=list)
    """They name no image, but may describe its lesion or patient."""
    skipped: dict[Source, str] = field(default_factory=dict)
    unreadable: dict[Source, SeplError] = field(default_factory=dict)

    @property
    def share_found(self) -> float:
        """Of the rows that name images."""
        found = [bool(match) for sheet in self.sheets for match in sheet.files]
        return sum(found) / max(len(found), 1)


def survey(found: Inventory, finder: Finder, chosen: Choices, earlier: Choices, reasoning: Reasoning) -> Survey:
    """Read each table, and match its rows to files."""
    result = Survey()
    tables = [] if chosen.table == "" else found.named_tables or found.tables
    wanted = set(tables)  # some data sets have a text file beside every image
    result.skipped = {table: PASSED_OVER + "another table was given." for table in found.tables if table not in wanted}
    for source in tables:
        if PLACEHOLDERS.search(source.name) and len(tables) + len(found.images) > 1:
            result.skipped[source] = PASSED_OVER + "its labels are a competition's placeholders."
            continue
        result.skipped[source] = UNUSED
        try:
            frames = _frames(found, source, finder, chosen.header_row)
        except SeplError as error:
            result.unreadable[source] = error
            result.skipped[source] = PASSED_OVER + str(error)
            continue
        for number, frame in enumerate(frames, 1):
            sheet = Sheet(source, source.name + f", sheet {number}" * (len(frames) > 1), frame, "")
            _choose_image(sheet, finder, chosen.image, earlier.image, reasoning)
            (result.sheets if sheet.image else result.unmatched).append(sheet)
    if chosen.table:
        _keep_chosen(result, chosen)
    others = [sheet.source for sheet in result.sheets]
    for sheet in result.sheets:
        sheet.files = locating.match_rows(sheet.frame, sheet.image, sheet.source, others, finder)
        result.skipped.pop(sheet.source, None)
    return result


def spread_over_folders(result: Survey, images: list[Source], reasoning: Reasoning) -> None:
    """A table with a row for each patient or lesion, whose folders bear its ids, gets a row for each image."""
    inside = defaultdict(list)
    for image in images:
        for folder in set(matching.parts(image.name)[:-1]):
            inside[matching.loose(folder)].append(image)
    for sheet in result.unmatched:
        for key in columns.named(sheet.frame, "group"):
            ids = sheet.frame[key].map(matching.bare_name)
            owned = [inside.get(one, []) for one in ids]
            files = [file for found in owned for file in found]
            if ids.is_unique and len(set(files)) == len(files) and 2 * len(files) > len(images):
                frame = sheet.frame.loc[sheet.frame.index.repeat([max(len(found), 1) for found in owned])]
                matches = [match for found in owned for match in [[file] for file in found] or [[]]]
                frame = frame.assign(**{FILE_COLUMN: [match[0].name if match else "" for match in matches]})
                result.sheets.append(replace(sheet, frame=frame, image=FILE_COLUMN, files=matches))
                result.unmatched = [other for other in result.unmatched if other is not sheet]
                result.skipped.pop(sheet.source, None)
                reasoning.say("Table", sheet.title, f"“{key}” names a folder of images for each row")
                return


def join(result: Survey, chosen: Choices, reasoning: Reasoning) -> Sheet:
    """Tables that list other images go one below another. Those that list the same images go side by side."""
    first, *others = sorted(result.sheets, key=lambda sheet: not label_columns.has_labels(sheet.frame, chosen))
    whole = replace(first, frame=first.frame.copy(), files=list(first.files))
    origins = [first] * len(first.files)
    row_of: dict[Location, int] = {}
    _note_rows(row_of, first.files, 0)
    for sheet in others:
        frame = sheet.frame.rename(columns=headers.align(sheet.frame, whole.frame, _same_roles(sheet, whole, chosen)))
        rows = np.array([row_of.get(match[0].location, -1) if match else -1 for match in sheet.files], int)
        shared = rows >= 0
        has_file = np.array(list(map(bool, sheet.files)), bool)
        below = np.ones(len(frame), bool)
        if shared.any() and (2 * shared.sum() > has_file.sum() or not label_columns.has_labels(frame, chosen)):
            earlier = whole.frame.iloc[rows[shared]]
            if _labels_differ(earlier, frame[shared], chosen):
                rivals = [origins[rows.max()].title, sheet.title]
                options = [Option(f"Use {title}", {"table": title}) for title in rivals]
                reasoning.ask(f"Both {rivals[0]} and {rivals[1]} label these images. Which is right?", options)
            frame = frame.rename(columns=_kept_apart(earlier, frame[shared], sheet, chosen, reasoning))
            cells.fill(whole.frame, rows[shared], frame[shared])
            below = ~shared & has_file
        files = [match for match, wanted in zip(sheet.files, below, strict=True) if wanted]
        _note_rows(row_of, files, len(whole.files))
        whole.frame = pd.concat([whole.frame, frame[below]]).fillna("")
        whole.files += files
        origins += [sheet] * len(files)
    for sheet in result.unmatched:
        if key := _join_by_id(whole.frame, sheet.frame):
            reasoning.say("Table", sheet.title, f"joined by “{key}”")
            result.skipped.pop(sheet.source, None)
    _domain_from_folders(whole.frame, [sheet.source for sheet in origins], reasoning)
    return whole


def _note_rows(row_of: dict[Location, int], files: Matches, start: int) -> None:
    for row, match in enumerate(files, start):
        if match:
            row_of.setdefault(match[0].location, row)


def _frames(found: Inventory, source: Source, finder: Finder, header_row: int | None) -> list[pd.DataFrame]:
    """A look at the start spares reading large tables of pixel values."""

    def may_matter(frame: pd.DataFrame) -> bool:
        has_ids = locating.likely_names(frame) or columns.named(frame, "group")
        is_narrow = len(frame.columns) <= locating.FIRST_COLUMNS
        return bool(has_ids or (is_narrow and locating.image_columns(frame, source, finder)))

    if source not in found.named_tables and not any(map(may_matter, found.frames(source, header_row, peek=True))):
        return []
    if not (frames := found.frames(source, header_row)):
        raise SeplError(f"{source.name} has no rows under its header.")
    return frames


def _choose_image(sheet: Sheet, finder: Finder, chosen: str | None, earlier: str | None, reasoning: Reasoning) -> None:
    candidates = {one.column: one.basis for one in locating.image_columns(sheet.frame, sheet.source, finder)}
    if chosen and columns.plain(chosen) in map(columns.plain, sheet.frame):
        sheet.image = columns.find(sheet.frame, chosen)
        basis = CHOSEN
    elif not candidates:
        return
    else:
        sheet.image = earlier if earlier in candidates else next(iter(candidates))
        basis = candidates[sheet.image]
        if len(candidates) > 1 and earlier not in candidates:
            options = [Option(f"Those in “{column}”", {"image": column}) for column in candidates]
            basis = reasoning.ask(f"{quoted(list(candidates))} each name images. Which are to be studied?", options)
    sheet.rivals = [column for column in candidates if column != sheet.image]
    reasoning.say("Table", sheet.title, f"its header is row {sheet.frame.attrs['header_row']}")
    reasoning.say("Image", f"the column “{sheet.image}”", basis)


def _keep_chosen(result: Survey, chosen: Choices) -> None:
    """Tables without labels may still add their columns."""
    wanted = matching.parts(str(chosen.table))

    def is_wanted(sheet: Sheet) -> bool:
        return wanted in (matching.parts(sheet.title), matching.parts(sheet.source.name)[-len(wanted) :])

    if not any(map(is_wanted, result.sheets)):
        titles = [sheet.title for sheet in result.sheets]
        raise SeplError(f"There is no table “{chosen.table}” that names images. Found: {quoted(titles) or 'none'}.")
    kept = []
    for sheet in result.sheets:
        if is_wanted(sheet) or not label_columns.has_labels(sheet.frame, chosen):
            kept.append(sheet)
        else:
            result.skipped[sheet.source] = PASSED_OVER + "another table was chosen."
    result.sheets = kept


def _same_roles(sheet: Sheet, whole: Sheet, chosen: Choices) -> dict[str, str]:
    pairs = {sheet.image: whole.image}
    ours, theirs = (label_columns.holding_labels(one.frame, chosen) for one in (sheet, whole))
    if len(ours) == len(theirs) == 1 and not label_columns.is_reader(ours[0]):
        pairs[ours[0]] = theirs[0]
    return pairs


def _labels_differ(first: pd.DataFrame, second: pd.DataFrame, chosen: Choices) -> bool:
    """The two are row for row."""
    ours = label_columns.holding_labels(first, chosen)
    theirs = label_columns.holding_labels(second, chosen)
    if not ours or not theirs:
        return False
    if set(theirs) != set(ours):
        return not all(label_columns.is_reader(name) for name in ours)  # a table for each reader
    return any(_contradict(first[name], second[name]) for name in ours)


def _kept_apart(
    first: pd.DataFrame, second: pd.DataFrame, sheet: Sheet, chosen: Choices, reasoning: Reasoning
) -> dict[str, str]:
    """New names for those of `second`'s columns that give the same images another domain or group."""
    names = {}
    for role in ("domain", "group"):
        for name in columns.named(second, role):
            if name in first and name != sheet.image and _contradict(first[name], second[name]):
                names[name] = f"{name} in {sheet.title}"
                if getattr(chosen, role) is None:
                    options = [column_option(one, role) for one in (name, names[name])]
                    reasoning.ask(f"{sheet.title} gives some images another “{name}”. Which is right?", options)
    return names


def _contradict(first: pd.Series, second: pd.Series) -> bool:
    pairs = set(zip(columns.tidy(first).tolist(), columns.tidy(second).tolist(), strict=True))
    return any(one and other and columns.spelling(one) != columns.spelling(other) for one, other in pairs)


def _join_by_id(whole: pd.DataFrame, frame: pd.DataFrame) -> str:
    """A table with one row for each lesion or patient. Gives the column that it was joined by."""
    frame = frame.rename(columns=headers.align(frame, whole, {}))
    for key in columns.named(frame, "group"):
        by_id = frame[frame[key] != ""].drop_duplicates().set_index(key)
        if key in whole and by_id.index.is_unique and whole[key].isin(by_id.index).any():
            for name in frame.columns.difference(whole.columns, sort=False):
                whole[name] = whole[key].map(by_id[name]).fillna("").to_numpy()
            return key
    return ""


def _domain_from_folders(whole: pd.DataFrame, sources: list[Source], reasoning: Reasoning) -> None:
    """Tables that each lie in a folder of their own are a clinic's each."""
    folder_of = {source: os.path.dirname(source.name) for source in set(sources)}
    levels = zip(*(folder.split("/") for folder in folder_of.values()), strict=False)
    shared = len(list(itertools.takewhile(lambda level: len(set(level)) == 1, levels)))
    names = {source: "".join(folder.split("/")[shared : shared + 1]) for source, folder in folder_of.items()}
    are_not_places = any(
        not name or folder_names.is_split(name) or folder_names.is_diagnosis(name) for name in names.values()
    )
    if not are_not_places and not columns.named(whole, "domain"):
        whole["domain"] = pd.array([names[source] for source in sources], dtype=str)
        reasoning.origins["domain"] = "the folder of each table"
