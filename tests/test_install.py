import os
import subprocess
import sys
import zipfile

from benchmarks.harness import ROOT, SEPL, new_page, server
from tests.conftest import TINY
from tests.test_browser import sees, visit


def test_the_wheel_serves_every_screen_outside_the_checkout(browser, study, tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(site := tmp_path / "site")
    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}, "check": True}
    where = subprocess.run(
        [sys.executable, "-c", "from sepl_core.workspace import files; print(files.packaged())"],
        capture_output=True,
        **outside,
    )
    assert where.stdout.decode().startswith(str(site))
    subprocess.run(
        [*SEPL, "train", "demo", "--name", "installed", "--backbone", TINY, "--hold-out", "North site"], **outside
    )

    with server(cwd=tmp_path, PYTHONPATH=str(site)) as (url, _):
        page = new_page(browser, url)
        sees(page, "installed")
        assert (
            page.get_by_test_id("stApp").evaluate("app => getComputedStyle(app).backgroundColor")
            == "rgb(252, 253, 253)"
        )
        assert page.request.get(url, headers={"Host": "clinic.test"}).status == 403
        screens = {
            "Data": "Train a model",
            "Train": "Roughly",
            "Results": "Balanced accuracy",
            "Inspect": "Voters without a map",
            "Review": "Your name",
            "Diagnose": "Dermoscopy only",
            "Compare": "Ranges are 95% intervals",
        }
        for name, text in screens.items():
            visit(page, name, text)
