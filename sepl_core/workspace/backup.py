"""A study's whole folder and its runs as one zip. Files pass through in small pieces, however large they are."""

import lzma
import os
import re
import shutil
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path, PureWindowsPath
from typing import IO, NamedTuple

import msgspec

from sepl_core.data.sources import ZIP_ERRORS, is_inside
from sepl_core.errors import SeplError
from sepl_core.progress import Progress, silent
from sepl_core.workspace import damage, decisions, files, moved, recycle_bin, runs, studies
from sepl_core.workspace.runs import Run
from sepl_core.workspace.studies import Study

MANIFEST = "sepl-backup.json"
LONGEST_MANIFEST = 1_000_000
"""In bytes: room for 50,000 runs."""
ID = re.compile("[0-9a-f]{12}")
WORTH_PACKING = (".sqlite", ".json")
"""Images and models hardly shrink, and packing them would take most of the time."""
DAMAGED = "This backup is damaged, or is not one that SEPL made. Nothing was changed."


@dataclass
class Manifest:
    study: str
    runs: list[str]
    file_count: int
    created: str
    format: int = files.FORMAT


class Written(NamedTuple):
    runs: int
    decisions: int
    outside: int
    """Images in the user's own folders, which a backup does not hold."""
    left_out: list[str]
    """The names of damaged runs."""


class Restored(NamedTuple):
    study: Study
    runs: int
    decisions: int
    lost_images: int
    """Those whose files are not on this computer where they were on the other."""
    mended: bool
    """Whether the study was here already, and damaged."""
    lost_decisions: int
    """Those that the damaged log gained after the backup."""


def write(study: Study, target: IO[bytes], progress: Progress = silent) -> Written:
    with studies.lock(), files.scratch() as scratch:
        study = Study(study.folder)
        study.check()
        with files.database(study.file) as db, files.database(scratch / studies.FILE) as snapshot:
            db.backup(snapshot)
        decisions.copy(study.folder, scratch)
        its_runs = runs.all_runs(study)
        whole = [run for run in its_runs if not damage.of_run(run.folder)]
        members = _files_in(study.folder, "study") | _files_in(scratch, "study")
        for run in whole:
            members |= _files_in(run.folder, f"runs/{run.id}")
        manifest = Manifest(study.id, [run.id for run in whole], len(members), files.now())
        with zipfile.ZipFile(target, "w", strict_timestamps=False) as archive:
            archive.writestr(MANIFEST, msgspec.json.encode(asdict(manifest)))
            for done, (name, path) in enumerate(members.items()):
                progress("Writing the backup", done, len(members))
                packing = zipfile.ZIP_DEFLATED if name.endswith(WORTH_PACKING) else zipfile.ZIP_STORED
                archive.write(path, name, packing, compresslevel=1)
        outside = sum(not _is_own(path) for path in study.images["path"].tolist())
        left_out = [run.record.name for run in its_runs if run not in whole]
        return Written(len(whole), decisions.count(scratch), outside, left_out)


def restore(source: Path | IO[bytes], roots: Sequence[Path] | None = None, progress: Progress = silent) -> Restored:
    """Everything is unpacked and checked out of sight first. No whole study or run is ever overwritten."""
    with files.scratch() as scratch:
        try:
            with files.reading(MANIFEST):
                manifest = _unpack(source, scratch, progress)
                progress("Checking the backup", 0, 0)
                study, its_runs = _checked(scratch, manifest)
                _check_images(study, roots)
        except (files.Damaged, lzma.LZMAError, FileExistsError, NotADirectoryError, *ZIP_ERRORS) as error:
            raise SeplError(DAMAGED) from error
        with studies.lock():
            here = files.home("studies") / manifest.study
            harm = damage.of_study(here) if here.exists() else None
            mends = bool(harm and not harm.too_new)
            lost_decisions = _mend(here, study) if mends else 0
            folder = here if mends else _place_for(study, manifest.study)
            present = [path.name for path in files.folders("runs") if mends and not damage.of_run(path)]
            places = _places_for_runs([run for run in its_runs if run.id not in present], folder.name)
            files.move_all(places if mends else {study.folder: folder} | places)
    study = Study(folder)
    lost_images = len(study.source_problems())
    return Restored(study, len(runs.all_runs(study)), decisions.count(folder), lost_images, mends, lost_decisions)


def _files_in(folder: Path, prefix: str) -> dict[str, Path]:
    """Without what a write that is under way, or was cut short, leaves beside a file."""
    found = (path for path in sorted(folder.rglob("*")) if not path.name.endswith((".partial", ".sqlite-journal")))
    return {f"{prefix}/{path.relative_to(folder).as_posix()}": path for path in found if path.is_file()}


def _is_own(path: str) -> bool:
    return path.startswith("files/") and ".." not in PureWindowsPath(path).parts


