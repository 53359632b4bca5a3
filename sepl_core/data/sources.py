"""Files in folders and zips, read where they are. Nothing is ever unpacked to disk."""

import os
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from sepl_core.data import dicom, limits
from sepl_core.errors import SeplError, is_out_of_memory

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp", ".gif", ".heic", ".heif", ".avif"}
    | {".jp2", ".j2k", ".jpf", ".jpx", ".pbm", ".pgm", ".ppm", ".pnm", ".dcm", ".dicom", ".ima"}
)
TABLE_SUFFIXES = frozenset([".csv", ".tsv", ".tab", ".txt", ".xlsx", ".xlsm", ".xls", ".ods"])
SYSTEM_NAMES = frozenset(
    {"__macosx", "thumbs.db", "desktop.ini", "dicomdir", "$recycle.bin", "system volume information", "@eadir"}
)
UNREADABLE_ZIP = "This zip is damaged or lies inside another zip. Unpack the outer one, or download it again."
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, KeyError)


type Location = tuple[str, str]
"""A file's path and member."""


class Source(NamedTuple):
    """A file, or the entry `member` of the zip at `path`. `name` is its place below what the user pointed at."""

    path: str
    member: str = ""
    name: str = ""

    @property
    def location(self) -> Location:
        """The same for one file, under whichever name it was reached."""
        return self.path, self.member

    def read(self, first: int | None = None) -> bytes:
        try:
            if self.member:
                return read_entry(_open_zip(self.path, stamp(self.path)), self.member, first)
            if first is None:
                limits.check(os.path.getsize(self.path), limits.FILE_BYTES, "bytes in one file")
            with open(self.path, "rb") as file:
                return file.read(first)
        except OSError as error:
            if is_out_of_memory(error):
                raise
            raise SeplError(f"The file cannot be opened ({error.strerror or error}).") from error
        except ZIP_ERRORS as error:
            raise SeplError(UNREADABLE_ZIP) from error

    def kind(self) -> str:
        return kind_of(self.name, self.read)


def kind_of(name: str, read: Callable[[int], bytes]) -> str:
    """One of image, table, npz, zip and other."""
    suffix = os.path.splitext(name)[1].lower()
    if suffix in IMAGE_SUFFIXES:
        return "image"
    if suffix in TABLE_SUFFIXES:
        return "table"
    if suffix in (".npz", ".zip"):
        return suffix[1:]
    # Scanners give DICOM files any ending or a number, and Dataverse serves its table with no extension.
    try:
        if dicom.is_dicom(read(dicom.SIGNATURE_END)):
            return "image"
    except SeplError:
        return "other"
    return "other" if suffix[1:].isalpha() else "table"


def is_inside(path: str | Path, roots: Sequence[Path] | None) -> bool:
    """Whether a server that is confined to `roots` may read it, wherever its links lead. None allows all."""
    return roots is None or any(Path(os.path.realpath(path)).is_relative_to(root.resolve()) for root in roots)


def check_inside(path: Path, roots: Sequence[Path] | None) -> Path:
    if not is_inside(path, roots):
        raise SeplError(f"{path} is outside the folders that this server may read.")
    return path


def stamp(path: str) -> str:
    """Changes whenever the file does; empty when it is gone."""
    try:
        status = os.stat(path)
    except OSError:
        return ""
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def walk(paths: Iterable[Path]) -> list[Source]:
    """Every visible file in the given files, folders and zips, in a fixed order."""
    roots = list(dict.fromkeys(Path(os.path.abspath(path.expanduser())) for path in paths))
    if missing := [root for root in roots if not root.exists()]:
        raise SeplError(f"There is no file or folder at {missing[0]}.")
    # With several folders or zips, their own names may be the domains or the classes.
    several = sum(root.is_dir() or root.suffix.lower() == ".zip" for root in roots) > 1
    found = []
    for root in roots:
        for source in _walk_folder(root, several) if root.is_dir() else _expand(str(root), root.name, several):
            found.append(source)
            limits.check(len(found), 2 * limits.ROWS, "files")
    return found


def _walk_folder(root: Path, named: bool) -> Iterator[Source]:
    seen = set()
    for folder, subfolders, files in os.walk(root, followlinks=True):
        seen.add(os.path.realpath(folder))
        subfolders[:] = sorted(
            name for name in subfolders if not is_hidden(name) and os.path.realpath(Path(folder, name)) not in seen
        )
        above = Path(folder).relative_to(root.parent if named else root).parts
        for name in sorted(files):
            path = os.path.join(folder, name)
            if not is_hidden(name) and (os.path.isfile(path) or not os.path.exists(path)):  # not pipes or devices
                yield from _expand(path, "/".join((*above, name)), named=True)


def _expand(path: str, name: str, named: bool) -> Iterator[Source]:
    if not name.lower().endswith(".zip"):
        yield Source(path, "", name)
        return
    try:
        archive = _open_zip(path, stamp(path))
    except (OSError, *ZIP_ERRORS):
        yield Source(path, "", name)  # stays of kind "zip", which callers report
        return
    for member, inner in zip_entries(archive, name):
        yield Source(path, member, f"{name[:-4]}/{inner}" if named else inner)


def zip_entries(archive: zipfile.ZipFile, name: str) -> Iterator[tuple[str, str]]:
    """Each visible file's key in the archive, and its name as a tidy relative path."""
    unpacked = sum(entry.file_size for entry in archive.infolist())
    limits.check(unpacked, limits.UNPACKED_BYTES, f"unpacked bytes in {name}")
    for entry in sorted(archive.infolist(), key=lambda entry: entry.filename):
        path = PurePosixPath(readable_name(entry.filename).replace("\\", "/"))
        parts = [part for part in path.parts if part not in ("/", "//", "..")]
        if parts and not entry.is_dir() and not any(map(is_hidden, parts)):
            yield entry.filename, "/".join(parts)


def readable_name(member: str) -> str:
    """macOS and Linux write UTF-8 without saying so, and Python then reads it as code page 437."""
    try:
        return member.encode("cp437").decode("utf-8")
    except UnicodeError:  # no real name in that code page is also valid UTF-8
        return member


def read_entry(archive: zipfile.ZipFile, member: str, first: int | None = None) -> bytes:
    try:
        if first is None:
            limits.check(archive.getinfo(member).file_size, limits.FILE_BYTES, "bytes in one file")
        with archive.open(member) as file:
            return file.read(first or archive.getinfo(member).file_size + 1)
    except ZIP_ERRORS as error:
        raise SeplError("The zip entry is damaged, missing or protected by a password.") from error


def is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in SYSTEM_NAMES


@lru_cache(maxsize=32)
def _open_zip(path: str, _stamp: str) -> zipfile.ZipFile:
    return zipfile.ZipFile(path)


def close_zips() -> None:
    """Windows cannot move or delete a zip that is open."""
    _open_zip.cache_clear()
