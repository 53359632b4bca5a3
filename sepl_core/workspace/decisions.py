"""The review log: appended to, never changed, and kept twice.

A seal beside the two copies holds their checksums and the number of entries. It tells which copy is whole, and that
there were decisions even when both are gone.
"""

import shutil
import sqlite3
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, astuple, dataclass, field, fields
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from filelock import BaseFileLock, FileLock

from sepl_core.errors import SeplError
from sepl_core.workspace import files, studies
from sepl_core.workspace.studies import Study

COPIES = ("decisions.sqlite", "log-copy.sqlite")
SEAL = "seal.json"
FILES = (*COPIES, SEAL)

type Row = tuple[str, ...]


@dataclass(frozen=True)
class Entry:
    batch: str
    """Names one press of a button. The same press arriving twice is logged once."""
    reviewer: str
    key: str
    image_id: str
    action: str
    from_label: str = ""
    to_label: str = ""
    other: str = ""
    """For same and different, the other image's key. For undo, its batch. For read, finish and close, the reading."""
    comment: str = ""
    run: str = ""
    mode: str = ""
    """blind, packet, adjudication, appeal, or empty."""
    experiment: str = ""
    """Set for a decision about labels that were flipped on purpose."""


COLUMNS = ["time", *(one.name for one in fields(Entry))]


@dataclass
class Seal:
    entries: int = 0
    checksums: dict[str, int | None] = field(default_factory=dict)
    recovered: str = ""
    """When a copy last had to be rebuilt from the other."""


class Contents(NamedTuple):
    """Of one copy."""

    rows: list[Row]
    """As far as they can be read."""
    to_the_end: bool


def append(study: Study, entries: Sequence[Entry]) -> None:
    """All of the entries are on disk when this returns, or none is."""
    folder = study.folder
    with lock():
        rows = [(files.now(), *astuple(entry)) for entry in entries]
        if not _is_sealed(folder):
            _store(folder, _agreed(folder))
        counts = [_insert(folder / name, rows) for name in COPIES]
        _write_seal(folder, counts[0], read_seal(folder).recovered)


def read(study: Study) -> pd.DataFrame:
    """Oldest first."""
    return pd.DataFrame(rows_in(study.folder), columns=COLUMNS, dtype=object)


def rows_in(folder: Path) -> list[Row]:
    """Every entry, from either copy, or an error. A copy that is missing or damaged is rebuilt."""
    with lock():
        if _is_sealed(folder):
            return _contents(folder / COPIES[0]).rows
        if rows := _agreed(folder):
            with suppress(OSError, sqlite3.OperationalError):  # a full disk must not stop an export
                _store(folder, rows)
        return rows


def count(folder: Path) -> int:
    """As sure as `rows_in`, and quicker."""
    with lock():
        if _is_sealed(folder):
            return read_seal(folder).entries
    return len(rows_in(folder))


def what_is_left(folder: Path) -> list[Row]:
    """Of a log whose copies are both damaged."""
    return max((_contents(folder / name).rows for name in COPIES), key=len)


def replace(folder: Path, rows: list[Row]) -> None:
    """Make these the whole log. The files that held another are kept aside."""
    with lock():
        _store(folder, rows)


def merge(folder: Path, backed_up: list[Row]) -> int:
    """Rebuild a damaged log from a backup's and what is left of it. Returns how many entries are in neither."""
    with lock():
        had = read_seal(folder).entries
        _store(folder, [*backed_up, *what_is_left(folder)])  # an entry that is in both is stored once
        return max(had - read_seal(folder).entries, 0)


def copy(folder: Path, target: Path) -> None:
    """Both copies and the seal, as they were at one moment."""
    count(folder)  # rebuilds a damaged copy first
    with lock():
        for name in FILES:
            if (folder / name).exists():
                shutil.copyfile(folder / name, target / name)


def lock() -> BaseFileLock:
    return FileLock(files.home() / "log.lock")


def read_seal(folder: Path) -> Seal:
    """An empty one where it is missing or damaged: the copies then speak for themselves."""
    with suppress(FileNotFoundError, files.Damaged):
        return files.read_as(Seal, folder / SEAL)
    return Seal()


