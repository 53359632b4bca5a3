"""Create a study, import it again, or add images to it."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from filelock import FileLock

from sepl_core.data import columns, confirmation, ham10000, limits, sources
from sepl_core.data.columns import Roles
from sepl_core.data.scan import Scan, scan
from sepl_core.errors import SeplError
from sepl_core.importing import labels as labelling
from sepl_core.importing.reading import read_images, short_ids, unpack_arrays
from sepl_core.progress import Progress, silent
from sepl_core.workspace import files, studies
from sepl_core.workspace.studies import Content, Info, Study


def import_study(
    paths: str | Path | Sequence[str | Path],
    name: str,
    *,
    labels: str | Path | None = None,
    roles: Roles | None = None,
    cuts: Sequence[float] = (),
    serious: Sequence[str] | None = None,
    order: Sequence[str] | None = None,
    confirmed: str | None = None,
    trusted: Sequence[str] | None = None,
    add: bool = False,
    uploads: Path | None = None,
    roots: Sequence[Path] | None = None,
    progress: Progress = silent,
    shelf: str = "studies",
) -> Study:
    """Import folders, zips, tables or .npz files. Images stay where they are, but for those in `uploads`.

    `confirmed` names the column that says how each label was confirmed, and `trusted` its values that prove a label.
    A study of this name is imported again and keeps its decisions and runs; with `add` it gains the new images.
    """
    name = files.clean_name(name, "study")
    progress("Looking through the files", 0, 0)
    given = [Path(paths)] if isinstance(paths, str | Path) else [Path(path) for path in paths]
    found = scan(given, Path(labels) if labels else None, roles, roots)
    meaning = labelling.interpret(found.table, found.roles, cuts)
    with FileLock(files.home() / "studies.lock"), files.scratch() as scratch:
        old = studies.find(name) if add else studies.by_name(name, shelf)
        before = old.content() if old else None
        study_id = old.id if old else files.new_id()
        own = Path("files", files.new_id())
        (scratch / own).mkdir(parents=True)
        if found.arrays:
            unpack_arrays(found, scratch / own, progress)
        known = dict(zip(before.images["sha"], map(bytes, before.sketches), strict=True)) if before else {}
        content, copies = read_images(found, meaning, known, study_id, progress)
        _own_files(content, scratch, own, uploads)

        info = old.info if old else Info(name, files.now())
        if add and before:
            content = _append(before, content, info, found.roles)
        else:
            if old and not content.images["sha"].isin(known).any():
                raise SeplError(f'The study "{name}" holds other images. Choose another name, or add these to it.')
            content.images["image_id"] = short_ids(content.images["image_id"].tolist())
            content.images["key"] = _keys(content.images)
            _record_roles(info, found, cuts)
        describe(info, content, copies)
        set_confirmation(info, content.table, confirmed, trusted)
        if serious is not None:
            if unknown := set(serious) - set(info.classes):
                raise SeplError(f'There is no class "{unknown.pop()}". Classes: {", ".join(info.classes)}.')
            info.serious = list(serious)
        if order:
            info.classes = list(order)
            info.ordered = True
        progress("Saving", 0, 0)
        sources.close_zips()
        folder = files.home(shelf) / study_id
        if old:
            if any((scratch / own).iterdir()):
                (folder / "files").mkdir(exist_ok=True)
                (scratch / own).rename(folder / own)
            studies.write(folder, info, content)
        else:
            studies.write(scratch, info, content)
            scratch.rename(folder)
    return Study(folder)


def describe(info: Info, content: Content, copies: int = 0) -> None:
    """Bring the classes and notes up to date with the content."""
    images = content.images
    classes = sorted(set(images["label"]) - {""})
    limits.check(len(classes), limits.CLASSES, "classes")
    limits.check(len(images), limits.ROWS, "images")
    if ham10000.uses_its_codes(classes):
        names = {**ham10000.NAMES, "other": "Other lesion"}
        info.class_names = {label: names[label] for label in classes if label in names}
        info.serious += [label for label in ham10000.SERIOUS if label not in info.classes]
    info.classes = classes
    info.serious = [label for label in classes if label in info.serious]
    blank = {column: int((images[column] == "").sum()) for column in ("label", "domain", "group")}
    notes = {
        "without a label. They get a prediction, and are not trained on.": blank["label"],
        "without a domain. They are used only when training on all domains.": blank["domain"] % len(images),
        "without a group. Each is treated as a separate case.": blank["group"] % len(images),
        "stored a second time under the same name. One copy is used.": copies,
    }
    info.notes = [f"{count:,} image{'s' * (count > 1)} {text}" for text, count in notes.items() if count]


def set_confirmation(info: Info, table: pd.DataFrame, column: str | None, trusted: Sequence[str] | None) -> None:
    """None leaves the study's choice as it is, or makes the usual one. An empty `column` means that there is none."""
    before = info.roles.get("confirmed")
    if column is None:
        chosen = before if before is not None and before in ("", *table) else confirmation.usual_column(table)
    else:
        chosen = column and columns.find(table, column)
    if trusted and not chosen:
        raise SeplError("Name the column that says how each label was confirmed, with --confirmed.")
    if not chosen:
        info.trusted = []
    elif trusted is not None:
        info.trusted = confirmation.choose_trusted(table[chosen], trusted)
    elif chosen != before:
        info.trusted = confirmation.proven_values(table[chosen])
        if column and not info.trusted:
            raise SeplError(
                f'Say which values of "{chosen}" prove a label, with --trusted. {confirmation.listing(table[chosen])}'
            )
    info.roles = {role: name for role, name in info.roles.items() if role != "confirmed"}
    if chosen or "" in (column, before):  # without the role, a column that arrives later is still picked up
        info.roles["confirmed"] = chosen


