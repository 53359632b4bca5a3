"""What Windows and macOS are documented to do, simulated on Linux."""

import errno
import io
import os
import subprocess
import sys
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil
import pytest

from benchmarks.harness import ROOT, SEPL
from sepl_core import import_study
from sepl_core.data import in_use, sources
from sepl_core.importing import changes, classes
from sepl_core.workspace import backup, damage, decisions, files, jobs, recycle_bin, runs, studies
from tests.conftest import write_pictures
from tests.test_cli import sepl
from tests.test_formats import stored

pytestmark = pytest.mark.skipif(not psutil.LINUX, reason="the simulation reads and alters what Linux reports")
DENIED = PermissionError(errno.EACCES, "Access is denied")


def refuse_if(monkeypatch, is_refused):
    def guarded(call):
        def attempt(*paths, **options):
            if not options and is_refused([Path(path) for path in paths]):  # options come from rmtree
                raise DENIED
            return call(*paths, **options)

        return attempt

    monkeypatch.setattr(in_use, "PAUSE_SECONDS", 0)
    monkeypatch.setattr(in_use, "CHANGE_TRIES", 3)
    for name in ("rename", "replace", "unlink"):
        monkeypatch.setattr(os, name, guarded(getattr(os, name)))


@pytest.fixture
def windows(monkeypatch):
    """What this process or a child has open cannot be moved or deleted, and nor can a folder above it."""

    def is_open(paths):
        held = [Path(file.path) for file in psutil.Process().open_files()]
        for child in psutil.Process().children():
            held += [Path(file.path) for file in child.open_files()] if child.status() != psutil.STATUS_ZOMBIE else []
        return any(file.is_relative_to(path) for file in held for path in paths)

    refuse_if(monkeypatch, is_open)


@pytest.fixture
def scanner(monkeypatch):
    """A virus scanner that is in the way of every first try."""
    tried = set()

    def is_first(paths):
        tried.symmetric_difference_update([tuple(paths)])
        return tuple(paths) in tried and paths[0].suffix != ".lock"

    refuse_if(monkeypatch, is_first)


@pytest.fixture
def kept(home):
    return stored(home, files.FORMAT)


@pytest.fixture
def idle_worker(monkeypatch):
    """A job started as usual, whose process does nothing until it is killed."""
    popen = subprocess.Popen
    with ExitStack() as stack:

        def start():
            def idle(command, **options):
                start.options = options
                start.process = stack.enter_context(popen(["sleep", "600"], **options | {"creationflags": 0}))
                stack.callback(start.process.kill)
                return start.process

            job = jobs.create("train", "Training", {})
            with monkeypatch.context() as patch:
                patch.setattr(subprocess, "Popen", idle)
                job.start()
            return job

        yield start


def contents():
    study = studies.all_studies()[0]
    return study.info.name, decisions.rows_in(study.folder), sorted(run.record.name for run in runs.all_runs(study))


def test_a_finished_job_is_dismissed_while_its_worker_holds_the_log(windows, idle_worker):
    job = idle_worker()
    jobs.perform(job, lambda progress: "result")
    job.dismiss()
    assert not jobs.all_jobs() and job.folder.exists()
    idle_worker.process.kill()
    idle_worker.process.wait()
    assert not jobs.all_jobs() and not job.folder.exists()


def test_a_page_that_reads_a_job_neither_fails_it_nor_loses_its_end(windows, monkeypatch):
    job = jobs.create("train", "Training", {})
    job.save()
    with open(job.folder / "job.json", "rb") as page:

        def work(progress):
            progress("Training", 1, 2)
            monkeypatch.setattr("time.sleep", lambda seconds: page.close())
            return "result"

        jobs.perform(job, work)
    assert jobs.load(job.id).state == "done"


