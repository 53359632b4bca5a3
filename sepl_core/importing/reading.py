"""Open every image once, and sort the rows into those that import and those that are left out."""

import os
import zipfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from sepl_core.data import decode, dicom, matching, npz, sources
from sepl_core.data.sources import Location, Source
from sepl_core.errors import SeplError
from sepl_core.importing import labels, left_out
from sepl_core.importing.left_out import IDENTICAL, NO_OWN_ROW, REPEATED, SEVERAL_FILES, TableRow
from sepl_core.importing.plan import SEVERAL_OWNERS, Plan
from sepl_core.progress import Progress
from sepl_core.workspace import files, studies
from sepl_core.workspace.studies import PASSED_OVER, SKETCH_SIDE, Content

DICOM_PATIENT = "patient "
"""Begins the one-way code that stands for a DICOM file's patient id."""
CODE_LENGTH = 12
"""Hexadecimal digits of that code: two patients of the largest study are unlikely to share one."""
CHUNK = 256
"""Images between reports of progress, and so between looks at Cancel."""
FILE_WAS_THERE = (REPEATED, IDENTICAL, SEVERAL_OWNERS, labels.SEVERAL_TICKS)
"""The starts of reasons that a file which comes later does not mend."""


class Opened(NamedTuple):
    sha: str = ""
    sketch: bytes = b""
    dicom_patient: str = ""
    dicom_details: dict[str, str] | None = None
    problem: str = ""


class Outcome(NamedTuple):
    kept: list[int]
    """The plan's rows that import."""
    failed: dict[int, str]
    """The others, each with its reason. A spare copy that no table lists is in neither."""
    copies: dict[Source, str]
    """Files that are second copies, each with the reason that says of which."""


def unpack_arrays(plan: Plan, folder: Path, progress: Progress) -> None:
    """Rewrite MedMNIST arrays as one zip of PNGs in `folder`, so that any one image can be read by itself."""
    path = folder / f"{files.new_id()}.zip"
    names = plan.table["image"].tolist()
    if len(set(names)) < len(names):
        raise SeplError("Two of the .npz files have the same name. Rename one, since the name becomes its domain.")
    with zipfile.ZipFile(path, "w") as archive:
        for row, picture in enumerate(picture for array in plan.arrays for picture in npz.pictures(array)):
            archive.writestr(names[row], picture)
            progress("Unpacking arrays", row, len(names))
    plan.files = [[Source(str(path), name, name)] for name in names]


def read_images(plan: Plan, before: Content | None, salt: str, progress: Progress) -> Content:
    """Images that `before` holds are not decoded again. `image_id` is still each file's whole name."""
    known = dict(zip(before.images["sha"].tolist(), map(bytes, before.sketches), strict=True)) if before else {}
    opened = _open_all(plan, known, salt, progress)
    outcome = _sort_rows(plan, opened)
    not_imported = _not_imported(plan, outcome)
    if not (kept := outcome.kept):
        first = not_imported.iloc[0]
        raise SeplError(f"No image could be imported. {first['image']}: {first['reason']}")
    sources_kept = [plan.files[row][0] for row in kept]
    found = [opened[file] for file in sources_kept]

    images = plan.rows.loc[kept, ["label", "domain", "group", "patient"]].reset_index(drop=True)
    images[["path", "member", "image_id"]] = pd.DataFrame(sources_kept, dtype=str)
    images["sha"] = pd.array([one.sha for one in found], dtype=str)
    images["stamp"] = images["path"].map({path: sources.stamp(path) for path in images["path"].unique()})
    if plan.dicom_groups:
        _group_by_dicom(images, found, before)

    table = plan.table.loc[kept].reset_index(drop=True)
    details = pd.DataFrame([one.dicom_details or {} for one in found], dtype=str).fillna("")
    for name in dicom.DETAILS:
        if name in details and name not in table:
            table[name] = details[name]
    sketches = np.frombuffer(b"".join(one.sketch for one in found), np.uint8).reshape(-1, SKETCH_SIDE, SKETCH_SIDE)
    return Content(images, table, sketches, not_imported)


def _open_all(plan: Plan, known: dict[str, bytes], salt: str, progress: Progress) -> dict[Source, Opened]:
    everything = list(dict.fromkeys(file for match in plan.files for file in match))
    opened: dict[Source, Opened] = {}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for start in range(0, len(everything), CHUNK):
            progress("Checking images", start, len(everything))
            chunk = everything[start : start + CHUNK]
            opened.update(zip(chunk, pool.map(lambda file: _open(file, known, salt), chunk), strict=True))
    return opened


