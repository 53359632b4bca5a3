"""A study on disk: its table of images, the user's own columns, and the files that SEPL keeps for it."""

import hashlib
import json
import os
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
from filelock import FileLock, Timeout

from sepl_core.data import confirmation, ham10000, patients, sources, splits
from sepl_core.data.sources import Source
from sepl_core.errors import SeplError
from sepl_core.workspace import files, format_1

COLUMNS = ["key", "image_id", "label", "domain", "group", "patient", "sha", "path", "member", "stamp"]
"""`key` follows the image's content, so decisions find their image again after a re-import."""
LEFT_OUT = ["row", "image", "reason"]
PASSED_OVER = "Passed over: "
"""Begins the reason for a file that was never one of the study's images, such as a licence or a mask."""
SHA_LENGTH = 32
"""Hexadecimal digits in a fingerprint. An image's key begins with its own."""
SKETCH_SIDE = 24
"""In pixels: enough to tell a copy from another photo, and small enough to keep in the table."""
DOMAIN_WORDS = ("clinic", "hospital", "centre", "center", "institution", "scanner", "device")
AGE_RANGE = "age range"
GROUP_WORDS = ("lesion", "patient", "participant", "subject")
HIDDEN = "benchmarks/studies"
"""The shelf for studies that are not the user's."""
FILE = "study.sqlite"
NAME_FILE = "name.txt"
"""So that a study can still be named when its table is damaged."""
GONE = "That study has been deleted. If it is still in the bin, you can bring it back from there."
WAIT_SECONDS = 20
"""For the lock: longer than any quick change takes, and shorter than a user's patience."""


@dataclass
class Info:
    name: str
    created: str
    classes: list[str] = field(default_factory=list)
    class_names: dict[str, str] = field(default_factory=dict)
    serious: list[str] = field(default_factory=list)
    roles: dict[str, str] = field(default_factory=dict)
    readers: list[str] = field(default_factory=list)
    one_hot: list[str] = field(default_factory=list)
    cuts: list[float] = field(default_factory=list)
    count: int = 0
    notes: list[str] = field(default_factory=list)
    description: str = ""
    synthetic: bool = False
    setup: str = ""
    trusted: list[str] = field(default_factory=list)
    """The values in the column `roles["confirmed"]` that prove a label."""
    ordered: bool = False
    """Whether `classes` are grades, from the lowest to the highest."""
    tables: list[str] = field(default_factory=list)
    """The absolute paths of the tables that it was imported from."""
    plan: list[str] = field(default_factory=list)
    """How its files were read, in sentences."""
    answers: dict[str, str] = field(default_factory=dict)
    """The plan's choices other than columns, which hold for later additions."""
    imported: int | None = None
    """How many of its first images came with the last whole import. The rest were added."""
    grades: list[str] = field(default_factory=list)
    """The order that was given, which may name grades that no image has yet."""
    merged: dict[str, str] = field(default_factory=dict)
    """The class for each label that a user renamed or merged. Later imports follow it."""
    former: dict[str, str] = field(default_factory=dict)
    """The class for each label that it once had, which the log and older runs may still use."""
    change: list[str] = field(default_factory=list)
    """What the last change did, in sentences."""


@dataclass
class Content:
    images: pd.DataFrame
    table: pd.DataFrame
    """The user's own columns, row for row with `images`."""
    sketches: np.ndarray
    """A tiny grey copy of each image, for finding duplicates."""
    left_out: pd.DataFrame
    """LEFT_OUT, and in `cells` the row's position and content as JSON."""


