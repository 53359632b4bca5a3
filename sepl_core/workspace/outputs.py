"""The files that no output may replace: the workspace's, and those that a study was imported from."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from sepl_core.data.sources import Source
from sepl_core.data.tables import read_tables
from sepl_core.errors import SeplError
from sepl_core.workspace import files
from sepl_core.workspace.studies import Study

STORES = ("studies", "runs", "bin", "jobs", "cache", "scratch")
"""Where even a new file would be taken for SEPL's own, or swept away."""


def check(path: Path, inputs: Sequence[Path] = ()) -> None:
    """`inputs` are the files, folders and zips whose images the command reads."""
    if reason := _in_workspace(path) or (path.is_file() and (_in_a_study(path) or _among(path, inputs))):
        raise SeplError(f"Cannot write {path}: {reason}. Choose another name or folder.")


def is_same(one: str | Path, other: str | Path) -> bool:
    """However each is spelt or linked."""
    try:
        return os.path.samefile(one, other)
    except OSError:
        return False


def _in_workspace(path: Path) -> str:
    guarded = [files.home()] if path.exists() else [files.home() / store for store in STORES]
    inside = any(is_same(parent, folder) for parent in path.resolve().parents for folder in guarded)
    return "it is in SEPL's workspace" if inside else ""


def _in_a_study(path: Path) -> str:
    """A study in the bin counts too, since it may come back."""
    for study in files.readable([*files.folders("studies"), *files.home("bin").glob("*/studies/*")], Study):
        with suppress(files.Damaged):
            if any(is_same(path, table) for table in study.info.tables) or _has_its_header(path, study):
                return f'the study "{study.info.name}" was imported from it'
            if any(is_same(path, os.path.join(study.folder, one)) for one in study.images["path"].unique().tolist()):
                return f'it holds images of the study "{study.info.name}"'
    return ""


def _among(path: Path, inputs: Sequence[Path]) -> str:
    has_images = Source(str(path), name=path.name).kind() in ("image", "zip", "npz")
    is_read = any(is_same(place, one) for one in inputs for place in [path, *path.resolve().parents])
    return "this command reads it" if has_images and is_read else ""


def _has_its_header(path: Path, study: Study) -> bool:
    """An earlier SEPL did not record a study's tables, so those are known by their columns."""
    source = Source(str(path), name=path.name)
    if study.info.tables or source.kind() != "table":
        return False
    with suppress(SeplError):
        return any(list(sheet) == study.header for sheet in read_tables(source, peek=True))
    return False
