"""Evaluating a model on another study, choosing what to label, and adapting."""

import io
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from streamlit.testing.v1 import AppTest

from sepl_core import SeplError, Settings, import_study, predict, suspects, train
from sepl_core.clinic import overlap
from sepl_core.clinic.adapt import adapt
from sepl_core.clinic.choose import to_label
from sepl_core.clinic.evaluate import evaluate
from sepl_core.clinic.visit import Visit
from sepl_core.data.decode import network_input
from sepl_core.data.sources import Source
from sepl_core.diagnose import explain, models, sentences
from sepl_core.diagnose.diagnoser import Diagnoser
from sepl_core.method.common.familiarity import fit_familiarity
from sepl_core.reporting import decision, tables, verdict
from sepl_core.reporting.pages import model_card
from sepl_core.review import classes, sheet, state
from sepl_core.scoring.rates import Estimate, wilson
from sepl_core.workspace import clinic_plan, files, model_file, recycle_bin, runs, studies
from tests.conftest import TINY, clinic_from
from tests.test_cli import sepl


def stems(table):
    return table["image"].map(lambda path: Path(path).stem)


def test_an_evaluation_scores_the_answers_that_predict_gives(run, clinic_table, tmp_path):
    tested = evaluate(clinic_from(clinic_table, tmp_path), run, "tested")
    answers = tables.scored_answers(tested).set_index("image_id")
    predicted = predict(clinic_table["image"].tolist(), run).set_index(stems(clinic_table)).loc[answers.index]
    assert answers.filter(like="p_").to_numpy() == pytest.approx(predicted.filter(like="p_").to_numpy(), abs=1e-3)
    (result,) = tested.record.results
    assert (result.accuracy.plain.hits, result.images) == ((answers["label"] == answers["prediction"]).sum(), 120)
    assert "never saw" not in model_card(tested.record).decode()
    assert "bluer" in decision.look(tested).detail and "%" not in decision.look(tested).detail


def test_classes_are_matched_or_counted_apart(run, clinic_table, tmp_path, capsys):
    first, second, third, _ = run.record.known
    own = {first: first.upper() + " ", second: "Our word", third: "Something else"}
    clinic_from(clinic_table.replace({"label": own}), tmp_path)
    assert sepl("evaluate", "clinic", "--model", "run", "--name", "tested", "--map", f"our word={second}") == 0
    apart = (clinic_table["label"] == third).sum()
    assert f"{apart} images of “Something else”" in capsys.readouterr().out
    assert runs.find("tested").record.results[0].images == 120 - apart
    assert sepl("evaluate", "clinic", "--model", "run", "--name", "x", "--map", "Our word=nothing") == 1
    assert sepl("evaluate", "clinic", "--model", "run", "--name", "x", "--map", f"{run.record.known[3]}=") == 1
    assert list(clinic_plan.read(studies.find("clinic")).class_map) == ["Our word"]
    clinic_from(clinic_table.assign(label=["a", "b"] * 60), tmp_path)
    for command in ("evaluate", "adapt"):
        capsys.readouterr()
        assert sepl(command, "clinic", "--model", "run", "--name", "x") == 1 and "--map" in capsys.readouterr().err


@pytest.mark.slow
def test_images_that_the_model_learnt_from_are_set_aside(study, run, clinic_table, tmp_path):
    rows = np.flatnonzero(run.scores.trained)[::20]
    for row in rows:
        resaved = Image.open(io.BytesIO(study.read(row))).resize((300, 300))
        resaved.save(tmp_path / f"copy{row}.jpg", quality=85)
    (tmp_path / "exact.jpg").write_bytes(study.read(rows[0] + 1))
    paths = [*(tmp_path / f"copy{row}.jpg" for row in rows), tmp_path / "exact.jpg"]
    copies = pd.DataFrame({"image": map(str, paths), "label": study.info.classes[0]})
    tested = evaluate(clinic_from(pd.concat([clinic_table, copies]), tmp_path), run, "tested")
    assert tested.scores.set_aside[120:].all() and tested.scores.set_aside[:120].mean() < 0.1
    assert not tested.scores.set_aside[tested.scores.answers.rows].any()
    assert evaluate(study, run, "own").record.results[0].confusion == run.record.results[0].confusion
    imported = evaluate(study, models.import_model(models.export(run)), "imported")
    assert any("could not be found" in note for note in imported.record.notes)