def _unpack(source: Path | IO[bytes], scratch: Path, progress: Progress) -> Manifest:
    with zipfile.ZipFile(source) as archive:
        if any(entry.header_offset < 0 or entry.compress_type == zipfile.ZIP_BZIP2 for entry in archive.infolist()):
            raise files.Damaged(MANIFEST)  # zipfile would report either as a fault of the disk
        with archive.open(MANIFEST) as file:
            stored = msgspec.json.decode(file.read(LONGEST_MANIFEST))
        files.check_format(stored["format"], "This backup")
        manifest = msgspec.convert(stored, Manifest)
        entries = [entry for entry in archive.infolist() if entry.filename != MANIFEST and not entry.is_dir()]
        if not _bears_out(manifest, [entry.filename for entry in entries]):
            raise files.Damaged(MANIFEST)
        if (size := sum(entry.file_size for entry in entries)) > (free := shutil.disk_usage(scratch).free):
            raise SeplError(f"The backup needs {size / 1e9:,.1f} GB, and the disk has {free / 1e9:,.1f} GB free.")
        for done, entry in enumerate(entries):
            progress("Unpacking the backup", done, len(entries))
            (path := scratch / entry.filename).parent.mkdir(parents=True, exist_ok=True)
            with archive.open(entry) as packed, open(path, "xb") as file:  # zipfile checks each file's CRC
                shutil.copyfileobj(packed, file)
    return manifest


def _bears_out(manifest: Manifest, names: list[str]) -> bool:
    """Whether the manifest's ids are safe as folders' names, and the files are as many and lie within those."""
    tops = ("study/", *(f"runs/{run}/" for run in manifest.runs))
    return (
        all(map(ID.fullmatch, [manifest.study, *manifest.runs]))
        and len(set(manifest.runs)) == len(manifest.runs)
        and len(names) == manifest.file_count
        and all(name.startswith(tops) and ".." not in PureWindowsPath(name).parts for name in names)
    )


def _checked(scratch: Path, manifest: Manifest) -> tuple[Study, list[Run]]:
    (scratch / "study").mkdir(exist_ok=True)
    study = Study(scratch / "study")
    study.check()
    decisions.count(study.folder)  # raises if the log is damaged
    its_runs = [Run(scratch / "runs" / run) for run in manifest.runs]
    for run in its_runs:
        run.check()
    if any(run.record.study != manifest.study for run in its_runs):
        raise files.Damaged(MANIFEST)
    return study, its_runs


def _check_images(study: Study, roots: Sequence[Path] | None) -> None:
    """A backup cannot point at what this server may not read."""
    images = study.images
    barred = [path for path in images["path"].unique().tolist() if not _is_own(path) and not _may_read(path, roots)]
    is_barred = images["path"].isin(barred)
    images.loc[is_barred, "path"] = [f"moved/{PureWindowsPath(path).name}" for path in images["path"][is_barred]]
    study.source_problems()  # renews the stamps, so that no later check has to read every file again
    rows = images.assign(stamp=study.checked_stamps)[list(moved.Place._fields)].to_numpy().tolist()
    moved.save_places(study, [moved.Place(*row) for row in rows])


def _may_read(path: str, roots: Sequence[Path] | None) -> bool:
    is_device = os.path.exists(path) and not os.path.isfile(path)
    return os.path.isabs(path) and not is_device and is_inside(path, roots)


def _mend(here: Path, backed_up: Study) -> int:
    """Replace only what is damaged, so that later work stays. Returns how many entries of the log are lost."""
    replaced = [path.relative_to(here) for path in damage.damaged_notes(here)]
    if damage.of_table(here):
        own = [path.relative_to(backed_up.folder) for path in backed_up.folder.glob("files/**/*")]
        replaced += [*(path for path in own if not (here / path).exists()), Path(studies.FILE)]
        others = {study.info.name for study in studies.all_studies() if study.folder != here}
        backed_up.info.name = files.unused_name(backed_up.info.name, others)
        backed_up.save_info()
    for path in replaced:
        if (backed_up.folder / path).is_file():
            if (here / path).exists():
                files.keep_aside(here / path, here)
            (here / path).parent.mkdir(parents=True, exist_ok=True)
            files.move(backed_up.folder / path, here / path)
    earlier = decisions.rows_in(backed_up.folder)
    with suppress(files.Damaged):
        if decisions.count(here) or not earlier:
            return 0
    return decisions.merge(here, earlier)


def _place_for(study: Study, study_id: str) -> Path:
    """Gives it a name and an id that are free."""
    recycle_bin.give_free_names([study], [])
    return files.home("studies") / _free_ids([study_id])[study_id]


def _places_for_runs(its_runs: list[Run], study_id: str) -> dict[Path, Path]:
    """Gives them names and ids that are free, and rewrites their records to match."""
    ids = _free_ids([run.id for run in its_runs])
    recycle_bin.give_free_names([], its_runs)
    for run in its_runs:
        record = run.record
        record.study = study_id
        record.parent = ids.get(record.parent, record.parent)
        record.source = ids.get(record.source, record.source)
        run.save_record()
    return {run.folder: files.home("runs") / ids[run.id] for run in its_runs}


def _free_ids(wanted: list[str]) -> dict[str, str]:
    """Each is kept if it is free, since a run names its study and the run that it came from by id."""
    used = {path.name for pattern in ("studies/*", "runs/*", "bin/*/*/*") for path in files.home().glob(pattern)}
    return {one: files.new_id() if one in used else one for one in wanted}
