"""What the benchmarks and the browser tests share: real data, a server on loopback, and Chromium."""

import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Browser, Page, sync_playwright

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("SEPL_TEST_DATA", ROOT.parent / "shared" / "data"))
SEPL = [sys.executable, "-m", "sepl_core"]
CHROMIUM = shutil.which("chromium-headless-shell") or shutil.which("chromium")
"""The shell draws no browser round each page, which saves a quarter of the work."""
HANG_MS = 600_000
"""How long to wait for a screen. It only ends a hang: no wait may judge the machine's speed."""


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def listening(
    command: Sequence[str], port: int, cwd: Path = ROOT, address: str = "127.0.0.1", **env: str
) -> Iterator[subprocess.Popen[bytes]]:
    process = subprocess.Popen(command, cwd=cwd, env=os.environ | env, stdout=subprocess.DEVNULL)
    try:
        while True:
            with socket.socket() as probe:
                if probe.connect_ex((address, port)) == 0:
                    break
            if process.poll() is not None:
                raise RuntimeError(f"{command} ended before it listened")
            time.sleep(0.05)
        yield process
    finally:
        process.kill()
        process.wait()


@contextmanager
def server(
    *options: str, port: int = 0, cwd: Path = ROOT, address: str = "127.0.0.1", **env: str
) -> Iterator[tuple[str, subprocess.Popen[bytes]]]:
    port = port or free_port()
    with listening(
        [*SEPL, "app", "--server.headless=true", f"--server.port={port}", *options], port, cwd, address, **env
    ) as process:
        yield f"http://localhost:{port}", process


@contextmanager
def chromium() -> Iterator[Browser]:
    quiet = [f"--disable-{part}" for part in ("background-networking", "component-update", "sync", "quic", "gpu")]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=quiet)


def new_page(browser: Browser, url: str) -> Page:
    page = browser.new_context(viewport={"width": 1366, "height": 768}).new_page()
    page.set_default_timeout(HANG_MS)
    page.goto(url)
    return page


def settle(page: Page) -> None:
    """Wait until the app has been idle for a moment."""
    for _ in range(2):
        page.wait_for_selector("[data-testid=stApp][data-test-script-state=notRunning] h1")
        page.wait_for_timeout(250)


def timed(command: Sequence[object], **env: str) -> tuple[float, float]:
    """Seconds and peak GB of a command in a new process."""
    began = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), env=os.environ | env, cwd=ROOT, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed")
    return time.perf_counter() - began, usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