@pytest.mark.slow
def test_the_starter_knows_its_images_by_their_isic_ids(clinic_table, tmp_path):
    for number, path in zip((24306, 34320, 1), clinic_table["image"], strict=False):
        (tmp_path / f"ISIC_{number:07}_downsampled.jpg").write_bytes(Path(path).read_bytes())
    visit = Visit(import_study(sorted(tmp_path.glob("*.jpg")), "archive"), None)
    assert visit.learnt_from.tolist() == [False, True, True]


@pytest.mark.slow
def test_the_choice_is_stable_and_ignores_labels(run, clinic_table, tmp_path):
    study = clinic_from(clinic_table.assign(label=""), tmp_path)
    chosen = to_label(Visit(study, run), 30)
    assert chosen["purpose"].value_counts().to_dict() == {"test": 15, "teach": 15}
    assert study.images.set_index("image_id")["group"][chosen["image_id"]].is_unique
    assert to_label(Visit(study, run), 30).equals(chosen)
    assert to_label(Visit(clinic_from(clinic_table[::-1], tmp_path, "labelled"), run), 30).equals(chosen)
    more = to_label(Visit(study, run), 1000)
    assert len(more.merge(chosen)) == 30 and len(more) == study.images["group"].nunique()


def labelled_from_a_sheet(run, table, tmp_path, count=70):
    study = clinic_from(table.assign(label=""), tmp_path)
    assert sepl("to-label", "clinic", "--model", run.id, "--count", count, "--out", tmp_path / "sheet.csv") == 0
    filled = pd.read_csv(tmp_path / "sheet.csv")
    filled["label"] = filled["image_id"].map(dict(zip(stems(table), table["label"], strict=True)))
    filled.to_csv(tmp_path / "sheet.csv", index=False)
    return study, filled


@pytest.mark.slow
def test_the_test_samples_labels_change_nothing_in_the_model(run, clinic_table, tmp_path):
    study, filled = labelled_from_a_sheet(run, clinic_table, tmp_path)
    stored = []
    for name in ("first", "second"):
        assert sepl("label", "clinic", tmp_path / "sheet.csv", "--model", "run", "--reviewer", "A") == 0
        stored.append(adapt(study, run, name))
        filled.loc[filled["purpose"] == "test", "label"] = run.record.known[0]
        filled.to_csv(tmp_path / "sheet.csv", index=False)
    first, second = (
        zipfile.ZipFile(io.BytesIO(model_file.dumps(replace(models.load(one), card={})))).read("tensors.safetensors")
        for one in stored
    )
    assert first == second and stored[0].record.results != stored[1].record.results
    scores = stored[0].scores
    assert set(scores.image_ids[scores.answers.rows]) == set(filled["image_id"][filled["purpose"] == "test"])
    assert not set(scores.groups[scores.answers.rows]) & set(scores.groups[scores.trained])
    assert stored[0].record.taught == 35 == stored[0].record.results_before[0].images


@pytest.mark.slow
def test_a_sheet_saves_everything_once_or_nothing(run, clinic_table, tmp_path):
    study, filled = labelled_from_a_sheet(run, clinic_table, tmp_path, 20)
    known = classes.accepted(study, run.record)

    def read(table, **options):
        table.to_csv(tmp_path / "filled.csv", index=False, **options)
        return sheet.read_labels(study, Source(str(tmp_path / "filled.csv"), name="filled.csv"), known)

    labels = read(filled)
    assert labels == read(filled.assign(label=filled["label"].str.upper()).rename(columns=str.title), sep=";")
    for bad, cause in (
        (filled.replace({filled["label"][3]: "Typo"}), 'label "Typo"'),
        (filled.replace({filled["image_id"][3]: "nobody"}), "Row 5 names"),
        (pd.concat([filled, filled.assign(label=run.record.known[0])]), "two different labels"),
        (filled.assign(label=""), "is empty"),
    ):
        with pytest.raises(SeplError, match=cause):
            read(bad)
    assert labels == read(filled.assign(image_id="C:\\photos\\" + filled["image_id"] + ".JPG"))
    assert [sheet.save_labels(study, labels, name) for name in "Aa"] == ["Saved 20 new labels.", "Saved 0 new labels."]
    assert len(state.read(study).labels) == 20 and not sheet.waiting(study, clinic_plan.read(study))
    row, label = next(iter(labels.items()))
    assert "For 1, another reader" in sheet.save_labels(
        study, {row: next(c for c in run.record.known if c != label)}, "B"
    )
    assert not sheet.waiting(study, clinic_plan.read(study)) and len(to_label(Visit(study, run), 10)) == 10


