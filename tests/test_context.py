"""Age, sex and site as inputs."""

import numpy as np
import pandas as pd
import pytest
import torch

from sepl_core import SeplError, Settings, predict, train
from sepl_core.data import patients
from sepl_core.data.patients import Patient
from sepl_core.diagnose import inputs, models, sentences
from sepl_core.diagnose.diagnoser import Diagnoser
from sepl_core.method.common.evidence import NoisyLabels
from sepl_core.method.context import fit_context, with_context
from tests.conftest import HELD_OUT, TINY, edited


def made_up(seed, age_matters):
    """Older clinics have more of class 1. Within a clinic, age says something only if `age_matters`."""
    rng = np.random.default_rng(seed)
    clinics = rng.integers(4, size=1200)
    own_age = rng.normal(0, 12, 1200)
    labels = (rng.logistic(size=1200) < clinics - 1.5 + age_matters * own_age / 10).astype(int)
    table = pd.DataFrame({"age": 35 + 10 * clinics + own_age, "sex": rng.choice(["female", "male"], 1200), "site": ""})
    flat = np.full((1200, 2), 0.5, np.float32)
    return table, fit_context(("age", "sex", "site"), table, flat, NoisyLabels(torch.eye(2)[labels]), clinics)


@pytest.mark.parametrize("seed", range(3))
def test_a_detail_is_used_only_where_it_helps(seed):
    assert [effect.name for effect in made_up(seed, True)[1]] == ["age"]
    assert made_up(seed, False)[1] == []


def test_an_unknown_detail_changes_nothing():
    effects = made_up(0, True)[1]
    chances = np.array([[0.7, 0.3]])
    assert with_context(chances, effects, Patient().row()) == pytest.approx(chances)
    young, old = (with_context(chances, effects, Patient(age).row())[0, 1] for age in (20, 80))
    assert young < 0.3 < old


def test_spellings_of_sex_and_site():
    table = pd.DataFrame(
        {
            "Age (years)": ["45,0", "unknown", "999"],
            "Gender": ["F", "Male ", "?"],
            "anatom_site_general": ["head/neck", "Lower_Extremity", "palms/soles"],
            "site": ["North", "South", "East"],
        }
    )
    found = patients.read(table, patients.find_columns(list(table), taken=["site"]))
    assert found.fillna(0).to_numpy().tolist() == [
        [45, "female", "head or neck"],
        [0, "male", "leg"],
        [0, "", "hand or foot"],
    ]
    assert "site" not in patients.find_columns(["site"], taken=["site"])


@pytest.mark.slow
def test_details_reach_the_answer_and_never_lower_the_flag(study, demo_table, tmp_path):
    def change(table):
        rng = np.random.default_rng(0)
        noisy = table["label"].where(rng.random(len(table)) < 0.5, rng.permutation(table["label"]))
        return table.assign(label=noisy, age=np.where(noisy.isin(study.info.serious), 80, 25))

    run = train(edited(demo_table, tmp_path, change), "informed", Settings(backbone=TINY, context=("age", "sex")))
    record = run.record
    assert record.context == ["age"] and any("help: sex" in note for note in record.notes)
    assert record.context_results[0].accuracy.balanced.value > record.results[0].accuracy.balanced.value

    model = Diagnoser(models.load(run))
    answers = model.answer(inputs.from_uploads([(f"{row}.jpg", study.read(row)) for row in range(8)]))
    for answer in answers:
        young, old = (model.knowing(answer, Patient(age)) for age in (25, 80))
        assert young.concern < answer.concern < old.concern and young.attention >= answer.attention
        assert young.from_image is answer and sentences.attention(model, young)
    photo = demo_table.parent / "synthetic_0000.jpg"
    assert predict(photo, run, age=80).filter(like="p_").to_numpy()[0] == pytest.approx(
        model.knowing(answers[0], Patient(80)).probabilities, abs=1e-4
    )
    with pytest.raises(SeplError, match="does not use the patient's sex"):
        predict(photo, run, sex="female")
    with pytest.raises(SeplError, match="no column for site"):
        train(study, "x", Settings(context=("site",), hold_out=HELD_OUT.hold_out))
