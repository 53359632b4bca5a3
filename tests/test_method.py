"""The mathematics, on made-up features whose truth is known."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.metrics import average_precision_score, roc_auc_score

from sepl_core import Settings
from sepl_core.data import splits
from sepl_core.features.pooling import Layer
from sepl_core.method import metrics, neighbours
from sepl_core.method.common import siblings
from sepl_core.method.common.rule import fit_rule
from sepl_core.method.common.sample import Reference, Sample
from sepl_core.method.common.stack import Evidence
from sepl_core.method.model import split
from sepl_core.method.paper import steps as paper
from sepl_core.method.standard import steps as standard
from sepl_core.method.standard.ridge import Ridge, rbf


def made_up(count=1200, classes=4, flip=0.25, seed=0, signal=(0, 0.25, 0.55)):
    """A sample, and the true classes of twice as many rows: the second half is for testing."""
    rng = np.random.default_rng(seed)
    truth = rng.permutation(np.arange(2 * count) % classes)
    features = np.hstack([s * rng.normal(size=(classes, 24))[truth] + rng.normal(size=(2 * count, 24)) for s in signal])
    layers = [Layer(f"Layer {n}", 24, 24, n / len(signal)) for n in range(1, len(signal) + 1)]
    rows = np.arange(count)
    labels = splits.flip(truth[:count], flip, classes, rng)
    return Sample(
        features.astype(np.float16), layers, rows, labels, classes, rows, rows % 3, np.full(count, -1), features[:0]
    ), truth


def fit(sample):
    return standard.train(sample, 0, lambda done, total: None)


def predict(result, sample):
    return result.panel.predict(split(sample.features[len(sample.rows) :], sample.layers))[0].numpy()


@pytest.mark.parametrize("group_size", [1, 3, 40])
def test_closed_form_folds_equal_refitting(group_size):
    torch.manual_seed(0)
    points = torch.randn(120, 5) / 2
    targets = torch.randn(120, 2)
    groups = np.arange(120) // group_size
    landmarks = points[::6] + 0.01
    inside = torch.from_numpy(groups == 1)
    weights, bias = Ridge(points[~inside], landmarks, 0.5).solve(targets[~inside])
    closed_form = Ridge(points, landmarks, 0.5).leave_out(groups)(targets)
    assert closed_form[inside] == pytest.approx(rbf(points[inside], landmarks) @ weights + bias, abs=0.01)


@pytest.mark.parametrize("flip", [0, 0.1, 0.25, 0.5])
def test_the_noise_rate_is_found_and_probabilities_stay_calibrated(flip):
    sample, truth = made_up(count := 3000 if flip == 0.5 else 1200, flip=flip)
    result = fit(sample)
    p_wrong = metrics.p_wrong(result.posterior.numpy(), sample.labels)
    wrong = sample.labels != truth[:count]
    assert p_wrong.mean() == pytest.approx(flip, abs=0.04)
    assert metrics.reliability(p_wrong, wrong)["error"] < 0.05
    assert metrics.calibration(predict(result, sample), truth[count:])["error"] < 0.06
    assert result.influence[0] < 0.1
    assert not flip or average_precision_score(wrong, p_wrong) > 0.85


def test_labels_that_mean_nothing_cannot_be_predicted_out_of_fold():
    sample, _ = made_up(400, signal=(0, 0, 0))
    twins = replace(
        sample,
        features=np.tile(sample.features[:200], (4, 1)),
        labels=np.tile(sample.labels[:200], 2),
        groups=np.arange(400) % 200,
    )
    assert (fit(twins).out_of_fold.argmax(1).numpy() == twins.labels).mean() < 0.38


@pytest.mark.parametrize(("count", "classes"), [(40, 2), (650, 65), (12, 5)])
def test_small_studies_and_many_classes(count, classes):
    sample, truth = made_up(count, classes, 0.1, signal=(1, 1, 1.5))
    for result in (fit(sample), paper.train(sample, Settings("paper", rounds=1), lambda done, total: None)):
        assert result.posterior.isfinite().all()
        assert (predict(result, sample).argmax(1) == truth[count:]).mean() > (0.8 if count > 12 else 0.3)


def test_confirmed_labels_are_certain():
    sample, truth = made_up(400)
    sample.confirmed[:100] = truth[:100]
    assert fit(sample).posterior[np.arange(100), truth[:100]] == pytest.approx(1)


@pytest.mark.parametrize("unseen", [0, 300])
def test_a_network_that_memorised_wrong_labels_stays_honest(unseen):
    sample, truth = made_up()
    honest = fit(sample)
    features = sample.features.copy()
    # The last layer shows the given label of each image it trained on, and a poor guess for any other.
    shown = splits.flip(truth, 0.35, 4, np.random.default_rng(1))
    shown[unseen:1200] = sample.labels[unseen:]
    features[:, -24:] += 3 * np.repeat(np.eye(4), 6, axis=1)[shown]
    memorised = replace(sample, features=features)
    wrong = sample.labels != truth[:1200]

    def judged(result):
        probabilities = predict(result, memorised)
        excess = probabilities.max(1).mean() - (probabilities.argmax(1) == truth[1200:]).mean()
        return roc_auc_score(wrong, metrics.p_wrong(result.posterior.numpy(), sample.labels)), excess

    naive = judged(fit(memorised))
    guarded = judged(
        fit(
            replace(
                memorised,
                reference=Reference(honest.out_of_fold, honest.posterior, honest.flips, np.arange(1200) < unseen),
            )
        )
    )
    assert guarded[0] > 0.95 > naive[0]
    assert guarded[1] < 0.06 and naive[1] > 0.15


@pytest.mark.parametrize("copied", [False, True])
def test_a_lesions_labels_vouch_for_each_other_only_if_given_separately(copied):
    rng = np.random.default_rng(0)
    flips = torch.tensor([[0.8, 0.2], [0.2, 0.8]])
    truth = np.repeat(rng.integers(2, size=10_000), 2)
    labels = np.repeat(splits.flip(truth[::2], 0.2, 2, rng), 2) if copied else splits.flip(truth, 0.2, 2, rng)
    logits = torch.from_numpy(np.repeat(np.eye(2)[truth[::2]] + rng.normal(size=(10_000, 2)), 2, axis=0)).float()
    posterior = siblings.posterior(
        logits, Evidence(torch.from_numpy(labels), torch.ones(20_000, 2)), flips, np.arange(20_000) // 2
    )
    agreeing = np.repeat(labels[::2] == labels[1::2], 2)
    assert metrics.p_wrong(posterior.numpy(), labels)[agreeing].mean() == pytest.approx(
        (labels != truth)[agreeing].mean(), abs=0.025
    )


@pytest.mark.parametrize("seed", range(3))
def test_the_rule_keeps_its_promises_under_noisy_labels(seed):
    rng = np.random.default_rng(seed)
    shares = np.array([0.7, 0.2, 0.07, 0.03])
    truth = rng.choice(4, 30_000, p=shares)
    odds = shares * np.exp(2 * (2 * np.eye(4)[truth] + rng.normal(size=(30_000, 4))))
    probabilities = odds / odds.sum(1, keepdims=True)
    joint = probabilities * np.where(np.eye(4), 0.75, 0.25 / 3)[splits.flip(truth, 0.25, 4, rng)]
    serious = np.array([False, False, True, True])
    verdict = fit_rule(probabilities, joint / joint.sum(1, keepdims=True), serious, fair=True)(probabilities)
    assert all(0.87 < verdict.plausible[truth == c, c].mean() < 0.97 for c in range(4))
    assert verdict.attention[serious[truth]].mean() == pytest.approx(0.95, abs=0.02)
    assert (
        metrics.balanced_accuracy(truth, verdict.named)
        > metrics.balanced_accuracy(truth, probabilities.argmax(1)) + 0.04
    )
    for choice in (verdict.named, probabilities.argmax(1)):
        assert verdict.plausible[np.arange(30_000), choice].all()
    assert verdict.attention[verdict.plausible[:, serious].any(1)].all()


def test_intervals_widen_when_images_come_in_groups():
    right = np.repeat(np.random.default_rng(0).random(50) < 0.7, 10).astype(int)
    apart, grouped = (
        metrics.with_intervals(np.ones(500, int), right, np.arange(500) // size)["accuracy"] for size in (1, 10)
    )
    assert grouped[2] - grouped[1] > 2.5 * (apart[2] - apart[1])


def test_cells_find_planted_neighbours(monkeypatch):
    monkeypatch.setattr(neighbours, "CELL", 100)
    rng = np.random.default_rng(0)
    vectors = np.repeat(rng.normal(size=(1000, 16)), 2, axis=0) + rng.normal(0, 0.03, (2000, 16))
    pairs = neighbours.close_pairs(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), 1)
    assert (pairs[:, 0] // 2 == pairs[:, 1] // 2).sum() == 1000
