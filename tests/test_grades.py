"""Classes that are ordered grades."""

import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from benchmarks.harness import new_page, server
from sepl_core import Settings, import_study, predict, suspects, train, wording
from sepl_core.cli import main
from sepl_core.clinic import grading
from sepl_core.clinic.adapt import adapt
from sepl_core.clinic.evaluate import evaluate
from sepl_core.diagnose import inputs, models, sentences
from sepl_core.diagnose.diagnoser import Diagnoser
from sepl_core.importing.choices import Choices
from sepl_core.reporting import compare, grades, leanings, tables, verdict
from sepl_core.reporting.pages import model_card
from sepl_core.reporting.report.build import report
from sepl_core.review.suspects import likely_wrong
from sepl_core.review.worklist import Worklist
from sepl_core.scoring import leaning, rates, suspicion
from sepl_core.scoring.grades import score_grades, weighted_kappa
from sepl_core.scoring.leaning import Gradings
from sepl_core.workspace import runs, studies
from tests.conftest import TINY, rows_in
from tests.graded import GRADES, write_graded
from tests.test_browser import click, sees

RANK = {grade: rank for rank, grade in enumerate(GRADES)}
QUICK = Settings(backbone=TINY)


def study_from(table, folder, name, order=GRADES, readers=None):
    table.drop(columns="severity").to_csv(folder / f"{name}.csv", index=False)
    choices = Choices(domain="site", group="patient", readers=readers)
    return import_study(folder / f"{name}.csv", name, choices=choices, order=order)


def graded_as(severity):
    return np.array(GRADES)[np.clip(severity, 0, 4).astype(int)]


@pytest.fixture(scope="session")
def eyes(tmp_path_factory):
    """A workspace in which West gives one grade too many."""
    folder = tmp_path_factory.mktemp("graded")
    table = write_graded(folder / "images", ["North", "South", "West"], per_site=60)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SEPL_HOME", str(folder / "home"))
        biased = table.assign(label=graded_as(table["severity"] + (table["site"] == "West")))
        train(study_from(biased, folder, "eyes"), "graded", replace(QUICK, hold_out="South"))
    return folder / "home", table


@pytest.fixture
def table(eyes, home):
    """With the true grades. The workspace holds the run "graded" and a warm cache."""
    shutil.copytree(eyes[0], home)
    return eyes[1]


def assert_figures_follow_from_the_answers(run):
    answers = tables.scored_answers(run)
    assert list(answers.filter(regex="^p_")) == [f"p_{grade}" for grade in run.record.classes]
    for result in run.record.results:
        rows = answers[answers["tested_as"] == ("folds" if result.kind == "folds" else "held_out")]
        rows = rows[rows["domain"] == result.domain] if result.domain else rows
        given, said = rows["label"].map(RANK), rows["prediction"].map(RANK)
        found = result.grades
        kappa = metrics.cohen_kappa_score(given, said, labels=range(5), weights="quadratic")
        assert found.kappa.value == pytest.approx(kappa) and found.kappa.low < kappa <= found.kappa.high
        near = rates.rate(((given - said).abs() <= 1).to_numpy(), rows["group"].to_numpy(str))
        assert vars(found.within_one) == pytest.approx(vars(near))
        assert (found.too_high.hits, found.too_low.hits) == ((said > given).sum(), (said < given).sum())
        classes = run.record.classes
        assert result.confusion == metrics.confusion_matrix(rows["label"], rows["prediction"], labels=classes).tolist()
        assert [classes[cutoff.grade] for cutoff in found.cutoffs] == classes[1:]
        for cutoff in found.cutoffs:
            rank = RANK[classes[cutoff.grade]]
            if 0 < (given >= rank).mean() < 1:
                recalls = metrics.recall_score(given >= rank, said >= rank, average=None)
                assert [cutoff.specificity.value, cutoff.sensitivity.value] == pytest.approx(recalls)
                chance = rows.filter(regex="^p_").iloc[:, cutoff.grade :].sum(axis=1)
                assert cutoff.auroc.value == pytest.approx(metrics.roc_auc_score(given >= rank, chance), abs=0.01)


