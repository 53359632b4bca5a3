"""The workspace folder, and writes that are either whole or absent."""

import json
import os
import shutil
import sqlite3
import tempfile
import uuid
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Any

import msgspec
import platformdirs
import psutil

from sepl_core.data.in_use import delete as delete
from sepl_core.data.in_use import move as move
from sepl_core.data.in_use import move_all as move_all
from sepl_core.data.in_use import read_bytes as read_bytes
from sepl_core.errors import SeplError

FORMAT = 2
"""What is written. Every earlier format is still read."""
LONGEST_NAME = 100
LONGEST_STEM = LONGEST_NAME - len(" (99999)")
"""Leaves room for the number that makes a name unused."""
BUSY_SECONDS = 60
"""How long to wait for a database that another process is writing."""
ROUGH_SECONDS = 2.5
"""How far two readings of a process's start may differ, since Windows gives the time of boot only roughly."""
SET_ASIDE = "damaged"
"""The folder in a study that keeps what a recovery replaced."""
MALFORMED = (ValueError, TypeError, LookupError, AttributeError)
"""What comes of reading a file whose content is not what was written."""

UNREADABLE = (SeplError, OSError, sqlite3.OperationalError)
"""Damage, a later format, or a file that the system will not open."""


class Damaged(SeplError):
    """Something stored cannot be read as it was written."""


class TooNew(SeplError):
    """Something stored is whole, but a later SEPL wrote it."""


def home(*parts: str) -> Path:
    """A folder in the workspace, which only its owner can enter."""
    chosen = os.environ.get("SEPL_HOME") or platformdirs.user_data_dir("sepl", appauthor=False)
    root = Path(chosen).expanduser().absolute()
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


def unused_name(name: str, taken: Collection[str]) -> str:
    choices = (name if number == 1 else f"{name[:LONGEST_STEM]} ({number})" for number in range(1, len(taken) + 2))
    return next(choice for choice in choices if choice not in taken)


def check_format(found: object, what: str) -> None:
    if not isinstance(found, int) or found < 1:
        raise Damaged(f"{what} is damaged.")
    if found > FORMAT:
        raise TooNew(f"{what} has format {found}, and this SEPL reads up to {FORMAT}. Update SEPL to open it.")


@contextmanager
def reading(what: object) -> Iterator[None]:
    """Whatever is wrong with a stored file's content becomes one kind of error."""
    try:
        yield
    except MALFORMED as error:
        raise Damaged(f"{what} is damaged.") from error


def readable[T](folders: Collection[Path], read: Callable[[Path], T]) -> list[T]:
    """Those that open, so that a damaged one blocks no other. `damage.py` reports the rest."""
    found = []
    for folder in folders:
        with suppress(*UNREADABLE):
            found.append(read(folder))
    return found


def folders(shelf: str) -> list[Path]:
    return [folder for folder in home(shelf).iterdir() if folder.is_dir() and not folder.name.startswith(".")]


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` once it is whole and on disk."""
    partial = path.with_name(f".{new_id()}.partial")
    try:
        with open(partial, "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        move(partial, path)
    except OSError as error:
        if error.filename not in (None, str(partial)):
            raise
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        delete(partial)


def write_bytes(path: Path, data: bytes) -> None:
    with replacing(path) as file:
        file.write(data)


def keep_aside(path: Path, study_folder: Path) -> None:
    """A copy of a file that is about to be replaced: an expert may yet get something out of it."""
    (study_folder / SET_ASIDE).mkdir(exist_ok=True)
    shutil.copyfile(path, study_folder / SET_ASIDE / f"{new_id()}-{path.name}")


def write_json(path: Path, record: dict[str, Any]) -> None:
    write_bytes(path, json.dumps({"format": FORMAT, **record}, indent=1).encode())


def read_json(path: Path) -> dict[str, Any]:
    """For a file whose fields are the same in every format."""
    return read_versioned(path)[1]


def read_as[T](kind: type[T], path: Path) -> T:
    with reading(path):
        return msgspec.convert(read_json(path), kind)


def read_versioned(path: Path) -> tuple[int, dict[str, Any]]:
    with reading(path):
        record = json.loads(read_bytes(path))
        version = record.pop("format", None)
    check_format(version, str(path))
    return version, record


@contextmanager
def database(path: Path) -> Iterator[sqlite3.Connection]:
    """One transaction, on disk when the block ends."""
    try:
        with closing(sqlite3.connect(path, timeout=BUSY_SECONDS)) as connection, connection:
            yield connection
    except sqlite3.DatabaseError as error:
        # A missing table is a plain SQLITE_ERROR, and text that is not UTF-8 has no code. A full disk is no damage.
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
            raise Damaged(f"{path} is damaged.") from error
        raise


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


def lasting_scratch() -> tempfile.TemporaryDirectory[str]:
    """A scratch folder that lasts as long as the returned object. Its name lets `scratch` sweep it after a crash."""
    return tempfile.TemporaryDirectory(prefix=f"{process_id()}-", dir=home("scratch"), ignore_cleanup_errors=True)


def remove(folder: Path) -> None:
    """Out of sight first, so that a half-deleted folder is never opened."""
    with scratch() as trash:
        move(folder, trash / "deleted")


def tidy_away(folder: Path) -> None:
    """Remove what nobody waits for. A folder that is in use stays whole, for a later call."""
    with suppress(OSError), scratch() as trash:
        folder.replace(trash / "deleted")


def process_id(pid: int | None = None) -> str:
    """Process numbers are reused, so the id also holds psutil's hash of the start, which no change of clock moves."""
    process = psutil.Process(pid)
    return f"{process.pid}-x{hash(process) % 2**32:x}"


def is_alive(process: str) -> bool:
    pid, _, mark = process.partition("-")
    try:
        found = psutil.Process(int(pid))
        if mark.isdigit():  # an earlier SEPL wrote the seconds since boot
            same = abs(found.create_time() - psutil.boot_time() - int(mark)) <= ROUGH_SECONDS
        else:
            same = process_id(found.pid) == process
        return same and found.status() != psutil.STATUS_ZOMBIE
    except psutil.Error, ValueError:
        return False


def size_on_disk(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
