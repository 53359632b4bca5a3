"""Work that goes on in its own process, whatever happens to the page that started it."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from sepl_core.errors import SeplError, plain_message
from sepl_core.progress import Progress
from sepl_core.workspace import files

PROCESS = "process"
"""The file that names who answers for a job: the process that makes or starts it, and then its worker."""
DISMISSED = "dismissed"
CANCEL = "cancel"
"""Empty files, by which any process can tell the others."""
SAVE_SECONDS = 0.4
"""The least time between two writes of the progress within a stage."""
OWN_CONSOLE = 0x08000000
"""Windows' CREATE_NO_WINDOW: a hidden console, so that closing the app's ends no job. Under DETACHED_PROCESS, a virtual
environment's python.exe would open a visible one."""
DAMAGED = "damaged"
"""The kind and state of a job whose record cannot be read."""


class Cancelled(BaseException):
    """Not an Exception, so that no handler on the way up mistakes it for a bad file."""


@dataclass
class Job:
    id: str
    kind: str
    title: str
    request: dict[str, Any]
    created: str
    state: str = "running"
    """running, done, failed, cancelled or damaged."""
    stage: str = "Starting"
    done: int = 0
    total: int = 0
    seconds_left: float | None = None
    message: str = ""
    """Why it failed, or the id of what it made."""

    @property
    def folder(self) -> Path:
        return files.home("jobs") / self.id

    def save(self) -> None:
        files.write_json(self.folder / "job.json", asdict(self))

    def cancel(self) -> None:
        (self.folder / CANCEL).touch()

    def dismiss(self) -> None:
        """Out of sight at once. On Windows the folder cannot go until the worker has let go of its log."""
        with suppress(FileNotFoundError):  # another tab was quicker
            (self.folder / DISMISSED).touch()
        files.tidy_away(self.folder)

    def start(self) -> None:
        """Start or resume. Finished features and checkpoints are picked up where they were left."""
        files.delete(self.folder / CANCEL)
        _record_process(self, os.getpid())
        self.state = "running"
        self.stage = "Starting"
        self.done = 0
        self.total = 0
        self.message = ""
        try:
            self.save()
            worker = _spawn(self)
        except OSError:
            files.delete(self.folder / PROCESS)  # or it would show as running for as long as the app does
            raise
        _record_process(self, worker.pid)


def create(kind: str, title: str, request: dict[str, Any]) -> Job:
    job = Job(files.new_id(), kind, title, request, files.now())
    job.folder.mkdir()
    _record_process(job, os.getpid())
    return job


def load(job_id: str) -> Job:
    folder = files.home("jobs") / job_id
    # Ask whether it lives before reading its state: it may finish between the two.
    alive = (folder / PROCESS).exists() and files.is_alive(files.read_bytes(folder / PROCESS).decode(errors="replace"))
    try:
        job = files.read_as(Job, folder / "job.json")
    except SeplError as error:
        message = f"{error} No study or run is affected."
        return Job(job_id, DAMAGED, "A background job", request={}, created="", state=DAMAGED, message=message)
    if job.state == "running" and not alive:
        job.state = "failed"
        job.message = "It stopped before it finished: the computer was shut down, or ran out of memory or disk."
    return job


def all_jobs() -> list[Job]:
    """Oldest first."""
    found = []
    for file in files.home("jobs").glob("*/job.json"):
        if (file.parent / DISMISSED).exists():
            files.tidy_away(file.parent)
            continue
        with suppress(FileNotFoundError):  # dismissed from another tab just now
            found.append(load(file.parent.name))
    return sorted(found, key=lambda job: job.created)


def perform(job: Job, work: Callable[[Progress], str]) -> None:
    """Do the work in this process and record how it ended."""
    try:
        job.message = work(_reporter(job))
        job.state = "done"
    except Cancelled:
        job.state = "cancelled"
    except Exception as error:
        job.state = "failed"
        job.message = plain_message(error) or f"A fault in SEPL. Details are in {job.folder / 'log.txt'}."
        raise
    finally:
        job.save()


@contextmanager
def turn(progress: Progress) -> Iterator[None]:
    """Two heavy jobs at once take longer than one after the other."""
    lock = FileLock(files.home() / "turn.lock")
    while not lock.is_locked:
        try:
            lock.acquire(timeout=0.5)
        except Timeout:
            progress("Waiting for another job to finish", 0, 0)
    try:
        yield
    finally:
        lock.release()


def _record_process(job: Job, pid: int) -> None:
    files.write_bytes(job.folder / PROCESS, files.process_id(pid).encode())


def _spawn(job: Job) -> subprocess.Popen[bytes]:
    with open(job.folder / "log.txt", "wb") as log:
        return subprocess.Popen(
            [sys.executable, "-m", "sepl_core.worker", job.id],
            cwd=Path(__file__).parents[2],
            env={**os.environ, "SEPL_HOME": str(files.home()), "PYTHONIOENCODING": "utf-8:backslashreplace"},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
            creationflags=OWN_CONSOLE if sys.platform == "win32" else 0,
        )


def _reporter(job: Job) -> Progress:
    """The time left is forecast from the pace since the stage `began`, when `first` were done."""
    began = 0.0
    first = 0
    saved = 0.0

    def report(stage: str, done: int, total: int) -> None:
        nonlocal began, first, saved
        clock = time.monotonic()
        if stage != job.stage or done < job.done:
            began = clock
            first = done
        elif clock - saved < SAVE_SECONDS:
            return
        if (job.folder / CANCEL).exists():
            raise Cancelled
        job.stage = stage
        job.done = done
        job.total = total
        job.seconds_left = (clock - began) * (total - done) / (done - first) if total and done > first else None
        with suppress(PermissionError):  # a bar that stands still is no reason to lose the work
            job.save()
        saved = time.monotonic()

    return report
