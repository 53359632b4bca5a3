"""Finding a study's images again, by their content, after their files have moved."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from sepl_core.data import sources
from sepl_core.data.sources import Source
from sepl_core.errors import SeplError
from sepl_core.progress import Progress, silent
from sepl_core.workspace import files, studies
from sepl_core.workspace.studies import Study


class Search(NamedTuple):
    found: int
    missing: int

    @property
    def sentence(self) -> str:
        if not self.found + self.missing:
            return "Every image is where it was. Nothing needed finding."
        counts = f"Found {self.found:,} of the {self.found + self.missing:,} that had moved."
        return counts + " The rest are not there, or have been edited since the import." * bool(self.missing)


class Place(NamedTuple):
    """Where the image with this key is now."""

    key: str
    path: str
    member: str
    stamp: str


def find_again(
    study: Study, paths: Sequence[Path], roots: Sequence[Path] | None = None, progress: Progress = silent
) -> Search:
    """Look in folders and zips, whatever the files are called now. With `roots`, nothing outside those is read."""
    for path in paths:
        sources.check_inside(path.expanduser(), roots)
    progress("Looking through the files", 0, 0)
    offered = sources.walk(paths)
    study = Study(study.folder)
    lost = study.images.iloc[[row for row, _ in study.lost_images()]]
    wanted = defaultdict(list)
    for sha, key in zip(lost["sha"], lost["key"], strict=True):
        wanted[sha].append(key)

    # Files that kept their names come first, so that the search can end before it has read the rest.
    names = {_file_name(path, member) for path, member in zip(lost["path"], lost["member"], strict=True)}
    offered.sort(key=lambda source: _file_name(source.path, source.member) not in names)
    stores = [files.home(shelf).resolve() for shelf in ("studies", "bin", "scratch", "jobs")]
    places = []
    for done, source in enumerate(offered):
        if not wanted:
            break
        progress("Comparing the files", done, len(offered))
        path = Path(source.path)
        # What is in SEPL's own stores goes when its owner is deleted.
        if sources.is_inside(path, roots) and not sources.is_inside(path, stores):
            stamp = sources.stamp(source.path)
            keys = wanted.pop(_fingerprint(source), [])
            places += [Place(key, source.path, source.member, stamp) for key in keys]
    if places:
        with studies.lock():
            save_places(study, places)
    return Search(len(places), len(lost) - len(places))


def save_places(study: Study, places: Sequence[Place]) -> None:
    with files.database(Study(study.folder).file) as db:
        row_ids = dict(db.execute("SELECT key, rowid FROM images"))
        db.executemany(
            "UPDATE images SET path = ?, member = ?, stamp = ? WHERE rowid = ?",
            ((one.path, one.member, one.stamp, row_ids[one.key]) for one in places if one.key in row_ids),
        )


def _file_name(path: str, member: str) -> str:
    return PureWindowsPath(member or path).name  # knows both kinds of slash


def _fingerprint(source: Source) -> str:
    try:
        return studies.fingerprint(source.read()) if source.kind() == "image" else ""
    except SeplError:
        return ""
