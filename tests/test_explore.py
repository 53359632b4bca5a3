"""Weak spots and shortcuts are found where they were planted, and nowhere in shuffled data."""

import cv2
import numpy as np
import pandas as pd
import pytest
from matplotlib.path import Path
from PIL import Image
from scipy.stats import fisher_exact

from sepl_core import import_study
from sepl_core.data import marks
from sepl_core.data.splits import in_order
from sepl_core.reporting import shortcuts, study_map, weak_spots
from sepl_core.scoring.excess import excess
from tests.conftest import edited


def test_one_stratum_is_fishers_exact_test():
    inside, outcome = np.random.default_rng(0).random((2, 300)) < [[0.2], [0.4]]
    expected = fisher_exact(pd.crosstab(inside, outcome), "greater").pvalue
    assert excess(inside, outcome, np.zeros(300, int)).p_value == pytest.approx(expected)


def test_weak_spots_allow_for_many_tries_for_groups_and_for_hard_classes():
    rng = np.random.default_rng(0)
    groups = np.arange(1200) // 3
    labels = rng.integers(3, size=400)[groups]
    candidates = {str(n): (rng.random(400) < 0.15)[groups] for n in range(40)} | {"hard class": labels == 2}

    def found(chances):
        return weak_spots.search(candidates, rng.random(400)[groups] < chances, labels, groups)[0]

    usual = np.array([0.1, 0.2, 0.6])[labels]
    assert sum(bool(found(usual)) for _ in range(40)) <= 1
    assert found(usual + 0.45 * candidates["7"]) == ["7"]


@pytest.mark.parametrize("by", ["column", "look"])
def test_a_planted_weak_spot_is_named(run, study, by):
    scores = run.scores
    answers = scores.answers
    planted = (study.table["sex"] == "male").to_numpy() if by == "column" else np.arange(180) % 2 == 0
    if by == "look":
        scores.embedding = scores.embedding + 5 * planted[:, None]
    answers.named = (scores.original[answers.rows] + planted[answers.rows]) % 4
    (lead,) = weak_spots.find(run, study, run.record.results[-1]).leads
    assert lead.sentence.startswith("Sex “male”" if by == "column" else "A set of images that look alike")
    assert set(lead.keys) == set(scores.keys[planted & scores.trained])
    answers.named = (scores.original[answers.rows] + np.random.default_rng(0).integers(2, size=len(answers.rows))) % 4
    assert not weak_spots.find(run, study, run.record.results[-1]).leads


def test_a_weak_spot_is_named_in_the_screens_words(run, study):
    study.table["dx_type"] = np.where(np.arange(180) % 2, "histo", "consensus")
    study.info.roles["confirmed"] = "dx_type"
    answers = run.scores.answers
    answers.named = (run.scores.original[answers.rows] + answers.rows % 2) % 4
    (lead,) = weak_spots.find(run, study, run.record.results[-1]).leads
    assert lead.sentence.startswith("Labels confirmed by pathology: wrong for")


def test_a_clinic_that_predicts_the_diagnosis(study, demo_table, tmp_path):
    assert not shortcuts.find(study)
    skewed = edited(
        demo_table, tmp_path, lambda t: t.assign(domain=t["domain"].mask(t["label"] == "Red spot", "Vascular unit"))
    )
    assert shortcuts.find(skewed)[0].sentence.startswith("The domain Vascular unit points to Red spot: 100%")


def draw(mark, pixels):
    if mark == "a dark border":
        cv2.circle(pixels, (128, 128), 175, (0, 0, 0), 70)
    elif mark == "a ruler":
        for step in range(10):
            cv2.line(pixels, (20 + 9 * step, 12 + 3 * step), (17 + 9 * step, 22 + 3 * step), (60, 60, 60), 1)
    else:
        cv2.circle(pixels, (215, 60), 17, (90, 50, 160), -1)


@pytest.mark.parametrize("mark", marks.NAMES)
def test_a_mark_that_predicts_the_diagnosis(demo_table, tmp_path, mark):
    names = pd.read_csv(demo_table).query("domain in ('North site', 'East site')")["image"].tolist()
    for number, name in enumerate(names):
        pixels = np.array(Image.open(demo_table.parent / name))
        if number % 3 == 0:
            draw(mark, pixels)
        Image.fromarray(pixels).save(tmp_path / name, quality=90)
    labels = np.where(np.arange(len(names)) % 3 == 0, "cancer", "mole")

    def sentences(labels):
        pd.DataFrame({"image": names, "label": labels}).to_csv(tmp_path / "t.csv", index=False)
        return [lead.sentence for lead in shortcuts.find(import_study(tmp_path / "t.csv", "marked"))]

    (sentence,) = sentences(labels)
    assert sentence.startswith(f"What looks like {mark} points to cancer")
    assert not sentences(np.random.default_rng(0).permutation(labels))


def test_the_map_keeps_like_images_together_and_a_lasso_finds_them(monkeypatch):
    monkeypatch.setattr(study_map, "ANCHORS", 150)
    rng = np.random.default_rng(0)
    kinds = rng.integers(3, size=3000)
    points = study_map.lay_out((np.eye(10)[kinds] + rng.normal(0, 0.1, (3000, 10))).astype(np.float32))
    (left, top), (right, bottom) = points[kinds == 0].min(axis=0) - 0.01, points[kinds == 0].max(axis=0) + 0.01
    assert np.array_equal(study_map.within(points, [left, right, right, left], [top, top, bottom, bottom]), kinds == 0)


def test_a_lasso_may_cross_itself():
    rng = np.random.default_rng(0)
    points, corners = rng.random((500, 2), np.float32), rng.random((12, 2))
    assert np.array_equal(study_map.within(points, *corners.T.tolist()), Path(corners).contains_points(points))


@pytest.mark.parametrize(
    "names",
    [
        ["age up to 9", "age 9 to 10.5", "age 10.5 to 65", "age over 65"],
        ["Grade 0 or 1, darkest", "Grade 2", "Grade 5, lightest"],
        ["-2", "-1", "2", "10", "site-2", "Site-10"],
    ],
)
def test_names_sort_as_people_expect(names):
    assert in_order(names[::-1]) == names


def test_a_weak_spot_is_found_in_a_column_that_only_later_rows_fill(run, study, monkeypatch):
    monkeypatch.setattr(weak_spots, "SAMPLED_CELLS", 50)
    later = np.arange(180) >= 120
    study.table["camera"] = np.where(later, np.where(np.arange(180) % 2, "phone", "scope"), "")
    answers = run.scores.answers
    planted = (study.table["camera"] == "phone").to_numpy()
    answers.named = (run.scores.original[answers.rows] + planted[answers.rows]) % 4
    leads = weak_spots.find(run, study, run.record.results[-1]).leads
    assert leads[0].sentence.startswith("Camera “phone”")
