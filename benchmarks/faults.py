"""Kill jobs and the server at random moments, and check after each kill that nothing is lost or half done."""

import argparse
import os
import random
import shutil
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from playwright.sync_api import Browser

from benchmarks.harness import chromium, new_page, server, settle
from sepl_core.data.demo import write_demo
from sepl_core.importing.study import import_study
from sepl_core.workspace import decisions, files, jobs, runs, studies
from sepl_core.workspace.jobs import Job

MOMENTS = {
    "import": ("Looking through", 0.12),
    "extraction": ("Looking at the images", 3.0),
    "training": ("Training the probes", 0.8),
    "saving": ("Saving", 0.01),
    "review": ("", 0.3),
}
"""The stage to wait for, and the longest wait after it before the kill."""
TRAIN: dict[str, Any] = {"study": "base", "name": "run", "settings": {"backbone": "resnet18.a1_in1k"}}


def finished(job: Job) -> Job:
    while (job := jobs.load(job.id)).state == "running":
        time.sleep(0.05)
    return job


def started(kind: str, request: dict[str, Any]) -> Job:
    job = jobs.create(kind, kind, request)
    job.start()
    return job


def kill_job(job: Job, stage: str, delay: float) -> bool:
    """Whether the kill came before the job's end."""
    process = psutil.Process(int((job.folder / "process").read_text().partition("-")[0]))
    while (now := jobs.load(job.id)).state == "running" and not now.stage.startswith(stage):
        time.sleep(0.001)
    time.sleep(delay)
    if process.is_running():
        process.kill()
    return finished(job).state == "failed"


def kill_server(browser: Browser, reviewer: str, delay: float) -> None:
    """One decision is seen through, and the kill lands somewhere in the next."""
    before = decisions.read(studies.find("base"))
    with server() as (url, process):
        page = new_page(browser, f"{url}/review?study={studies.find('base').id}&reviewer={reviewer}&queue=Everything")
        page.get_by_text("Keep the label").wait_for()
        settle(page)
        page.keyboard.press("k")
        page.get_by_text("kept as").wait_for()
        settle(page)
        page.keyboard.press("x")
        time.sleep(delay)
        acknowledged = page.get_by_text(": excluded.").count()
        process.kill()
        page.close()
    after = decisions.read(studies.find("base"))
    assert after[: len(before)].to_numpy().tolist() == before.to_numpy().tolist(), "the log changed"
    assert after["action"][len(before) :].tolist() in [["keep", "exclude"], *[["keep"]] * (not acknowledged)], (
        "a decision was lost"
    )


def run(kills: int, seed: int, folder: Path) -> Counter[str]:
    """Works in the current workspace. Returns how many kills of each kind landed."""
    rng = random.Random(seed)
    table = write_demo(folder, 20)
    landed = Counter[str]()
    keys = import_study(table, "base").images["key"].tolist()
    import_study(table, "undecided")
    expected = runs.find(finished(started("train", TRAIN)).message).scores.posterior
    with chromium() as browser:
        for number in range(kills):
            moment, (stage, longest) = list(MOMENTS.items())[number % len(MOMENTS)]
            if moment == "review":
                kill_server(browser, f"reviewer-{number}", rng.uniform(0, longest))
                landed[moment] += 1
                continue
            if moment == "extraction":
                shutil.rmtree(files.home("cache"))
            request: dict[str, Any] = {
                "paths": [str(table)],
                "name": f"study {number}",
                "labels": None,
                "roles": {},
                "add": False,
                "roots": None,
            }
            job = started("import", request) if moment == "import" else started("train", TRAIN | {"study": "undecided"})
            count = len(runs.all_runs())
            if kill_job(job, stage, rng.uniform(0, longest)):
                landed[moment] += 1
                assert all(study.images["key"].tolist() == keys for study in studies.all_studies()), (
                    "a half study shows"
                )
                assert all(np.array_equal(one.scores.posterior, expected) for one in runs.all_runs()), (
                    "a half run shows"
                )
                job.start()
            job = finished(job)
            assert job.state == "done", job.message
            if moment == "import":
                assert studies.find(job.message).images["key"].tolist() == keys
            else:
                assert np.array_equal(runs.find(job.message).scores.posterior, expected), "the resumed run differs"
                assert len(runs.all_runs()) == count + 1, "the run was stored twice"
            job.dismiss()
    assert not any(files.home("scratch").iterdir()), "something was left behind"
    return landed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["SEPL_HOME"] = f"{scratch}/home"
        print("All checks passed. Kills that landed:", dict(run(options.kills, options.seed, Path(scratch, "images"))))
