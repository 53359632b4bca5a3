"""How long the screens take in Chromium, on a workspace that holds a trained study ($SEPL_HOME). It is copied first."""

import argparse
import os
import shutil
import statistics
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import psutil
from playwright.sync_api import Locator, Page

from benchmarks.harness import DATA, chromium, new_page, server, settle
from sepl_core.review import queues
from sepl_core.workspace import files

SCREENS = ("Data", "Train", "Results", "Inspect", "Review", "Diagnose", "New clinic", "Compare", "Home")
COUNT_ENDS = """() => {
    const app = document.querySelector("[data-testid=stApp]")
    window.ends = 0
    const count = () => window.ends += app.dataset.testScriptState == "notRunning"
    new MutationObserver(count).observe(app, {attributeFilter: ["data-test-script-state"]})
}"""


def until(page: Page, act: Callable[[], object], text: str) -> float:
    began = time.perf_counter()
    act()
    page.wait_for_function("text => document.body.textContent.includes(text)", arg=text, polling=10)
    return time.perf_counter() - began


def clicked(page: Page, target: Locator) -> float:
    """Seconds until the page's script has ended."""
    before = page.evaluate("window.ends")
    began = time.perf_counter()
    target.dispatch_event("click")
    page.wait_for_function("before => window.ends > before", arg=before, polling=10)
    seconds = time.perf_counter() - began
    settle(page)
    return seconds


def tour(page: Page) -> Iterator[tuple[str, float]]:
    """Every screen, and each of its views."""
    for name in SCREENS:
        yield name, clicked(page, page.get_by_test_id("stSidebarNav").get_by_role("link", name=name))
        views = page.get_by_role("radiogroup", name="View", exact=True).first.get_by_role("radio").all()
        for view in views[1:]:
            yield f"{name}, {view.inner_text()}", clicked(page, view)


def screens(page: Page) -> None:
    settle(page)
    page.evaluate(COUNT_ENDS)
    for visit in ("first", "second"):
        for name, seconds in tour(page):
            print(f"{name:34}{visit:6} visit {seconds:5.2f} s", flush=True)


def review(page: Page) -> None:
    seconds = []
    for _ in range(20):
        settle(page)  # a key counts only once its case has been on screen for a moment
        page.wait_for_timeout(300)
        shown = page.get_by_alt_text("The image under review").get_attribute("src")
        began = time.perf_counter()
        page.keyboard.press("k")
        loaded = (
            "old => [...document.images].some(i => i.alt == 'The image under review' && i.getAttribute('src') != old "
            "&& i.complete)"
        )
        page.wait_for_function(loaded, arg=shown, polling=10)
        seconds.append(time.perf_counter() - began)
    print(f"Next case in Review: median {statistics.median(seconds):.2f} s, slowest {max(seconds):.2f} s")


def uploads(page: Page, process: psutil.Process, count: int) -> None:
    archive = zipfile.ZipFile(DATA / "ham10000" / "HAM10000_images_part_1.zip")
    seconds = []
    for number, name in enumerate(archive.namelist()[:count], 1):
        upload = page.get_by_test_id("stMain").locator("input[type=file]")
        began = time.perf_counter()
        upload.set_input_files({"name": name, "mimeType": "image/jpeg", "buffer": archive.read(name)})
        page.get_by_text("Printable report").or_(page.get_by_text("No answer")).wait_for()
        seconds.append(time.perf_counter() - began)
        page.get_by_role("button", name=f"Remove {name}").dispatch_event("click")
        page.wait_for_function("() => !/Printable report|No answer/.test(document.body.textContent)", polling=10)
        if number in (20, count):
            print(f"After {number} uploads: {process.memory_info().rss / 1e9:.2f} GB", flush=True)
    print(f"Upload to answer and map: the first {seconds[0]:.2f} s, median {statistics.median(seconds):.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--uploads", type=int, default=200, metavar="N")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        for part in ("studies", "runs"):
            shutil.copytree(files.home(part), Path(folder, part))
        os.environ["SEPL_HOME"] = folder
        page = new_page(browser, "about:blank")
        began = time.perf_counter()
        with server() as (url, process):
            until(page, partial(page.goto, url), "No image or patient detail")
            print(f"Home after start: {time.perf_counter() - began:.2f} s")
            until(
                page, partial(page.goto, f"{url}/review?reviewer=benchmark&queue={queues.EVERYTHING}"), "Keep the label"
            )
            review(page)
            libraries = [part.path for part in psutil.Process(process.pid).memory_maps()]
            print("Torch loaded for Review:", any("libtorch" in path for path in libraries))
            screens(page)
        with server() as (url, process):
            began = time.perf_counter()
            until(page, partial(page.goto, f"{url}/diagnose"), "It can only choose among")
            settle(page)
            print(f"Diagnose after a start, until its networks are ready: {time.perf_counter() - began:.2f} s")
            uploads(page, psutil.Process(process.pid), options.uploads)


if __name__ == "__main__":
    main()