def test_a_job_is_read_through_the_moment_of_its_replacement(monkeypatch):
    jobs.create("train", "Training", {}).save()
    read, refused = Path.read_bytes, set()

    def second_time(path):
        if path not in refused:
            refused.add(path)
            raise DENIED
        return read(path)

    monkeypatch.setattr(Path, "read_bytes", second_time)
    assert [job.state for job in jobs.all_jobs()] == ["running"] and len(refused) == 2


def test_a_job_has_a_session_and_a_console_of_its_own(idle_worker, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        idle_worker()
    assert os.getsid(idle_worker.process.pid) == idle_worker.process.pid
    assert idle_worker.options["creationflags"] == 0x08000000


def test_a_job_that_cannot_start_does_not_show_as_running(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "gone"))
    with pytest.raises(FileNotFoundError):
        jobs.create("train", "Training", {}).start()
    assert [job.state for job in jobs.all_jobs()] == ["failed"]


@pytest.mark.parametrize("seconds", [-3600, 3600])
@pytest.mark.parametrize("start_follows", [True, False])
def test_a_corrected_clock_ends_no_job_and_sweeps_no_work(idle_worker, monkeypatch, seconds, start_follows):
    """The time of boot follows the clock everywhere. A process's start does on Linux, and not on Windows."""
    boot = psutil.boot_time() + seconds
    job = idle_worker()
    starting = jobs.create("train", "Starting", {})
    starting.save()
    with files.scratch() as in_hand:
        monkeypatch.setattr(psutil, "boot_time", lambda: boot)
        if start_follows:
            monkeypatch.setattr("psutil._pslinux.boot_time", lambda: boot)
        monkeypatch.setattr("time.time", lambda: datetime.now(UTC).timestamp() + seconds)
        with files.scratch():
            assert in_hand.exists()
    assert jobs.load(job.id).state == jobs.load(starting.id).state == "running"
    idle_worker.process.kill()
    idle_worker.process.wait()
    assert jobs.load(job.id).state == "failed"


def test_jobs_of_the_first_release_open_and_a_reused_number_is_no_life():
    job = jobs.create("train", "Training", {})
    job.save()
    record = job.folder / "job.json"
    record.write_bytes(record.read_bytes().replace(b'"format": 2', b'"format": 1'))
    since_boot = round(psutil.Process().create_time() - psutil.boot_time())
    for mark, state in {since_boot: "running", since_boot + 60: "failed", "x0": "failed", "": "failed"}.items():
        (job.folder / jobs.PROCESS).write_bytes(f"{os.getpid()}-{mark}".encode())
        assert [one.state for one in jobs.all_jobs()] == [state]


def test_the_bin_backups_and_the_log_outlast_a_scanner(kept, scanner):
    before = contents()
    backup.write(kept, saved := io.BytesIO())
    recycle_bin.bring_back(recycle_bin.delete("study", kept.folder, "kept"))
    (kept.folder / decisions.COPIES[0]).write_bytes(b"damaged")
    assert contents() == before
    kept.file.write_bytes(b"damaged")
    assert backup.restore(saved).mended and contents() == before
    recycle_bin.empty([recycle_bin.delete("study", kept.folder, "kept")])
    assert not backup.restore(saved).mended and contents() == before
    run = runs.all_runs()[0]
    assert runs.save(run.record, (run.folder / runs.MODEL).read_bytes(), run.scores).has_scores
    assert not damage.survey()


def rename_a_class(study):
    with changes.editing(study) as (info, content):
        classes.rename(info, content, {"a": "c"})


def test_import_a_change_and_its_undoing_outlast_a_scanner(scanner, tmp_path):
    study = import_study(write_pictures(tmp_path / "in", ["a/1.png", "b/2.png"]), "small")
    rename_a_class(study)
    assert set(studies.find("small").info.classes) == {"b", "c"}
    assert set(changes.undo(study).info.classes) == {"a", "b"}


