import resource
import subprocess

import numpy as np
import pytest

from benchmarks import faults
from benchmarks.harness import CHROMIUM, SEPL
from sepl_core.workspace import files, runs, studies
from tests.conftest import TINY

pytestmark = pytest.mark.slow
REQUEST = {"study": "demo", "name": "twin", "settings": {"backbone": TINY, "hold_out": "North site"}}


@pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")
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
