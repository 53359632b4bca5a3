"""Which tables speak of the images, and those tables joined into one."""

import itertools
import os
import re
from dataclasses import dataclass, field

import pandas as pd

from sepl_core.data import columns, matching
from sepl_core.data.sources import Source
from sepl_core.errors import SeplError
from sepl_core.importing import folders, headers, label_columns, locating
from sepl_core.importing.choices import CHOSEN, Choices, Option, Reasoning, quoted
from sepl_core.importing.inventory import Inventory
from sepl_core.importing.locating import Finder, Matches
from sepl_core.workspace.studies import PASSED_OVER

PLACEHOLDERS = re.compile(r"sample.?submission", re.IGNORECASE)
"""Competitions ship a table of this name, filled with made-up labels."""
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
    unreadable: list[tuple[Source, SeplError]] = field(default_factory=list)


def survey(found: Inventory, finder: Finder, chosen: Choices, earlier: Choices, reasoning: Reasoning) -> Survey:
    """Read each table, and match its rows to files."""
    result = Survey()
    tables = [] if chosen.table == "" else found.named_tables or found.tables
    result.skipped = {table: PASSED_OVER + "another table was given." for table in found.tables if table not in tables}
    for source in tables:
        if PLACEHOLDERS.search(source.name) and len(tables) + len(found.images) > 1:
            result.skipped[source] = PASSED_OVER + "its labels are a competition's placeholders."
            continue
        result.skipped[source] = UNUSED
        try:
            frames = _frames(found, source, finder, chosen.header_row)
        except SeplError as error:
            result.unreadable.append((source, error))
            result.skipped[source] = PASSED_OVER + str(error)
            continue
        for number, frame in enumerate(frames, 1):
            sheet = Sheet(source, source.name + f", sheet {number}" * (len(frames) > 1), frame, "")
            _choose_image(sheet, finder, chosen.image, earlier.image, reasoning)
            (result.sheets if sheet.image else result.unmatched).append(sheet)
    if chosen.table:
        _keep_chosen(result, chosen)
    for sheet in result.sheets:
        others = [other.source for other in result.sheets]
        sheet.files = locating.match_rows(sheet.frame, sheet.image, sheet.source, others, finder)
        result.skipped.pop(sheet.source, None)
    return result


def join(result: Survey, chosen: Choices, reasoning: Reasoning) -> Sheet:
    """Tables that list other images go one below another. Those that list the same images go side by side."""
    first, *others = sorted(result.sheets, key=lambda sheet: not label_columns.has_labels(sheet.frame, chosen))
    whole = Sheet(first.source, first.title, first.frame.copy(), first.image, first.rivals, list(first.files))
    origins = [first] * len(first.files)
    for sheet in others:
        frame = sheet.frame.rename(columns=headers.align(sheet.frame, whole.frame, _same_roles(sheet, whole, chosen)))
        row_of = {match[0][:2]: row for row, match in reversed(list(enumerate(whole.files))) if match}
        rows = pd.Series([row_of.get(match[0][:2], -1) if match else -1 for match in sheet.files], frame.index)
        below = pd.Series(True, frame.index)
        if 2 * (rows >= 0).sum() > sum(map(bool, sheet.files)) or not label_columns.has_labels(frame, chosen):
            if _labels_differ(whole.frame, frame, rows, chosen):
                rivals = [origins[rows.max()].title, sheet.title]
                options = [Option(f"Use {title}", {"table": title}) for title in rivals]
                reasoning.ask(f"Both {rivals[0]} and {rivals[1]} label these images. Which is right?", options)
            _fill(whole.frame, frame[(rows >= 0).to_numpy()], rows[rows >= 0].tolist())
            below = (rows < 0) & pd.Series([bool(match) or rows.max() < 0 for match in sheet.files], frame.index)
        whole.frame = pd.concat([whole.frame, frame[below]]).fillna("")
        whole.files += [match for match, wanted in zip(sheet.files, below, strict=True) if wanted]
        origins += [sheet] * int(below.sum())
    for sheet in result.unmatched:
        if key := _join_by_id(whole.frame, sheet.frame):
            reasoning.say("Table", sheet.title, f"joined by “{key}”")
            result.skipped.pop(sheet.source, None)
    _domain_from_folders(whole.frame, [sheet.source for sheet in origins], reasoning)
    return whole


