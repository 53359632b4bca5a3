import numpy as np
import pandas as pd
import pytest

from sepl_core.method.common import dawid_skene as ds
from sepl_core.method.common import entropy


def crowd(seed, skills=(0.9, 0.7, 0.6, 0.4, 0.3), classes=3, items=300):
    rng = np.random.default_rng(seed)
    truth = rng.choice(classes, items, p=rng.dirichlet([5] * classes))
    return np.where(
        rng.random((items, len(skills))) < skills, truth[:, None], rng.integers(classes, size=(items, len(skills)))
    )


def test_the_first_step_by_hand():
    votes = np.eye(2)[[[0, 0], [0, 1], [1, 1]]]
    model = ds.fit(votes, iterations=1)
    assert model.matrices == pytest.approx(np.array([[[1, 0], [1 / 3, 2 / 3]], [[2 / 3, 1 / 3], [0, 1]]]), abs=1e-6)
    assert ds.e_step(votes, model) == pytest.approx(np.array([[1, 0], [0.5, 0.5], [0, 1]]), abs=1e-6)


def test_agrees_with_crowd_kit():
    from crowdkit.aggregation import DawidSkene

    answers = crowd(0)
    table = pd.DataFrame([(i, j, a) for (i, j), a in np.ndenumerate(answers)], columns=["task", "worker", "label"])
    theirs = DawidSkene(n_iter=10, tol=-np.inf).fit_predict_proba(table).sort_index().sort_index(axis=1)
    votes = np.eye(3)[answers]
    assert ds.e_step(votes, ds.fit(votes, iterations=10)) == pytest.approx(theirs.to_numpy(), abs=1e-4)


def test_the_1979_table(real):
    table = pd.read_csv(real / "crowd" / "anaesthesia_1979_labels.csv") - 1
    votes = np.zeros((45, 5, 4))
    np.add.at(votes, (table["item"], table["annotator"], table["label"]), 1)
    assert ds.fit(votes).prior == pytest.approx([0.400, 0.422, 0.112, 0.067], abs=1e-3)


@pytest.mark.parametrize("seed", range(5))
def test_the_likelihood_never_falls(seed):
    votes = np.eye(3)[crowd(seed)]
    models = [ds.fit(votes, iterations=count) for count in range(1, 12)]
    likelihoods = [np.log(np.exp(np.einsum("njv,jcv->nc", votes, np.log(m.matrices))) @ m.prior).sum() for m in models]
    assert (np.diff(likelihoods) > -1e-8).all()


@pytest.mark.parametrize("aggregator", ["soft", "hard"])
@pytest.mark.parametrize("learn_prior", [False, True])
def test_flat_votes_do_not_collapse(aggregator, learn_prior):
    rng = np.random.default_rng(0)
    truth = rng.integers(4, size=2000)
    logits = 0.5 * np.eye(4)[truth][:, None] + rng.normal(0, 0.2, (2000, 1, 4)) + rng.normal(0, 0.2, (2000, 6, 4))
    votes = np.exp(logits) / np.exp(logits).sum(2, keepdims=True)
    merged = entropy.aggregate(votes, aggregator, entropy.fit_matrices(votes, aggregator, learn_prior))
    assert (merged.argmax(1) == truth).mean() > (votes.mean(1).argmax(1) == truth).mean() - 0.03
    assert ds.e_step(votes, ds.fit(votes)).max() < 0.3, "plain soft DS does collapse on these"


def test_the_entropy_split_takes_the_top_share():
    values = entropy.entropy(np.array([[1, 0], [0.5, 0.5], [0.9, 0.1], [0.3, 0.7]]))
    assert values[:2] == pytest.approx([0, np.log(2)])
    assert entropy.highest(values, 0.5).tolist() == [False, True, False, True]
