"""Open every image once, and sort the rows into those that import and those that are left out."""

import json
import os
import zipfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from sepl_core.data import decode, dicom, npz, sources
from sepl_core.data.scan import Scan
from sepl_core.data.sources import Source
from sepl_core.errors import SeplError
from sepl_core.progress import Progress
from sepl_core.workspace import files, studies
from sepl_core.workspace.studies import SKETCH_SIDE, Content

CHUNK = 256


class Opened(NamedTuple):
    sha: str = ""
    sketch: bytes = b""
    dicom_patient: str = ""
    problem: str = ""


def unpack_arrays(found: Scan, folder: Path, progress: Progress) -> None:
    """Rewrite MedMNIST arrays as one zip of PNGs in `folder`, so that any one image can be read by itself."""
    path = folder / f"{files.new_id()}.zip"
    names = found.table["image"].tolist()
    if len(set(names)) < len(names):
        raise SeplError("Two of the .npz files have the same name. Rename one, since the name becomes its domain.")
    with zipfile.ZipFile(path, "w") as archive:
        for row, picture in enumerate(picture for array in found.arrays for picture in npz.pictures(array)):
            archive.writestr(names[row], picture)
            progress("Unpacking arrays", row, len(names))
    found.files = [[Source(str(path), name, name)] for name in names]


def read_images(
    found: Scan, meaning: pd.DataFrame, known: dict[str, bytes], salt: str, progress: Progress
) -> tuple[Content, int]:
    """The content, and how many files were second copies. Images whose fingerprint is in `known` are not decoded."""
    everything = list(dict.fromkeys([file for match in found.files for file in match] + found.unlisted))
    opened: dict[Source, Opened] = {}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for start in range(0, len(everything), CHUNK):
            progress("Checking images", start, len(everything))
            chunk = everything[start : start + CHUNK]
            opened.update(zip(chunk, pool.map(lambda file: _open(file, known, salt), chunk), strict=True))

    header = list(found.table)
    at = header.index(str(found.roles.image))
    numbers = [str(number) if found.has_table else "" for number in found.table.index]
    listed = zip(numbers, found.table.to_numpy().tolist(), meaning.to_numpy().tolist(), found.files, strict=True)
    extra = (
        ("", [file.name if i == at else "" for i in range(len(header))], [""] * 5, [file]) for file in found.unlisted
    )
    kept = []
    left_out = [["", name, reason, ""] for name, reason in found.skipped]
    copies = 0
    first_row: dict[tuple[str, str], tuple[str, str]] = {}
    seen = set()
    for position, (number, cells, (label, domain, group, patient, problem), match) in enumerate([*listed, *extra]):
        if not match:
            problem = "No image file has this name." if cells[at] else "The row names no image."
        elif len({opened[file].sha for file in match}) > 1:
            problem = f"{len(match)} different files fit this name, such as {match[0].name} and {match[1].name}."
        elif (earlier := first_row.get(match[0][:2])) is not None:
            differs = f' Its label here, "{label}", differs from "{earlier[1]}" there.' if label != earlier[1] else ""
            problem = f"The same image as in row {earlier[0]}.{differs}"
        if problem := problem or opened[match[0]].problem:
            left_out.append(
                [
                    number,
                    cells[at],
                    problem,
                    json.dumps([position, dict(zip(header, cells, strict=True))]) if number else "",
                ]
            )
            continue
        file = match[0]
        image = opened[match[0]]
        copies += len(match) - 1
        copy = (os.path.basename(file.name).casefold(), image.sha)
        if not number and not label and copy in seen:
            copies += 1
            continue
        seen.add(copy)
        first_row[file[:2]] = (number, label)
        kept.append(([file.name, label, domain, group, patient, image.sha, file.path, file.member], cells, image))
    if not kept:
        raise SeplError(f"No image could be imported. {left_out[0][1]}: {left_out[0][2]}")

    images = pd.DataFrame([row[0] for row in kept], columns=studies.COLUMNS[1:-1], dtype=str)
    images["stamp"] = images["path"].map({path: sources.stamp(path) for path in images["path"].unique()})
    patients = pd.Series([image.dicom_patient for *_, image in kept], dtype=str)
    if found.dicom_groups and len(set(patients) - {""}) > 1:  # anonymisers often give every file one id
        images["group"] = images["group"].where(images["group"] != "", patients)
        images["patient"] = images["patient"].where(images["patient"] != "", patients)
    sketches = np.frombuffer(b"".join(image.sketch for *_, image in kept), np.uint8).reshape(
        -1, SKETCH_SIDE, SKETCH_SIDE
    )
    table = pd.DataFrame([row[1] for row in kept], columns=header, dtype=str)
    return Content(
        images, table, sketches, pd.DataFrame(left_out, columns=[*studies.LEFT_OUT, "cells"], dtype=str)
    ), copies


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


def _open(file: Source, known: dict[str, bytes], salt: str) -> Opened:
    try:
        data = file.read()
        sha = studies.fingerprint(data)
        sketch = (
            known.get(sha) or decode.square(decode.decode(data, 2 * SKETCH_SIDE).convert("L"), SKETCH_SIDE).tobytes()
        )
    except SeplError as error:
        return Opened(problem=str(error))
    patient = dicom.patient_id(data)  # only a one-way code for it is kept
    return Opened(sha, sketch, patient and f"patient {studies.fingerprint(f'{salt}/{patient}'.encode())[:12]}")
