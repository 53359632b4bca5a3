"""The commands that list, rename, delete, back up and mend what is in the workspace."""

from argparse import Namespace
from pathlib import Path

from sepl_core import wording
from sepl_core.cli.terminal import Bars, output, say
from sepl_core.errors import SeplError
from sepl_core.reporting import backups
from sepl_core.wording import counted
from sepl_core.workspace import backup, damage, decisions, files, jobs, moved, recycle_bin, runs, studies


def list_command(options: Namespace) -> None:
    say(f"Workspace: {files.home()}")
    damaged = {one.folder: one for one in damage.survey()}
    for study in studies.all_studies():
        if study.folder not in damaged:
            recovered = decisions.read_seal(study.folder).recovered
            about = [counted(study.info.count, "image"), _size(study.folder)]
            about += [f"its log was recovered on {recovered[:10]}"] * bool(recovered)
            say(f"study  {study.info.name}: {', '.join(about)}")
    for run in runs.all_runs():
        if run.folder not in damaged:
            outdated = "should be trained again" * run.record.outdated
            about = [run.record.method, run.settings.experiment, _size(run.folder), outdated]
            say(f"run    {run.record.name}: {', '.join(filter(None, about))}")
    for one in damaged.values():
        say(f"{one.kind:7}{one.name}: {'too new' if one.too_new else 'damaged'}. {one.reason}")
    for job in jobs.all_jobs():
        if job.state == jobs.DAMAGED:
            say(f"job    {job.id}: damaged. {job.message}")
    if binned := recycle_bin.items():
        say(f"The bin holds {counted(len(binned), 'item')}. See: sepl bin")


def rename_command(options: Namespace) -> None:
    (studies.find(options.name) if options.kind == "study" else runs.find(options.name)).rename(options.new_name)


def delete_command(options: Namespace) -> None:
    item = recycle_bin.delete(options.kind, *_named(options.kind, options.name))
    say(f'"{item.name}" is in the bin for {recycle_bin.DAYS} days. To bring it back: sepl bin restore {item.id}')


def bin_command(options: Namespace) -> None:
    chosen = [recycle_bin.find(options.name)] if options.name is not None else recycle_bin.items()
    if options.action == "restore":
        if options.name is None:
            raise SeplError("Name the study or run to bring back. sepl bin lists them.")
        say(f'Brought back as "{recycle_bin.bring_back(chosen[0])}".')
    elif options.action == "empty":
        recycle_bin.empty(chosen)
        say(f"Deleted for good: {counted(len(chosen), 'item')}.")
    else:
        lines = [
            f"{item.id}  {item.kind:7}{item.name}: {_size(item.folder)}, {counted(item.days_left, 'day')} left"
            for item in chosen
        ]
        say("\n".join(lines) or "The bin is empty.")


def backup_command(options: Namespace) -> None:
    study = studies.find(options.study)
    with output(options.out) as file:
        written = backup.write(study, file, Bars())
    say(f"Wrote {options.out}. {backups.written(written)}")


def restore_command(options: Namespace) -> None:
    restored = backup.restore(options.file, progress=Bars())
    say(backups.restored(restored))
    if restored.lost_images:
        say(f"Say where they are with: sepl find-images {restored.study.id} FOLDER")


def find_images_command(options: Namespace) -> None:
    search = moved.find_again(studies.find(options.study), options.paths, progress=Bars())
    if search.missing:
        raise SeplError(search.sentence)
    say(search.sentence)


def repair_command(options: Namespace) -> None:
    say(damage.repair(studies.find(options.study)))


def _named(kind: str, name: str) -> tuple[Path, str]:
    """The folder and name of a study or run, even of one that does not open."""
    try:
        if kind == "study":
            study = studies.find(name)
            return study.folder, study.info.name
        run = runs.find(name)
        return run.folder, run.record.name
    except files.UNREADABLE:
        for one in damage.survey():
            if one.kind == kind and name in (one.name, one.folder.name):
                return one.folder, one.name
        raise


def _size(folder: Path) -> str:
    return wording.size(files.size_on_disk(folder))
