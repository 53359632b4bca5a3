import os
import shutil

import numpy as np
import pandas as pd
import pytest
from filelock import FileLock
from PIL import Image

from benchmarks.harness import CHROMIUM, DATA, chromium
from sepl_core import Settings, import_study, train
from sepl_core.data.demo import SERIOUS, write_demo
from sepl_core.features.encoder import Encoder
from sepl_core.finetune.learners import Erm, ErmPlusPlus
from sepl_core.finetune.specialist import Specialist
from sepl_core.progress import silent
from sepl_core.review import queues
from sepl_core.review.reviewer import Reviewer
from sepl_core.review.worklist import Worklist
from sepl_core.training import trainer
from sepl_core.training.extraction import Features
from sepl_core.workspace import files, runs, studies

TINY = "resnet18.a1_in1k"
HELD_OUT = Settings(backbone=TINY, hold_out="North site")


def pytest_collection_modifyitems(items):
    for item in items:
        if "browser" in item.fixturenames:
            item.add_marker("slow")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("SEPL_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


def made_once(tmp_path_factory, name, make):
    """A folder that `make` fills for all of xdist's workers."""
    own = tmp_path_factory.getbasetemp()
    folder = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / name
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            make(folder)
    return folder


@pytest.fixture(scope="session")
def demo_table(tmp_path_factory):
    return next(made_once(tmp_path_factory, "demo", lambda folder: write_demo(folder, per_site=45)).glob("*.csv"))


@pytest.fixture(scope="session")
def trained_home(tmp_path_factory, demo_table):
    def make(folder):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("SEPL_HOME", str(folder))
            train(import_study(demo_table, "demo", serious=SERIOUS), "run", HELD_OUT)

    return made_once(tmp_path_factory, "trained", make)


@pytest.fixture
def study(trained_home, home):
    """The demo study in this test's own workspace, with a trained run and a warm cache."""
    shutil.copytree(trained_home, home)
    return studies.find("demo")


@pytest.fixture
def run(study):
    return runs.find("run")


@pytest.fixture
def worklist(run, study):
    return Worklist(run, study)


@pytest.fixture
def small_batches(monkeypatch):
    """For tests of what surrounds fine-tuning. test_learners.py trains with the real batches."""
    for learner in (Erm, ErmPlusPlus, Specialist):
        monkeypatch.setattr(learner, "batch", 4)


@pytest.fixture
def few_copies(monkeypatch):
    """For tests that are not about encodings or cameras. The copies outnumber a small study's own images."""
    for name in ("RESAVED", "OTHER_CAMERA"):
        monkeypatch.setattr(trainer, name, getattr(trainer, name)._replace(fewest=8))


@pytest.fixture(scope="module")
def launched_browser():
    if not CHROMIUM:
        pytest.skip("chromium is not on PATH")
    with chromium() as launched:
        yield launched


@pytest.fixture
def browser(launched_browser):
    yield launched_browser
    for context in launched_browser.contexts:  # a page whose server has gone keeps trying to reach it
        context.close()


@pytest.fixture
def real():
    if not DATA.exists():
        pytest.skip(f"no real data in {DATA}; set SEPL_TEST_DATA")
    return DATA


def picture(seed, size=(40, 30)):
    return Image.fromarray(np.random.default_rng(seed).integers(256, size=(6, 8, 3), dtype=np.uint8)).resize(size)


def write_pictures(folder, names, first_seed=0):
    for seed, name in enumerate(names, first_seed):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        picture(seed).save(folder / name)
    return folder


def rows_of(study, *columns):
    return sorted(map(tuple, study.images[list(columns or ("image_id", "label", "domain", "group"))].to_numpy()))


def acting(worklist, reviewer="A"):
    return Reviewer(worklist, reviewer, files.new_id())


def relabel(worklist, rows, labels):
    for row, label in zip(rows, labels, strict=True):
        acting(worklist).answer([row], label, "a reason")


def rows_in(worklist, queue=queues.EVERYTHING):
    return worklist.cases["row"].to_numpy()[queues.cases_in(worklist, worklist.review_state(), queue)].tolist()


def edited(demo_table, tmp_path, change):
    table = pd.read_csv(demo_table, dtype=str)
    change(table.assign(image=[str(demo_table.parent / name) for name in table["image"]])).to_csv(
        tmp_path / "t.csv", index=False
    )
    return import_study(tmp_path / "t.csv", "edited", serious=SERIOUS)


@pytest.fixture(scope="session")
def clinic_folder(tmp_path_factory, trained_home):
    """The clinic's table, and a workspace whose cache holds its images as well as the demo's."""

    def make(folder):
        table = write_clinic(folder / "images")
        table.to_csv(folder / "table.csv", index=False)
        shutil.copytree(trained_home / "cache", folder / "home" / "cache")
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("SEPL_HOME", str(folder / "home"))
            Features(clinic_from(table, folder), [Encoder(TINY)], silent)

    return made_once(tmp_path_factory, "clinic", make)


@pytest.fixture
def clinic_table(clinic_folder, study, home):
    shutil.copytree(clinic_folder / "home" / "cache", home / "cache", dirs_exist_ok=True)
    return pd.read_csv(clinic_folder / "table.csv", dtype=str)


def write_clinic(folder):
    """Fresh drawings, through a camera with a blue cast. `drawn_as` is each one's true class."""
    table = pd.read_csv(write_demo(folder, per_site=30, seed=7), dtype=str)
    for name in table["image"]:
        pixels = np.asarray(Image.open(folder / name)) * [0.8, 0.95, 1.15]
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / name)
    next(folder.glob("*.csv")).unlink()
    return table.assign(image=[str(folder / name) for name in table["image"]], label=table["drawn_as"])


def clinic_from(table, tmp_path, name="clinic", **options):
    table.drop(columns=["domain", "drawn_as"]).to_csv(tmp_path / "clinic.csv", index=False)
    return import_study(tmp_path / "clinic.csv", name, **options)
