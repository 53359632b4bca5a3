"""How long the screens take in Chromium, on a workspace that holds a trained study ($SEPL_HOME). It is copied first."""

import os
import shutil
import statistics
import tempfile
import time
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import psutil
from playwright.sync_api import Page

from benchmarks.harness import DATA, chromium, new_page, server, settle
from sepl_core.workspace import files

READY = {
    "Data": "Train a model",
    "Train": "Start training",
    "Results": "Balanced accuracy",
    "Inspect": "Voters without a map",
    "Review": "Keep the label",
    "Diagnose": "It can only choose among",
    "Compare": "Train another method",
    "Home": "No image or patient detail",
}
UPLOADS = 200


def until(page: Page, act: Callable[[], object], text: str) -> float:
    began = time.perf_counter()
    act()
    page.wait_for_function("text => document.body.textContent.includes(text)", arg=text, polling=10)
    return time.perf_counter() - began


def screens(page: Page) -> None:
    times: dict[str, list[float]] = {name: [] for name in READY}
    for _ in range(4):
        for name, text in READY.items():
            link = page.get_by_test_id("stSidebarNav").get_by_role("link", name=name)
            times[name].append(until(page, partial(link.dispatch_event, "click"), text))
            settle(page)
    for name, seconds in times.items():
        print(f"{name:9} first visit {seconds[0]:.2f} s, then {statistics.median(seconds[1:]):.2f} s")


def review(page: Page) -> None:
    seconds = []
    for _ in range(20):
        page.wait_for_timeout(600)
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


def uploads(page: Page, process: psutil.Process) -> None:
    archive = zipfile.ZipFile(DATA / "ham10000" / "HAM10000_images_part_1.zip")
    seconds = []
    for number, name in enumerate(archive.namelist()[:UPLOADS], 1):
        upload = page.get_by_test_id("stMain").locator("input[type=file]")
        began = time.perf_counter()
        upload.set_input_files({"name": name, "mimeType": "image/jpeg", "buffer": archive.read(name)})
        page.get_by_text("Printable report").or_(page.get_by_text("No answer")).wait_for()
        seconds.append(time.perf_counter() - began)
        page.get_by_role("button", name=f"Remove {name}").dispatch_event("click")
        page.wait_for_function("() => !/Printable report|No answer/.test(document.body.textContent)", polling=10)
        if number in (20, UPLOADS // 2, UPLOADS):
            print(f"After {number} uploads: {process.memory_info().rss / 1e9:.2f} GB", flush=True)
    print(f"Upload to answer on screen: median {statistics.median(seconds):.2f} s")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        for part in ("studies", "runs"):
            shutil.copytree(files.home(part), Path(folder, part))
        os.environ["SEPL_HOME"] = folder
        page = new_page(browser, "about:blank")
        began = time.perf_counter()
        with server() as (url, process):
            until(page, partial(page.goto, url), READY["Home"])
            print(f"Home after start: {time.perf_counter() - began:.2f} s")
            until(page, partial(page.goto, f"{url}/review?reviewer=benchmark"), READY["Review"])
            review(page)
            libraries = [part.path for part in psutil.Process(process.pid).memory_maps()]
            print("Torch loaded for Review:", any("libtorch" in path for path in libraries))
            until(page, page.get_by_role("link", name="Home").click, READY["Home"])
            screens(page)
            until(page, partial(page.goto, f"{url}/diagnose"), READY["Diagnose"])
            uploads(page, psutil.Process(process.pid))


if __name__ == "__main__":
    main()
