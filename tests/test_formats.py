"""What users stored with a released SEPL opens in this one. Never rebuild a fixture: a new format adds its own."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from sepl_core import SeplError, Settings, predict, suspects, train
from sepl_core.diagnose import models
from sepl_core.diagnose.diagnoser import Diagnoser
from sepl_core.method.model import split
from sepl_core.reporting import compare, tables, verdict
from sepl_core.reporting.pages import model_card
from sepl_core.review import export
from sepl_core.review.suspects import findings_table
from sepl_core.review.worklist import Worklist
from sepl_core.training.extraction import Features
from sepl_core.workspace import files, model_file, runs, studies
from tests.conftest import TINY, rows_in

FIXTURES = Path(__file__).parent / "fixtures"


def stored(home, version):
    zipfile.ZipFile(FIXTURES / f"workspace-{version}.zip").extractall(home)
    return studies.find("stored")


@pytest.mark.parametrize("version", range(1, files.FORMAT + 1))
def test_a_stored_workspace_opens_whole(home, tmp_path, version):
    study = stored(home, version)
    assert study.info.count == 16 and not study.source_problems()
    assert export.log_table(study)["action"].tolist() == ["relabel", "comment"]
    assert export.corrected_table(study)["sepl_status"][0] == "relabelled"
    (tmp_path / "image.jpg").write_bytes(study.read(0))
    for name in ("standard", "paper"):
        run = runs.find(name)
        worklist = Worklist(run, study)
        assert len(suspects(run)) == len(rows_in(worklist) + rows_in(worklist, "Relabelled")) == 16
        assert list(findings_table(run)) == ["kind", "image_id", "other_image_id", "score"]
        assert (verdict.OUTDATED in model_card(run.record).decode()) == (version == 1)
        assert (
            compare.compare([run], held_out=False).entries[0].accuracy.plain.hits
            == run.record.results[0].accuracy.plain.hits
        )
        expected = pd.read_csv(home / f"{name}.csv").filter(like="p_").to_numpy()
        assert predict(tmp_path / "image.jpg", name).filter(like="p_").to_numpy() == pytest.approx(expected, abs=0.1)


@pytest.mark.slow
def test_format_1_keeps_its_figures_and_can_be_changed(home):
    study = stored(home, 1)
    run = runs.find("standard")
    before = json.loads((run.folder / "run.json").read_text())["results"][0]
    run.rename("renamed")
    study.rename("renamed")
    run = runs.find("renamed")
    result = run.record.results[0]
    plain = result.accuracy.plain
    assert [plain.value, plain.low, plain.high] == pytest.approx(before["accuracy"])
    assert result.confusion == before["confusion"] and result.calibration.error == before["calibration"]["error"]
    assert run.record.outdated and len(suspects(run)) == 16 and not result.unfamiliar.total
    with pytest.raises(SeplError, match="Train it again"):
        tables.scored_answers(run)
    assert not train(studies.find("renamed"), "again", Settings(backbone=TINY)).record.outdated


def test_a_format_1_study_gains_its_proven_labels(study):
    with files.database(study.file) as db:
        header = json.loads(db.execute("SELECT header FROM info").fetchone()[0])
        db.execute(
            "UPDATE info SET header = ?, json = json_remove(json, '$.trusted', '$.roles.confirmed')",
            [json.dumps([*header, "dx_type"])],
        )
        db.execute("UPDATE images SET cells = json_insert(cells, '$[#]', iif(rowid <= 5, 'histo', 'consensus'))")
        db.execute("PRAGMA user_version = 1")
    assert np.flatnonzero(studies.find("demo").trusted).tolist() == [0, 1, 2, 3, 4]


def test_renaming_a_class_is_no_format_change(run):
    text = zipfile.ZipFile(run.folder / runs.MODEL).read("model.json").decode()
    assert not [built.__name__ for built in model_file.KINDS if f'"{built.__name__}"' in text]


def test_a_later_format_is_refused_by_name(study):
    with files.database(study.file) as db:
        db.execute(f"PRAGMA user_version = {files.FORMAT + 1}")
    with pytest.raises(SeplError, match="Update SEPL"):
        studies.find("demo")


def likeness(data, study):
    """For each image, its highest cosine with a stored landmark, and with a stored direction of its features."""
    model = model_file.loads(data)
    panel = model.panel
    layers = split(Features(study, Diagnoser(model).encoders, lambda *_: None).array, model.layers)
    unit = torch.nn.functional.normalize
    points = torch.cat([project(layer) for project, layer in zip(panel.projections, layers, strict=True)], 1)
    landmarks = panel.landmarks.take(list(range(len(layers))), 10**6)
    directions = [
        (unit((layer - project.mean) / project.scale) @ unit((project.basis * project.step).T).T).abs().amax(1)
        for project, layer in zip(panel.projections, layers, strict=True)
    ]
    return (unit(points) @ unit(landmarks).T).amax(1).numpy(), torch.stack(directions).amax(0).numpy()


def test_no_training_image_can_be_matched_to_a_stored_vector(study, run):
    to_landmarks, to_directions = likeness(models.export(run), study)
    assert to_landmarks.max() < 0.82 and to_directions.max() < 0.82


@pytest.mark.slow
def test_exporting_a_format_1_model_takes_its_images_out(home):
    study = stored(home, 1)
    run = runs.find("standard")
    assert likeness(models.model_bytes(run), study)[0].min() > 0.99
    exported = models.export(run)
    assert likeness(exported, study)[0].max() < 0.82
    paths = sorted(study.folder.rglob("*.jpg"))
    before, after = (predict(paths, one).filter(like="p_").to_numpy() for one in (run, models.import_model(exported)))
    assert after == pytest.approx(before, abs=0.05)


def test_the_starter_holds_no_images():
    assert not models.load(None).panel.frozen.holds_images
