"""A change to a study is built beside it, can be looked at, takes effect in one step, and can be undone."""

import copy
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from sepl_core.data import sources
from sepl_core.errors import SeplError
from sepl_core.importing import classes, difference
from sepl_core.workspace import files, studies
from sepl_core.workspace.studies import FILE, Content, Info, Study

NOTE = "change.json"
PENDING = "pending"
HISTORY = "history"
UNDO_STEPS = 5
"""Each holds a whole copy of the study's table."""
OUTRUN = "The study was changed elsewhere in the meantime, so this was not applied. Please do it again."


@dataclass
class Note:
    """What a draft of a study that exists says about itself."""

    version: str
    """The study's, when it was read."""
    sentences: list[str]
    """What changes."""


class Draft:
    """A folder with the study's next table, any files that come with it, and a note of the version that it follows."""

    def __init__(self, folder: Path, target: Path) -> None:
        self.folder = folder
        self.target = target

    @classmethod
    def write(cls, folder: Path, target: Path, info: Info, content: Content, note: Note | None) -> Draft:
        """A new study has no note."""
        if note:
            info.change = note.sentences or info.change
            files.write_json(folder / NOTE, asdict(note))
        studies.write(folder, info, content)
        return cls(folder, target)

    @property
    def study(self) -> Study:
        return Study(self.folder)

    @property
    def is_current(self) -> bool:
        return files.read_as(Note, self.folder / NOTE).version == version(self.target)

    @property
    def sentences(self) -> list[str]:
        """What it changes in a study that exists."""
        return files.read_as(Note, self.folder / NOTE).sentences

    def apply(self, undoable: bool = True) -> Study:
        sources.close_zips()
        with studies.lock():
            if not (self.folder / FILE).exists():
                raise SeplError("That change has already been applied or discarded.")
            if (self.folder / NOTE).exists():
                self._replace(undoable)
            else:
                self._create()
        return Study(self.target)

    def hold(self) -> None:
        """Keep it with the study, in place of any other, until it is applied or discarded."""
        sources.close_zips()
        with studies.lock():
            if (waiting := self.target / PENDING).exists():
                files.remove(waiting)
            files.move(self.folder, waiting)

    def discard(self) -> None:
        with studies.lock():
            if self.folder.exists():
                files.remove(self.folder)

    def _create(self) -> None:
        name = self.study.info.name
        shelf = self.target.parent.relative_to(files.home()).as_posix()
        if studies.by_name(name, shelf):
            raise SeplError(f'A study called "{name}" was made in the meantime. Choose another name.')
        files.move(self.folder, self.target)

    def _replace(self, undoable: bool) -> None:
        if not self.is_current:
            raise SeplError(OUTRUN)
        for own in (self.folder / "files").glob("*"):
            if any(own.iterdir()):
                (self.target / "files").mkdir(exist_ok=True)
                files.move(own, self.target / "files" / own.name)
        (self.target / HISTORY).mkdir(exist_ok=True)
        earlier = _history(self.target)
        number = int(earlier[-1].stem) + 1 if earlier else 1
        step = self.target / HISTORY / f"{number}.sqlite"
        if undoable and self.sentences:
            shutil.copy(self.target / FILE, self.folder / "earlier")
            files.move(self.folder / "earlier", step)
        try:
            files.move(self.folder / FILE, self.target / FILE)
        except OSError:
            files.delete(step)  # nothing has changed, so there is nothing to undo
            raise
        dropped = _history(self.target)[:-UNDO_STEPS] if undoable else earlier
        for stale in dropped:
            files.delete(stale)
        files.tidy_away(self.folder)


def version(folder: Path) -> str:
    return sources.stamp(str(folder / FILE))


def pending(study: Study) -> Draft | None:
    folder = study.folder / PENDING
    return Draft(folder, study.folder) if (folder / FILE).exists() else None


@contextmanager
def editing(study: Study) -> Iterator[tuple[Info, Content]]:
    """The study as it is on disk now, whatever another tab has done to it. What the block changes is applied."""
    base = version(study.folder)
    before = Study(study.folder)
    info = copy.deepcopy(before.info)
    content = before.content()
    yield info, content
    classes.describe(info, content)
    if sentences := difference.sentences(before, info, content):
        with files.scratch() as scratch:
            Draft.write(scratch, study.folder, info, content, Note(base, sentences)).apply()


def can_undo(study: Study) -> bool:
    return bool(_history(study.folder))


def undo(study: Study, seen: str | None = None) -> Study:
    """Back to the table before the last change. `seen` is the `version` whose change the user meant."""
    with studies.lock(), files.scratch() as scratch:
        now = Study(study.folder)
        if seen not in (None, version(study.folder)):
            raise SeplError(OUTRUN)
        if not (earlier := _history(study.folder)):
            raise SeplError(f'There is no change to undo in "{now.info.name}".')
        shutil.copy(earlier[-1], scratch / FILE)
        restored = Study(scratch)
        restored.info.name = now.info.name
        restored.info.description = now.info.description
        restored.info.former = classes.former_after_undo(now.info, restored.info)
        restored.save_info()
        files.move(scratch / FILE, study.folder / FILE)
        files.delete(earlier[-1])
    return Study(study.folder)


def _history(folder: Path) -> list[Path]:
    """Oldest first."""
    return sorted((folder / HISTORY).glob("*.sqlite"), key=lambda path: int(path.stem))
