"""What a user's files hold, worked out without decoding any image."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from sepl_core.data import columns, limits, npz, sources
from sepl_core.data.columns import Roles
from sepl_core.data.folders import folder_table
from sepl_core.data.matching import Matcher, without_stand_ins
from sepl_core.data.sources import Source
from sepl_core.data.tables import read_tables
from sepl_core.errors import SeplError


@dataclass
class Scan:
    table: pd.DataFrame
    """The user's own columns as text, indexed by row number."""
    roles: Roles
    files: list[list[Source]]
    """For each row, the files that it may mean. Empty for rows that come from `arrays`."""
    origin: str
    unlisted: list[Source] = field(default_factory=list)
    arrays: list[Source] = field(default_factory=list)
    skipped: list[tuple[str, str]] = field(default_factory=list)
    """Whole files that were passed over, each with the reason."""
    has_table: bool = False
    dicom_groups: bool = True
    """Whether DICOM patient ids serve as groups. Choosing "no group" turns it off."""


def scan(
    paths: Sequence[Path], labels: Path | None = None, chosen: Roles | None = None, roots: Sequence[Path] | None = None
) -> Scan:
    """Find the images and their table. With `roots`, nothing outside those folders is read."""
    chosen = chosen or Roles()
    given = [check_inside(path.expanduser(), roots) for path in [*paths, *([labels] if labels else [])]]
    found = _by_kind(given, roots)
    named = {os.path.abspath(path) for path in (given[-1:] if labels else given)}
    explicit = [source for source in found["table"] if source.path in named and not source.member]
    if labels and not explicit:
        raise SeplError(f"{labels} is not a CSV, TSV or Excel table.")

    if found["npz"] and not found["image"] and not explicit:
        table = pd.concat(map(npz.label_table, found["npz"]), ignore_index=True)
        result = Scan(table, replace(chosen, image="image"), [], "MedMNIST arrays", arrays=found["npz"])
    elif found["image"] or explicit:
        result = _from_tables(explicit or found["table"], found["image"], chosen, bool(explicit), roots) or Scan(
            folder_table(found["image"]), replace(chosen, image="image"), [[i] for i in found["image"]], "folder names"
        )
    else:
        why = f" {found['zip'][0].name}: {sources.UNREADABLE_ZIP}" if found["zip"] else ""
        raise SeplError(f"No images were found in {', '.join(path.name for path in given)}.{why}")
    limits.check(len(result.table) + len(result.unlisted), limits.ROWS, "images")
    result.roles = columns.guess(result.table, result.roles)
    result.dicom_groups = chosen.group != ""
    result.skipped = [(file.name, sources.UNREADABLE_ZIP) for file in found["zip"]]
    result.skipped += [(file.name, "Arrays are imported by themselves.") for file in found["npz"] if not result.arrays]
    return result


def check_inside(path: Path, roots: Sequence[Path] | None) -> Path:
    if not _inside(str(path), roots):
        raise SeplError(f"{path} is outside the folders that this server may read.")
    return path


def _by_kind(paths: Sequence[Path], roots: Sequence[Path] | None) -> dict[str, list[Source]]:
    found: dict[str, list[Source]] = {kind: [] for kind in ("image", "table", "npz", "zip", "other")}
    for source in {source[:2]: source for source in sources.walk(paths)}.values():
        if _inside(source.path, roots):
            found[source.kind()].append(source)
    return found


def _inside(path: str, roots: Sequence[Path] | None) -> bool:
    return roots is None or any(Path(path).resolve().is_relative_to(root.resolve()) for root in roots)


