"""The app in Chromium."""

import re
import shutil
from pathlib import Path
from urllib.parse import urlparse

import pandas as pd
from playwright.sync_api import expect

from benchmarks.faults import finished
from benchmarks.harness import HANG_MS, ROOT, new_page, server, settle
from sepl_core import Settings, train
from sepl_core.data.decode import decode, encode
from sepl_core.diagnose import models
from sepl_core.reporting import decision
from sepl_core.review import state
from sepl_core.workspace import decisions, jobs, runs, studies
from sepl_core.workspace import files as workspace
from tests.conftest import TINY

expect.set_options(timeout=HANG_MS)

# Loaded by the server and by its jobs.
WATCH_SOCKETS = """
import os, sys
def watch(event, arguments):
    host = arguments[0] if event == "socket.getaddrinfo" else None
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    if host not in (None, "127.0.0.1", "localhost", "::1"):
        print(host, file=open(os.environ["OUTSIDE"], "a"))
        raise OSError("no outside requests")
sys.addaudithook(watch)
open(os.environ["OUTSIDE"], "a").close()
"""


def sees(page, text):
    expect(page.get_by_text(text).first).to_be_visible()
    settle(page)
    expect(page.get_by_text("Something went wrong")).to_have_count(0)


def visit(page, name, text):
    page.get_by_test_id("stSidebarNav").get_by_role("link", name=name).click()
    sees(page, text)


def click(page, name, text):
    page.get_by_test_id("stMain").get_by_text(name, exact=True).first.click()
    sees(page, text)


def upload(page, paths):
    page.get_by_test_id("stMain").locator("input[type=file]").set_input_files(paths)


def choose(page, label, option):
    page.get_by_role("combobox", name=label).click()
    page.get_by_role("option", name=option, exact=True).click()
    settle(page)


def wait_for_jobs():
    """For as long as their processes live, however slow the machine."""
    assert [finished(job).state for job in jobs.all_jobs()] == ["done"]


def shown_image(page):
    return re.search(r"(synthetic_\d+)( · |$)", page.get_by_test_id("stMain").inner_text(), re.MULTILINE)[1]


