"""Importing and changing a study, in Chromium."""

from playwright.sync_api import expect

from benchmarks.harness import new_page, server, settle
from sepl_core import import_study
from sepl_core.workspace import studies
from tests.conftest import write_pictures
from tests.test_browser import click, sees, upload
from tests.test_import_plan import brief, lay_out


def open_classes(page):
    page.get_by_role("button", name="Edit the classes").click()
    sees(page, "The classes are grades")
    return page.get_by_role("dialog")


def test_a_question_an_addition_and_undo(browser, tmp_path):
    folder = lay_out(tmp_path / "North", "i/a.png i/b.png i/c.png", {"t.csv": "image,x,y / a,1,0 / b,0,1 / c,0,0"})
    (tmp_path / "more.csv").write_text("image,label,patient\na,y,p1\n")
    with server() as (url, _):
        page = new_page(browser, f"{url}/data?source=Upload+a+folder")
        sees(page, "A folder of images")
        upload(page, folder)
        sees(page, "Their diagnosis is not known")
        expect(page.get_by_alt_text("One of the images")).to_have_count(6)
        expect(page.get_by_role("button", name="Import", exact=True)).to_have_count(0)
        page.get_by_role("textbox", name="Its name").fill("z")
        page.keyboard.press("Enter")
        settle(page)
        click(page, "Use this", "3 images, 3 classes")
        click(page, "Import", "Train a model")
        assert brief(studies.find("North")) == "a=x b=y c=z"

        click(page, "Add images or labels", "Add to North")
        click(page, "Back", "Train a model")
        click(page, "Add images or labels", "Add to North")
        click(page, "Upload files", "a spreadsheet alone")
        upload(page, tmp_path / "more.csv")
        sees(page, "found for 1 of 1 rows")
        click(page, "See what would change", "Given another label: 1 image.")
        assert brief(studies.find("North")) == "a=x b=y c=z"
        second = new_page(browser, f"{url}/data?task=add")
        sees(second, "a spreadsheet alone")
        upload(second, tmp_path / "more.csv")
        sees(second, "Another change to this study is waiting")
        second.close()
        click(page, "Apply", "Train a model")
        assert brief(studies.find("North")) == "a=y#p1 b=y c=z"
        click(page, "Undo", "The last change")
        page.get_by_role("button", name="Undo this change").click()
        sees(page, "The study does not say which images")
        assert brief(studies.find("North")) == "a=x b=y c=z"


def test_two_tabs_edit_classes_without_undoing_each_other(browser, tmp_path):
    import_study(write_pictures(tmp_path / "in", ["0/a.png", "1/b.png", "one/c.png"]), "s")
    with server() as (url, _):
        first, second = (new_page(browser, f"{url}/data") for _ in range(2))
        dialogs = [open_classes(page) for page in (first, second)]
        dialogs[0].get_by_text("Serious", exact=True).nth(1).click()
        settle(first)
        dialogs[0].get_by_role("button", name="Apply").click()
        sees(first, "not to be missed: 1")

        dialogs[1].get_by_role("textbox", name="Name of 1").fill("Malignant")
        dialogs[1].get_by_role("combobox", name="Merge one into").click()
        second.get_by_role("option", name="1", exact=True).click()
        sees(second, "Every image of one")
        dialogs[1].get_by_role("button", name="Apply").click()
        sees(second, "not to be missed: Malignant")
    assert brief(studies.find("s")) == "a=0 b=1 c=1"
