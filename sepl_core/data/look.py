"""A set of images' look, in a few measures that a person can check by eye."""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

IMAGES = 64
"""Enough for a median."""
NOTICEABLE = 0.8
"""A difference of medians, in deviations of the model's own images."""
WORDS = {
    "brightness": ("darker", "brighter"),
    "warmth": ("bluer", "redder"),
    "saturation": ("paler", "more vivid"),
    "contrast": ("lower in contrast", "higher in contrast"),
    "sharpness": ("softer", "sharper"),
    "corners": ("darker in the corners", "lighter in the corners"),
}
LEAST_DEVIATION = 0.02
"""Keeps a measure on which all images agree, as colour does on X-rays, from making a trifle noticeable."""
TINY = 1e-3
"""Keeps a ratio finite on a black or flat image."""


@dataclass
class Look:
    medians: dict[str, float]
    deviations: dict[str, float]

    def differences(self, other: Look) -> list[str]:
        """How `other` looks beside this, the largest difference first."""
        gaps = {
            name: (other.medians[name] - median) / max(self.deviations[name], LEAST_DEVIATION)
            for name, median in self.medians.items()
        }
        noticed = sorted((name for name in gaps if abs(gaps[name]) > NOTICEABLE), key=lambda name: -abs(gaps[name]))
        return [WORDS[name][gaps[name] > 0] for name in noticed]


def look_of(images: Iterable[np.ndarray]) -> Look:
    values = np.array([_measures(pixels.astype(np.float32) / 255) for pixels in images], float)
    medians = np.median(values, axis=0).round(3).tolist()
    deviations = values.std(axis=0).round(3).tolist()
    return Look(dict(zip(WORDS, medians, strict=True)), dict(zip(WORDS, deviations, strict=True)))


def _measures(image: np.ndarray) -> list[float]:
    """In the order of WORDS. All but the last are taken in the middle, where no lens rim reaches."""
    edge = len(image) // 8
    middle = image[2 * edge : -2 * edge, 2 * edge : -2 * edge]
    grey = middle.mean(axis=2)
    corners = np.r_[:edge, -edge:0]
    brightness = grey.mean()
    warmth = (middle[..., 0] - middle[..., 2]).mean()
    saturation = (np.ptp(middle, axis=2) / (middle.max(axis=2) + TINY)).mean()
    contrast = grey.std()
    sharpness = np.abs(cv2.Laplacian(grey, cv2.CV_32F)).mean() / (contrast + TINY)
    return [brightness, warmth, saturation, contrast, sharpness, image[np.ix_(corners, corners)].mean()]
