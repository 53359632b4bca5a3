"""What was just read, joined with what a study already holds."""

import os
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from sepl_core.data import matching
from sepl_core.importing import cells, classes, grouping, headers, labels, left_out, waiting
from sepl_core.importing.choices import Choices
from sepl_core.importing.left_out import IDENTICAL
from sepl_core.importing.reading import DICOM_PATIENT, short_ids
from sepl_core.importing.stored_plan import roles_of
from sepl_core.workspace import studies
from sepl_core.workspace.studies import PASSED_OVER, Content, Info, Study

type Write = Callable[[pd.DataFrame, np.ndarray, pd.DataFrame], None]


def identify(images: pd.DataFrame, beside: pd.DataFrame | None = None) -> None:
    """Give each image its id and key, apart from those of the images that it comes `beside`."""
    taken = frozenset(() if beside is None else beside["image_id"])
    images["image_id"] = pd.array(short_ids(images["image_id"].tolist(), taken), dtype=str)
    # Files with the same bytes are told apart by their names, whatever the order of the rows.
    again = images.sort_values("image_id")["sha"].duplicated().sort_index()
    names = [f"-{studies.fingerprint(name.encode())[:8]}" for name in images["image_id"][again]]
    images["key"] = images["sha"].copy()
    images.loc[again, "key"] = images["sha"][again] + pd.Series(names, images.index[again], dtype=str)


def add(before: Content, new: Content, info: Info) -> Content:
    """New images go at the end. For those already there, each filled cell replaces the study's."""
    known, is_copy = _known_rows(before.images, new.images)
    fresh = _some(new, np.flatnonzero(known < 0))
    still_out = _take_waiting_rows(fresh, before, info, cells.fill)
    identify(fresh.images, before.images)
    whole = _stacked(before, fresh)

    # A copy under another name may be filed under the wrong patient, so it overrules nothing.
    for rows, write in (((known >= 0) & ~is_copy, cells.overwrite), (is_copy, cells.fill)):
        write(whole.table, known[rows], new.table.drop(columns=info.roles["image"])[rows])
        write(whole.images, known[rows], new.images[["label"]][rows])
    _follow_moved_files(whole.images, known[known >= 0], new.images[known >= 0])
    if set(info.readers) & set(new.table):
        _relabel(whole, np.r_[known[known >= 0], len(before.images) : len(whole.images)], info, cells.overwrite)
    regroup(whole, info)

    copies = _copies(new.images[is_copy], whole.images.iloc[known[is_copy]])
    rows_above = len(before.images) + len(still_out)
    below = left_out.with_rows_changed(new.left_out, lambda row: row._replace(position=rows_above + row.position))
    listed = pd.concat([still_out, below, copies], ignore_index=True)
    whole.left_out = listed.drop_duplicates(["row", "image", "reason"], keep="last").astype(str)
    return whole


def import_again(study: Study, new: Content, info: Info, given: Sequence[Path], drop_others: bool) -> Content:
    """The new table stands. Images that came from elsewhere stay, unless `drop_others`."""
    before = study.content()
    others = _some(before, np.flatnonzero(_from_elsewhere(study, new.images, given) & (not drop_others)))
    identify(new.images, others.images)
    earlier = roles_of(study.info)
    now = roles_of(info)
    asks_anew = _is_another_question(earlier, now, before.table, new.table)
    moves = {} if asks_anew else classes.renamed_between(before.images, new.images)
    classes.follow(info, moves)
    if others.images.empty:
        return new

    others.images["label"] = others.images["label"].replace(moves)
    carried = replace(earlier, label="") if asks_anew else earlier
    others.table = others.table.rename(columns=headers.for_addition(others.table, carried, new.table, now))
    new.left_out = _take_waiting_rows(others, new, info, cells.overwrite)
    whole = _stacked(new, others)
    if asks_anew:
        whole.images.loc[len(new.images) :, "label"] = ""
        _relabel(whole, np.arange(len(new.images), len(whole.images)), info, cells.fill)
    regroup(whole, info)
    return whole


def regroup(content: Content, info: Info) -> None:
    """Domains and groups come from the whole table, since ranges and spellings depend on every row."""
    rows = grouping.read(content.table, roles_of(info), info.cuts)
    for column in ("group", "patient"):
        stored = content.images[column]
        rows[column] = rows[column].where((rows[column] != "") | ~stored.str.startswith(DICOM_PATIENT), stored)
    content.images = content.images.assign(**{column: rows[column] for column in rows})


