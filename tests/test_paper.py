"""The paper preset: its views, its rounds and its voters."""

import io
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from sepl_core import Settings
from sepl_core.cli import arguments, commands
from sepl_core.data import augmented
from sepl_core.errors import SeplError
from sepl_core.features.encoder import Encoder
from sepl_core.features.pooling import Layer
from sepl_core.method.model import split
from sepl_core.method.paper import splitting
from sepl_core.method.paper import steps as paper
from sepl_core.method.paper.probing import Probing
from sepl_core.method.paper.semi_supervised import ALGORITHMS, UNLABELLED_WEIGHT, MixMatch, SoftMatch
from sepl_core.progress import silent
from sepl_core.training import extraction
from tests.conftest import TINY
from tests.made_up import WIDTH, made_up, predict
from tests.simulated_gpu import simulated_gpu

PAPER = Settings("paper")


def fit(sample, **changes):
    return paper.train(sample, replace(PAPER, **changes), lambda done, total: None)


def on_test_rows(sample):
    return replace(sample, rows=np.arange(len(sample.rows), len(sample.features)))


def last_probes_accuracy(sample, truth, settings, **how):
    probing = Probing(sample, settings)
    votes = probing.read(on_test_rows(sample)).votes(probing.train(sample.rows, **how))
    return (votes[:, -1].argmax(1).numpy() == truth[len(sample.rows) :]).mean()


def test_a_view_is_fixed_by_its_key_and_keeps_left_and_right_unless_it_may_mirror():
    pixels = np.full((64, 64, 3), 40, np.uint8)
    pixels[:, :32] = 200
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    views = [augmented.view(file.getvalue(), 64, str(key), mirror=False) for key in range(20)]
    assert len({view.tobytes() for view in views}) == 20
    assert all(view.shape == pixels.shape and view[:, 0].mean() > view[:, -1].mean() for view in views)
    assert np.array_equal(augmented.view(file.getvalue(), 64, "0", mirror=True), views[0][:, ::-1])


def test_views_are_cached_apart_by_mirror_and_a_large_study_views_a_share(study, monkeypatch):
    features = extraction.Features(study, [Encoder(TINY)], silent)
    rows = np.arange(12)[::-1]
    mirrored, sided = (features.of_views(rows, classes) for classes in (["mel"], ["kidney-left", "kidney-right"]))
    assert (mirrored != features.array[rows]).any(1).all() and (mirrored != sided).any(1).all()
    assert np.array_equal(sided, features.of_copies(rows, extraction.augmented_views(mirror=False)))

    few = extraction.augmented_views(mirror=True)._replace(fewest=2)
    monkeypatch.setattr(extraction, "augmented_views", lambda mirror: few)
    monkeypatch.setattr(Encoder, "run", lambda *_: pytest.fail("a cached view was computed again"))
    some = features.of_views(rows, ["mel"])
    assert (some == mirrored).all(1).sum() == 4 and (some == features.array[rows]).all(1).sum() == 8


def test_mixmatch_uses_cross_entropy_for_labels_and_squared_error_for_guesses():
    features = torch.tensor([[[2.0, 0.0]]]).repeat(6, 1, 1)
    targets = torch.tensor([[0.0, 1.0]]).repeat(6, 1)
    chance = torch.tensor(2.0).sigmoid()

    def loss(unlabelled):
        lesson = MixMatch.lesson(targets, torch.arange(6) < unlabelled, targets)
        return float(MixMatch.loss(lambda x: x, features, features, lesson, np.random.default_rng(0)))

    assert loss(0) == pytest.approx(float(-(1 - chance).log()))
    assert loss(6) == pytest.approx(float(UNLABELLED_WEIGHT * chance**2))
    assert loss(3) == pytest.approx((loss(0) + loss(6)) / 2)


def test_mixmatch_blends_features_and_targets_alike_and_mostly_keeps_the_image():
    seen = []
    identity = torch.eye(8)

    def probes(blended):
        seen.append(blended[:, 0])
        return (blended + 1e-9).log()

    lesson = MixMatch.lesson(identity, torch.ones(8, dtype=torch.bool), identity)
    loss = MixMatch.loss(probes, identity[:, None], identity[:, None], lesson, np.random.default_rng(0))
    assert float(loss) == pytest.approx(0, abs=1e-6) and 0.5 <= seen[0].diagonal().min() < 1


def test_softmatch_weighs_guesses_by_a_truncated_bell_and_labels_in_full():
    first = torch.tensor([0.9, 0.1, 0.7, 0.3, 0.5])
    guesses = torch.stack([first, 1 - first], 1)
    labels = torch.eye(2)[[1] * 5]
    lesson = SoftMatch.lesson(labels, torch.arange(5) < 4, guesses)
    two_sigmas_below = np.exp(-2)  # the mean confidence is 0.8, and its deviation of 0.1 is halved
    assert lesson.weights.tolist() == pytest.approx([1, 1, two_sigmas_below, two_sigmas_below, 1], abs=1e-4)
    assert lesson.targets.argmax(1).tolist() == [0, 1, 0, 1, 1]
    assert SoftMatch.lesson(labels, torch.zeros(5, dtype=torch.bool), guesses).weights.tolist() == [1] * 5