class Study:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.id = folder.name
        self._rows: np.ndarray | slice = slice(None)
        self.file = folder / FILE
        if not self.file.exists():
            raise files.Damaged(f"{self.file} is missing.") if folder.exists() else SeplError(GONE)
        with files.reading(self.file), files.database(self.file) as db:
            version = db.execute("PRAGMA user_version").fetchone()[0]
            files.check_format(version, f"The study in {folder}")
            info = json.loads(db.execute("SELECT json FROM info").fetchone()[0])
            if version == 1:
                format_1.upgrade_info(info, self._columns(confirmation.is_usual))
            self.info = msgspec.convert(info, Info)

    @cached_property
    def images(self) -> pd.DataFrame:
        return self._read("images", COLUMNS)

    @cached_property
    def header(self) -> list[str]:
        with files.reading(self.file), files.database(self.file) as db:
            return json.loads(db.execute("SELECT header FROM info").fetchone()[0])

    @cached_property
    def table(self) -> pd.DataFrame:
        with files.reading(self.file), files.database(self.file) as db:
            rows = json.loads(f"[{','.join(cells for (cells,) in db.execute('SELECT cells FROM images'))}]")
        return pd.DataFrame(rows, columns=self.header, dtype=str)

    @cached_property
    def left_out(self) -> pd.DataFrame:
        return self._read("left_out", [*LEFT_OUT, "cells"])

    @cached_property
    def row_of(self) -> dict[str, int]:
        return {key: row for row, key in enumerate(self.images["key"].tolist())}

    @cached_property
    def label_by_key(self) -> pd.Series:
        return self.images.set_index("key")["label"]

    @cached_property
    def domains(self) -> list[str]:
        return splits.in_order(self.images["domain"].unique())

    @cached_property
    def patient_columns(self) -> dict[str, str]:
        """The table's column for each of age, sex and site that it gives. A site that is the domain is a clinic."""
        return patients.find_columns(list(self.table), taken=[self.info.roles.get("domain", "")])

    @cached_property
    def patients(self) -> pd.DataFrame:
        return patients.read(self.table, self.patient_columns)

    @property
    def domain_word(self) -> str:
        return domain_word(self.info.roles.get("domain", ""), self.info.classes)

    @property
    def group_word(self) -> str:
        column = self.info.roles.get("group", "").casefold()
        return next((word for word in GROUP_WORDS if word in column), "case")

    @property
    def has_groups(self) -> bool:
        return bool((self.images[["group", "patient"]] != "").to_numpy().any())

    @property
    def confirmations(self) -> pd.Series:
        """How each label was confirmed, in the table's own words."""
        column = self.info.roles.get("confirmed", "")
        return self.table[column] if column in self.table else pd.Series("", self.images.index, dtype=str)

    @property
    def trusted(self) -> np.ndarray:
        """Which imported labels are proven."""
        if not self.info.trusted:
            return np.zeros(len(self.images), bool)
        is_labelled = self.images["label"] != ""
        return (confirmation.is_trusted(self.confirmations, self.info.trusted) & is_labelled).to_numpy()

    def sketches(self) -> np.ndarray:
        with files.database(self.file) as db:
            pixels = b"".join(sketch for (sketch,) in db.execute("SELECT sketch FROM images"))
        return np.frombuffer(pixels, np.uint8).reshape(-1, SKETCH_SIDE, SKETCH_SIDE)[self._rows]

    def content(self) -> Content:
        """With tables of its own, which the caller may change."""
        return Content(self.images.copy(), self.table.copy(), self.sketches(), self.left_out.copy())

    def subset(self, images: pd.DataFrame) -> Study:
        """A view in memory with some rows of `images`, whose labels and domains may differ."""
        view = Study(self.folder)
        view.images = images.reset_index(drop=True)
        view.table = self.table.loc[images.index].reset_index(drop=True)
        view._rows = images.index.to_numpy()
        labels = set(images["label"]) - {""}
        view.info.ordered &= labels <= set(self.info.classes)
        view.info.classes = sorted(labels, key=self.info.classes.index if view.info.ordered else None)
        return view

    def class_now(self, label: str) -> str:
        """What has become of a label from the log or from an older run."""
        return self.info.former.get(label, label)

    @property
    def not_imported(self) -> pd.DataFrame:
        """The rows and images that were left out, without the files that were never images."""
        return self.left_out[~self.left_out["reason"].str.startswith(PASSED_OVER)]

    def class_name(self, label: str) -> str:
        return self.info.class_names.get(label, label)

    def read(self, row: int) -> bytes:
        """The image's file, if it is still the one that was imported."""
        image_id, sha, path, member = self._places[row]
        try:
            data = Source(str(self.folder / path), member).read()
        except SeplError as error:
            raise SeplError(f"The file of image {image_id} has moved or cannot be read ({path}).") from error
        if fingerprint(data) != sha:
            raise SeplError(f"The file of image {image_id} has changed since it was imported ({path}).")
        return data

    def lost_images(self) -> Iterator[tuple[int, str]]:
        """The row of each image whose file has moved or changed, with a sentence that says so."""
        paths = self.images["path"].unique().tolist()
        stamps = {path: sources.stamp(os.path.join(self.folder, path)) for path in paths}
        now = self.images["path"].map(stamps)
        was = self.checked_stamps
        for row in np.flatnonzero((now != was) | (now == "")).tolist():
            try:
                self.read(row)
                was[row] = now.iloc[row]
            except SeplError as error:
                yield row, str(error)

    def source_problems(self, most: int | None = None) -> list[str]:
        return [problem for _, problem in islice(self.lost_images(), most)]

    def check_sources(self) -> None:
        if problems := self.source_problems():
            raise SeplError(
                f"{problems[0]} Images affected: {len(problems):,}. "
                "Say where they are now, on the Data screen or with sepl find-images."
            )

    def check(self) -> None:
        """Look through the whole file. Opening it reads only the start."""
        with files.database(self.file) as db:
            if db.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok":
                raise files.Damaged(f"{self.file} is damaged.")

    def save_info(self) -> None:
        with files.database(self.file) as db:
            db.execute("UPDATE info SET json = ?", [json.dumps(asdict(self.info))])
            db.execute(f"PRAGMA user_version = {files.FORMAT}")
        files.write_bytes(self.folder / NAME_FILE, self.info.name.encode())

    def rename(self, name: str) -> None:
        name = files.clean_name(name, "study")
        with lock():
            if (other := by_name(name)) and other.id != self.id:
                raise SeplError(f'There is already a study called "{name}".')
            self.info = Study(self.folder).info  # another tab may have changed it
            self.info.name = name
            self.save_info()

    @cached_property
    def checked_stamps(self) -> np.ndarray:
        """Each file's stamp when its content was last found to be right."""
        return self.images["stamp"].to_numpy(object, copy=True)

    @cached_property
    def _places(self) -> list[list[str]]:
        return self.images[["image_id", "sha", "path", "member"]].to_numpy().tolist()

    def _columns(self, wanted: Callable[[str], bool]) -> pd.DataFrame:
        """Some of the user's columns, without parsing the rest."""
        with files.database(self.file) as db:
            cells = {
                name: [cell for (cell,) in db.execute("SELECT json_extract(cells, ?) FROM images", [f"$[{place}]"])]
                for place, name in enumerate(self.header)
                if wanted(name)
            }
        return pd.DataFrame(cells, dtype=str)

    def _read(self, table: str, columns: list[str]) -> pd.DataFrame:
        with files.database(self.file) as db:
            rows = db.execute(f"SELECT {', '.join(f'[{column}]' for column in columns)} FROM {table}").fetchall()
        return pd.DataFrame(rows, columns=columns, dtype=str)


