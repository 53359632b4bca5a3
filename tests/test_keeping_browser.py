"""The bin, backups, damage and tabs that have lost their study, in Chromium."""

import shutil

from playwright.sync_api import expect

from benchmarks.harness import new_page, server, settle
from sepl_core import import_study
from sepl_core.workspace import decisions, files, jobs, recycle_bin, runs, studies
from tests.conftest import write_pictures
from tests.test_browser import click, sees, visit
from tests.test_formats import stored
from tests.test_keeping import NAMES, decide


def press(page, name, text):
    page.get_by_role("button", name=name).first.click()
    sees(page, text)


def test_deleting_tells_other_tabs_and_can_be_undone(browser, home):
    study = stored(home, files.FORMAT)
    run = runs.find("paper")
    job = jobs.create("train", "Training paper", {"study": study.id})
    job.state, job.message = "done", run.id
    job.save()
    with server() as (url, _):
        other = new_page(browser, f"{url}/results?study={study.id}&run={run.id}")
        sees(other, "Balanced accuracy")
        recycle_bin.delete("run", run.folder, "paper")
        other.reload()
        sees(other, "The run that this tab was showing has been deleted")
        press(other, "Go on without it", "Balanced accuracy")

        page = new_page(browser, url)
        sees(page, "what it made has since been deleted")
        press(page, "Delete", "For 30 days")
        press(page, "Delete study", "study with 1 run")
        assert not studies.all_studies()
        visit(other, "Train", "The study that this tab was showing has been deleted")
        press(page, "Bring back", "Brought back as")
        visit(other, "Results", "Balanced accuracy")
        press(page, "Empty the bin", "cannot be undone")
        page.get_by_role("button", name="Yes, delete for good").click()
        expect(page.get_by_role("heading", name="Bin")).to_have_count(0)
    assert not recycle_bin.items() and len(decisions.read(study)) == 2


def test_a_backup_is_restored_beside_a_damaged_study_and_finds_its_images(browser, tmp_path):
    study = import_study(write_pictures(tmp_path / "in", NAMES), "small")
    decide(study)
    with server() as (url, _):
        page = new_page(browser, f"{url}/data?view=Manage")
        press(page, "Back up", "does not hold the 3 images")
        with page.expect_download() as download:
            page.get_by_role("link", name="Download").click()
        download.value.save_as(tmp_path / "backup")
        shutil.rmtree(study.folder)
        broken = import_study(tmp_path / "in", "broken")
        decide(broken)
        for name in decisions.COPIES:
            (broken.folder / name).unlink()
        (tmp_path / "in").rename(tmp_path / "moved")

        page.goto(url)
        sees(page, "The study “broken” is damaged")
        press(page, "Restore a backup", "A backup that SEPL made")
        page.locator("input[type=file]").set_input_files(tmp_path / "backup")
        page.get_by_role("button", name="Restore", exact=True).click()
        sees(page, "Some images cannot be found")
        page.get_by_role("textbox", name="Where are they now?").fill(str(tmp_path / "moved"))
        press(page, "Find them", "Found 3 of the 3")
        visit(page, "Home", "is damaged")
        press(page, "Repair", "will no longer count")
        press(page, "Repair the study", "0 of 1")
    assert len(decisions.read(studies.find("small"))) == 1 and not studies.find("small").source_problems()


def test_train_needs_labels_and_keeps_a_typed_name(browser, home, tmp_path):
    study = stored(home, files.FORMAT)
    unlabelled = import_study(write_pictures(tmp_path / "in", ["1.png", "2.png"]), "unlabelled")
    with server() as (url, _):
        page = new_page(browser, f"{url}/train?study={unlabelled.id}")
        sees(page, "nothing to learn from")
        expect(page.get_by_role("button", name="Start training")).to_have_count(0)
        page.goto(f"{url}/train?study={study.id}")
        sees(page, "on this computer")
        page.get_by_role("textbox", name="Name of the run").fill("standard")
        click(page, "Paper", "Name of the run")
        settle(page)
        press(page, "Start training", 'already a run called "standard"')