def test_the_whole_path_with_no_outside_request(browser, tmp_path, demo_table, home):
    from sepl_core.features.weights import hub_file

    hub_file(Settings().backbones[0])
    (tmp_path / "sitecustomize.py").write_text(WATCH_SOCKETS)
    with server(PYTHONPATH=str(tmp_path), OUTSIDE=str(tmp_path / "outside.txt")) as (url, _):
        page = new_page(browser, "about:blank")
        hosts = set()
        page.on("request", lambda request: hosts.add(urlparse(request.url).hostname))
        page.goto(f"{url}/review")
        sees(page, "There is no study yet")
        click(page, "Get started", "Take the tour")
        page.get_by_role("button", name="Start the demo").click()
        expect(page.get_by_role("button", name="Cancel")).to_be_visible()
        page.reload()
        wait_for_jobs()
        click(page, "Open", "Balanced accuracy")
        for view, text in {
            "By domain": "never saw it",
            "By patient": "Split the results",
            "Confidence": "stated chances",
            "Layers": "Final answer",
            "Wrong labels": "more likely wrong than right",
        }.items():
            click(page, view, text)

        sees(page, "It beats always naming the commonest class")
        page.get_by_role("button", name="Download").first.click()
        with page.expect_download() as download:
            page.get_by_role("button", name="The answers that were scored").click()
        answers = pd.read_csv(download.value.path()).query("tested_as == 'held_out'")
        sees(page, f"{(answers['label'] == answers['prediction']).sum()} of 320")
        page.keyboard.press("Escape")

        visit(page, "Data", "These images are synthetic")
        click(page, "Gallery", "320 images")
        visit(page, "Inspect", "Voters without a map")
        expect(page.get_by_alt_text("Where this layer looked")).to_have_count(6)
        click(page, "Typical mistakes", "The layer says")

        visit(page, "Review", "Your name")
        page.get_by_role("textbox", name="Your name").fill("Reader A")
        click(page, "Start reviewing", "chance of being wrong")
        page.keyboard.press("x")
        sees(page, ": excluded.")
        click(page, "Grid", "Select all on this page")
        click(page, "Select all on this page", "18 selected")
        click(page, "Take the suggestions", "must be decided one by one")
        saved = int(re.search(r"Saved for (\d+)", page.inner_text("body"))[1])
        click(page, "Progress", "Wrong labels found")
        page.get_by_role("button", name="Export").first.click()
        with page.expect_download() as download:
            page.get_by_role("button", name="Corrected labels").click()
        assert (pd.read_csv(download.value.path())["sepl_status"] == "relabelled").sum() == saved > 5
        page.keyboard.press("Escape")
        page.get_by_role("button", name="Retrain").first.click()
        sees(page, "Before and after the review")
        click(page, "Revised labels", "so quote the first")
        visit(page, "Compare", "Difference, balanced")
        visit(page, "Train", "Roughly")

        visit(page, "Diagnose", "Trained on synthetic drawings")
        click(page, "Draw a new synthetic image", "Plausible diagnoses")
        choose(page, "Model", "Starter model")
        sees(page, "Dermoscopy only")
        stored = set(home.rglob("*"))
        upload(page, ROOT / "docs" / "results.png")
        sees(page, "this image is unfamiliar")
        choose(page, "Model", "Demo run")
        page.reload()
        sees(page, "Trained on synthetic drawings")
        upload(page, demo_table.parent / "synthetic_0000.jpg")
        sees(page, "The most similar labelled cases")
        with page.expect_download() as download:
            page.get_by_role("button", name="Printable report").click()
        assert set(home.rglob("*")) == stored
        report = new_page(browser, "about:blank")
        report.set_content(download.value.path().read_text("utf-8"))
        assert len(re.findall(rb"/Type\s*/Page\b", report.pdf(format="A4"))) == 1
    assert hosts <= {"localhost", None} and (tmp_path / "outside.txt").read_text() == ""


def test_two_reviewers_a_double_press_a_reload_and_a_kill(browser, study):
    with server() as (url, process):
        first, second, third = (new_page(browser, f"{url}/review?reviewer={name}") for name in "ABC")
        for page in (first, second, third):
            sees(page, "Keep the label")
        seen = shown_image(first)
        first.get_by_role("button", name="Keep the label").evaluate("button => { button.click(); button.click() }")
        sees(first, "kept as")
        click(second, "2×", "Left to right")
        assert shown_image(second) == seen
        second.keyboard.press("x")
        sees(second, "others differ")

        following = shown_image(first)
        first.reload()
        sees(first, "Keep the label")
        assert shown_image(first) == following != seen

        choose(second, "Queue", "Readers disagree")
        sees(second, "You are a party")
        choose(third, "Queue", "Readers disagree")
        assert shown_image(third) == seen and "queue=Readers" in third.url
        third.keyboard.press("x")
        expect(third.get_by_text(": excluded.")).to_be_visible()
        process.kill()
    log = decisions.read(study)[["reviewer", "image_id", "mode"]].to_numpy().tolist()
    assert log == [["A", seen, ""], ["B", seen, ""], ["C", seen, "adjudication"]]


def test_eight_sessions_each_get_their_own_answer(browser, run, demo_table):
    def answer(page):
        expect(page.get_by_text("Printable report")).to_be_visible()
        page.get_by_text("Show where the model looked").click()
        heat_map = page.get_by_alt_text("The image under its map").get_attribute("src")
        return page.get_by_test_id("stProgress").first.inner_text(), heat_map

    paths = sorted(demo_table.parent.glob("*.jpg"))[:40:5]
    with server() as (url, _):
        pages = [new_page(browser, f"{url}/diagnose?model={run.id}") for _ in paths]
        for page in pages:
            expect(page.get_by_text("It can only choose among")).to_be_visible()
        for page, path in zip(pages, paths, strict=True):
            upload(page, path)
        at_once = [answer(page) for page in pages]
        assert len({heat_map for _, heat_map in at_once}) == 8
        for index in (0, 5):
            alone = new_page(browser, f"{url}/diagnose?model={run.id}")
            upload(alone, paths[index])
            assert answer(alone) == at_once[index]