def _frames(found: Inventory, source: Source, finder: Finder, header_row: int | None) -> list[pd.DataFrame]:
    """A look at the start spares reading large tables of pixel values."""

    def may_matter(frame: pd.DataFrame) -> bool:
        has_ids = locating.likely_names(frame) or columns.named(frame, "group")
        return bool(
            has_ids or (len(frame.columns) <= locating.FIRST_COLUMNS and locating.image_columns(frame, source, finder))
        )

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
    for sheet in list(result.sheets):
        if not is_wanted(sheet) and label_columns.has_labels(sheet.frame, chosen):
            result.sheets.remove(sheet)
            result.skipped[sheet.source] = PASSED_OVER + "another table was chosen."


def _same_roles(sheet: Sheet, whole: Sheet, chosen: Choices) -> dict[str, str]:
    pairs = {sheet.image: whole.image}
    ours, theirs = (label_columns.holding_labels(one.frame, chosen) for one in (sheet, whole))
    if len(ours) == len(theirs) == 1 and not label_columns.READER.search(columns.plain(ours[0])):
        pairs[ours[0]] = theirs[0]
    return pairs


def _labels_differ(whole: pd.DataFrame, frame: pd.DataFrame, rows: pd.Series, chosen: Choices) -> bool:
    if rows.max() < 0 or not label_columns.has_labels(frame, chosen):
        return False
    ours = label_columns.holding_labels(whole, chosen)
    if set(label_columns.holding_labels(frame, chosen)) != set(ours):
        return not all(map(label_columns.READER.search, map(columns.plain, ours)))  # readers may have a table each
    before = whole[ours].iloc[rows[rows >= 0]].map(columns.spelling).to_numpy()
    after = frame[ours][(rows >= 0).to_numpy()].map(columns.spelling).to_numpy()
    return bool(((before != after) & (before != "") & (after != "")).any())


def _fill(whole: pd.DataFrame, frame: pd.DataFrame, rows: list[int]) -> None:
    """Only cells that are empty."""
    for name in frame:
        cells = (
            whole[name].to_numpy(object, copy=True) if name in whole else pd.Series("", whole.index).to_numpy(object)
        )
        cells[rows] = [old or new for old, new in zip(cells[rows], frame[name].tolist(), strict=True)]
        whole[name] = pd.array(cells, dtype=str)


def _join_by_id(whole: pd.DataFrame, frame: pd.DataFrame) -> str:
    """A table with one row for each lesion or patient. Gives the column that it was joined by."""
    frame = frame.rename(columns=headers.align(frame, whole, {}))
    for key in columns.named(frame, "group"):
        if key in whole and frame[key].is_unique and (whole[key].isin(frame[key]) & (whole[key] != "")).any():
            for name in frame.columns.difference(whole.columns, sort=False):
                whole[name] = whole[key].map(frame.set_index(key)[name].drop("", errors="ignore")).fillna("").to_numpy()
            return key
    return ""


def _domain_from_folders(whole: pd.DataFrame, sources: list[Source], reasoning: Reasoning) -> None:
    """Tables that each lie in a folder of their own are a clinic's each."""
    folder_of = {source: os.path.dirname(source.name) for source in set(sources)}
    paths = [folder.split("/") for folder in folder_of.values()]
    shared = len(list(itertools.takewhile(lambda level: len(set(level)) == 1, zip(*paths, strict=False))))
    names = {source: "".join(folder.split("/")[shared : shared + 1]) for source, folder in folder_of.items()}
    are_places = all(
        name and name.lower() not in folders.SPLITS and not folders.is_diagnosis(name) for name in names.values()
    )
    if are_places and not columns.named(whole, "domain"):
        whole["domain"] = pd.array([names[source] for source in sources], dtype=str)
        reasoning.origins["domain"] = "the folder of each table"
