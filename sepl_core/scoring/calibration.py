"""Whether a stated chance is the share that turns out right."""

from dataclasses import dataclass

import numpy as np

from sepl_core.scoring.rates import FEW

BINS = 10
"""Of equal width in the stated chance, as is usual for the expected calibration error."""


@dataclass(frozen=True)
class Calibration:
    error: float
    """Σ_bins |Σ confidence - Σ right| / n within each domain, then the mean over domains."""
    by_chance: float | None
    """What a perfectly calibrated model would score on as few images."""
    excess: float
    """Mean confidence less the share that was right. Above zero the model is too sure."""
    confidence: list[float]
    right: list[float]
    images: list[int]
    """The curve: one entry for each bin that holds any image."""


def calibration(confidence: np.ndarray, right: np.ndarray, domains: np.ndarray | None = None) -> Calibration:
    """Pooled, a domain where the model is too sure would cancel one where it is not sure enough."""
    confidence = confidence.astype(float)
    bins = np.minimum(np.nan_to_num(confidence * BINS).astype(int), BINS - 1)
    parts = _judged_apart(domains) or [np.ones(len(bins), bool)]
    gaps = confidence - right
    variances = confidence * (1 - confidence)
    errors = [np.abs(np.bincount(bins[part], gaps[part])).sum() / part.sum() for part in parts]
    # The mean absolute value of a normal sum is √(2 variance / π).
    by_chance = [np.sqrt(2 / np.pi * np.bincount(bins[part], variances[part])).sum() / part.sum() for part in parts]
    counts = np.bincount(bins)
    used = counts > 0
    return Calibration(
        error=float(np.mean(errors)),
        by_chance=float(np.mean(by_chance)),
        excess=float(gaps.mean()),
        confidence=(np.bincount(bins, confidence)[used] / counts[used]).tolist(),
        right=(np.bincount(bins, right)[used] / counts[used]).tolist(),
        images=counts[used].tolist(),
    )


def _judged_apart(domains: np.ndarray | None) -> list[np.ndarray]:
    if domains is None:
        return []
    masks = (domains == name for name in sorted(set(domains) - {""}))
    return [mask for mask in masks if mask.sum() >= FEW]
