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
            Item(s.name if count[s.name] == 1 else _full_name(s), _bad_zip if s.kind() == "zip" else s.read)
            for s in found
        ]
    )


def from_uploads(uploads: Iterable[tuple[str, bytes]]) -> list[Item]:
    """One item for every file, whether or not it is an image. Nothing is written to disk."""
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
            kind = sources.kind_of(inner, read)
            refusal = _bad_zip if kind == "zip" else _not_an_image
            items.append(Item(inner, read if kind == "image" else refusal))
    return _checked(_told_apart(items))


def _full_name(source: sources.Source) -> str:
    return f"{source.path}/{sources.readable_name(source.member)}".rstrip("/")


def _told_apart(items: list[Item]) -> list[Item]:
    """Files of one name are numbered in the order in which they came."""
    totals = Counter(item.name for item in items)
    seen: Counter[str] = Counter()
    named = []
    for item in items:
        seen[item.name] += 1
        place = f" ({seen[item.name]} of {totals[item.name]})" if totals[item.name] > 1 else ""
        named.append(item._replace(name=item.name + place))
    return named


def _not_an_image() -> bytes:
    raise SeplError("Not an image.")


def _bad_zip() -> bytes:
    raise SeplError(sources.UNREADABLE_ZIP)


def _checked(items: list[Item]) -> list[Item]:
    if not items:
        raise SeplError("No images were found there.")
    limits.check(len(items), limits.ROWS, "images")
    return items