def _record_roles(info: Info, found: Scan, cuts: Sequence[float]) -> None:
    info.roles |= {role: getattr(found.roles, role) or "" for role in ("image", "label", "domain", "group")}
    info.readers = found.roles.readers or []
    info.one_hot = found.roles.one_hot
    info.cuts = list(cuts)


def _own_files(content: Content, scratch: Path, own: Path, uploads: Path | None) -> None:
    """Copy uploads into the study. Its own files get relative paths, so that the workspace can be moved."""
    moved = {}
    for path in map(Path, content.images["path"].unique()) if uploads or any((scratch / own).iterdir()) else ():
        if path.is_relative_to(scratch):
            moved[str(path)] = path.relative_to(scratch).as_posix()
        elif uploads and path.is_relative_to(uploads):
            (target := scratch / own / path.relative_to(uploads)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, target)
            moved[str(path)] = target.relative_to(scratch).as_posix()
    stamps = {path: sources.stamp(str(scratch / place)) for path, place in moved.items()}
    for column, changes in (("stamp", stamps), ("path", moved)):
        content.images[column] = content.images["path"].map(changes).astype(str).fillna(content.images[column])


def _keys(images: pd.DataFrame) -> pd.Series:
    """Files with the same bytes are told apart by their names, whatever the order of the rows."""
    names = images["image_id"].map(lambda name: studies.fingerprint(name.encode())[:8])
    first = ~images.sort_values("image_id")["sha"].duplicated().sort_index()
    return images["sha"].where(first, images["sha"] + "-" + names)


def _append(before: Content, new: Content, info: Info, roles: Roles) -> Content:
    repeated = new.images["sha"].isin(before.images["sha"]).to_numpy()
    again = pd.DataFrame(
        {"row": "", "image": new.images["image_id"][repeated], "reason": "Already in the study.", "cells": ""}
    )
    images = new.images[~repeated].copy()
    images["image_id"] = short_ids(images["image_id"].tolist(), frozenset(before.images["image_id"]))
    images["key"] = _keys(images)
    renamed = {
        getattr(roles, role): column for role, column in info.roles.items() if column and getattr(roles, role, "")
    }
    table = (
        new.table[~repeated].drop(columns=set(renamed.values()) - set(renamed), errors="ignore").rename(columns=renamed)
    )
    table = pd.concat([before.table, table], ignore_index=True).fillna("")
    for column in ("label", "domain", "group", "patient"):  # the study's spelling wins
        spelling = {text.casefold(): text for text in before.images[column].unique()}
        images[column] = [spelling.get(text.casefold(), text) for text in images[column]]
    images = pd.concat([before.images, images], ignore_index=True)
    if (column := info.roles["domain"]) and (table[column][len(before.images) :] != "").any():
        images["domain"] = labelling.interpret(table, Roles(domain=column), info.cuts)["domain"]
    left_out = pd.concat([before.left_out, new.left_out, again], ignore_index=True)
    return Content(images, table, np.concatenate([before.sketches, new.sketches[~repeated]]), left_out)