def _from_tables(
    tables: list[Source], images: list[Source], chosen: Roles, explicit: bool, roots: Sequence[Path] | None
) -> Scan | None:
    finder = _Finder(images, roots)
    sheets = list[tuple[Source, pd.DataFrame, str]]()
    unreadable = None
    for source in tables:
        try:  # a look at the start spares reading large tables of pixel values
            wanted = explicit or any(finder.image_column(f, source, None) for f in read_tables(source, peek=True))
        except SeplError as error:
            if Path(source.name).suffix.lower() not in ("", ".txt"):  # licences and read-me files are no loss
                unreadable = error
            continue
        frames = read_tables(source) if wanted else []
        if explicit and not frames:
            raise SeplError(f"{source.name} has no rows under its header.")
        for frame in frames:
            if column := finder.image_column(frame, source, chosen.image):
                sheets.append((source, frame, column))
    if unreadable:
        raise SeplError(f"{unreadable} Mend it, or say which table to use.")
    if not sheets:
        if explicit:
            raise SeplError(
                f"No column of {tables[0].name} names an image that was found. Give the images' folder too."
            )
        return None

    labelled = [sheet for sheet in sheets if _has_labels(sheet[1], chosen)] or sheets[:1]
    first, _, image = labelled[0]
    domain = next(iter(columns.named(labelled[0][1], "domain")), None)
    parts = list[pd.DataFrame]()
    files = []
    listed = set[tuple[str, str]]()
    for source, frame, column in labelled:
        frame = frame.rename(columns={column: image})
        if any(frame.to_numpy().tolist() == part.to_numpy().tolist() for part in parts):
            continue  # the same table saved twice
        hints = frame[domain] if domain in frame else [""] * len(frame)
        matches = [finder.find(cell, source, hint) for cell, hint in zip(frame[image], hints, strict=True)]
        matches = without_stand_ins(frame[image].tolist(), matches)
        covered = {file[:2] for match in matches for file in match}
        if 2 * len(covered & listed) > len(covered):
            raise SeplError(f"Both {first.name} and {source.name} label these images. Say which table to use.")
        parts.append(frame.rename(columns={c: k for c in frame for k in labelled[0][1] if c.lower() == k.lower()}))
        files += matches
        listed |= covered
    table = pd.concat(parts).fillna("")
    for source, frame, column in sheets:
        if not any(frame is sheet[1] for sheet in labelled):  # such as ISIC's lesion groupings
            extra = frame.set_axis([tuple(finder.find(cell, source)) for cell in frame[column]]).drop(columns=column)
            for name in extra.columns.difference(table.columns, sort=False):
                cells = dict(zip(extra.index, extra[name], strict=True))
                table[name] = [cells.get(tuple(match), "") if match else "" for match in files]
    unlisted = [file for file in images if file[:2] not in listed]
    return Scan(table, replace(chosen, image=image), files, first.name, unlisted, has_table=True)


def _has_labels(frame: pd.DataFrame, chosen: Roles) -> bool:
    roles = columns.guess(frame, Roles())
    return bool(roles.label or roles.readers or roles.one_hot or chosen.label in frame)


class _Finder:
    """Looks for a cell's image at the path it spells, then among the given images or those beside the table."""

    def __init__(self, images: list[Source], roots: Sequence[Path] | None) -> None:
        self._given = Matcher(images) if images else None
        self._by_path = {image.path: image for image in images if not image.member}
        self._beside: dict[str, Matcher] = {}
        self._roots = roots

    def find(self, cell: str, table: Source, hint: str = "") -> list[Source]:
        folder = os.path.dirname(table.path)
        name = cell.replace("\\", "/")
        path = os.path.abspath(os.path.join(folder, name))
        if path in self._by_path:
            return [self._by_path[path]]
        spelt = not table.member and os.path.isfile(path) and _inside(path, self._roots)
        if spelt and (self._given is None or os.path.isabs(name)):
            return [Source(path, "", path.removeprefix(folder + os.sep).replace(os.sep, "/"))]
        if self._given is None and folder not in self._beside:
            self._beside[folder] = Matcher(_by_kind([Path(folder)], self._roots)["image"])
        return (self._given or self._beside[folder]).find(cell, hint)

    def image_column(self, frame: pd.DataFrame, table: Source, chosen: str | None) -> str | None:
        if chosen:
            return columns.find(frame, chosen)
        sample = frame.iloc[:: max(1, len(frame) // 500)]

        def hits(column: str) -> int:
            return sum(bool(self.find(cell, table)) for cell in set(sample[column]) - {""})

        # Row numbers match numbered files too, so a header that says "image" wins over more matches elsewhere.
        if column := next((column for column in columns.named(frame, "image") if hits(column)), None):
            return column
        best = max(frame.columns[:50], key=hits)
        return best if 2 * hits(best) > len(sample) else None
