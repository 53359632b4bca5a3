"""A backup or a restore, in sentences."""

from sepl_core.wording import counted
from sepl_core.workspace.backup import Restored, Written


def written(done: Written) -> str:
    said = [f"The backup holds the study, {_runs_and_log(done)}."]
    if done.outside:
        said.append(f"It does not hold the {counted(done.outside, 'image')} in your own folders: copy those too.")
    if done.left_out:
        said.append(f"Left out as damaged: {', '.join(done.left_out)}.")
    return " ".join(said)


def restored(done: Restored) -> str:
    name = done.study.info.name
    opening = f'Mended "{name}" from the backup. It has' if done.mended else f'Restored as "{name}", with'
    said = [f"{opening} {_runs_and_log(done)}."]
    if done.lost_decisions:
        said.append(f"{counted(done.lost_decisions, 'later entry', 'later entries')} could not be read.")
    if done.lost_images:
        said.append(f"Not found on this computer: {counted(done.lost_images, 'image')}.")
    return " ".join(said)


def _runs_and_log(done: Written | Restored) -> str:
    return f"{counted(done.runs, 'run')} and {counted(done.decisions, 'entry', 'entries')} of the review log"