def test_a_run_keeps_the_order_and_its_figures_match_scikit_learn(table):
    run = runs.find("graded")
    assert run.record.classes == run.record.known == run.record.grades == GRADES != sorted(GRADES)
    assert_figures_follow_from_the_answers(run)
    assert compare.compare([run], held_out=True).entries[0].kappa == run.record.results[0].grades.kappa
    assert list(likely_wrong(run)[0]) == GRADES

    moved = models.import_model(models.export(run))
    assert moved.record.grades == GRADES and moved.record.results == run.record.results
    assert list(predict(table["image"][0], moved).filter(regex="^p_")) == [f"p_{grade}" for grade in GRADES]


def test_a_table_of_answers_says_what_its_order_means(table):
    model = Diagnoser(models.load(runs.find("graded")))
    answers = model.answer(inputs.from_paths([Path(path) for path in table["image"][:20]]))
    ordered = [answers[index] for index in model.most_urgent_first(answers)]
    named = [RANK[model.model.classes[answer.named]] for answer in ordered if answer.status == "ok"]
    assert named == sorted(named, reverse=True) and len(set(named)) > 2
    assert "highest grades" in sentences.order(model)
    model.record = replace(model.record, grades=[])
    assert "nothing about urgency" in sentences.order(model)


def test_the_summary_card_and_report_give_the_figures(table, capsys):
    assert main(["evaluate", "eyes", "--model", "graded", "--name", "tested"]) == 0
    said = "".join(capsys.readouterr())
    run = runs.find("tested")
    figures = run.record.results[0].grades
    assert f"For “moderate” or worse, sensitivity is {wording.rate(figures.cutoffs[1].sensitivity)}" in said
    for text in (said, model_card(run.record).decode(), report(run, ".html").decode()):
        assert f"kappa is {figures.kappa.value:.2f}" in text
        assert "within one grade for" in text and wording.counts(figures.within_one) in text
        assert wording.counts(figures.cutoffs[1].specificity) in text and "“severe” or worse" in text


def test_a_study_without_an_order_has_none_of_it(run, study):
    assert run.record.grades == [] and all(result.grades is None for result in run.record.results)
    assert list(suspects(run))[-1] == "entropy_flag" and suspects(run)["p_wrong"].is_monotonic_decreasing
    assert leanings.compare(run, study) == [] and "kappa" not in model_card(run.record).decode()
    assert len(verdict.verdict(run.record, run.record.results[-1])) == 4


@pytest.mark.slow
def test_a_grade_that_the_model_lacked_takes_its_place_when_it_is_adapted(table, tmp_path):
    home = table[(table["site"] == "North") & (table["label"] != "moderate")]
    source = train(study_from(home, tmp_path, "home", [g for g in GRADES if g != "moderate"]), "four", QUICK)
    clinic = study_from(table[table["site"] != "North"], tmp_path, "clinic")
    tested = evaluate(clinic, source, "tested")
    assert tested.record.grades == GRADES and tested.record.classes == source.record.classes
    assert_figures_follow_from_the_answers(tested)

    adapted = adapt(clinic, source, "adapted")
    assert adapted.record.classes == adapted.record.known == GRADES and adapted.record.counts[2] == 0
    assert_figures_follow_from_the_answers(adapted)
    labels = dict(zip(clinic.images["image_id"], clinic.images["label"], strict=True))
    assert (suspects(adapted)["image_id"].map(labels) == suspects(adapted)["label"]).all()

    moderate = table[(table["site"] == "West") & (table["label"] == "moderate")]
    chances = predict(moderate["image"].tolist(), models.import_model(models.export(adapted))).filter(regex="^p_")
    assert list(chances) == [f"p_{grade}" for grade in GRADES] and chances.mean().idxmax() == "p_moderate"


@pytest.mark.slow
def test_a_model_without_an_order_is_scored_in_the_study_s(table, tmp_path):
    source = train(study_from(table[table["site"] == "North"], tmp_path, "home", None), "plain", QUICK)
    tested = evaluate(study_from(table[table["site"] == "West"], tmp_path, "clinic"), source, "tested")
    assert source.record.classes == sorted(GRADES) and tested.record.classes == GRADES
    assert_figures_follow_from_the_answers(tested)
    assert tested.record.results[0].grades.kappa.value > 0.7