@pytest.mark.slow
def test_a_class_that_only_the_test_sample_has_is_not_learnt(run, clinic_table, tmp_path):
    study, filled = labelled_from_a_sheet(run, clinic_table, tmp_path)
    filled.loc[filled.index[filled["purpose"] == "test"][:2], "label"] = "Rarity"
    filled.to_csv(tmp_path / "sheet.csv", index=False)
    options = ["--model", "run", "--reviewer", "A", "--new-serious", "Rarity"]
    assert sepl("label", "clinic", tmp_path / "missing.csv", *options) == 1 and not clinic_plan.read(study).added
    assert sepl("label", "clinic", tmp_path / "sheet.csv", *options) == 0
    record = adapt(study, run, "adapted").record
    assert (record.known, record.serious, record.results[0].images) == (run.record.known, run.record.serious, 33)
    assert any("2 images of “Rarity”" in note for note in record.notes)


@pytest.mark.slow
def test_corrections_teach_and_a_tiny_test_sample_gives_way_to_folds(run, clinic_table, tmp_path):
    wrong = clinic_table.assign(label=clinic_table["label"].mask(clinic_table.index < 30, run.record.known[0]))
    study = clinic_from(wrong, tmp_path)
    sheet.save_labels(study, dict(enumerate(clinic_table["label"][:30])), "A")
    to_label(Visit(study, run), 4)
    record = adapt(study, run, "adapted").record
    assert record.results[0].images > 110 and record.corrections > 10
    assert record.revised_results[0].accuracy.plain.hits > record.results[0].accuracy.plain.hits


@pytest.mark.slow
def test_a_broken_lineage_is_owned_up_to(run, clinic_table, tmp_path):
    study = clinic_from(clinic_table, tmp_path)
    adapted = adapt(study, run, "adapted")
    starter_based = replace(models.load(adapted), isic_numbers=np.array([1], np.int32))
    assert overlap.can_be_known(starter_based, adapted) and Visit(study, adapted).learnt_from.all()
    assert not overlap.can_be_known(starter_based, models.import_model(models.export(adapted)))
    files.remove(run.folder)
    assert not overlap.can_be_known(starter_based, adapted)


@pytest.mark.parametrize("preset", ["standard", "paper"])
@pytest.mark.slow
def test_a_model_file_alone_adapts_and_learns_a_new_class(study, clinic_table, tmp_path, preset):
    lacking = study.info.classes[0]
    known = study.subset(study.images[study.table["drawn_as"] != lacking].query("label != @lacking"))
    exported = models.export(train(known, "base", Settings(preset, backbone=TINY, rounds=0)))
    recycle_bin.delete("study", study.folder, study.info.name)
    adapted = adapt(clinic_from(clinic_table, tmp_path), models.import_model(exported), "adapted")
    record = adapted.record
    assert record.known[-1] == lacking and record.results[0].classes[-1].sensitivity.value > 0.5
    assert record.gain.low > 0 and record.results_before[0].classes[-1].sensitivity.hits == 0
    assert len(suspects(adapted)) == 120 and (suspects(adapted)["p_wrong"] > 0.9).sum() <= 1

    moved = models.import_model(models.export(adapted))
    answers = predict(clinic_table["image"].tolist(), moved)
    assert (answers["prediction"] == clinic_table["label"]).mean() >= record.results[0].accuracy.plain.value
    assert (answers["reason"] == "").mean() > 0.9
    pixels = network_input(Path(clinic_table["image"][0]).read_bytes(), 224)
    assert explain.maps(Diagnoser(models.load(moved)), pixels, 3).whole.max() > 0.9


@pytest.mark.slow
def test_the_stored_model_is_the_one_that_was_tested(run, clinic_table, tmp_path):
    study, _ = labelled_from_a_sheet(run, clinic_table, tmp_path)
    sepl("label", "clinic", tmp_path / "sheet.csv", "--model", "run", "--reviewer", "A")
    assert sepl("adapt", "clinic", "--model", "run", "--name", "adapted") == 0
    answers = tables.scored_answers(runs.find("adapted"))
    paths = clinic_table["image"].set_axis(stems(clinic_table))[answers["image_id"]].tolist()
    predicted = predict(paths, "adapted").set_index("file").loc[answers["image_id"] + ".jpg"]
    assert predicted.filter(like="p_").to_numpy() == pytest.approx(answers.filter(like="p_").to_numpy(), abs=1e-3)
    again = adapt(studies.find("clinic"), run, "again")
    assert again.record.results == runs.find("adapted").record.results and study.info.count == 120