def test_a_batch_never_shows_one_files_verdict_for_another(browser, run, study, tmp_path):
    def files(*rows):
        return [{"name": "photo.jpg", "mimeType": "image/jpeg", "buffer": study.read(row)} for row in rows]

    def verdict():
        return page.get_by_test_id("stAlert").last.inner_text()

    (spool := tmp_path / "spool").mkdir()
    (tmp_path / "model.sepl").write_bytes(models.export(run))
    flagged, cleared = (run.scores.answers.rows[run.scores.answers.attention == flag][0] for flag in (True, False))
    with server(TMPDIR=str(spool)) as (url, _):
        page = new_page(browser, f"{url}/diagnose?model={run.id}")
        sees(page, "It can only choose among")
        untouched = spool.stat().st_mtime_ns
        upload(
            page, [*files(cleared, flagged), {"name": "big.jpg", "mimeType": "image/jpeg", "buffer": bytes(3_000_000)}]
        )
        sees(page, "3 files: 1 flagged for attention; 1 not flagged; 1 unreadable")
        assert "Needs attention: photo.jpg (2 of 2)" in verdict() and spool.stat().st_mtime_ns == untouched
        table = page.get_by_test_id("stDataFrame").bounding_box()
        page.mouse.click(table["x"] + 40, table["y"] + table["height"] * 7 / 8, delay=50)
        sees(page, "No serious diagnosis is likely: photo.jpg (1 of 2)")
        click(page, "These photos all show one lesion", "Left out: big.jpg (unreadable)")
        assert "Needs attention" in verdict()
        upload(page, files(flagged))
        sees(page, "4 files")

        page.reload()
        sees(page, "It can only choose among")
        stretched = encode(decode(study.read(flagged)).resize((768, 256)), quality=95)
        upload(page, {"name": "wide.jpg", "mimeType": "image/jpeg", "buffer": stretched})
        sees(page, "wide.jpg")
        photo = page.get_by_alt_text("The uploaded image")
        column = page.get_by_test_id("stColumn").filter(has=photo)
        assert 200 < photo.bounding_box()["width"] <= column.bounding_box()["width"] + 1

        page.get_by_role("button", name="Import a model").click()
        page.get_by_test_id("stPopoverBody").locator("input[type=file]").set_input_files(tmp_path / "model.sepl")
        page.get_by_role("button", name="Import", exact=True).dblclick()
        sees(page, "Imported.")
        assert len(runs.all_runs()) == 2
        workspace.remove(runs.find("run (2)").folder)
        page.reload()
        sees(page, "has been deleted")
        click(page, "Use the starter model", "Dermoscopy only")
        upload(page, ROOT / "docs" / "results.png")
        sees(page, "No answer for results.png")
        sees(page, "Dermoscopy only")


def test_uploading_a_study_and_names_that_look_like_markup(browser, study, demo_table, tmp_path):
    names = [
        "**bold** ![x](/x.png)",
        "<b>tag</b> $x$ :red[y]",
        ":smile: 黑色素瘤 🙂 -> www.example.test",
        "`code` [a](b) _c_",
    ]
    table = pd.read_csv(demo_table)
    table["label"] = table["label"].map(dict(zip(study.info.classes, names, strict=True)))
    table.to_excel(tmp_path / "labels.xlsx", index=False)
    shutil.make_archive(str(tmp_path / "images"), "zip", demo_table.parent)
    with server() as (url, _):
        page = new_page(browser, f"{url}/data?task=new&source=Upload+files")
        upload(page, [tmp_path / "images.zip", tmp_path / "labels.xlsx"])
        sees(page, "180 images, 4 classes, 4 domains")
        page.get_by_role("textbox", name="Name of the study").fill(names[0])
        page.keyboard.press("Enter")
        settle(page)
        click(page, "Import", "Train a model")
        marked = studies.find(names[0])
        assert not marked.source_problems()
        train(marked, names[1], Settings(backbone=TINY))
        for path, text, expected in (
            ("", "Your studies", names[:2]),
            ("review?reviewer=A", "Keep the label", names),
            ("results", "The model's answer", [n[:15] for n in names]),
        ):
            page.goto(f"{url}/{path}")
            sees(page, text)
            main = page.get_by_test_id("stMain")
            assert all(name in main.inner_text().replace("\u2060", "") for name in expected)
            expect(main.locator("img[src$='x.png'], a[href*='example'], .katex")).to_have_count(0)