def domain_word(header: str, classes: Collection[str]) -> str:
    """What a study calls a domain, by the header of its column."""
    column = header.casefold()
    if column in patients.HEADERS["age"]:
        return AGE_RANGE
    if column == "dataset" and ham10000.uses_its_codes(classes):
        return "clinic"
    return next((word for word in DOMAIN_WORDS if word in column), "site" if column == "site" else "domain")


def fingerprint(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:SHA_LENGTH]


def write(folder: Path, info: Info, content: Content) -> None:
    """Replace the study's table in one step. Its decisions, runs and files stay."""
    info.count = len(content.images)
    rows = zip(
        content.images[COLUMNS].to_numpy().tolist(), content.table.to_numpy().tolist(), content.sketches, strict=True
    )
    with files.scratch() as scratch:
        with files.database(scratch / FILE) as db:
            db.executescript(f"""
                PRAGMA user_version = {files.FORMAT};
                CREATE TABLE info (json, header);
                CREATE TABLE images ({", ".join(f"[{column}]" for column in COLUMNS)}, cells, sketch);
                CREATE TABLE left_out (row, image, reason, cells);""")
            db.execute("INSERT INTO info VALUES (?, ?)", [json.dumps(asdict(info)), json.dumps(list(content.table))])
            db.executemany(
                f"INSERT INTO images VALUES ({'?, ' * len(COLUMNS)}?, ?)",
                ([*image, json.dumps(cells), sketch.tobytes()] for image, cells, sketch in rows),
            )
            db.executemany("INSERT INTO left_out VALUES (?, ?, ?, ?)", content.left_out.to_numpy().tolist())
        files.move(scratch / FILE, folder / FILE)
    files.write_bytes(folder / NAME_FILE, info.name.encode())


@contextmanager
def lock() -> Iterator[None]:
    """Held while a study is changed, moved or copied."""
    try:
        held = FileLock(files.home() / "studies.lock").acquire(timeout=WAIT_SECONDS)
    except Timeout as error:
        raise SeplError("An import or a backup is under way. Try again when it has finished.") from error
    with held:
        yield


def last_name(folder: Path) -> str:
    """For a study that may not open."""
    path = folder / NAME_FILE
    return (path.read_text("utf-8", "replace") if path.exists() else "")[: files.LONGEST_NAME] or folder.name


def all_studies(shelf: str = "studies") -> list[Study]:
    """Those that open, newest first."""
    found = files.readable(files.folders(shelf), Study)
    return sorted(found, key=lambda study: study.info.created, reverse=True)


def by_name(name: str, shelf: str = "studies") -> Study | None:
    return next((study for study in all_studies(shelf) if study.info.name == " ".join(name.split())), None)


def find(name: str) -> Study:
    """By name or id."""
    known = all_studies()
    if study := by_name(name) or next((study for study in known if study.id == name), None):
        return study
    for folder in files.folders("studies"):
        if name in (folder.name, last_name(folder)):
            return Study(folder)  # says why it does not open
    names = ", ".join(study.info.name for study in known) or "none yet"
    raise SeplError(f'There is no study called "{name}". Studies: {names}.')
