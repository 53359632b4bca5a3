"""The images in some files, folders, zips or uploads, each read only when its turn comes."""

import io
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from sepl_core.data import limits, sources
from sepl_core.errors import SeplError


class Item(NamedTuple):
    name: str
    read: Callable[[], bytes]


def from_paths(paths: Sequence[Path]) -> list[Item]:
    """Other files in a folder are passed over; a file that is named outright is always answered for."""
    named = {str(path.expanduser().absolute()) for path in paths}
    found = [s for s in sources.walk(paths) if s.kind() in ("image", "zip") or (s.path in named and not s.member)]
    count = Counter(source.name for source in found)
    return _checked(
        [
            Item(
                s.name if count[s.name] == 1 else f"{s.path}/{s.member}".rstrip("/"),
                _bad_zip if s.kind() == "zip" else s.read,
            )
            for s in found
        ]
    )


def from_uploads(uploads: Iterable[tuple[str, bytes]]) -> list[Item]:
    """Nothing is written to disk."""
    items = []
    for name, data in uploads:
        if any(map(sources.is_hidden, name.split("/"))):
            continue
        if not name.lower().endswith(".zip"):
            items.append(Item(name, partial(bytes, data)))
            continue
        try:
            archive = zipfile.ZipFile(io.BytesIO(data))
        except sources.ZIP_ERRORS:
            items.append(Item(name, _bad_zip))
            continue
        for member, inner in sources.zip_entries(archive, name):
            read = partial(sources.read_entry, archive, member)
            if (kind := sources.kind_of(inner, read)) in ("image", "zip"):
                items.append(Item(inner, read if kind == "image" else _bad_zip))
    return _checked(items)


def _bad_zip() -> bytes:
    raise SeplError(sources.UNREADABLE_ZIP)


def _checked(items: list[Item]) -> list[Item]:
    if not items:
        raise SeplError("No images were found there.")
    limits.check(len(items), limits.ROWS, "images")
    return items
