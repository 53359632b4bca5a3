"""What was just read, joined with what a study already holds."""

import json
import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from sepl_core.data import columns, matching
from sepl_core.data.matching import Matcher
from sepl_core.data.sources import Source
from sepl_core.importing import classes, grouping, headers, labels
from sepl_core.importing.memory import roles_of
from sepl_core.importing.reading import DICOM_PATIENT, short_ids
from sepl_core.workspace import studies
from sepl_core.workspace.studies import Content, Info, Study


def identify(images: pd.DataFrame, beside: pd.DataFrame | None = None) -> None:
    """Give each image its id and key, apart from those of the images that it comes `beside`."""
    taken = frozenset(() if beside is None else beside["image_id"])
    images["image_id"] = pd.array(short_ids(images["image_id"].tolist(), taken), dtype=str)
    # Files with the same bytes are told apart by their names, whatever the order of the rows.
    again = images.sort_values("image_id")["sha"].duplicated().sort_index()
    names = [f"-{studies.fingerprint(name.encode())[:8]}" for name in images["image_id"][again]]
    images["key"] = images["sha"].copy()
    images.loc[again, "key"] = images["sha"][again] + pd.Series(names, images.index[again], dtype=str)


def add(before: Content, new: Content, info: Info, readers_changed: bool) -> Content:
    """New images go at the end. For those already there, each filled cell replaces the study's."""
    known, rivals = _known_rows(before.images, new.images)
    fresh = _some(new, np.flatnonzero(known < 0))
    waiting = _complete_from_left_out(fresh, before.left_out, info)
    identify(fresh.images, before.images)
    whole = _stacked(before, fresh)

    again = np.flatnonzero((known >= 0) & ~rivals)
    _overwrite(whole.table, known[again], new.table.drop(columns=info.roles["image"]).iloc[again])
    _overwrite(whole.images, known[again], new.images[["label"]].iloc[again])
    if readers_changed:
        touched = np.r_[known[again], len(before.images) : len(whole.images)]
        merged = labels.merge_readers(labels.reader_labels(whole.table, info.readers))
        find = classes.finder(info)
        _overwrite(
            whole.images, touched, merged.map(lambda label: find(label) or label).to_frame("label").iloc[touched]
        )
    regroup(whole, info)

    twins = before.images.iloc[known[rivals]]
    reasons = "It is identical to " + twins["image_id"] + ", which is labelled “" + twins["label"] + "”."
    refused = pd.DataFrame(
        {"row": "", "image": new.images["image_id"][rivals], "reason": reasons.to_numpy(), "cells": ""}
    )
    listed = pd.concat([waiting, _after(new.left_out, len(before.images) + len(waiting)), refused], ignore_index=True)
    whole.left_out = listed.drop_duplicates(["row", "image", "reason"], keep="last").astype(str)
    return whole


def import_again(study: Study, new: Content, info: Info, given: Sequence[Path], drop_others: bool) -> Content:
    """The new table stands. Images that came from elsewhere stay, unless `drop_others`."""
    before = study.content()
    others = _some(before, np.flatnonzero(_from_elsewhere(study, new.images, given) & (not drop_others)))
    identify(new.images, others.images)
    moves = classes.renamed_between(before.images, new.images)
    classes.follow(info, moves)
    others.images["label"] = others.images["label"].replace(moves)
    earlier = roles_of(study.info)
    now = roles_of(info)
    fixed = {str(earlier.image): str(now.image), str(earlier.label): str(now.label)}
    others.table = others.table.rename(columns=headers.align(others.table, new.table, fixed))
    whole = _stacked(new, others)
    regroup(whole, info)
    return whole


def regroup(content: Content, info: Info) -> None:
    """Domains and groups come from the whole table, since ranges and spellings depend on every row."""
    rows = grouping.read(content.table, roles_of(info), info.cuts)
    for column in ("group", "patient"):
        stored = content.images[column]
        rows[column] = rows[column].where((rows[column] != "") | ~stored.str.startswith(DICOM_PATIENT), stored)
    content.images = content.images.assign(**{column: rows[column] for column in rows})


def _known_rows(before: pd.DataFrame, new: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """For each new image, its row in the study or -1; and whether it is a copy under another name and label."""
    rows_of = defaultdict(list)
    for row, sha in enumerate(before["sha"].tolist()):
        rows_of[sha].append(row)
    places = (before["path"] + "/" + before["member"]).tolist()
    old_labels = before["label"].tolist()
    known = np.full(len(new), -1)
    rivals = np.zeros(len(new), bool)
    for row, (sha, path, member, label) in enumerate(new[["sha", "path", "member", "label"]].to_numpy().tolist()):
        if same := rows_of.get(sha):
            place = f"{path}/{member}"
            namesakes = [one for one in same if matching.parts(places[one])[-1] == matching.parts(place)[-1]]
            known[row] = next((one for one in same if places[one] == place), (namesakes or same)[0])
            rivals[row] = not namesakes and "" != label != old_labels[known[row]] != ""
    return known, rivals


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


def _complete_from_left_out(fresh: Content, left_out: pd.DataFrame, info: Info) -> pd.DataFrame:
    """A row whose file was missing gives its cells to the file that has now come. Returns what is still left out."""
    names = fresh.images["image_id"].tolist()
    matcher = Matcher(Source("", str(row), name) for row, name in enumerate(names))
    claims = defaultdict(list)
    domain = info.roles.get("domain", "")
    for place, name, text in zip(left_out.index, left_out["image"], left_out["cells"], strict=True):
        cells = json.loads(text)[1] if text else {}
        found = matcher.find(name) or matcher.find(matching.parts(name)[-1]) * all("/" not in one for one in names[:50])
        if len(found) == 1:
            row = int(found[0].member)
            theirs = fresh.table[domain].iloc[row] if domain in fresh.table else ""
            if len({columns.plain(theirs), columns.plain(cells.get(domain, ""))} - {""}) < 2:
                claims[row].append((place, cells))
    settled = {row: found[0] for row, found in claims.items() if len(found) == 1}
    bare = [row for row, (_, cells) in settled.items() if cells and not fresh.images["label"].iloc[row]]
    if bare:
        table = pd.DataFrame([settled[row][1] for row in bare], dtype=str).fillna("")
        roles = roles_of(info)
        table = table.reindex(
            columns=list(dict.fromkeys([*table, *filter(None, [roles.label, *(roles.readers or []), *roles.one_hot])])),
            fill_value="",
        )
        find = classes.finder(info)
        found_labels = labels.read(table, roles)["label"].map(lambda label: find(label) or label)
        _overwrite(fresh.table, np.array(bare), table)
        _overwrite(fresh.images, np.array(bare), found_labels.to_frame("label"))
    return left_out.drop([place for place, _ in settled.values()])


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


def _overwrite(frame: pd.DataFrame, rows: np.ndarray, cells: pd.DataFrame) -> None:
    for name in cells:
        filled = (cells[name] != "").to_numpy()
        column = frame[name].to_numpy(object, copy=True) if name in frame else np.full(len(frame), "", object)
        column[rows[filled]] = cells[name].to_numpy(object)[filled]
        frame[name] = pd.array(column, dtype=str)


def _after(left_out: pd.DataFrame, rows: int) -> pd.DataFrame:
    """With each row's place in the export moved down by `rows`."""

    def moved(text: str) -> str:
        place, cells = json.loads(text)
        return json.dumps([place + rows, cells])

    return left_out.assign(cells=[text and moved(text) for text in left_out["cells"]])
