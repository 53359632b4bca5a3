"""Review, blind readings and the ways to an image, in Chromium."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from benchmarks.harness import new_page, server, settle
from sepl_core.data.demo import SERIOUS
from sepl_core.review import protocol
from sepl_core.workspace import decisions
from tests.conftest import acting, rows_in
from tests.test_browser import choose, click, sees, shown_image, upload, visit

PICTURE = "The image under review"
PRESS_K_AT_TIME_ZERO = """() => document.body.dispatchEvent(
  Object.defineProperty(new KeyboardEvent("keydown", { key: "k", bubbles: true }), "timeStamp", { value: 0 }))"""
LEAST_CONTRAST = """() => {
  const pen = document.createElement("canvas").getContext("2d", { willReadFrequently: true });
  const shade = () => [...pen.getImageData(0, 0, 1, 1).data].slice(0, 3).map((v) => v / 255)
    .map((v) => (v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4))
    .reduce((sum, v, n) => sum + v * [0.2126, 0.7152, 0.0722][n], 0.05);
  const paint = (colour, alpha) => { pen.globalAlpha = alpha; pen.fillStyle = colour; pen.fillRect(0, 0, 1, 1); };
  const texts = "[data-testid=stCaptionContainer] p, [data-testid=stImageCaption] p, button:enabled p, p span[style]";
  return [...document.querySelectorAll(texts)].filter((text) => text.checkVisibility() && !text.role).map((text) => {
    const styles = [];
    for (let part = text; part; part = part.parentElement) styles.unshift(getComputedStyle(part));
    paint("white", 1);
    styles.forEach((style) => paint(style.backgroundColor, 1));
    const behind = shade();
    paint(styles.at(-1).color, styles.reduce((alpha, style) => alpha * style.opacity, 1));
    return [Math.max(behind, shade()) / Math.min(behind, shade()), text.textContent];
  }).sort((a, b) => a[0] - b[0])[0];
}"""


@pytest.fixture
def url(study):
    with server() as (address, _):
        yield address


def press(page, key, text):
    page.keyboard.press(key)
    sees(page, text)


def enter_name(page, box, name):
    page.get_by_role("combobox", name=box).fill(name)
    page.keyboard.press("Enter")
    settle(page)


def actions(study):
    return decisions.read(study)["action"].tolist()


def test_no_key_decides_what_the_reader_did_not_mean(browser, url, study, worklist):
    page = new_page(browser, f"{url}/review?reviewer=A&queue=Everything")
    sees(page, "Keep the label")
    first = shown_image(page)
    assert page.get_by_alt_text(PICTURE).get_attribute("src").startswith("data:")  # so it cannot lag behind its case
    page.keyboard.type("nkax 12\n")
    sees(page, "A wrote: kax 12")
    page.get_by_role("button", name="Export").first.click()
    sees(page, "Corrected labels")
    page.keyboard.type("kx")
    page.keyboard.press("Escape")
    settle(page)
    page.keyboard.press("ArrowRight")
    expect(page.get_by_text(f"{first} · ").filter(has_text="site")).to_have_count(0)
    settle(page)
    press(page, "ArrowLeft", "A wrote: kax 12")
    assert actions(study) == ["comment"]

    click(page, "2×", "Left to right")
    page.get_by_role("slider").first.press("ArrowRight")
    settle(page)
    page.keyboard.down("k")
    sees(page, f"{first}: kept as")
    for _ in range(3):  # held down
        page.keyboard.down("k")
        settle(page)
    page.keyboard.up("k")
    for _ in range(3):  # held down over a remote desktop
        page.evaluate(PRESS_K_AT_TIME_ZERO)
        settle(page)
    press(page, "z", f"Undid keeping {worklist.labels[worklist.names == first][0]} for {first}")
    sees(page, "A wrote: kax 12")
    assert actions(study) == ["comment", "keep", "undo"]

    serious = worklist.names[worklist.labels == SERIOUS[0]][0]
    page.get_by_placeholder("Find by name").fill(serious.upper())
    press(page, "Enter", f"Label: {SERIOUS[0]}")
    press(page, "1", "is serious, and Even mole is not")
    press(page, "Escape", "Keep the label")
    press(page, "1", "is serious, and Even mole is not")
    page.keyboard.type("kax, a plain mole\n")
    sees(page, f"{serious}: relabelled as Even mole")
    assert decisions.read(study)[["action", "comment"]][3:].to_numpy().tolist() == [["relabel", "kax, a plain mole"]]


def test_the_grid_the_filters_and_a_lesion_with_two_labels(browser, url, study, worklist):
    first = next(row for row in range(180) if worklist.lesion(row) and worklist.labels[row] not in SERIOUS)
    acting(worklist, "A").answer([first], SERIOUS[0])
    page = new_page(browser, f"{url}/review?reviewer=a&queue=Relabelled&review=Grid")
    sees(page, f"{SERIOUS[0]} (was {worklist.labels[first]})")
    choose(page, "Queue", "Everything")
    page.get_by_test_id("stCheckbox").first.click()
    sees(page, "1 selected")
    page.get_by_test_id("stPagination").get_by_text("4", exact=True).click()
    settle(page)
    click(page, "Select all on this page", "19 selected")
    click(page, "Take the suggestions", "18 had no such label or suggestion")
    name = worklist.names[rows_in(worklist)[2]]
    page.get_by_role("button", name=name).click()
    sees(page, "Keep the label")
    press(page, "u", f"{name}: marked as unsure")

    choose(page, "Queue", "Duplicates and other findings")
    sees(page, "yet their labels differ")
    expect(page.get_by_alt_text(PICTURE)).to_have_count(2)
    press(page, "2", "and 1 more: ")
    assert first not in rows_in(worklist, "Duplicates and other findings")

    page.goto(f"{url}/review?reviewer=a&queue=Relabelled&label=Scaly+patch&domain=North+site")
    sees(page, "Filters hide")
    click(page, "Clear the filters", "Already reviewed")


def test_a_blind_reading_in_the_app_and_on_a_packet(browser, url, study, worklist, tmp_path):
    lead = new_page(browser, f"{url}/review?reviewer=Lead&review=Readings")
    sees(lead, "Which images?")
    lead.get_by_role("spinbutton").fill("2")
    enter_name(lead, "Readers", "Inside")
    enter_name(lead, "Readers", "Outside")
    lead.keyboard.press("Escape")  # the list stays open for more readers
    enter_name(lead, "Adjudicator", "Lead")
    click(lead, "2", "Blind reads of each")
    click(lead, "Assign", "The audit has no result yet")

    reader = new_page(browser, url)
    sees(reader, "2 images to read blind in demo, for Inside")
    click(reader, "Go on as Inside", "0 read, 2 to go")
    for screen in ("Data", "Results", "Inspect", "New clinic"):
        visit(reader, screen, "Its labels stay hidden")
    click(reader, "Read", "What is this?")
    for text in ("1 read, 1 to go", "You have read them all"):
        press(reader, "1", text)
        assert not re.search(
            "synthetic_|Label:|model|Progress|Export|site", reader.get_by_test_id("stMain").inner_text()
        )
    press(reader, "ArrowLeft", "You said: Even mole")
    press(reader, "3", "You have read them all")
    click(reader, "Hand in my reads", "Progress")
    expect(reader.get_by_role("button", name="Undo").first).to_be_disabled()

    lead.reload()
    sees(lead, "2 of 2 read, handed in")
    with lead.expect_download() as download:
        lead.get_by_role("button", name="Packet").first.click()
    download.value.save_as(tmp_path / "packet.html")
    outside = new_page(browser, "about:blank")
    outside.context.set_offline(True)
    outside.goto((tmp_path / "packet.html").as_uri())
    for left in ("1 to read", "All are read"):
        outside.wait_for_function("() => performance.now() - shownAt > LOOK_MS")
        outside.keyboard.press("4")
        expect(outside.get_by_text(left)).to_be_visible()
    expect(outside.get_by_text("For image 2 you said: Scaly patch.")).to_be_visible()
    with outside.expect_download() as download:
        outside.get_by_role("button", name="Save my answers").click()
    for text in ("That completes their part", "has already handed in"):
        upload(lead, download.value.path())
        sees(lead, text)
    sees(lead, "Inside and Outside")
    click(lead, "Open the 2 disputes", "Disputes: 2 images")
    visit(lead, "Home", "2 disputes to settle")
    click(lead, "Open", "Your decision settles this")
    assert not re.search("model|Change to|Most similar|Where it looked", lead.get_by_test_id("stMain").inner_text())
    press(lead, "k", "kept as")
    assert protocol.waiting(study, "Lead") == [("Lead", 1, False)]


def test_counts_open_their_images(browser, url, run):
    def opened(title, count):
        dialog = page.get_by_role("dialog")
        expect(dialog.get_by_text(title).first).to_be_visible()
        expect(dialog.get_by_text(re.compile(rf"^{count} images?$"))).to_be_visible()
        settle(page)

    def click_first_cell():
        cell = page.locator(".scatterlayer .point").first
        cell.scroll_into_view_if_needed()
        box = cell.bounding_box()
        page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, steps=3)
        page.mouse.down()
        page.mouse.up()

    page = new_page(browser, f"{url}/results")
    sees(page, "No weak spot stands out")
    matrix = np.array(run.record.results[0].confusion)
    for _ in range(2):
        click_first_cell()
        opened("Labelled Even mole, and the model said Even mole", matrix[0, 0])
        press(page, "Escape", "By class")
    missed = matrix.sum(axis=1) - matrix.diagonal()
    page.get_by_role("button", name="Missed").click()
    page.get_by_role("menuitem").first.click()
    opened("Missed: ", missed[missed > 0][0])
    tile = page.get_by_role("dialog").get_by_role("button", name="synthetic_").last
    name = re.search(r"synthetic_\d+", tile.inner_text())[0]
    tile.click()
    page.get_by_role("textbox", name="Your name").fill("A")
    click(page, "Start reviewing", "Keep the label")
    assert shown_image(page) == name

    page.goto(f"{url}/inspect?view=Typical+mistakes")
    sees(page, "The layer says")
    click_first_cell()
    opened("Probably Even mole", r"\d+")
    page.goto(f"{url}/data")
    sees(page, "Click a count")
    table = page.get_by_test_id("stDataFrame").bounding_box()
    page.mouse.click(table["x"] + table["width"] - 60, table["y"] + table["height"] * 0.3, delay=50)
    opened("Even mole", (run.scores.original == 0).sum())
    page.goto(f"{url}/data?view=Map")
    sees(page, "Red spot")
    box = page.locator(".nsewdrag").bounding_box()
    for step, (x, y) in enumerate([(0.005, 0.005), (0.995, 0.005), (0.995, 0.995), (0.005, 0.995), (0.005, 0.03)]):
        page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"], steps=4)
        if not step:
            page.mouse.down()
    page.mouse.up()
    opened("From the map", 180)


def test_captions_and_buttons_are_legible_in_both_themes(browser, url):
    for theme in ("light", "dark"):
        page = new_page(browser, "about:blank")
        page.emulate_media(color_scheme=theme)
        for path in ("", "review?reviewer=A", "data", "results"):
            page.goto(f"{url}/{path}")
            settle(page)
            contrast, text = page.evaluate(LEAST_CONTRAST)
            assert contrast >= 4.5, (theme, path, text)