def test_only_contradicted_labels_are_dropped_and_a_rare_class_keeps_most_of_its_own():
    labels = np.repeat([0, 1], [92, 8])
    first = np.linspace(0.99, 0.8, 100)  # every image is taken for the common class
    posterior = np.c_[first, 1 - first]
    dropped = splitting.by_label(posterior[:, None], posterior, labels, 0.25)
    assert np.flatnonzero(dropped).tolist() == [92, 93]


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_the_rounds_gain_where_a_split_by_entropy_does_not(algorithm):
    sample, truth = made_up(400, signal=(0.4, 0.4, 0.4))
    settings = replace(PAPER, semi_supervised=algorithm)
    warmed_up = last_probes_accuracy(sample, truth, replace(settings, rounds=0))
    by_entropy = last_probes_accuracy(sample, truth, settings, split=splitting.by_entropy)
    assert last_probes_accuracy(sample, truth, settings) > max(warmed_up, by_entropy) + 0.01


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_views_teach_the_probes_to_drop_what_augmentation_changes(algorithm):
    sample, truth = made_up(400, flip=0, signal=(0.4, 0.4))
    sample.features[:400, -4:] += 4 * np.eye(4)[sample.labels]  # a shortcut that new images lack
    views = sample.features[:400].copy()
    views[:, -4:] = np.random.default_rng(0).permutation(views[:, -4:])
    settings = replace(PAPER, semi_supervised=algorithm)
    without = last_probes_accuracy(sample, truth, settings)
    assert last_probes_accuracy(replace(sample, views=views), truth, settings) > without + 0.03


def test_a_map_and_its_pooled_vector_are_different_voters():
    sample, _ = made_up(300, signal=(0.3, 0.3))
    features = np.hstack([sample.features, sample.features[:, :WIDTH]])
    layers = [Layer("map", 2 * WIDTH, WIDTH, 0.5), Layer("pooled", WIDTH, WIDTH, 1)]
    named = fit(replace(sample, features=features, layers=layers), rounds=0).votes.argmax(2)
    assert (named[:, 0] != named[:, 1]).float().mean() > 0.1


@pytest.mark.parametrize("reads_style", [False, True])
def test_held_out_source_domains_decide_whether_a_shallow_voter_counts(reads_style):
    sample, _ = made_up(600, signal=(0 if reads_style else 0.6, 0.3, 0.3))
    sample.domains = (np.arange(600) % 3).astype(str)
    if reads_style:  # each domain shows the class by a mark that means another class in the next
        sample.features[:600, :12] += 4 * np.eye(12)[np.arange(600) % 3 * 4 + sample.labels]
        sample.features[:600, 12:16] += 4 * np.eye(4)[(sample.labels + np.arange(600) % 3) % 4]
    outcome = fit(sample, rounds=0)
    assert outcome.panel.skipped == reads_style == (outcome.influence[0] == 0)
    assert len(outcome.influence) == len(outcome.matrices) == outcome.votes.shape[1] == 3
    layers = split(sample.features[600:], sample.layers)
    assert outcome.panel.logits(layers).softmax(1).numpy() == pytest.approx(predict(outcome, sample), abs=1e-3)


def test_the_stored_probes_vote_as_the_fitted_ones():
    sample, _ = made_up(200, tested=50)
    probing = Probing(sample, replace(PAPER, rounds=0))
    fitted = probing.read(on_test_rows(sample)).votes(probing.train(sample.rows))
    stored = fit(sample, rounds=0).panel.predict(split(sample.features[200:], sample.layers))[1]
    assert stored.numpy() == pytest.approx(fitted.numpy(), abs=1e-4)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.slow
def test_a_gpu_fits_the_same_probes(algorithm, monkeypatch):
    monkeypatch.setattr("sepl_core.method.paper.probing.WARM_UP_STEPS", 10)
    monkeypatch.setattr("sepl_core.method.paper.probing.ROUND_STEPS", 5)
    sample, _ = made_up(120, tested=50)
    sample = replace(sample, domains=(np.arange(120) % 3).astype(str), views=sample.features[:120] + 1)
    expected = fit(sample, rounds=1, semi_supervised=algorithm)
    with simulated_gpu() as gpu:
        found = fit(replace(sample, device=gpu.device), rounds=1, semi_supervised=algorithm)
        assert predict(found, sample) == pytest.approx(predict(expected, sample), abs=1e-3)
    assert gpu.calls["einsum"]


def test_the_algorithm_is_chosen_on_the_command_line_and_checked():
    options = arguments.parser().parse_args(["train", "study", "--name", "run", "--semi-supervised", "softmatch"])
    assert commands._settings(options).semi_supervised == "softmatch"
    with pytest.raises(SeplError, match="mixmatch, softmatch"):
        Settings(semi_supervised="fixmatch")
