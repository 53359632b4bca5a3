"""Made-up features whose truth is known."""

import numpy as np

from sepl_core.data import splits
from sepl_core.features.pooling import Layer
from sepl_core.method.common.sample import Sample
from sepl_core.method.model import split
from sepl_core.method.standard.steps import Standard
from sepl_core.scoring import suspicion
from sepl_core.scoring.calibration import calibration

WIDTH = 24


def made_up(count=1200, classes=4, flip=0.25, seed=0, signal=(0, 0.25, 0.55), tested=2000):
    """A sample of one domain, and the true classes of its rows followed by those of the rows for testing."""
    rng = np.random.default_rng(seed)
    truth = np.r_[rng.permutation(np.arange(count) % classes), np.arange(tested) % classes]
    parts = [s * rng.normal(size=(classes, WIDTH))[truth] + rng.normal(size=(len(truth), WIDTH)) for s in signal]
    features = np.hstack(parts).astype(np.float16)
    sample = Sample(
        features=features,
        layers=[Layer(f"Layer {n}", WIDTH, WIDTH, n / len(signal)) for n in range(1, len(signal) + 1)],
        rows=np.arange(count),
        labels=splits.flip(truth[:count], flip, classes, rng),
        classes=classes,
        groups=np.arange(count),
        domains=np.full(count, ""),
        reviewed=np.full(count, -1),
        trusted=np.zeros(count, bool),
        resaving_moves=features[:0],
        camera_moves=features[:0],
    )
    return sample, truth


def fit(sample):
    return Standard(sample, 0).train(lambda done, total: None)


def predict(outcome, sample):
    return outcome.panel.predict(split(sample.features[len(sample.rows) :], sample.layers))[0].numpy()


def p_wrong(outcome, sample):
    return suspicion.p_wrong(outcome.check.suspicion.numpy(), sample.labels)


def calibration_of(probabilities, truth):
    return calibration(probabilities.max(1), probabilities.argmax(1) == truth)
