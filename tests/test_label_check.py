"""Which labels are called wrong, above all in small and clean studies."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from sepl_core.data import splits
from sepl_core.method.common import priors
from sepl_core.method.common.error_rate import LabelModel
from sepl_core.method.common.evidence import Evidence, FlipPattern
from sepl_core.method.common.siblings import Groups
from sepl_core.scoring import suspicion
from tests.made_up import fit, made_up, p_wrong, predict


@pytest.mark.parametrize(
    ("count", "classes", "signal"), [(36, 3, 0.2), (60, 7, 0.4), (150, 2, 0.15), (150, 7, 0.3), (300, 3, 0)]
)
@pytest.mark.slow
def test_a_hard_task_with_clean_labels_is_not_blamed_on_them(count, classes, signal):
    for seed in range(2):
        sample, _ = made_up(count, classes, 0, seed, (0, signal, signal))
        outcome = fit(sample)
        assert p_wrong(outcome, sample).mean() < 0.05 and p_wrong(outcome, sample).max() < 0.9
        assert outcome.check.interval[0] == 0
        assert predict(outcome, sample).mean(0).min() > 0.5 / classes


@pytest.mark.parametrize("count", [60, 150])
@pytest.mark.slow
def test_the_interval_holds_many_errors_that_a_small_study_cannot_see(count):
    for seed in range(3):
        low, high = fit(made_up(count, flip=0.25, seed=seed, signal=(0, 0.2, 0.3))[0]).check.interval
        assert low <= 0.25 <= high


def test_trust_changes_suspicion_and_no_answer():
    sample, truth = made_up(400, flip=0.2)
    trusted = np.arange(400) < 200
    sample.labels[trusted] = truth[:200]
    # Five proven cases look like another class.
    sample.labels[:5] = (truth[:5] + 1) % 4
    plain = fit(sample)
    knowing = fit(replace(sample, trusted=trusted))
    assert np.array_equal(predict(plain, sample), predict(knowing, sample))
    assert torch.equal(plain.check.posterior, knowing.check.posterior)
    assert p_wrong(plain, sample)[:5].mean() > 0.7 and p_wrong(knowing, sample)[:5].mean() < 0.4
    assert p_wrong(knowing, sample)[~trusted].mean() == pytest.approx(
        (sample.labels != truth[:400])[~trusted].mean(), abs=0.05
    )


def test_a_shuffled_table_overcomes_trust():
    sample, _ = made_up(800, flip=0.25)
    assert p_wrong(fit(replace(sample, trusted=np.ones(800, bool))), sample).mean() > 0.12


def pairs(count, labelling, rng):
    truth = rng.integers(2, size=2 * count) if labelling == "unrelated" else np.repeat(rng.integers(2, size=count), 2)
    evidence = np.eye(2)[truth] + rng.normal(size=(2 * count, 2))
    if labelling != "unrelated":
        evidence = np.repeat(evidence[::2], 2, axis=0)
    flipped = {
        "separate": splits.flip(truth, 0.2, 2, rng),
        "copied": np.repeat(splits.flip(truth[::2], 0.2, 2, rng), 2),
        "unrelated": truth,
    }
    return torch.from_numpy(evidence - evidence.mean(0)).float() / 4, flipped[labelling], truth


def label_model(merged, labels, lesions=False):
    evidence = Evidence(torch.from_numpy(labels), torch.ones(len(labels), 2), torch.zeros(len(labels), dtype=bool))
    return LabelModel(merged, evidence, Groups(np.arange(len(labels)) // 2, lesions), FlipPattern.uniform(2))


@pytest.mark.parametrize("labelling", ["separate", "copied"])
def test_a_lesions_labels_vouch_for_each_other_only_if_given_separately(labelling):
    merged, labels, truth = pairs(5000, labelling, np.random.default_rng(0))
    model = label_model(merged, labels)
    chances = suspicion.p_wrong(model.posterior(model.hypotheses(np.array([0.2]))).numpy(), labels)
    agreeing = np.repeat(labels[::2] == labels[1::2], 2)
    assert chances[agreeing].mean() == pytest.approx((labels != truth)[agreeing].mean(), abs=0.025)


def test_a_patients_different_diagnoses_are_no_errors_but_a_lesions_are():
    rng = np.random.default_rng(0)
    patients = label_model(*pairs(100, "unrelated", rng)[:2]).rate_likelihood()
    lesions = label_model(*pairs(100, "separate", rng)[:2], lesions=True).rate_likelihood()
    assert patients.mean(priors.SCEPTICAL) < 0.04
    assert lesions.mean(priors.SCEPTICAL) == pytest.approx(0.2, abs=0.07)
