import io
import shutil
import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from safetensors.torch import save_file

from sepl_core import SeplError, Settings, import_study, predict, suspects, train
from sepl_core.diagnose import models
from sepl_core.features import network
from sepl_core.features.encoder import Encoder
from sepl_core.settings import CONVNEXT, PRESETS
from sepl_core.training.dataset import assemble
from sepl_core.workspace import model_file, studies
from tests.conftest import HELD_OUT, TINY, edited, write_pictures


def test_the_demos_wrong_labels_come_first(study, run):
    table = suspects(run)
    drawn = dict(zip(study.images["image_id"], study.table["drawn_as"], strict=True))
    wrong = table["label"] != table["image_id"].map(drawn)
    assert list(table) == ["image_id", "label", "suggested_label", "p_wrong", "entropy", "entropy_flag"]
    assert len(table) == 135 and table["p_wrong"].is_monotonic_decreasing
    assert wrong[: wrong.sum()].mean() > 0.7
    assert (
        table["entropy_flag"].sum() == 34
        and table.groupby("entropy_flag")["entropy"].min()[True]
        >= table.groupby("entropy_flag")["entropy"].max()[False]
    )
    assert run.record.results[0].accuracy.plain.value > 0.55


def test_the_cache_spares_the_network(study, run, monkeypatch):
    monkeypatch.setattr(Encoder, "run", lambda *_: pytest.fail("the network ran"))
    again = train(study, "again", HELD_OUT)
    assert again.record.fingerprint == run.record.fingerprint and "torch" in run.record.versions


@pytest.mark.parametrize(
    "changes", [{}, {"preset": "best"}, {"preset": "paper", "rounds": 1}, {"learner": "erm", "steps": 5}], ids=str
)
@pytest.mark.slow
@pytest.mark.usefixtures("small_batches", "few_copies")
def test_held_out_labels_change_no_model_threshold_or_suspect(study, demo_table, tmp_path, monkeypatch, changes):
    monkeypatch.setitem(PRESETS, "best", (TINY, CONVNEXT))
    settings = replace(HELD_OUT, **changes)
    rng = np.random.default_rng(0)
    trained = []
    for name in ("first", "second"):
        relabelled = rng.choice(study.info.classes, 180)

        def change(table, relabelled=relabelled):
            return table.assign(label=table["label"].where(table["domain"] != "North site", relabelled))[::4]

        trained.append(train(edited(demo_table, tmp_path, change), name, settings))
    first, second = (replace(models.load(run), card={}) for run in trained)
    assert trained[0].record.results[0].confusion != trained[1].record.results[0].confusion
    assert contents(model_file.dumps(first)) == contents(model_file.dumps(second))
    assert suspects(trained[0]).equals(suspects(trained[1]))
    assert len(first.layers) == {"best": 12}.get(settings.preset, 6) + bool(settings.learner)