@pytest.mark.parametrize(
    ("model", "study", "expected", "conflict"),
    [
        ("ad", "abcde", "abcde", ""),
        ("abc", "", "abc", ""),
        ("abd", "acd", "abd", ""),
        ("abc", "cbax", "abc", grading.OTHER_ORDER),
        ("", "cba", "cba", ""),
        ("", "bc", "", grading.NO_ORDER),
    ],
)
def test_a_grade_is_placed_only_where_both_orders_leave_one_place(model, study, expected, conflict):
    record = SimpleNamespace(grades=list(model), known=list(model or "ab"))
    assert grading.merged(record, list(study)) == list(expected) and grading.conflict(record, list(study)) == conflict


def test_a_class_that_is_no_grade_is_left_out_and_counted():
    labels, named = np.array([[0, 1, 2, 2, 1] * 4, [0, 2, 2, 1, 0] * 4])
    found = score_grades(labels, named, np.eye(3)[named], np.arange(20), np.array([0, 3, -1]))
    assert (found.within_one.hits, found.within_one.total) == (4, 8) and len(found.cutoffs) == 1
    twice = replace(found, within_one=rates.wilson(8, 16))
    assert "no grade: 24 images" in grades.agreement(SimpleNamespace(images=40), twice)[1]


def test_kappa_s_interval_holds_the_truth_where_a_group_errs_as_one():
    rng = np.random.default_rng(0)

    def draw(cases, copies):
        given = rng.integers(5, size=cases)
        said = (given + rng.normal(0, 1.2, cases).round()).clip(0, 4)
        return weighted_kappa(*(np.repeat(part, copies) for part in (given, said, np.arange(cases))))

    truth = draw(100_000, 1).value
    assert 0.93 <= np.mean([one.low <= truth <= one.high for one in (draw(80, 4) for _ in range(400))]) <= 0.99
    few = np.arange(12) % 3
    assert weighted_kappa(few, few, np.arange(12)).low < 0.8
    assert weighted_kappa(few * 0, few, np.arange(12)) is None


def test_suspects_are_ranked_with_the_distance_in_mind(table):
    posterior = np.array([[0.2, 0.8, 0, 0], [0.2, 0, 0.8, 0], [0.2, 0, 0, 0.8], [0.9, 0, 0.1, 0]])
    labels = np.zeros(4, int)
    assert suspicion.priority(posterior, labels, np.array([0, 1, 2, -1])) == pytest.approx([0.8, 1.6, 0.8, 0.2])
    assert (suspicion.priority(posterior, labels, None) == suspicion.p_wrong(posterior, labels)).all()

    found = suspects("graded")
    assert list(found) == ["image_id", "label", "suggested_label", "p_wrong", "entropy", "entropy_flag", "grades_off"]
    assert found["grades_off"].is_monotonic_decreasing and found["p_wrong"].between(0, 1).all()
    assert (found["grades_off"] >= found["p_wrong"] - 1e-6).all()


def sites(seed, count, size, worse=0.0, camera=0.0, bias=0.0, noise=0.5):
    """Made-up embeddings, two to a patient. Site 0 has the worse cases and the bias, and each has a look of its own."""
    rng = np.random.default_rng(seed)
    site = np.repeat(np.arange(count), size)
    patient = np.arange(len(site)) // 2
    severity = (rng.exponential(1.4, len(site))[patient] + worse * (site == 0)).clip(0, 5)
    shown = np.tanh((severity + rng.normal(0, noise, len(site))) / 4)[:, None] * rng.normal(0, 4, 24)
    embedding = shown + rng.normal(size=shown.shape) + camera * rng.normal(size=(count, 24))[site]
    given = severity + rng.normal(0, 0.4, len(site))[patient] + bias * (site == 0)
    return Gradings(given.clip(0, 4).astype(int), site.astype(str), patient), embedding


def standing_out(found):
    return {one.source: np.sign(one.gap.value) for one in found if one.stands_out}


@pytest.mark.parametrize(("count", "size"), [(2, 4), (3, 24), (12, 30), (2, 200), (4, 1000)])
@pytest.mark.parametrize("trap", [{}, {"worse": 1.5, "noise": 1.0}, {"camera": 1.0}, {"worse": 1.0, "camera": 1.0}])
@pytest.mark.slow
def test_sites_that_grade_alike_raise_no_alarm(count, size, trap):
    assert sum(bool(standing_out(leaning.on_like_images(*sites(seed, count, size, **trap)))) for seed in range(20)) <= 1