def _sort_rows(plan: Plan, opened: dict[Source, Opened]) -> Outcome:
    names = plan.table[plan.roles.image].tolist()
    given = plan.rows["label"].tolist()
    problems = plan.rows["problem"].tolist()
    bare_names = set() if all(plan.files) else {matching.bare_name(file.name) for file in opened}
    row_of_file: dict[Location, int] = {}
    first_copy: dict[tuple[str, str], Source] = {}
    failed = {}
    copies: dict[Source, str] = {}
    for row, match in enumerate(plan.files):
        if not match:
            failed[row] = _why_no_file(names[row], bare_names)
            continue
        file, *namesakes = match
        if any(opened[other].sha != opened[file].sha for other in namesakes):
            failed[row] = f"{len(match)} {SEVERAL_FILES}, such as {file.name} and {namesakes[0].name}."
        elif (earlier := row_of_file.get(file.location)) is not None:
            failed[row] = f"{REPEATED} {plan.numbers[earlier]}."
            if given[row] != given[earlier]:
                failed[row] += f' Its label here, "{given[row]}", differs from "{given[earlier]}" there.'
        elif problem := problems[row] or opened[file].problem:
            failed[row] = problem
        else:
            name_and_content = (os.path.basename(file.name).casefold(), opened[file].sha)
            first = first_copy.setdefault(name_and_content, file)
            is_spare = first != file and not plan.numbers[row] and not given[row]
            reason = f"{PASSED_OVER}it is a second copy of {first.name}."
            copies |= dict.fromkeys(match if is_spare else namesakes, reason)
            if not is_spare:
                row_of_file[file.location] = row
    return Outcome(list(row_of_file.values()), failed, copies)


def _not_imported(plan: Plan, outcome: Outcome) -> pd.DataFrame:
    """The rows that failed, and then the files that no row took."""
    names = plan.table[plan.roles.image].tolist()
    problems = plan.rows["problem"].tolist()
    cells = plan.table.loc[list(outcome.failed)].to_dict("index")
    listed = []
    unclaimed: dict[Source, str] = {}
    for row, reason in outcome.failed.items():
        table_row = left_out.encode(TableRow(row, cells[row])) if plan.numbers[row] else ""
        listed.append([plan.numbers[row], names[row], reason, table_row])
        if len(plan.files[row]) > 1 or problems[row].startswith(SEVERAL_OWNERS):
            unclaimed |= dict.fromkeys(plan.files[row], NO_OWN_ROW)

    imported = {plan.files[row][0].location for row in outcome.kept}
    skipped = unclaimed | plan.skipped | outcome.copies
    listed += [["", file.name, reason, ""] for file, reason in skipped.items() if file.location not in imported]
    return pd.DataFrame(listed, columns=[*studies.LEFT_OUT, "cells"], dtype=str)


def _why_no_file(name: str, bare_names: set[str]) -> str:
    if not name:
        return "The row names no image."
    if matching.bare_name(name) in bare_names:
        return "No image file is this row's own. One with a like name is in another folder or format."
    return "No image file has this name."


def _group_by_dicom(images: pd.DataFrame, found: list[Opened], before: Content | None) -> None:
    codes = pd.Series([one.dicom_patient for one in found], dtype=str)
    earlier = before.images["patient"] if before else codes[:0]
    distinct = {*codes.unique(), *earlier[earlier.str.startswith(DICOM_PATIENT)].unique()} - {""}
    if len(distinct) > 1:  # anonymisers often give every file one id
        for column in ("group", "patient"):
            images[column] = images[column].where(images[column] != "", codes)


def short_ids(names: list[str], taken: frozenset[str] = frozenset()) -> list[str]:
    """The file name without its extension where that is unique, else the relative path."""
    stems = [os.path.splitext(name.rpartition("/")[2])[0] for name in names]
    count = Counter(stems)
    used = set(taken)
    ids = []
    for name, stem in zip(names, stems, strict=True):
        choice = stem if count[stem] == 1 and stem not in used else name
        number = 1
        while choice in used:
            number += 1
            choice = f"{name} ({number})"
        used.add(choice)
        ids.append(choice)
    return ids


def _sketch(data: bytes) -> bytes:
    grey = decode.decode(data, 2 * SKETCH_SIDE).convert("L")
    return decode.square(grey, SKETCH_SIDE).tobytes()


def _open(file: Source, known: dict[str, bytes], salt: str) -> Opened:
    try:
        data = file.read()
        sha = studies.fingerprint(data)
        sketch = known.get(sha) or _sketch(data)
    except SeplError as error:
        return Opened(problem=str(error))
    patient = dicom.patient_id(data)  # only a one-way code for it is kept
    code = patient and DICOM_PATIENT + studies.fingerprint(f"{salt}/{patient}".encode())[:CODE_LENGTH]
    return Opened(sha, sketch, code, dicom.details(data))
