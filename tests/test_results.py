"""What a run reports is what was measured."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from sepl_core import Settings, suspects, train, wording
from sepl_core.cli import main
from sepl_core.diagnose import sentences
from sepl_core.finetune import loop
from sepl_core.method.common import rule
from sepl_core.reporting import compare, decision, tables, verdict
from sepl_core.reporting.pages import model_card
from sepl_core.review.state import EXCLUDE
from sepl_core.review.tally import tally
from sepl_core.review.worklist import Worklist
from sepl_core.scoring import rates, results
from sepl_core.scoring.rates import Estimate, wilson
from sepl_core.training import trainer
from sepl_core.training.dataset import assemble
from sepl_core.workspace import runs
from sepl_core.workspace.records import LabelSummary
from tests.conftest import HELD_OUT, TINY, acting, edited, picture, relabel


def calibration_error(rows):
    chances = rows.filter(regex="^p_")
    gaps = chances.max(axis=1) - (chances.idxmax(axis=1).str[2:] == rows["label"])
    return gaps.groupby((10 * chances.max(axis=1)).astype(int).clip(upper=9)).sum().abs().sum() / len(rows)


@pytest.mark.parametrize("each_domain", [False, True])
@pytest.mark.slow
@pytest.mark.usefixtures("few_copies")
def test_every_figure_can_be_recomputed_from_the_answers_file(study, run, tmp_path, each_domain):
    run = train(study, "each", Settings(backbone=TINY, each_domain=True)) if each_domain else run
    assert main(["answers", run.record.name, "--out", str(tmp_path / "answers.csv")]) == 0
    table = pd.read_csv(tmp_path / "answers.csv")
    assert list(table)[:8] == [
        "image_id",
        "label",
        "domain",
        "group",
        "tested_as",
        "status",
        "prediction",
        "prediction_set",
    ]
    assert len(table) == (360 if each_domain else 180) and len(run.record.results) == (6 if each_domain else 2)
    classes = run.record.classes
    for result in run.record.results:
        rows = table[table["tested_as"] == ("folds" if result.kind == "folds" else "held_out")]
        rows = rows[rows["domain"] == result.domain] if result.domain else rows
        labels = rows["label"]
        serious = labels.isin(run.record.serious)
        sets = rows["prediction_set"].str.split(";")

        def rate(flags, among=slice(None), rows=rows):
            return rates.rate(flags[among].to_numpy(bool), rows["group"][among].to_numpy(str))

        def same(found, expected):
            return vars(found) == pytest.approx(vars(expected))

        assert same(result.accuracy.plain, rate(rows["prediction"] == labels))
        assert result.accuracy.balanced.value == pytest.approx(
            metrics.balanced_accuracy_score(labels, rows["prediction"])
        )
        assert result.confusion == metrics.confusion_matrix(labels, rows["prediction"], labels=classes).tolist()
        assert same(result.flagged, rate(rows["needs_attention"], serious))
        assert same(result.cleared, rate(~rows["needs_attention"], ~serious))
        assert same(result.unfamiliar, rate(rows["status"] == "unfamiliar"))
        assert result.set_size == pytest.approx(sets.str.len().mean())
        by_domain = [calibration_error(part) for _, part in rows.groupby("domain")]
        assert result.calibration.error == pytest.approx(np.mean(by_domain), abs=1e-5)
        commonest = labels.value_counts(normalize=True).max()
        assert result.over_commonest.value == pytest.approx(result.accuracy.plain.value - commonest)
        for label, figures in zip(classes, result.classes, strict=True):
            assert same(figures.sensitivity, rate(rows["prediction"] == label, labels == label))
            assert same(figures.specificity, rate(rows["prediction"] != label, labels != label))
            assert same(figures.coverage, rate(sets.map(lambda names, label=label: label in names), labels == label))
            assert figures.auroc.value == pytest.approx(
                metrics.roc_auc_score(labels == label, rows[f"p_{label}"]), abs=1e-3
            )
        for member, figures in zip(run.record.members, result.members, strict=True):
            assert same(figures.plain, rate(rows[f"vote_{member.name}"] == labels))
        assert wording.rate(result.accuracy.plain) in model_card(run.record).decode()


@pytest.mark.slow
def test_no_image_sets_the_rule_that_it_is_scored_by(study, monkeypatch):
    """Each rule is made to name a class of its own, which shows the images that it answered."""
    setters = []

    def recording(answers, cases, aims):
        setters.append(set(cases.groups))
        return replace(rule.fit_rule(answers, cases, aims), boost=1e9 ** np.eye(4)[len(setters) % 4])

    monkeypatch.setattr(trainer, "fit_rule", recording)
    scores = train(study, "spied", Settings(backbone=TINY)).scores
    for number, groups in enumerate(setters[1:], 2):
        unseen = ~np.isin(scores.groups[scores.answers.rows], list(groups))
        assert 20 < unseen.sum() < 60 and (scores.answers.named[unseen] == number % 4).all()


@pytest.mark.slow
def test_unfamiliar_images_are_measured_in_the_training_domains(study, demo_table, tmp_path):
    picture(0, (200, 200)).save(tmp_path / "stranger.png")
    stranger = pd.DataFrame({"image": [str(tmp_path / "stranger.png")], "label": "Red spot"})
    run = train(edited(demo_table, tmp_path, lambda t: pd.concat([t[:90], stranger])), "r", Settings(backbone=TINY))
    assert tables.scored_answers(run).set_index("image_id")["status"]["stranger"] == "unfamiliar"
    assert 1 <= run.record.results[0].unfamiliar.hits <= 4


@pytest.mark.slow
def test_agreeing_with_the_model_in_review_does_not_raise_the_score(study, run):
    answers = run.scores.answers.take(run.scores.answers.held_out)
    missed = answers.take(answers.named != run.scores.original[answers.rows])
    worklist = Worklist(run, study)
    relabel(worklist, missed.rows[1:], worklist.classes[missed.named[1:]])
    acting(worklist).answer([missed.rows[0]], EXCLUDE)
    again = train(study, "again", HELD_OUT).record
    assert again.results[0] == run.record.results[0]
    assert (again.revised_results[0].accuracy.plain.hits, again.revised_results[0].images) == (44, 44)

    flipped = assemble(study, replace(HELD_OUT, flip=0.2))
    assert np.array_equal(flipped.truth[missed.rows[1:]], missed.named[1:])
    assert (flipped.given != flipped.truth)[flipped.given >= 0].mean() == pytest.approx(0.2, abs=0.01)


@pytest.mark.slow
def test_excluding_what_the_model_missed_neither_shrinks_its_test_nor_makes_it_a_judge(study, run):
    within = run.scores.answers.take(~run.scores.answers.held_out)
    missed = within.rows[within.named != run.scores.original[within.rows]]
    has_sibling = np.flatnonzero(run.scores.trained & (np.bincount(run.scores.groups)[run.scores.groups] > 1))[:1]
    acting(Worklist(run, study)).answer(np.union1d(missed, has_sibling).tolist(), EXCLUDE)
    again = train(study, "again", HELD_OUT).record
    assert again.results[-1].images == 135 > again.revised_results[-1].images
    assert again.results[-1].accuracy.plain.value < again.revised_results[-1].accuracy.plain.value - 0.05
    assert again.labels.swaps_noticed.value < run.record.labels.swaps_noticed.value + 0.05


@pytest.mark.slow
def test_an_interval_that_reviewers_refuted_is_withdrawn(study, run):
    worklist = Worklist(run, study)
    rows = np.flatnonzero(run.scores.trained)[:100].tolist()
    relabel(worklist, rows, [next(c for c in worklist.classes if c != worklist.labels[row]) for row in rows])
    assert tally(worklist, worklist.review_state()).limits is None


@pytest.mark.slow
@pytest.mark.usefixtures("few_copies")
def test_a_test_that_cannot_judge_is_named_and_never_quoted(study, demo_table, tmp_path):
    def north_as(label):
        return edited(
            demo_table, tmp_path, lambda t: t.assign(label=t["label"].mask(t["domain"] == "North site", label))[::2]
        )

    one_class = train(north_as("Red spot"), "one class", HELD_OUT).record
    assert "cannot judge" in verdict.against_commonest(one_class, one_class.results[0]).headline
    assert one_class.main_result.kind == "folds" and "North site" not in sentences.coverage(one_class)
    assert (
        "says nothing" in verdict.safety(replace(one_class, serious=one_class.classes), one_class.results[1]).headline
    )
    assert any("have no labels" in note for note in train(north_as(""), "no labels", HELD_OUT).record.notes)


@pytest.mark.slow
def test_runs_are_compared_only_on_the_same_images_and_labels(study, run):
    other = train(study, "other", replace(HELD_OUT, hold_out="South site"))
    assert compare.compare([run, other], held_out=True) is None
    assert compare.comparable([run, other], 4) == [run]
    within = compare.compare([run, other], held_out=False)
    first, second = within.entries
    assert within.images == first.accuracy.plain.total == second.accuracy.plain.total == 90
    assert second.plain_gain.value == pytest.approx(second.accuracy.plain.value - first.accuracy.plain.value)
    assert second.balanced_gain.value == pytest.approx(second.accuracy.balanced.value - first.accuracy.balanced.value)
    assert first.flagged.total == second.flagged.total > 0
    assert compare.compare([run, other], False, "East site").images == 45
    assert "cannot tell" in compare.conclusion(compare.compare([run, runs.find("run")], held_out=True))


@pytest.mark.slow
@pytest.mark.usefixtures("small_batches", "few_copies")
def test_a_fine_tuned_run_is_tested_on_images_that_chose_nothing(study, demo_table, tmp_path, monkeypatch):
    study = edited(demo_table, tmp_path, lambda table: table[::3])
    monkeypatch.setattr(trainer, "FEWEST_UNSEEN", 5)
    used = []
    finetune = loop.finetune
    monkeypatch.setattr(loop, "finetune", lambda *given: used.extend(np.r_[given[2], given[3]]) or finetune(*given))
    tuned = train(study, "tuned", Settings(backbone=TINY, learner="erm", steps=5))
    frozen = train(study, "frozen", Settings(backbone=TINY))
    assert len(tuned.scores.answers.rows) >= 5 and not set(tuned.scores.answers.rows) & set(used)
    assert np.array_equal(tuned.scores.from_image, frozen.scores.from_image)
    assert np.array_equal(tuned.scores.layer_votes, frozen.scores.layer_votes)
    assert suspects(tuned).equals(suspects(frozen))


@pytest.mark.parametrize(
    ("flagged", "cleared", "tone", "words"),
    [
        ((9, 20), (50, 80), verdict.BAD, "was missed."),
        ((18, 20), (50, 80), verdict.CAUTION, "chance could explain"),
        ((20, 20), (50, 80), verdict.CAUTION, "too few to be sure"),
        ((200, 200), (3, 80), verdict.CAUTION, "flagging nearly everything"),
        ((194, 200), (50, 80), verdict.GOOD, "was met."),
        ((4, 4), (50, 80), verdict.CAUTION, "cannot be checked"),
    ],
)
def test_the_safety_verdict_and_diagnose_quote_the_models_own_test(run, flagged, cleared, tone, words):
    result = replace(run.record.results[0], flagged=wilson(*flagged), cleared=wilson(*cleared))
    statement = verdict.safety(run.record, result)
    assert statement.tone == tone and words in statement.headline
    expected = f"{flagged[1] - flagged[0]} of {flagged[1]} serious cases" if flagged[1] >= 10 else "too few"
    assert expected in sentences.missed(replace(run.record, results=[result]))


@pytest.mark.parametrize(("refused", "told"), [((0, 0), False), ((3, 4), False), ((2, 15), False), ((60, 80), True)])
def test_many_refusals_are_told_wherever_the_test_is_quoted(run, refused, told):
    safe = {"flagged": wilson(194, 200), "cleared": wilson(50, 80)}
    result = replace(run.record.results[-1], unfamiliar=wilson(*refused), **safe)
    record = replace(run.record, results=[result])
    assert (
        ("60 of 80" in verdict.verdict(record, result)[1].detail) == ("60 of 80" in model_card(record).decode()) == told
    )
    for sentence in (sentences.missed, sentences.false_alarms, sentences.coverage):
        assert ("the 75% that it would have refused" in sentence(record)) == told
    assert decision.decide(record).headline == (decision.NOT_GOOD_ENOUGH if told else decision.READY)


def test_one_refused_domain_is_not_hidden_by_the_others(run):
    strange = replace(run.record.results[0], domain="Outpost", unfamiliar=wilson(30, 40))
    pooled = replace(strange, kind="pooled", domain="", unfamiliar=wilson(30, 1000))
    record = replace(run.record, results=[pooled, strange], settings=Settings(each_domain=True))
    detail = verdict.refusals(record, pooled).detail
    assert "Outpost" in detail and "30 of 40" in detail and "speaks of a new one" in detail


@pytest.mark.parametrize("sizes", [[19, 9, 2], [20, 9, 1], [65, 16, 8, 7, 2, 2]])
def test_lucky_guesses_in_a_tiny_class_do_not_count_as_skill(run, sizes):
    rng = np.random.default_rng(0)
    classes = len(sizes)
    labels = np.repeat(np.arange(classes), sizes)

    def is_credited(named):
        result = replace(
            run.record.results[0],
            accuracy=results.accuracy(labels, named, np.arange(len(labels))),
            confusion=results.confusion(labels, named, classes).tolist(),
            over_commonest=None,
        )
        return verdict.against_commonest(run.record, result).tone != verdict.BAD

    assert np.mean([is_credited(rng.integers(classes, size=len(labels))) for _ in range(300)]) < 0.04
    assert is_credited(labels)


def test_one_unsafe_domain_is_not_hidden_by_the_others(run):
    bad = replace(run.record.results[0], domain="Outpost", flagged=wilson(12, 20))
    pooled = replace(bad, kind="pooled", domain="", flagged=wilson(970, 1000), cleared=wilson(50, 80))
    statement = verdict.safety(replace(run.record, results=[pooled, bad]), pooled)
    assert statement.tone == verdict.BAD and "Outpost" in statement.detail


@pytest.mark.slow
@pytest.mark.usefixtures("few_copies")
def test_a_model_that_learnt_nothing_says_so(study, run, demo_table, tmp_path):
    assert verdict.against_commonest(run.record, run.record.results[-1]).tone == verdict.GOOD
    random = np.random.default_rng(0).permutation
    shuffled = edited(
        demo_table, tmp_path, lambda t: t.assign(label=random(t["label"].to_numpy())).drop(columns="group")
    )
    record = train(shuffled, "nothing", Settings(backbone=TINY)).record
    assert verdict.against_commonest(record, record.results[0]).tone == verdict.BAD
    assert verdict.label_judging(record).tone == verdict.BAD and "cannot tell" in verdict.wrong_labels(record)
    assert wording.NO_GROUPS in record.notes and wording.NO_GROUPS not in run.record.notes
    sure = replace(record, labels=LabelSummary(Estimate(0.1, 0.07, 0.18), wilson(900, 1000), 0))
    assert verdict.label_judging(sure).tone == verdict.GOOD and "10%" in verdict.wrong_labels(sure)


def test_next_to_no_wrong_labels_are_said_in_plain_words(run):
    clean = replace(run.record, labels=LabelSummary(Estimate(0.0002, 0, 0.0014), wilson(900, 1000), 0))
    assert verdict.wrong_labels(clean) == "Probably fewer than 1% of the training labels are wrong."