@pytest.mark.parametrize(("bias", "others"), [(0.8, {}), (-0.8, {"worse": 0.5}), (1.0, {"camera": 0.2})])
def test_a_site_s_bias_is_found_and_no_other_is_blamed(bias, others):
    for seed in range(5):
        found = leaning.on_like_images(*sites(seed, 4, 300, bias=bias, noise=0.3, **others))
        assert standing_out(found) == {"0": np.sign(bias)}


def test_sites_are_not_compared_on_images_that_do_not_show_the_grade():
    given, embedding = sites(0, 3, 200, bias=1.0)
    assert leaning.on_like_images(given, np.random.default_rng(0).permutation(embedding)) == []


def readings(seed, count, size, bias=0.0, design="all"):
    rng = np.random.default_rng(seed)
    patient = np.arange(size) // 2
    severity = rng.exponential(1.4, size)[patient]
    given = severity[:, None] + rng.normal(0, 0.6, (size, count))[patient] + bias * (np.arange(count) == 0)
    given = given.clip(0, 4).astype(int)
    read = np.ones(given.shape, bool)
    if design == "some":
        read = rng.random(given.shape) < 0.6
    elif design == "referred":
        read[:, 1:] = (given[:, :1] >= 2) | (rng.random((size, 1)) < 0.1)
    elif design == "arbitrated":
        read[:, 2:] = given[:, :1] != given[:, 1:2]
    images, readers = np.nonzero(read)
    return leaning.on_the_same_images(Gradings(given[read], readers.astype(str), patient[images]), images)


@pytest.mark.parametrize(("count", "size"), [(2, 6), (2, 24), (8, 40), (3, 200), (3, 3000)])
@pytest.mark.parametrize("design", ["all", "some", "referred", "arbitrated"])
def test_readers_who_grade_alike_raise_no_alarm(count, size, design):
    assert sum(bool(standing_out(readings(seed, count, size, design=design))) for seed in range(30)) <= 1


@pytest.mark.parametrize("design", ["all", "some"])
def test_a_reader_s_bias_is_found_and_no_other_is_blamed(design):
    found = [standing_out(readings(seed, 4, 400, bias=-0.7, design=design)) for seed in range(10)]
    assert found.count({"0": -1}) >= 9


@pytest.mark.slow
def test_the_site_and_the_reader_that_grade_high_are_named(table, tmp_path):
    run = runs.find("graded")
    (by_site,) = leanings.compare(run, studies.find("eyes"))
    (sentence,) = by_site.findings
    assert sentence.startswith("“West” gives higher grades than the other sites") and "camera" in by_site.doubt
    page = report(run, ".html").decode()
    assert sentence in page and "Bonferroni" in page

    rng = np.random.default_rng(0)
    habits = {"Ann": 0, "Bo": 0.6, "Cy": 0}
    read = {name: graded_as(table["severity"] + rng.normal(habit, 0.3, len(table))) for name, habit in habits.items()}
    study = study_from(table.drop(columns="label").assign(**read), tmp_path, "read", readers=list(habits))
    run = train(study, "read", QUICK)
    by_site, by_reader = leanings.compare(run, study)
    assert by_site.conclusion.startswith("No site is shown") and list(by_reader.table["Reader"]) == list(habits)
    (sentence,) = by_reader.findings
    assert sentence.startswith("“Bo” gives higher grades than the other readers to the same images")

    alone = pd.DataFrame(
        {name: np.where(table["site"] == site, read[name], "") for name, site in [("Ann", "North"), ("Bo", "West")]}
    )
    study.table = study.table.assign(**alone, Cy="")
    assert leanings.compare(run, study)[1].basis == leanings.LIKE_IMAGES


def test_results_shows_the_grades(table, browser):
    with server() as (url, _):
        page = new_page(browser, f"{url}/results")
        for text in ("Weighted kappa", "“moderate” or worse", "“West” gives higher grades", "Grades above the others"):
            sees(page, text)
        click(page, "Wrong labels", "training labels")


def test_review_ranks_a_distant_grade_first(table):
    run = runs.find("graded")
    worklist = Worklist(run, run.study())
    off = suspects(run).set_index("image_id")["grades_off"]
    queued = off.reindex(worklist.names[rows_in(worklist)]).dropna()
    assert len(queued) == len(off) and (np.diff(queued) < 1e-4).all()
