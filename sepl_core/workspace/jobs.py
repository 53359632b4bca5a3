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

START_SECONDS = 60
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
        (self.folder / "cancel").touch()

    def dismiss(self) -> None:
        with suppress(FileNotFoundError):  # another tab was quicker
            files.remove(self.folder)

    def start(self) -> None:
        """Start or resume. Finished features and checkpoints are picked up where they were left."""
        for name in ("cancel", "process"):
            (self.folder / name).unlink(missing_ok=True)
        self.state = "running"
        self.stage = "Starting"
        self.done = 0
        self.total = 0
        self.message = ""
        self.save()
        with open(self.folder / "log.txt", "wb") as log:
            process = subprocess.Popen(
                [sys.executable, "-m", "sepl_core.worker", self.id],
                cwd=Path(__file__).parents[2],
                env={**os.environ, "SEPL_HOME": str(files.home())},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            )
        files.write_bytes(self.folder / "process", files.process_id(process.pid).encode())


def create(kind: str, title: str, request: dict[str, Any]) -> Job:
    job = Job(files.new_id(), kind, title, request, files.now())
    job.folder.mkdir()
    return job


def load(job_id: str) -> Job:
    folder = files.home("jobs") / job_id
    # Ask whether it lives before reading its state: it may finish between the two.
    if (folder / "process").exists():
        alive = files.is_alive((folder / "process").read_text(errors="replace"))
    else:
        alive = time.time() - folder.stat().st_mtime < START_SECONDS
    try:
        job = files.read_as(Job, folder / "job.json")
    except SeplError as error:
        return Job(
            job_id, DAMAGED, "A background job", {}, "", DAMAGED, message=f"{error} No study or run is affected."
        )
    if job.state == "running" and not alive:
        job.state = "failed"
        job.message = "It stopped before it finished: the computer was shut down, or ran out of memory or disk."
    return job


def all_jobs() -> list[Job]:
    """Oldest first."""
    found = []
    for file in files.home("jobs").glob("*/job.json"):
        try:
            found.append(load(file.parent.name))
        except FileNotFoundError:  # dismissed from another tab just now
            continue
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


def _reporter(job: Job) -> Progress:
    began = 0.0
    first = 0
    saved = 0.0

    def report(stage: str, done: int, total: int) -> None:
        nonlocal began, first, saved
        clock = time.monotonic()
        if stage != job.stage or done < job.done:
            began = clock
            first = done
        elif clock - saved < 0.4:
            return
        if (job.folder / "cancel").exists():
            raise Cancelled
        job.stage = stage
        job.done = done
        job.total = total
        saved = clock
        job.seconds_left = (clock - began) * (total - done) / (done - first) if total and done > first else None
        job.save()

    return report
