"""Nothing is lost: the bin, damage, the log's second copy, outputs, backups and moved images."""

import json
import random
import shutil
import sqlite3
import tracemalloc
import zipfile
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from sepl_core import SeplError, import_study
from sepl_core.workspace import backup, cases, damage, decisions, files, jobs, moved, recycle_bin, runs, studies
from tests.conftest import picture, write_pictures
from tests.test_cli import sepl
from tests.test_formats import stored

MAIN, COPY = decisions.COPIES
NAMES = ["a/1.png", "a/2.png", "b/3.png"]


@pytest.fixture
def kept(home):
    """A study with files of its own, two runs and two decisions."""
    return stored(home, files.FORMAT)


@pytest.fixture
def small(tmp_path):
    return import_study(write_pictures(tmp_path / "in", NAMES), "small")


def decide(study, count=1):
    decisions.append(study, [decisions.Entry(files.new_id(), "Reader", "k", "i", "skip") for _ in range(count)])


def log_of(study):
    return decisions.read(study).to_numpy().tolist()


def everything_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock"}


def delete_rows(path):
    with closing(sqlite3.connect(path)) as db:
        db.executescript("DROP TRIGGER no_DELETE; DELETE FROM log")


HARMS = {
    "missing": lambda path: path.unlink(),
    "emptied": lambda path: path.write_bytes(b""),
    "overwritten": lambda path: path.write_bytes(b"\xff not what it was" * 99),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[: path.stat().st_size // 2]),
    "other JSON": lambda path: path.write_text('{"format": 2, "name": 1}'),
}
LOG_HARMS = HARMS | {
    "without rows": delete_rows,
    "a changed letter": lambda path: path.write_bytes(path.read_bytes().replace(b"Reader", b"Leader")),
}


def test_a_deleted_study_comes_back_whole_when_its_names_are_taken(kept, tmp_path, capsys):
    before = log_of(kept)
    assert sepl("delete", "study", "stored", "--with-decisions") == 0
    assert not studies.all_studies() and not runs.all_runs()
    with pytest.raises(SeplError, match="deleted"):
        decide(kept)
    import_study(write_pictures(tmp_path / "in", NAMES), "stored")
    assert sepl("bin") == sepl("bin", "restore", "stored") == 0 and "30 days left" in capsys.readouterr().out
    back = studies.find("stored (2)")
    assert log_of(back) == before and len(runs.all_runs(back)) == 2 and not back.source_problems()
    assert not recycle_bin.items()


def test_a_run_comes_back_after_its_study(kept, capsys):
    assert sepl("delete", "run", "paper") == 0
    runs.find("standard").rename("paper")
    assert sepl("delete", "study", "stored") == 0
    assert sepl("bin", "restore", "paper") == 1 and "Bring that back first" in capsys.readouterr().err
    assert sepl("bin", "restore", "stored") == sepl("bin", "restore", "paper") == 0
    assert sorted(run.record.name for run in runs.all_runs(kept)) == ["paper", "paper (2)"]


def test_the_bin_keeps_for_30_days_and_empties_on_purpose(kept, home):
    for name, days in (("paper", 30.01), ("standard", 29.99)):
        item = recycle_bin.delete("run", runs.find(name).folder, name)
        deleted = (datetime.now(UTC) - timedelta(days)).isoformat()
        files.write_json(item.folder / recycle_bin.NOTE, vars(item) | {"deleted": deleted})
    (recycle_bin.delete("study", kept.folder, "stored").folder / recycle_bin.NOTE).write_text("damaged")
    assert [(item.kind, item.days_left) for item in recycle_bin.items()] == [("study", 30), ("run", 1)]
    assert sepl("bin", "empty", "") == 1
    assert sepl("bin", "empty", "standard") == 0 and len(recycle_bin.items()) == 1
    assert sepl("bin", "empty") == 0 and not any((home / "bin").iterdir())


@pytest.mark.parametrize("harm", LOG_HARMS)
@pytest.mark.parametrize("name", decisions.COPIES)
def test_either_copy_of_the_log_restores_the_other(small, name, harm):
    decide(small, 200)
    before = log_of(small)
    LOG_HARMS[harm](small.folder / name)
    decide(small)
    assert log_of(small)[:-1] == before and decisions.read_seal(small.folder).recovered
    (small.folder / (COPY if name == MAIN else MAIN)).unlink()
    assert log_of(small)[:-1] == before


@pytest.mark.parametrize("harm", [*HARMS, "without rows"])
def test_a_log_that_is_lost_twice_is_never_read_as_empty(small, harm, capsys):
    decide(small, 200)
    for name in decisions.COPIES:
        LOG_HARMS[harm](small.folder / name)
    for attempt in (decisions.read, decide):
        with pytest.raises(SeplError, match="second copy"):
            attempt(small)
    assert sepl("list") == 0 and "small: damaged" in capsys.readouterr().out
    assert sepl("repair", "small") == 0 and "of 200" in capsys.readouterr().out
    decide(small)
    assert not damage.survey() and log_of(small)


def test_an_earlier_sepls_log_gains_a_copy_and_a_crash_between_the_copies_loses_nothing(home):
    study = stored(home, 1)
    before = log_of(study)
    behind = {name: (study.folder / name).read_bytes() for name in (COPY, decisions.SEAL)}
    decide(study)
    for name, content in behind.items():
        (study.folder / name).write_bytes(content)
    assert log_of(study)[:-1] == before and not decisions.read_seal(study.folder).recovered
    (study.folder / MAIN).unlink()
    (study.folder / decisions.SEAL).unlink()
    assert log_of(study)[:-1] == before


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize("name", ["study.sqlite", "run.json", "model.sepl", "scores.safetensors", "images.json"])
@pytest.mark.slow
def test_one_damaged_thing_blocks_nothing_else(kept, tmp_path, capsys, name, harm):
    if (name, harm) == ("images.json", "other JSON"):
        harm = "emptied"
    kept.save_info()
    kind, folder = ("study", kept.folder) if name == "study.sqlite" else ("run", runs.find("paper").folder)
    HARMS[harm](folder / name)
    assert sepl("import", write_pictures(tmp_path / "in", NAMES), "--name", "new") == 0
    assert sepl("list") == 0 and capsys.readouterr().out.count(": damaged.") == 1
    assert sepl("card", "standard", "--out", tmp_path / "card.html") == sepl("delete", "study", "new") == 0
    assert sepl("delete", kind, damage.survey()[0].name) == 0 and not damage.survey()


def test_damaged_jobs_and_small_files_are_shown(small, capsys):
    job = jobs.create("train", "Training", {})
    (job.folder / "job.json").write_text("[]")
    (small.folder / "cases").mkdir()
    for name in ("cases/x.json", "clinic.json"):
        (small.folder / name).write_text("{")
    assert sepl("list") == 0 and capsys.readouterr().out.count(": damaged.") == 2 and not cases.read(small)
    assert sepl("repair", "small") == 0 and not damage.survey()
    assert len(list((small.folder / files.SET_ASIDE).iterdir())) == 2


@pytest.mark.parametrize("recorded", [True, False])
def test_no_output_replaces_a_studys_own_files(tmp_path, home, recorded, capsys):
    root = write_pictures(tmp_path / "in", NAMES)
    (table := root / "labels.csv").write_text("image,label\na/1.png,x\na/2.png,y\nb/3.png,y\n")
    study = import_study(table, "s")
    study.info.tables = [str(table)] * recorded
    study.save_info()
    packed = shutil.make_archive(str(tmp_path / "packed"), "zip", write_pictures(tmp_path / "other", NAMES, 9))
    recycle_bin.delete("study", import_study(packed, "binned").folder, "binned")
    (tmp_path / "link.csv").symlink_to(root / "a/1.png")
    before = everything_in(tmp_path)
    for out in (table, root / "b/../a/2.png", tmp_path / "link.csv", packed, study.file, study.folder / "new.csv"):
        for command in ("export-labels", "backup"):
            assert sepl(command, "s", "--out", out) == 1 and "Cannot write" in capsys.readouterr().err
    assert sepl("predict", tmp_path / "other", "--out", tmp_path / "other/a/1.png") == 1
    assert everything_in(tmp_path) == before
    assert [sepl("export-labels", "s", "--out", root / "corrected.csv") for _ in range(2)] == [0, 0]


@pytest.mark.parametrize("version", range(1, files.FORMAT + 1))
def test_a_backup_carries_everything_and_overwrites_nothing(home, tmp_path, monkeypatch, version):
    study = stored(home, version)
    (study.folder / "history").mkdir()
    (study.folder / "history" / "earlier").write_text("kept")
    before = log_of(study)
    assert sepl("backup", "stored", "--out", tmp_path / "b") == 0
    monkeypatch.setenv("SEPL_HOME", str(tmp_path / "elsewhere"))
    shutil.rmtree(home)
    assert sepl("restore", tmp_path / "b") == sepl("restore", tmp_path / "b") == 0
    assert studies.find("stored").id == study.id
    for name in ("stored", "stored (2)"):
        copy = studies.find(name)
        assert log_of(copy) == before and not copy.source_problems()
        assert (copy.folder / "history" / "earlier").read_text() == "kept"
        assert [len(run.scores.keys) for run in runs.all_runs(copy)] == [16, 16]


@pytest.mark.parametrize(("harmed", "gained"), [([studies.FILE], 1), (decisions.COPIES, 0)])
def test_a_backup_mends_its_damaged_study_and_keeps_later_decisions(kept, tmp_path, harmed, gained):
    assert sepl("backup", "stored", "--out", tmp_path / "b") == 0
    decide(kept)
    for name in harmed:
        HARMS["emptied"](kept.folder / name)
    restored = backup.restore(tmp_path / "b")
    assert restored.mended and restored.lost_decisions == 1 - gained and not damage.survey()
    assert len(log_of(studies.find("stored"))) == 2 + gained and len(runs.all_runs()) == len(runs.all_runs(kept)) == 2


def test_a_damaged_or_odd_backup_changes_nothing(small, tmp_path, home):
    decide(small)
    assert sepl("backup", "small", "--out", tmp_path / "b") == 0
    good = (tmp_path / "b").read_bytes()
    with zipfile.ZipFile(tmp_path / "b") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(members.pop(backup.MANIFEST))

    def rebuilt(changes, **fields):
        parts = {name: content for name, content in (members | changes).items() if content is not None}
        with zipfile.ZipFile(tmp_path / "odd", "w") as archive:
            archive.writestr(backup.MANIFEST, json.dumps(manifest | {"file_count": len(parts)} | fields))
            for name, content in parts.items():
                archive.writestr(name, content)
        return (tmp_path / "odd").read_bytes()

    odd = [b"", good[:-30], good[40:], rebuilt({}, study="../x"), rebuilt({}, runs=["0" * 12]), rebuilt({}, format=99)]
    odd += [rebuilt({name: b"x"}) for name in ("study/../../x", "/x", "study/study.sqlite", "study/study.sqlite/x")]
    odd += [rebuilt({f"study/{name}": None for name in decisions.COPIES}), rebuilt({}, file_count=99)]
    before = everything_in(home)
    for content in odd:
        (tmp_path / "odd").write_bytes(content)
        with pytest.raises(SeplError, match="backup"):
            backup.restore(tmp_path / "odd")
    assert everything_in(home) == before

    rng = random.Random(0)
    for place in rng.sample(range(len(good)), 150):
        (tmp_path / "odd").write_bytes(good[:place] + bytes([good[place] ^ 1 << rng.randrange(8)]) + good[place + 1 :])
        try:
            copy = backup.restore(tmp_path / "odd").study
        except SeplError:
            assert everything_in(home) == before
        else:  # the bit was in a date or the like
            assert log_of(copy) == log_of(small) and copy.images.equals(small.images)
            files.remove(copy.folder)


def test_a_backup_holds_no_whole_file_in_memory(small, tmp_path):
    size = 30_000_000
    (small.folder / "files" / "large.zip").parent.mkdir(exist_ok=True)
    (small.folder / "files" / "large.zip").write_bytes(bytes(size))
    tracemalloc.start()
    with open(tmp_path / "b", "wb") as file:
        backup.write(small, file)
    backup.restore(tmp_path / "b")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < size / 5


def test_a_restored_study_cannot_read_outside_the_servers_folders(small, tmp_path):
    assert sepl("backup", "small", "--out", tmp_path / "b") == 0
    restored = backup.restore(tmp_path / "b", roots=[tmp_path / "allowed"])
    assert restored.lost_images == len(restored.study.source_problems()) == 3
    (tmp_path / "allowed").mkdir()
    (tmp_path / "allowed" / "link").symlink_to(tmp_path / "in")
    assert moved.find_again(restored.study, [tmp_path / "allowed"], [tmp_path / "allowed"]) == (0, 3)
    with pytest.raises(SeplError, match="outside"):
        moved.find_again(restored.study, [tmp_path / "in"], [tmp_path / "allowed"])


def test_moved_images_are_found_by_content_and_not_by_name(small, tmp_path, capsys):
    contents = [small.read(row) for row in range(3)]
    new = (tmp_path / "in").rename(tmp_path / "new")
    with zipfile.ZipFile(tmp_path / "rest.zip", "w") as archive:
        archive.write(new / "a/1.png", "renamed.png")
    picture(9).save(new / "a/1.png")
    (new / "a/2.png").rename(new / "b/other.png")
    assert sepl("find-images", "small", new) == 1 and "Found 2 of the 3" in capsys.readouterr().err
    assert sepl("find-images", "small", tmp_path / "rest.zip") == 0
    found = studies.find("small")
    assert [found.read(row) for row in range(3)] == contents
    assert found.images[["key", "image_id", "label"]].equals(small.images[["key", "image_id", "label"]])