@pytest.mark.slow
def test_an_adapted_models_refusals_are_counted_without_each_images_own_group(run, clinic_table, tmp_path, monkeypatch):
    def refusing_the_unseen(*given):
        fitted, answered = fit_familiarity(*given)
        return fitted, np.zeros_like(answered)

    monkeypatch.setattr("sepl_core.clinic.adapt.fit_familiarity", refusing_the_unseen)
    record = adapt(clinic_from(clinic_table[::3], tmp_path), run, "adapted").record
    assert record.results[0].unfamiliar.value == 1 and decision.decide(record).headline == decision.NOT_GOOD_ENOUGH


@pytest.mark.slow
def test_unlabelled_strays_do_not_become_usual_images(run, clinic_table, tmp_path):
    rng = np.random.default_rng(0)
    strays = [str(tmp_path / f"stray{number}.png") for number in range(20)]
    for path in strays:
        Image.fromarray(rng.integers(256, size=(224, 224, 3), dtype=np.uint8)).save(path)
    table = pd.concat([clinic_table[::2], pd.DataFrame({"image": strays[:12], "label": ""})])
    assert (predict(strays, run)["status"] != "ok").all()
    adapted = adapt(clinic_from(table, tmp_path), run, "adapted")
    assert (predict(strays, adapted)["status"] != "ok").all()
    assert (predict(clinic_table["image"][1::2].tolist(), adapted)["status"] == "ok").mean() > 0.9
    assert sentences.known_images(adapted.record) == "images like those in the study “clinic”"

    record = adapted.record
    assert decision.how_tested(record.results[0]) == "Tested on 60 images, each by a model that left it out."
    refusing = replace(record, results_before=[replace(record.results_before[0], unfamiliar=wilson(7, 60))])
    assert "would have refused 7" in decision.gain(refusing, record.results[0])


def test_a_study_that_the_model_has_learnt_is_refused_as_such(study, run):
    learnt = study.subset(study.images[run.scores.trained])
    with pytest.raises(SeplError, match="has already learnt from"):
        adapt(learnt, run, "x")


def show_label_step(study, run):
    from sepl_core.ui.clinic import label, trial  # AppTest runs this function's source by itself

    label.show(trial.Trial(study, run), run)


def test_no_more_images_are_offered_once_review_has_labelled_all(run, clinic_table, tmp_path, monkeypatch):
    monkeypatch.setattr("sepl_core.ui.clinic.label.go", lambda *given, **options: None)
    study = clinic_from(clinic_table[:20].assign(label=""), tmp_path)
    sheet.save_labels(study, dict(enumerate(clinic_table["label"][:20])), "A")
    page = AppTest.from_function(show_label_step, args=(study, run), default_timeout=600).run()
    assert "Every image has a label" in page.success[0].value and not page.number_input


def test_too_few_labels_are_refused_by_number(run, clinic_table, tmp_path):
    few = clinic_table.assign(label=clinic_table["label"].where(clinic_table.index < 6, ""))
    with pytest.raises(SeplError, match="There are 6"):
        adapt(clinic_from(few, tmp_path), run, "x")
    with pytest.raises(SeplError, match="no labels to score"):
        evaluate(clinic_from(few.assign(label=""), tmp_path, "unlabelled"), run, "x")


@pytest.mark.parametrize(
    ("flagged", "cleared", "gain", "outcome"),
    [
        ((60, 60), (40, 60), 0.1, decision.READY),
        ((12, 12), (70, 108), 0.1, "Label about 500 more."),
        ((40, 60), (40, 60), 0.1, decision.NOT_GOOD_ENOUGH),
        ((60, 60), (40, 60), -0.3, decision.NOT_GOOD_ENOUGH),
    ],
)
def test_the_decision_follows_the_evidence(run, flagged, cleared, gain, outcome):
    result = run.record.results[-1]
    assert verdict.against_commonest(run.record, result).tone == verdict.GOOD
    result = replace(result, flagged=wilson(*flagged), cleared=wilson(*cleared))
    record = replace(run.record, results=[result], gain=Estimate(gain, gain - 0.1, gain + 0.1))
    assert decision.decide(record).headline == outcome


def test_a_model_whose_classes_are_all_serious_can_be_ready(run):
    record = replace(run.record, results=run.record.results[-1:], serious=run.record.known)
    assert decision.decide(record).headline == decision.READY
