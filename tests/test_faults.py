import resource
import shutil
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks import faults
from benchmarks.harness import SEPL
from sepl_core import SeplError, predict, suspects
from sepl_core.review import export
from sepl_core.workspace import files, runs, studies
from tests.conftest import TINY

FIXTURES = Path(__file__).parent / "fixtures"
REQUEST = {"study": "demo", "name": "twin", "settings": {"backbone": TINY, "hold_out": "North site"}}


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
def test_one_kill_of_each_kind(tmp_path):
    assert faults.run(len(faults.MOMENTS), 0, tmp_path / "images").total() >= 3


def test_jobs_at_once_take_turns_and_can_be_cancelled(run):
    started = [faults.started("train", REQUEST) for _ in range(3)]
    started[2].cancel()
    assert [faults.finished(job).state for job in started] == ["done", "done", "cancelled"]
    assert sorted(one.record.name for one in runs.all_runs()) == ["run", "twin", "twin (2)"]
    assert all(np.array_equal(one.scores.posterior, run.scores.posterior) for one in runs.all_runs())


def test_a_disk_that_takes_no_more_leaves_no_half_work(study, demo_table):
    def cramped():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    for command in (
        ["import", demo_table, "--name", "demo"],
        ["train", "demo", "--name", "x", "--backbone", TINY, "--hold-out", "North site"],
    ):
        result = subprocess.run([*SEPL, *command], preexec_fn=cramped, capture_output=True, text=True)
        assert result.returncode == 1 and len(result.stderr.splitlines()) == 1
    assert len(studies.find("demo").images) == 180 and len(runs.all_runs()) == 1
    assert not any(files.home("scratch").iterdir())


def test_a_workspace_in_format_1_opens_whole(home, tmp_path):
    """Never rebuild this fixture. A new format adds its own, and a migration."""
    zipfile.ZipFile(FIXTURES / "workspace-1.zip").extractall(home)
    study = studies.find("stored")
    assert study.info.count == 16 and not study.source_problems()
    assert export.log_table(study)["action"].tolist() == ["relabel", "comment"]
    assert export.corrected_table(study)["sepl_status"][0] == "relabelled"
    (tmp_path / "image.jpg").write_bytes(study.read(0))
    for name in ("standard", "paper"):
        assert len(suspects(name)) == 16
        expected = pd.read_csv(home / f"{name}.csv").filter(like="p_").to_numpy()
        assert predict(tmp_path / "image.jpg", name).filter(like="p_").to_numpy() == pytest.approx(expected, abs=0.1)


def test_a_later_format_is_refused_by_name(study):
    with files.database(study.file) as db:
        db.execute("PRAGMA user_version = 2")
    with pytest.raises(SeplError, match="Update SEPL"):
        studies.find("demo")