def _write_seal(folder: Path, entries: int, recovered: str) -> None:
    checksums = {name: _checksum(folder / name) for name in COPIES}
    files.write_json(folder / SEAL, asdict(Seal(entries, checksums, recovered)))


def _checksum(path: Path) -> int | None:
    return zlib.crc32(files.read_bytes(path)) if path.exists() else None


def _intact(folder: Path) -> list[str]:
    sealed = read_seal(folder).checksums
    return [name for name in COPIES if name in sealed and sealed[name] == _checksum(folder / name)]


def _is_sealed(folder: Path) -> bool:
    return len(_intact(folder)) == len(COPIES)


def _agreed(folder: Path) -> list[Row]:
    """The sealed entries, and any that a copy gained before a crash cut the sealing short."""
    if not folder.exists():
        raise SeplError(studies.GONE)
    if not any((folder / name).exists() for name in FILES):
        return []
    found = {name: _contents(folder / name) for name in COPIES}
    sealed = next((found[name].rows for name in _intact(folder)), [])
    least = read_seal(folder).entries
    whole = [one.rows for one in found.values() if one.to_the_end and len(one.rows) >= least]
    if fitting := [rows for rows in whole if rows[: len(sealed)] == sealed]:
        return max(fitting, key=len)
    raise files.Damaged(
        f'The review log of "{studies.last_name(folder)}" is missing or damaged, and so is its second copy. '
        "Restore a backup, or repair the study on the Home screen or with sepl repair."
    )


def _contents(path: Path) -> Contents:
    rows: list[Row] = []
    if path.exists():
        with suppress(files.Damaged), files.reading(path), files.database(path) as db:
            files.check_format(db.execute("PRAGMA user_version").fetchone()[0], "The review log")
            rows.extend(db.execute(f"SELECT {_listed(COLUMNS)} FROM log ORDER BY rowid"))
            return Contents(rows, to_the_end=True)
    return Contents(rows, to_the_end=False)


def _store(folder: Path, rows: list[Row]) -> None:
    """Build both copies afresh, since one whose entries read well may still have a damaged index."""
    seal = read_seal(folder)

    def is_harmed(old: Contents) -> bool:
        """A copy that lags by one unsealed press has lost nothing."""
        return not old.to_the_end or old.rows != rows[: max(len(old.rows), seal.entries)]

    harmed = [name for name in COPIES if is_harmed(_contents(folder / name))]
    kept = [name for name in harmed if (folder / name).exists()]
    with files.scratch() as scratch:
        entries = _create(scratch / "log", rows)
        for name in kept:
            files.keep_aside(folder / name, folder)
        for name in COPIES:
            files.delete(folder / f"{name}-journal")
            files.write_bytes(folder / name, (scratch / "log").read_bytes())
    # Without a seal, a missing copy is one that an earlier SEPL never made.
    is_recovery = kept or (harmed and seal.entries)
    _write_seal(folder, entries, files.now() if is_recovery else seal.recovered)


def _create(path: Path, rows: list[Row]) -> int:
    with files.database(path) as db:
        db.execute(f"CREATE TABLE log ({_listed(COLUMNS)}, UNIQUE (batch, key))")
        for change in ("UPDATE", "DELETE"):
            db.execute(
                f"CREATE TRIGGER no_{change} BEFORE {change} ON log BEGIN SELECT RAISE(ABORT, 'append only'); END"
            )
        db.execute(f"PRAGMA user_version = {files.FORMAT}")
    return _insert(path, rows)


def _insert(path: Path, rows: list[Row]) -> int:
    """Returns how many entries the copy then holds."""
    with files.database(path) as db:
        db.execute("PRAGMA synchronous = EXTRA")
        db.execute("PRAGMA fullfsync = ON")  # macOS otherwise leaves the entries in the drive's own cache
        db.executemany(f"INSERT OR IGNORE INTO log VALUES ({', '.join('?' * len(COLUMNS))})", rows)
        return db.execute("SELECT count(*) FROM log").fetchone()[0]


def _listed(columns: list[str]) -> str:
    return ", ".join(f"[{column}]" for column in columns)
