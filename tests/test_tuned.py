"""The tuned preset, and the two kinds of unfamiliar image."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from streamlit.testing.v1 import AppTest

from sepl_core import import_study, predict, suspects, train
from sepl_core.data.decode import network_input
from sepl_core.diagnose import explain, inputs, models, sentences
from sepl_core.diagnose.diagnoser import Diagnoser
from sepl_core.features.encoder import Encoder
from sepl_core.finetune.specialist import balance
from sepl_core.finetune.views import Freedom, another_view
from sepl_core.method.common.sample import Reference
from sepl_core.method.model import split
from sepl_core.method.standard.paired import Probe, pair
from sepl_core.progress import silent
from sepl_core.reporting import verdict
from sepl_core.settings import SMALL_VIT
from sepl_core.training import estimate, specialising, trainer
from sepl_core.training.extraction import Features
from sepl_core.wording import OTHER_CAMERA
from sepl_core.workspace import files
from sepl_core.workspace.jobs import Cancelled
from sepl_core.workspace.studies import AGE_RANGE
from tests.conftest import HELD_OUT, edited
from tests.made_up import calibration_of, fit, made_up

TUNED = replace(HELD_OUT, preset="tuned", steps=2)


@pytest.mark.slow
@pytest.mark.usefixtures("small_batches", "few_copies")
def test_a_tuned_run_resumes_keeps_honest_suspects_and_answers_as_tested(study, demo_table, tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "FEWEST_TO_TUNE", 10)
    small = edited(demo_table, tmp_path, lambda table: table[::4])
    steps = []

    def stop_once(stage, done, total):
        if stage.startswith("Tuning"):
            steps.append(done)
            if steps == [0, 1]:
                raise Cancelled

    with pytest.raises(Cancelled):
        train(small, "tuned", TUNED, stop_once)
    run = train(small, "tuned", TUNED, stop_once)
    assert steps == [0, 1, 1] and run.record.is_tuned
    assert suspects(run).equals(suspects(train(small, "frozen", HELD_OUT)))

    scores = run.scores
    within = scores.answers.rows[~scores.answers.held_out]
    assert np.array_equal(np.flatnonzero(scores.trained & (scores.votes[:, -1] >= 0)), np.sort(within))
    rows = scores.answers.rows[scores.answers.held_out][:4]
    moved = models.import_model(models.export(run))
    table = predict([demo_table.parent / f"{name}.jpg" for name in sorted(scores.image_ids[rows])], moved)
    assert table.filter(like="p_").to_numpy() == pytest.approx(scores.probabilities[rows], abs=0.02)
    assert len(explain.maps(Diagnoser(models.load(moved)), network_input(small.read(0), 224), 0).by_member) == 7


def test_a_small_study_is_not_tuned_and_is_told_so(study):
    record = train(study, "small", TUNED).record
    assert not record.is_tuned and "No network was tuned" in record.notes[0]


@pytest.mark.slow
def test_no_model_is_tuned_unless_all_that_are_tested_can_be(study, monkeypatch):
    monkeypatch.setattr(trainer, "FEWEST_TO_TUNE", study.info.count - 10)
    record = train(study, "each", replace(TUNED, hold_out=None, each_domain=True)).record
    assert not record.is_tuned and f'without "{study.domains[0]}"' in record.notes[0]


def test_the_estimate_counts_tuning_only_where_it_will_run(study, monkeypatch):
    monkeypatch.setattr(estimate, "gigaflops", lambda: 100)
    monkeypatch.setattr(estimate, "FEWEST_TO_TUNE", study.info.count - 10)

    def extra(**test):
        standard = replace(HELD_OUT, **test)
        return estimate.seconds(study, replace(standard, preset="tuned")) - estimate.seconds(study, standard)

    assert extra(hold_out=None) > 0 == extra() == extra(hold_out=None, each_domain=True)


def test_trains_captions_follow_the_choice_of_weights(study):
    page = AppTest.from_file(files.packaged("pages", "train.py"), default_timeout=600)
    page.session_state["current"] = study, None
    page.run().radio(key="method").set_value("tuned").run()
    assert "Also tunes" in page.radio(key="method").proto.captions[1]
    test, method, *_ = page.radio(key="weights").set_value("Fine-tune it first").run().radio
    assert method.value == "tuned" and "same as Standard" in method.proto.captions[1]
    assert "Not tested" in test.proto.captions[-1]


@pytest.mark.parametrize("signal", [0.0, 2.5])
@pytest.mark.slow
def test_a_probe_counts_as_far_as_unseen_images_bear_it_out(signal):
    sample, truth = made_up(flip=0.1, signal=(0.1, 0.2, 0.3))
    frozen = fit(sample)
    unseen = sample.rows % 4 == 0
    logits = (
        signal * torch.eye(4)[truth] + torch.from_numpy(np.random.default_rng(0).normal(size=(len(truth), 4))).float()
    )
    outcome = pair(
        replace(sample, reference=Reference(frozen.check, unseen)),
        frozen,
        Probe(torch.eye(4), torch.zeros(4)),
        logits[:1200][unseen],
    )
    layers = split(sample.features[1200:], sample.layers)
    alone = frozen.panel.predict(layers)[0].numpy()
    together = outcome.panel.predict([*layers, logits[1200:]])[0].numpy()
    gain = np.mean(together.argmax(1) == truth[1200:]) - np.mean(alone.argmax(1) == truth[1200:])
    assert gain > 0.1 if signal else gain > -0.02
    assert -0.1 < calibration_of(together, truth[1200:]).excess < 0.02
    assert np.array_equal(outcome.out_of_fold.by_group[~unseen], frozen.out_of_fold.by_group[~unseen])


def test_recognising_a_clinic_earns_nothing():
    targets = np.eye(2)[[0] * 90 + [1] * 10 + [0] * 10 + [1] * 90]
    chances, offsets = balance(targets, np.repeat(["a", "b"], 100))
    drawn = chances[:100] @ targets[:100] / chances[:100].sum()
    assert chances[95] > chances[0] and np.exp(offsets[0]) == pytest.approx(drawn, abs=0.03)


def test_views_keep_left_and_up_unless_they_are_free():
    marked = np.zeros((224, 224, 3), np.uint8)
    marked[:112, :112] = 255

    def corners(freedom):
        views = (another_view(marked, freedom, np.random.default_rng(seed)) for seed in range(30))
        return {int(view[62:162, 62:162].reshape(2, 50, 2, 50, 3).mean((1, 3, 4)).argmax()) for view in views}

    assert [corners(Freedom(*each)) for each in ((False, False), (False, True), (True, True))] == [
        {0},
        {0, 1},
        {0, 1, 2, 3},
    ]


@pytest.mark.slow
@pytest.mark.parametrize(("path", "upright"), [("ham10000-full-size.zip", False), ("medmnist/breastmnist.npz", True)])
def test_which_images_have_an_up(real, path, upright):
    study = import_study(real / path, "x")
    features = Features(study.subset(study.images[:32]), [Encoder(SMALL_VIT)], silent)
    assert specialising.has_an_up(features, np.arange(32)) == upright


def test_the_caution_about_another_camera_quotes_only_held_out_domains(run):
    model = Diagnoser(models.load(run))
    held_out = run.record.results[0].accuracy.plain
    assert f"{held_out.hits} of {held_out.total}" in sentences.other_camera(model.record)
    assert "not been tested" in sentences.other_camera(replace(model.record, results=model.record.results[1:]))
    assert "may do worse" in sentences.other_camera(model.record)
    by_age = replace(run.record, results=[replace(result, domain_word=AGE_RANGE) for result in run.record.results])
    assert "not been tested" in sentences.other_camera(by_age) and "not been judged" in verdict.limits(by_age)[-1]


@pytest.mark.slow
def test_a_users_dermoscopy_model_tells_another_dermatoscope_from_a_phone(real):
    study = import_study(real / "ham10000", "skin")
    model = Diagnoser(
        models.load(train(study.subset(study.images[study.images["domain"] == "vidir_modern"][::33]), "x"))
    )
    foreign = model.answer(inputs.from_paths([real / "other-clinics.zip"])[::35])
    phones = model.answer(inputs.from_paths([real / "phone-photos.zip"])[::3])
    assert np.mean([answer.status == "ok" for answer in foreign]) > 0.9
    assert 0.05 < (model.table(foreign)["reason"] == OTHER_CAMERA).mean() < 0.9
    assert np.mean([answer.status == "unfamiliar" for answer in phones]) > 0.85
