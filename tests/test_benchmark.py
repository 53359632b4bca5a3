"""The protocols, on small made-up files in the real layouts."""

import json
import sys
import threading
import time

import numpy as np
import pandas as pd
import pytest

from benchmarks.harness import free_port, listening
from sepl_core import Settings
from sepl_core.cli import main
from sepl_core.experiments import draws, onboard, sweep, trials
from sepl_core.workspace import files, runs
from tests.conftest import HELD_OUT, TINY
from tests.test_cli import sepl

LAYOUTS = {
    "vlcs": ["Caltech101", "LabelMe", "SUN09", "VOC2007"],
    "officehome": ["Art", "Clipart", "Product", "Real World"],
}


def made_up(protocol, folder, study):
    folder.mkdir()
    if protocol == "organ":
        labels = np.arange(24)[:, None] % 2
        rng = np.random.default_rng(0)
        for view in "acs":
            images = (rng.integers(90, size=(24, 28, 28)) + 150 * labels[..., None]).astype(np.uint8)
            np.savez(folder / f"organ{view}mnist.npz", train_images=images, train_labels=labels)
        return folder
    for row in range(0, 180, 2):
        (place := folder / protocol / LAYOUTS[protocol][row // 45] / study.table["drawn_as"][row]).mkdir(
            parents=True, exist_ok=True
        )
        (place / f"{row}.jpg").write_bytes(study.read(row))
    return folder


@pytest.mark.parametrize(("protocol", "published"), [("organ", 75.5), ("vlcs", 78.7), ("officehome", 67.5)])
@pytest.mark.slow
@pytest.mark.usefixtures("few_copies")
def test_a_protocol_prints_beside_the_published_figure_and_resumes(
    study, tmp_path, capsys, monkeypatch, protocol, published
):
    data = made_up(protocol, tmp_path / "data", study)
    command = [
        "benchmark",
        protocol,
        "--data",
        str(data),
        "--backbone",
        TINY,
        "--seeds",
        "1",
        "--json",
        str(tmp_path / "r.json"),
    ]
    assert main(command) == 0
    text = capsys.readouterr().out
    rows = {(row["figure"], row["method"]): row for row in json.loads((tmp_path / "r.json").read_text())["rows"]}
    assert rows["accuracy", "published: SEPL on ERM++"]["mean"] == pytest.approx(published, abs=0.06)
    assert rows["accuracy", "standard"]["mean"] > 70  # the commonest class has half at most
    assert rows["AP for wrong labels", "plain probe and cleanlab (standard)"]["mean"] > 40  # chance is 25
    monkeypatch.setattr(trials, "run_trial", lambda *_: pytest.fail("a finished trial ran again"))
    assert main(command) == 0 and capsys.readouterr().out == text


@pytest.mark.parametrize(
    ("suite", "preset", "method"),
    [
        ("ablation", "paper", "paper: LSTM + DS"),
        ("sensitivity", "paper", "paper: voters 7 + DS"),
        ("review", "standard", "cleanlab"),
        ("ablation", "standard", "standard without refit"),
    ],
)
@pytest.mark.slow
@pytest.mark.usefixtures("few_copies")
def test_suites(study, demo_table, monkeypatch, suite, preset, method):
    monkeypatch.setattr("sepl_core.method.paper.probing.WARM_UP_STEPS", 20)
    monkeypatch.setattr("sepl_core.method.paper.probing.ROUND_STEPS", 2)
    monkeypatch.setattr("sepl_core.experiments.suites.REVIEWED", (0.25,))
    planned = sweep.plan(sweep.Sweep("pacs", demo_table, Settings(backbone=TINY), suite, [preset]), lambda *_: None)
    trial = next(trial for trial in planned if trial.settings.hold_out == HELD_OUT.hold_out)
    figures = trials.run_trial(trial).methods[method]
    assert figures.get("accuracy", figures.get("accuracy after 25%")) > 0.5  # the commonest class has 0.37


def test_the_search_picks_by_source_validation(study, demo_table, monkeypatch):
    def scripted(trial, progress):
        rate = trial.settings.learning_rate or 0
        return trials.Measured({"m": {"accuracy": -rate}}, rate, [])

    monkeypatch.setattr(trials, "run_trial", scripted)
    plan = sweep.Sweep("pacs", demo_table, Settings(), learners=["erm"], search=5)
    rates = {trial.settings.learning_rate or 0 for trial in sweep.plan(plan, lambda *_: None)}
    assert len(rates) == 5 and sweep.run(plan)[0].mean == pytest.approx(-100 * max(rates))


def benchmark(tmp_path, *arguments):
    options = ["--backbone", TINY, "--json", tmp_path / "r.json"]
    assert main(["benchmark", *map(str, [*arguments, *options])]) == 0
    return json.loads((tmp_path / "r.json").read_text())["rows"]


def standard_rows(rows):
    return {row["figure"]: row for row in rows if row["method"] == "standard"}


def demo_as(study, tmp_path, **columns):
    images = [str(study.folder / path) for path in study.images["path"]]
    pd.DataFrame({"image": images, **columns}).to_csv(tmp_path / "t.csv", index=False)
    return tmp_path / "t.csv"


@pytest.mark.parametrize(("protocol", "domains"), [("skin", 4), ("clinics", 2)])
@pytest.mark.slow
@pytest.mark.usefixtures("few_copies")
def test_the_protocols_of_ham10000(study, tmp_path, protocol, domains):
    codes = study.table["drawn_as"].map(dict(zip(study.info.classes, ["nv", "mel", "vasc", "bkl"], strict=True)))
    clinic = study.table["domain"].isin(["North site", "East site"]).map({True: "a", False: "b"})
    table = demo_as(study, tmp_path, dx=codes, age=study.table["age"], dataset=clinic, dx_type="histo")
    rows = standard_rows(benchmark(tmp_path, protocol, "--data", table, "--seeds", 1, "--flip", 0.25))
    assert len(rows["accuracy"]["domains"]) == domains
    assert rows["balanced accuracy, pooled"]["mean"] > 55 and rows["attention, sensitivity"]["mean"] > 85
    assert rows["AP for wrong labels"]["mean"] > 60
    assert rows["wrong labels, estimated"]["mean"] > 1  # were dx_type trusted, it would be about 0.1


@pytest.mark.slow
@pytest.mark.usefixtures("few_copies")
def test_human_noise_is_scored_against_the_truth_column(study, tmp_path):
    table = demo_as(study, tmp_path, label=study.table["label"], truth=study.table["drawn_as"])
    rows = standard_rows(benchmark(tmp_path, "human-noise", "--data", table, "--seeds", 1))
    wrong = study.table["label"] != study.table["drawn_as"]
    assert rows["wrong labels, true"]["mean"] == pytest.approx(100 * wrong.mean())
    assert rows["AP for wrong labels"]["mean"] > 70
    (cell,) = benchmark(tmp_path, "small", "--data", table, "--seeds", 1, "--sizes", 60)
    assert cell["flip"] is None and cell["mean"]["wrong labels, true"] > 0


@pytest.mark.slow
@pytest.mark.usefixtures("few_copies")
def test_small_studies_report_their_worst_draw(study, tmp_path, capsys):
    table = demo_as(study, tmp_path, label=study.table["drawn_as"], lesion_id=study.table["group"])
    clean, noisy = benchmark(tmp_path, "small", "--data", table, "--seeds", 2, "--sizes", 60, 1000, "--flip", 0, 0.1)
    assert clean["mean"]["wrong labels, estimated"] < clean["worst"]["wrong labels, estimated"] < 5
    assert noisy["mean"]["wrong labels, true"] == pytest.approx(10, abs=0.5)
    assert noisy["mean"]["AP for wrong labels"] > 50 and noisy["mean"]["AP of cleanlab"] > 20
    assert "t, 60 images, 10% flipped, standard: wrong" in capsys.readouterr().out


def test_a_draw_keeps_groups_whole_and_favours_rare_classes():
    groups = np.arange(20_000) // 2
    labels = (groups % 25 == 0).astype(int)
    drawn = draws.draw(labels, groups, 300, 0)
    assert (len(drawn.study), len(drawn.test)) == (300, 1000)
    assert not set(groups[drawn.study]) & set(groups[drawn.test]) and 0.1 < labels[drawn.study].mean() < 0.25


def test_stored_trials_follow_the_code_and_not_its_comments(tmp_path, monkeypatch):
    monkeypatch.setattr(trials, "__file__", str(tmp_path / "experiments" / "trials.py"))

    def key(source):
        (tmp_path / "method.py").write_text(source)
        return trials.code_and_machine.__wrapped__()

    assert key("RATE = 1") == key("RATE = 1  # why") != key("RATE = 2")


@pytest.mark.slow
def test_a_cluster_survives_losing_a_worker(study, tmp_path):
    from distributed import Client

    port = free_port()
    dask = [sys.executable, "-m", "dask"]
    address = f"tcp://127.0.0.1:{port}"
    two_domains = np.where(study.table["domain"].isin(["North site", "East site"]), "a", "b")
    table = demo_as(study, tmp_path, label=study.table["drawn_as"], domain=two_domains)
    plan = sweep.Sweep("pacs", table, Settings(backbone=TINY))
    expected = sweep.run(plan)
    worker = [
        *dask,
        "worker",
        address,
        "--host",
        "127.0.0.1",
        "--nthreads",
        "1",
        "--no-nanny",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
    ]
    ports = free_port(), free_port()
    with (
        listening(
            [
                *dask,
                "scheduler",
                "--host",
                "127.0.0.1",
                "--port",
                str(port),
                "--dashboard-address",
                "127.0.0.1:0",
                "--no-dashboard",
            ],
            port,
        ),
        listening([*worker, "--worker-port", str(ports[0])], ports[0], OMP_NUM_THREADS="1") as victim,
        listening([*worker, "--worker-port", str(ports[1])], ports[1], OMP_NUM_THREADS="1"),
        Client(address) as client,
    ):
        client.wait_for_workers(2)

        def kill_midway():
            while not client.processing().get(f"tcp://127.0.0.1:{ports[0]}"):
                time.sleep(0.05)
            victim.kill()

        threading.Thread(target=kill_midway, daemon=True).start()
        found = sweep.run(plan, address, fresh=True)
        assert victim.poll() is not None and len(list(files.home("benchmarks", "trials").iterdir())) == 2
    ours = [[row.mean for row in rows if row.method == "standard"] for rows in (found, expected)]
    assert ours[0] == pytest.approx(ours[1], abs=3)


@pytest.mark.slow
@pytest.mark.usefixtures("few_copies")
def test_onboard_prints_each_clinic_and_their_mean(study, demo_table, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(onboard, "SMALL_VIT", TINY)
    options = ["--sizes", 0, 15, "--flip", 0, "--seeds", 1, "--backbone", TINY, "--json", tmp_path / "out.json"]
    assert sepl("benchmark", "onboard", "--data", demo_table, *options) == 0
    rows = json.loads((tmp_path / "out.json").read_text())["rows"]
    assert [row["clinic"] for row in rows[::2]] == [*study.domains, "mean of the clinics"]
    balanced = [row["figures"]["balanced accuracy"] for row in rows[1::2]]
    assert balanced[-1] == pytest.approx(np.mean(balanced[:-1])) and balanced[-1] > rows[-1]["figures"]["probe alone"]
    assert capsys.readouterr().out.count("probe pooled") == 5 and len(runs.all_runs()) == 1