def test_a_new_clinic_in_four_steps(browser, run, clinic_table, tmp_path):
    truth = {Path(path).stem: label for path, label in zip(clinic_table["image"], clinic_table["label"], strict=True)}
    with server() as (url, _):
        page = new_page(browser, f"{url}/new_clinic?model={run.id}")
        sees(page, "in four steps")
        click(page, "Look at the images", "Give the clinic a name")
        page.get_by_role("textbox", name="Name of the clinic").fill("Harbour clinic")
        upload(page, shutil.make_archive(str(tmp_path / "images"), "zip", Path(clinic_table["image"][0]).parent))
        sees(page, "images.zip")
        click(page, "Look at the images", "Only labels can show")
        sees(page, "bluer")

        click(page, "Next: label some images", "How many images can you label?")
        page.get_by_role("spinbutton").fill("80")
        page.keyboard.press("Enter")
        settle(page)
        click(page, "Choose the images", "0 of the 80 chosen")
        click(page, "Label in Review", "Your name")
        page.get_by_role("textbox", name="Your name").fill("Reader A")
        click(page, "Start reviewing", "80 cases to label")
        for left in (79, 78):
            assert "suggest" not in page.get_by_test_id("stMain").inner_text()
            page.keyboard.press(str(1 + run.record.known.index(truth[shown_image(page)])))
            sees(page, f"{left} cases to label")

        visit(page, "New clinic", "2 of the 80 chosen")
        with page.expect_download() as download:
            page.get_by_role("button", name="Download the sheet").click()
        filled = pd.read_excel(download.value.path(), engine="openpyxl")
        filled.assign(label=filled["image_id"].map(truth)).to_excel(tmp_path / "filled.xlsx", index=False)
        upload(page, tmp_path / "filled.xlsx")
        click(page, "Save 78 labels", "80 of the 80 chosen")

        click(page, "Next: adapt the model", "40 are the test sample")
        click(page, "Adapt the model", "Tested on 40 images")
        record = runs.all_runs()[0].record
        sees(page, decision.decide(record).headline)
        labels = state.read(studies.find("Harbour clinic")).live
        assert record.taught == 40 and (labels["to_label"] == labels["image_id"].map(truth)).all()
        page.get_by_role("button", name="Report").first.click()
        with page.expect_download() as download:
            page.get_by_role("button", name="The report, as a web page").click()
        assert "Before and after adapting" in download.value.path().read_text("utf-8")
        page.keyboard.press("Escape")
        click(page, "All results", "Balanced accuracy")
        visit(page, "Inspect", "Voters without a map")


def test_a_case_is_saved_only_on_request_and_followed_up(browser, run, study, home):
    with server() as (url, _):
        page = new_page(browser, f"{url}/diagnose?model={run.id}")
        upload(page, [{"name": "photo.jpg", "mimeType": "image/jpeg", "buffer": study.read(0)}])
        click(page, "Save this case", "Your own impression")
        choose(page, "Your own impression", run.record.known[0])
        assert len(studies.all_studies()) == 1
        page.get_by_role("button", name="Save", exact=True).click()
        sees(page, "Saved in")
        sees(page, "Plausible diagnoses")
        click(page, "Saved cases", "Waiting for a result: 1")
        choose(page, "Biopsy result", run.record.known[0])
        click(page, "Enter", "you had 1 right")