def _is_another_question(earlier: Choices, now: Choices, before: pd.DataFrame, after: pd.DataFrame) -> bool:
    """Another finding, or another of the table's columns. Its classes are not the old ones under new names."""
    if earlier.finding != now.finding:
        return True
    return earlier.label != now.label and earlier.label in after and now.label in before and not earlier.readers


def _relabel(content: Content, rows: np.ndarray, info: Info, write: Write) -> None:
    """From those rows' cells."""
    found = classes.in_study(info, labels.read(content.table, roles_of(info))["label"])
    write(content.images, rows, found.to_frame("label").iloc[rows])


def _known_rows(before: pd.DataFrame, new: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """For each new image, its row in the study or -1; and whether it is a copy of that one under another name."""

    def marks(images: pd.DataFrame) -> Iterator[tuple[Hashable, ...]]:
        """Ways to know an image, the surest first."""
        for sha, path, member in images[["sha", "path", "member"]].to_numpy().tolist():
            yield (sha, path, member), (sha, matching.parts(member or path)[-1]), sha

    row_of: dict[Hashable, int] = {}
    for row, own in enumerate(marks(before)):
        for mark in own:
            row_of.setdefault(mark, row)
    found = np.array([[row_of.get(mark, -1) for mark in own] for own in marks(new)])
    by_place, by_name, by_content = found.T
    known = np.select([by_place >= 0, by_name >= 0], [by_place, by_name], by_content)
    return known, (by_name < 0) & (by_content >= 0)


def _follow_moved_files(images: pd.DataFrame, rows: np.ndarray, given: pd.DataFrame) -> None:
    """Such as one that was dragged into another class's folder. The study's own files have relative paths."""
    paths = images["path"].iloc[rows]
    gone = [path for path in paths.unique() if os.path.isabs(path) and not os.path.exists(path)]
    moved = paths.isin(gone).to_numpy()
    place = ["path", "member", "stamp"]
    images.loc[rows[moved], place] = given.loc[moved, place].to_numpy()


def _copies(copies: pd.DataFrame, originals: pd.DataFrame) -> pd.DataFrame:
    """Their rows for the list of what was left out."""
    reasons = []
    for given, name, label in zip(copies["label"], originals["image_id"], originals["label"], strict=True):
        if given in ("", label):
            reasons.append(f"{PASSED_OVER}it is a second copy of {name}.")
        else:
            reasons.append(f"{IDENTICAL} {name}, which is labelled “{label}”.")
    return pd.DataFrame({"row": "", "image": copies["image_id"].tolist(), "reason": reasons, "cells": ""})


def _from_elsewhere(study: Study, new: pd.DataFrame, given: Sequence[Path]) -> np.ndarray:
    """The study's images that the new files say nothing about: later additions, uploads, and other folders'."""
    images = study.images
    same_place = (images["path"] + "/" + images["member"]).isin(new["path"] + "/" + new["member"])
    absent = ~images["sha"].isin(new["sha"]) & ~same_place
    # A table's own folder is where its images are looked for.
    tops = [path if path.is_dir() or path.suffix.lower() == ".zip" else path.parent for path in given]
    covered = tuple(os.path.join(os.path.abspath(top), "") for top in tops)
    elsewhere = [
        wanted and not f"{path}{os.sep}".startswith(covered) and (study.folder / path).exists()
        for wanted, path in zip(absent, images["path"], strict=True)
    ]
    added = images.index >= (len(images) if study.info.imported is None else study.info.imported)
    return absent.to_numpy() & (added | np.array(elsewhere))


def _take_waiting_rows(come: Content, study: Content, info: Info, write: Write) -> pd.DataFrame:
    """A row whose file was missing gives its cells to the file that has come. Returns what is still left out."""
    found = waiting.rows_for(come, study, info)
    if found:
        rows = np.array(list(found))
        table, given = waiting.cells_of(study.left_out, list(found.values()), info)
        write(come.table, rows, table)
        write(come.images, rows, given)
    return study.left_out.drop(list(found.values()))


def _some(content: Content, rows: np.ndarray) -> Content:
    images, table = (frame.iloc[rows].reset_index(drop=True) for frame in (content.images, content.table))
    return Content(images, table, content.sketches[rows], content.left_out)


def _stacked(first: Content, second: Content) -> Content:
    return Content(
        pd.concat([first.images, second.images], ignore_index=True),
        pd.concat([first.table, second.table], ignore_index=True).fillna("").astype(str),
        np.concatenate([first.sketches, second.sketches]),
        first.left_out,
    )
