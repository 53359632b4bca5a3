"""The mathematics of both methods."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.metrics import average_precision_score, balanced_accuracy_score, roc_auc_score

from sepl_core import Settings
from sepl_core.data import splits
from sepl_core.method import neighbours
from sepl_core.method.common.outcome import OutOfFold
from sepl_core.method.common.rule import Aims, Cases, fit_rule
from sepl_core.method.common.sample import Reference, folds_by_domain
from sepl_core.method.learning_curve import learning_curve
from sepl_core.method.paper import steps as paper
from sepl_core.method.standard.camera import choose_camera_weight
from sepl_core.method.standard.projection import Subspace
from sepl_core.method.standard.ridge import Ridge, kernel
from sepl_core.reporting.verdict import doubling_gain
from sepl_core.scoring.calibration import calibration
from tests.made_up import WIDTH, calibration_of, fit, made_up, p_wrong, predict


@pytest.mark.parametrize("group_size", [1, 3, 40])
def test_closed_form_folds_equal_refitting(group_size):
    torch.manual_seed(0)
    points = torch.nn.functional.normalize(torch.randn(120, 8))
    targets = torch.randn(120, 2)
    importance = torch.rand(120) + 0.5
    groups = np.arange(120) // group_size
    landmarks = points[::6] + 0.01
    inside = torch.from_numpy(groups == 1)
    weights, bias = Ridge(points[~inside], landmarks, 0.5, importance[~inside]).solve(targets[~inside])
    closed_form = Ridge(points, landmarks, 0.5, importance).leave_out(groups)(targets)
    assert closed_form[inside] == pytest.approx(kernel(points[inside], landmarks) @ weights + bias, abs=0.01)


@pytest.mark.parametrize(("count", "flip"), [(800, 0), (800, 0.1), (800, 0.25), (1500, 0.5)])
@pytest.mark.slow
def test_the_noise_rate_is_found_and_probabilities_stay_calibrated(count, flip):
    sample, truth = made_up(count, flip=flip)
    outcome = fit(sample)
    wrong = sample.labels != truth[:count]
    suspicion = p_wrong(outcome, sample)
    assert suspicion.mean() == pytest.approx(flip, abs=0.04)
    assert outcome.check.interval[0] <= flip <= outcome.check.interval[1] < 0.05 + 2.1 * flip
    assert calibration(suspicion, wrong).error < 0.05
    assert calibration_of(predict(outcome, sample), truth[count:]).error < 0.06
    assert outcome.influence[0] < 0.1
    assert not flip or average_precision_score(wrong, suspicion) > 0.85


def test_labels_that_mean_nothing_cannot_be_predicted_out_of_fold():
    sample, _ = made_up(400, signal=(0, 0, 0))
    twins = replace(
        sample,
        features=np.tile(sample.features[:200], (4, 1)),
        labels=np.tile(sample.labels[:200], 2),
        groups=np.arange(400) % 200,
    )
    assert (fit(twins).out_of_fold.by_group.argmax(1) == twins.labels).mean() < 0.38


@pytest.mark.parametrize(("count", "classes", "least"), [(40, 2, 0.8), (390, 65, 0.7), (12, 5, 0.4)])
@pytest.mark.slow
def test_small_studies_and_many_classes(count, classes, least):
    sample, truth = made_up(count, classes, 0.1, signal=(1, 1, 1.5))
    for outcome in (fit(sample), paper.train(sample, Settings("paper", rounds=1), lambda done, total: None)):
        assert outcome.check.posterior.isfinite().all()
        assert (predict(outcome, sample).argmax(1) == truth[count:]).mean() > least


def test_a_class_with_one_group_is_not_recognised_out_of_fold():
    sample, _ = made_up(30, 5, flip=0, signal=(0, 0, 0))
    sample.groups[:] = np.arange(30) // 3
    sample.labels[:] = np.r_[np.repeat([2, 3, 4], 3), np.arange(21) // 3 % 2]
    sample.features[:30] += 2 * np.random.default_rng(0).normal(size=(10, sample.features.shape[1]))[sample.groups]
    for outcome in (fit(sample), paper.train(sample, Settings("paper", rounds=0), lambda done, total: None)):
        assert (outcome.votes[:9].argmax(2).numpy() == sample.labels[:9, None]).mean() < 0.1


def test_reviewed_labels_are_certain():
    sample, truth = made_up(200)
    sample.reviewed[:100] = truth[:100]
    assert fit(sample).check.suspicion[np.arange(100), truth[:100]] == pytest.approx(1)


@pytest.mark.parametrize("unseen", [0, 200])
@pytest.mark.slow
def test_a_network_that_memorised_wrong_labels_stays_honest(unseen):
    sample, truth = made_up(count := 700)
    # The last layer shows the given label of each image it trained on, and a poor guess for any other.
    shown = splits.flip(truth, 0.35, 4, np.random.default_rng(1))
    shown[unseen:count] = sample.labels[unseen:]
    features = sample.features.copy()
    features[:, -WIDTH:] += 3 * np.repeat(np.eye(4), 6, axis=1)[shown]
    memorised = replace(sample, features=features)

    def judged(outcome):
        auroc = roc_auc_score(sample.labels != truth[:count], p_wrong(outcome, sample))
        return auroc, calibration_of(predict(outcome, memorised), truth[count:]).excess

    naive = judged(fit(memorised))
    guarded = judged(fit(replace(memorised, reference=Reference(fit(sample).check, np.arange(count) < unseen))))
    assert guarded[0] > 0.95 > naive[0]
    assert guarded[1] < 0.06 and naive[1] > 0.15


@pytest.mark.slow
def test_a_few_images_set_aside_do_not_make_a_trained_network_too_sure():
    def excess(seed):
        sample, truth = made_up(count := 300, seed=seed, signal=(0, 0.2, 0.3))
        reference = Reference(fit(sample).check, unseen=np.arange(count) < 25)
        return calibration_of(predict(fit(replace(sample, reference=reference)), sample), truth[count:]).excess

    assert max(map(excess, range(8))) < 0.05


def noisy_answers(count, rng, flip=0.25, gap=2):
    """Calibrated probabilities, the truth, and what labels with flips say of the truth."""
    shares = np.array([0.7, 0.2, 0.07, 0.03])
    truth = rng.choice(4, count, p=shares)
    odds = shares * np.exp(gap * (gap * np.eye(4)[truth] + rng.normal(size=(count, 4))))
    probabilities = odds / odds.sum(1, keepdims=True)
    joint = probabilities * np.where(np.eye(4), 1 - flip, flip / 3)[splits.flip(truth, flip, 4, rng)]
    return probabilities, truth, joint / joint.sum(1, keepdims=True)


SERIOUS = np.array([False, False, True, True])


@pytest.mark.parametrize(("seed", "aim"), [(0, 0.95), (1, 0.95), (2, 0.99)])
def test_the_rule_keeps_its_promises_on_new_images(seed, aim):
    rng = np.random.default_rng(seed)
    fitted_on, _, posterior = noisy_answers(30_000, rng)
    rule = fit_rule(
        OutOfFold(fitted_on, None), Cases(posterior, np.arange(30_000), np.zeros(30_000)), Aims(SERIOUS, aim, fair=True)
    )
    probabilities, truth, _ = noisy_answers(30_000, rng)
    predictions = rule(probabilities)
    assert all(0.87 < predictions.plausible[truth == c, c].mean() < 0.97 for c in range(4))
    assert predictions.attention[SERIOUS[truth]].mean() == pytest.approx(aim, abs=0.4 * (1 - aim))
    likeliest = probabilities.argmax(1)
    assert balanced_accuracy_score(truth, predictions.named) > balanced_accuracy_score(truth, likeliest) + 0.04
    for choice in (predictions.named, likeliest):
        assert predictions.plausible[np.arange(30_000), choice].all()
    assert predictions.attention[predictions.plausible[:, SERIOUS].any(1)].all()


@pytest.mark.parametrize("count", [60, 150, 400])
def test_even_an_unlucky_small_study_flags_nearly_all_serious_cases(count):
    rng = np.random.default_rng(count)
    new, truth, _ = noisy_answers(20_000, rng)
    reached = []
    for _ in range(40):
        probabilities, _, posterior = noisy_answers(count, rng, flip=0)
        rule = fit_rule(
            OutOfFold(probabilities, None),
            Cases(posterior, np.arange(count), np.zeros(count)),
            Aims(SERIOUS, 0.95, fair=True),
        )
        reached.append(rule(new).attention[SERIOUS[truth]].mean())
    assert np.mean(reached) > 0.95 and min(reached) > 0.88


def test_the_flag_meets_its_aim_in_the_hardest_held_out_domain():
    rng = np.random.default_rng(0)
    at_home, truth, posterior = noisy_answers(30_000, rng, flip=0)
    domains = np.arange(30_000) % 3
    abroad = at_home * np.where((domains == 0)[:, None] & SERIOUS, 0.1, 1)
    abroad /= abroad.sum(1, keepdims=True)
    rule = fit_rule(OutOfFold(at_home, abroad), Cases(posterior, np.arange(30_000), domains), Aims(SERIOUS, 0.95, True))
    assert rule(abroad).attention[SERIOUS[truth] & (domains == 0)].mean() == pytest.approx(0.95, abs=0.005)


@pytest.mark.slow
def test_held_out_domains_make_a_model_honest_about_the_next_one():
    sample, truth = made_up(count := 900, flip=0)
    domains = np.r_[np.arange(count) % 3, np.full(2000, 3)]
    # Each domain has a look of its own for each class, which is of no use anywhere else.
    looks = np.random.default_rng(1).normal(0, 0.55, (4, 4, sample.features.shape[1]))
    sample.features[:] = (
        0.8 * sample.features + looks[domains, truth] + np.random.default_rng(2).normal(size=sample.features.shape)
    )
    blind, aware = (fit(replace(sample, domains=names)) for names in (sample.domains, domains[:count].astype(str)))
    excess = [calibration_of(predict(outcome, sample), truth[count:]).excess for outcome in (blind, aware)]
    assert excess[0] > 0.1 and excess[1] < excess[0] - 0.08
    assert blind.out_of_fold.by_domain is None and aware.out_of_fold.by_domain is not None


def test_domain_folds_need_three_real_domains_and_keep_groups_whole():
    domains = np.repeat(["a", "b", "c", "", "d"], [20, 20, 20, 20, 2])
    groups = np.arange(82)
    groups[25] = 0
    folds = folds_by_domain(domains, groups)
    assert folds[25] == folds[0] != folds[24] and set(folds[60:80]) == {-1}
    assert folds_by_domain(domains[20:], groups[20:]) is None


@pytest.mark.parametrize(("cameras_change", "damped"), [("evidence", False), ("nothing useful", True)])
def test_what_a_camera_changes_is_damped_unless_it_is_evidence(cameras_change, damped):
    sample, _ = made_up(600, flip=0, signal=(0, 0, 0))
    sample.features[:600, -2] += 3 * (sample.labels % 2)
    moves = np.zeros((100, sample.features.shape[1]), np.float32)
    moves[:, -2 if cameras_change == "evidence" else 0] = np.random.default_rng(0).normal(0, 3, 100)
    sample = replace(sample, domains=(np.arange(600) % 3).astype(str), camera_moves=moves)
    rng = np.random.default_rng(0)
    assert (choose_camera_weight(sample, [Subspace(sample, index, rng) for index in range(3)], rng) > 0) == damped


def test_the_learning_curve_foresees_what_twice_the_cases_bring():
    def curve(count, signal):
        sample, _ = made_up(count, flip=0, signal=(signal,) * 6, tested=0)
        points = sample.features.astype(np.float32) / 12
        return [
            accuracy for _, accuracy in learning_curve(points, sample.labels, sample.groups, np.random.default_rng(0))
        ]

    half = curve(200, 0.16)
    whole = curve(400, 0.16)
    assert 0.02 < doubling_gain(half) == pytest.approx(whole[-1] - half[-1], abs=0.05)
    assert doubling_gain(curve(400, 1)) < 0.01


def test_cells_find_planted_neighbours(monkeypatch):
    monkeypatch.setattr(neighbours, "CELL", 100)
    rng = np.random.default_rng(0)
    vectors = np.repeat(rng.normal(size=(1000, 16)), 2, axis=0) + rng.normal(0, 0.03, (2000, 16))
    pairs = neighbours.close_pairs(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), 1)
    assert (pairs[:, 0] // 2 == pairs[:, 1] // 2).sum() == 1000