def test_a_change_to_a_table_that_is_held_leaves_no_trace(windows, tmp_path):
    study = import_study(write_pictures(tmp_path / "in", ["a/1.png", "b/2.png"]), "small")
    with open(study.file, "rb"), pytest.raises(PermissionError, match=r"study\.sqlite"):
        rename_a_class(study)
    assert set(studies.find("small").info.classes) == {"a", "b"} and not changes.can_undo(study)


def test_a_study_goes_to_the_bin_and_back_whole_or_not_at_all(kept, windows):
    before = contents()
    with open(runs.all_runs()[-1].folder / runs.MODEL, "rb"), pytest.raises(PermissionError, match="another program"):
        recycle_bin.delete("study", kept.folder, "kept")
    assert contents() == before and not recycle_bin.items()
    item = recycle_bin.delete("study", kept.folder, "kept")
    with open(item.held("studies")[0] / studies.FILE, "rb"), pytest.raises(PermissionError):
        recycle_bin.bring_back(item)
    assert not runs.all_runs() and recycle_bin.items() == [item]
    recycle_bin.bring_back(item)
    assert contents() == before


def test_a_backup_is_restored_whole_or_not_at_all(kept, monkeypatch):
    backup.write(kept, saved := io.BytesIO())
    recycle_bin.delete("study", kept.folder, "kept")
    refuse_if(monkeypatch, lambda paths: paths[-1].parent == files.home("runs"))
    with pytest.raises(PermissionError):
        backup.restore(saved)
    assert not studies.all_studies()


def test_an_expired_item_that_is_in_use_goes_later(kept, windows):
    item = recycle_bin.delete("study", kept.folder, "kept")
    long_ago = (datetime.now(UTC) - timedelta(days=recycle_bin.DAYS + 1)).isoformat()
    files.write_json(item.folder / recycle_bin.NOTE, vars(item) | {"deleted": long_ago})
    with open(item.held("studies")[0] / studies.FILE, "rb"):
        assert not recycle_bin.items() and item.folder.exists()
    assert not recycle_bin.items() and not item.folder.exists()


def test_a_log_copy_that_is_held_loses_no_decision(kept, windows):
    before = contents()
    (kept.folder / decisions.COPIES[0]).write_bytes(b"damaged")
    with open(kept.folder / decisions.COPIES[0], "rb"):
        assert contents() == before
        with pytest.raises(PermissionError):
            decisions.append(kept, [decisions.Entry("press", "Ann", "key", "image", "keep")])
    assert contents() == before and not damage.survey()


def test_a_zip_that_sepl_has_open_is_let_go(kept, windows):
    (own := kept.folder / "upload.zip").write_bytes(b"PK\x05\x06" + bytes(18))
    sources.walk([own])
    assert recycle_bin.delete("study", kept.folder, "kept").held("studies")


def test_an_output_that_excel_has_open_is_named_and_kept(kept, windows, tmp_path, capsys):
    (out := tmp_path / "suspects.csv").write_bytes(b"earlier")
    with open(out, "rb"):
        assert sepl("suspects", "standard", "--out", out) == 1
    assert f"{out}: it is open in another program" in capsys.readouterr().err
    assert out.read_bytes() == b"earlier" and not list(tmp_path.glob("*.partial"))


@pytest.mark.slow
@pytest.mark.parametrize("code_page", ["cp1252", "cp437"])
def test_redirected_output_is_utf_8(tmp_path, code_page):
    def run(*arguments):
        env = os.environ | {"PYTHONIOENCODING": code_page}
        return subprocess.run([*SEPL, *arguments], cwd=ROOT, env=env, capture_output=True, encoding="utf-8")

    folder = write_pictures(tmp_path / "in", ["Łagodne/1.png", "Łagodne/2.png", "悪性/3.png"])
    imported = run("import", folder, "--name", "Łódź")
    assert imported.returncode == 0 and "Łagodne" in imported.stdout and "“" in imported.stdout
    assert "Łódź" in run("delete", "study", "missing").stderr
