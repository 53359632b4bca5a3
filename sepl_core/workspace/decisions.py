"""The review log: appended to, never changed."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, fields

import pandas as pd

from sepl_core.workspace import files
from sepl_core.workspace.studies import Study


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


COLUMNS = ["time", *(field.name for field in fields(Entry))]


def append(study: Study, entries: Sequence[Entry]) -> None:
    """All of the entries are on disk when this returns, or none is."""
    with files.database(study.folder / "decisions.sqlite") as db:
        db.execute("PRAGMA synchronous = EXTRA")
        db.execute("BEGIN IMMEDIATE")
        if version := db.execute("PRAGMA user_version").fetchone()[0]:
            files.check_format(version, "The review log")
        else:
            db.execute(f"CREATE TABLE log ({', '.join(f'[{column}]' for column in COLUMNS)}, UNIQUE (batch, key))")
            for change in ("UPDATE", "DELETE"):
                db.execute(
                    f"CREATE TRIGGER no_{change} BEFORE {change} ON log BEGIN SELECT RAISE(ABORT, 'append only'); END"
                )
            db.execute(f"PRAGMA user_version = {files.FORMAT}")
        rows = [(files.now(), *astuple(entry)) for entry in entries]
        db.executemany(f"INSERT OR IGNORE INTO log VALUES ({', '.join('?' * len(COLUMNS))})", rows)


def read(study: Study) -> pd.DataFrame:
    """Oldest first."""
    rows = []
    if (path := study.folder / "decisions.sqlite").exists():
        with files.database(path) as db:
            if version := db.execute("PRAGMA user_version").fetchone()[0]:
                files.check_format(version, "The review log")
                rows = db.execute("SELECT * FROM log ORDER BY rowid").fetchall()
    return pd.DataFrame(rows, columns=COLUMNS, dtype=object)
