"""The files that a user pointed at, by kind. No image is opened."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from sepl_core.data import sources
from sepl_core.data.sources import Source
from sepl_core.data.tables import read_tables
from sepl_core.errors import SeplError
from sepl_core.workspace.studies import PASSED_OVER

MASK_FOLDER = re.compile(r"(^|/)((\w+[_\- ])?(masks?|segmentations?|gt|ground[_\- ]?truth)|annotations|labels)(/|$)")
MASK_WORD = re.compile(r"[_\-. ](mask|segmentation|seg|superpixels|gt)([_\- ]?\d+)?$|^(mask|seg|gt)[_\-. ]")
MASK = PASSED_OVER + "it is a mask, which outlines another image."
OTHER_KIND = PASSED_OVER + "it is not a kind of image or table that SEPL reads."


class Inventory:
    """With `roots`, nothing outside those folders is read. Tables are read once, however many plans are tried."""

    def __init__(self, paths: Sequence[Path], labels: Path | None = None, roots: Sequence[Path] | None = None) -> None:
        typed = [*paths, labels] if labels else paths
        self.given = [sources.check_inside(Path(os.path.expanduser(path)).absolute(), roots) for path in typed]
        self.roots = roots
        found = by_kind(self.given, roots)
        masks = masks_among(found["image"])
        self.images = [image for image in found["image"] if image not in masks]
        self.arrays = found["npz"]
        self.tables = found["table"]
        self.bad_zips = found["zip"]
        named = {os.path.abspath(path) for path in (self.given[-1:] if labels else self.given)}
        self.named_tables = [table for table in self.tables if table.path in named and not table.member]
        """Those that were pointed at themselves. They outrank any that lie in a folder."""
        if labels and not self.named_tables:
            raise SeplError(f"{labels} is not a CSV, TSV or Excel table.")
        self.skipped = {
            **dict.fromkeys(found["zip"], sources.UNREADABLE_ZIP),
            **dict.fromkeys(found["outside"], "It links to a file outside the folders that this server may read."),
            **dict.fromkeys(found["other"], OTHER_KIND),
            **dict.fromkeys(sorted(masks), MASK),
        }
        self._frames: dict[tuple[Source, bool, int | None], list[pd.DataFrame]] = {}

    @property
    def top_name(self) -> str:
        """The name of the one folder or zip that was given, which the images' own names leave out."""
        tops = [path for path in self.given if path.is_dir() or path.suffix.lower() == ".zip"]
        return Path(os.path.abspath(tops[0])).name.removesuffix(".zip") if len(tops) == 1 else ""

    def frames(self, table: Source, header_row: int | None, peek: bool = False) -> list[pd.DataFrame]:
        if (key := (table, peek, header_row)) not in self._frames:
            self._frames[key] = read_tables(table, peek, header_row)
        return self._frames[key]


def by_kind(paths: Sequence[Path], roots: Sequence[Path] | None) -> dict[str, list[Source]]:
    found: dict[str, list[Source]] = defaultdict(list)
    each_once = {source.location: source for source in sources.walk(paths)}
    for source in each_once.values():
        found[source.kind() if sources.is_inside(source.path, roots) else "outside"].append(source)
    return found


def masks_among(images: list[Source]) -> set[Source]:
    """Files that are named as masks, by their ending or their folder, where the images that they outline are there."""
    outlines: dict[str, dict[Source, str]] = defaultdict(dict)
    stems = set()
    for image in images:
        folder, _, name = image.name.casefold().rpartition("/")
        stem = os.path.splitext(name)[0]
        if in_folder := MASK_FOLDER.search(folder):
            outlines[in_folder[2]][image] = MASK_WORD.sub("", stem)
        elif word := MASK_WORD.search(stem):
            outlines[word[1] or word[3]][image] = MASK_WORD.sub("", stem)
        else:
            stems.add(stem)
    return {image for named in outlines.values() if stems & set(named.values()) for image in named}