def contents(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return [archive.read(name) for name in archive.namelist()]


def test_no_lesion_patient_or_copy_is_on_both_sides(tmp_path):
    root = write_pictures(tmp_path / "in", [f"{n}.png" for n in range(30)])
    shutil.copy(root / "3.png", root / "23.png")
    rows = [[f"{n}.png", "ab"[n % 2], "xy"[n >= 20], f"l{n}", f"p{n}"] for n in range(30)]
    rows[0][3] = "l20"
    rows[1][4] = "p21"
    rows[2][3] = "l1"
    rows[4][2] = ""
    pd.DataFrame(rows, columns=["image", "label", "domain", "lesion_id", "patient_id"]).to_csv(
        root / "t.csv", index=False
    )
    split = assemble(import_study(root, "x"), Settings()).split("y")
    assert (split.train.tolist(), split.test.tolist()) == (list(range(5, 20)), list(range(20, 30)))


@pytest.mark.slow
@pytest.mark.usefixtures("few_copies")
def test_tiny_classes_and_domains_and_unlabelled_images(study, demo_table, tmp_path):
    def change(table):
        table.loc[0, "label"] = "Rarity"
        table.loc[170:, "label"] = ""
        table.loc[100:102, "domain"] = "Outpost"
        return table[~table["domain"].isin(["East site"])]

    run = train(edited(demo_table, tmp_path, change), "odd", Settings(backbone=TINY, each_domain=True))
    assert [result.domain for result in run.record.results] == [
        "",
        "North site",
        "Outpost",
        "South site",
        "West site",
        "",
    ]
    assert any("Rarity" in note for note in run.record.notes) and any(
        "as a domain: Outpost" in note for note in run.record.notes
    )
    assert not run.scores.trained[-10:].any() and (run.scores.named[-10:] >= 0).all()


@pytest.mark.parametrize(
    "changes",
    [
        {"preset": "paper", "aggregator": "hard", "voters": 3, "learn_prior": True, "rounds": 1},
        {"learner": "erm", "steps": 5, "flip": 0.2},
        {"preset": "paper", "learner": "erm++", "steps": 5, "blocks": 1, "rounds": 1},
    ],
)
@pytest.mark.slow
@pytest.mark.usefixtures("small_batches", "few_copies")
def test_the_stored_model_answers_as_it_did_in_training(study, demo_table, tmp_path, changes):
    study = edited(demo_table, tmp_path, lambda table: table[::3])
    run = train(study, "other", replace(HELD_OUT, **changes))
    rows = run.scores.answers.rows[:12]
    table = predict([demo_table.parent / f"{name}.jpg" for name in run.scores.image_ids[rows]], run)
    assert np.abs(table.filter(like="p_").to_numpy() - run.scores.probabilities[rows]).mean() < 0.03
    assert run.record.results[0].accuracy.plain.value > 0.4
    assert (
        (run.record.results[0].alone is not None)
        == ("learner" in changes)
        == any(m.name == "Own head" for m in run.record.members)
    )
    if "flip" in changes:
        assert set(run.record.diagnostics.steps[0]) == {"step", "validation", "source", "held_out", "flipped"}
        assert np.array_equal(run.scores.revised[rows], assemble(study, Settings()).given[rows])


@pytest.mark.slow
@pytest.mark.usefixtures("small_batches", "few_copies")
def test_whole_network_fine_tuning_and_own_checkpoints(study, demo_table, tmp_path):
    small = edited(demo_table, tmp_path, lambda table: table[::9].drop(columns="domain"))
    tuned = train(small, "whole", Settings(backbone=TINY, learner="coral", depth="whole", steps=2))
    frozen = train(small, "frozen", Settings(backbone=TINY))
    assert np.array_equal(tuned.scores.posterior, frozen.scores.posterior)
    assert tuned.record.results == [] and frozen.record.results[0].images == 20

    save_file(network.pretrained(TINY, 4).net.state_dict(), tmp_path / "own.safetensors")
    own = train(small, "own", Settings(backbone="torchvision:resnet18", checkpoint=str(tmp_path / "own.safetensors")))
    (tmp_path / "own.safetensors").unlink()
    assert own.record.results == [] and "may have seen" in own.record.notes[0]
    assert predict(demo_table.parent / "synthetic_0000.jpg", own)["status"][0] == "ok"


def test_mistakes_are_named(study, tmp_path):
    with pytest.raises(SeplError, match="Domains: East site, North site"):
        train(study, "x", Settings(hold_out="Nowhere"))
    with pytest.raises(SeplError, match="already a run"):
        train(study, "run")
    root = write_pictures(tmp_path / "in", [f"{'ab'[n % 2]}/{n}.png" for n in range(12)])
    import_study(root, "moved")
    shutil.rmtree(root / "a")
    with pytest.raises(SeplError, match=r"has moved.*affected: 6"):
        train(studies.find("moved"), "x")
