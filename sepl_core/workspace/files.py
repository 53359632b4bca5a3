"""The workspace folder, and writes that are either whole or absent."""

import json
import os
import shutil
import sqlite3
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import platformdirs
import psutil

from sepl_core.errors import SeplError

FORMAT = 2
"""What is written. Every earlier format is still read."""
LONGEST_NAME = 100


def home(*parts: str) -> Path:
    """A folder in the workspace, which only its owner can enter."""
    root = (
        Path(os.environ.get("SEPL_HOME") or platformdirs.user_data_dir("sepl", appauthor=False)).expanduser().absolute()
    )
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    (folder := root.joinpath(*parts)).mkdir(parents=True, exist_ok=True)
    return folder


def packaged(*parts: str) -> Path:
    """A file that ships with SEPL: at the top of a checkout, or inside the installed package."""
    package = Path(__file__).parents[1]
    return (package / "bundle" if (package / "bundle").exists() else package.parent).joinpath(*parts)


def new_id() -> str:
    """Folders are named by id, so a user's text never becomes a path."""
    return uuid.uuid4().hex[:12]


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def clean_name(name: str, what: str) -> str:
    name = " ".join(name.split())
    if not 0 < len(name) <= LONGEST_NAME:
        raise SeplError(f"Give the {what} a name of 1 to {LONGEST_NAME} characters.")
    return name


def check_format(found: object, what: str) -> None:
    if found not in range(1, FORMAT + 1):
        raise SeplError(f"{what} has format {found}, and this SEPL reads up to {FORMAT}. Update SEPL to open it.")


def write_bytes(path: Path, data: bytes) -> None:
    partial = path.with_name(f".{new_id()}.partial")
    try:
        with open(partial, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, record: dict[str, Any]) -> None:
    write_bytes(path, json.dumps({"format": FORMAT, **record}, indent=1).encode())


def read_json(path: Path) -> dict[str, Any]:
    """For a file whose fields are the same in every format."""
    return read_versioned(path)[1]


def read_versioned(path: Path) -> tuple[int, dict[str, Any]]:
    try:
        record = json.loads(path.read_bytes())
    except ValueError as error:
        raise SeplError(f"{path} is damaged.") from error
    version = record.pop("format", None)
    check_format(version, str(path))
    return version, record


@contextmanager
def database(path: Path) -> Iterator[sqlite3.Connection]:
    """One transaction, on disk when the block ends."""
    with closing(sqlite3.connect(path, timeout=60)) as connection, connection:
        yield connection


@contextmanager
def scratch() -> Iterator[Path]:
    """A folder to build in and then rename into place. What a killed process left behind is swept here."""
    for stale in home("scratch").iterdir():
        if not is_alive(stale.name.rpartition("-")[0]):
            shutil.rmtree(stale, ignore_errors=True)
    folder = home("scratch", f"{process_id()}-{new_id()}")
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def remove(folder: Path) -> None:
    """Out of sight first, so that a half-deleted folder is never opened."""
    with scratch() as trash:
        folder.rename(trash / "deleted")


def process_id(pid: int | None = None) -> str:
    """Process numbers are reused, so the start time is part of the id."""
    process = psutil.Process(pid)
    return f"{process.pid}-{process.create_time() - psutil.boot_time():.0f}"


def is_alive(process: str) -> bool:
    pid, _, started = process.partition("-")
    try:
        same = abs(int(process_id(int(pid)).partition("-")[2]) - int(started)) <= 2
        return same and psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except (psutil.Error, ValueError):
        return False


def size_on_disk(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
