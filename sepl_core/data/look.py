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


@dataclass
class Look:
    medians: dict[str, float]
    deviations: dict[str, float]

    def differences(self, other: "Look") -> list[str]:
        """How `other` looks beside this, the largest difference first."""
        gaps = {
            name: (other.medians[name] - median) / max(self.deviations[name], LEAST_DEVIATION)
            for name, median in self.medians.items()
        }
        noticed = sorted((name for name in gaps if abs(gaps[name]) > NOTICEABLE), key=lambda name: -abs(gaps[name]))
        return [WORDS[name][gaps[name] > 0] for name in noticed]


def look_of(images: Iterable[np.ndarray]) -> Look:
    values = np.array([_measures(pixels.astype(np.float32) / 255) for pixels in images], float)
    return Look(
        *(dict(zip(WORDS, each.round(3).tolist(), strict=True)) for each in (np.median(values, 0), values.std(0)))
    )


def _measures(image: np.ndarray) -> list[float]:
    """In the order of WORDS. All but the last are taken in the middle, where no lens rim reaches."""
    edge = len(image) // 8
    middle = image[2 * edge : -2 * edge, 2 * edge : -2 * edge]
    grey = middle.mean(axis=2)
    corners = np.r_[:edge, -edge:0]
    detail = np.abs(cv2.Laplacian(grey, cv2.CV_32F)).mean()
    return [
        grey.mean(),
        (middle[..., 0] - middle[..., 2]).mean(),
        (np.ptp(middle, axis=2) / (middle.max(axis=2) + 1e-3)).mean(),
        grey.std(),
        detail / (grey.std() + 1e-3),
        image[np.ix_(corners, corners)].mean(),
    ]
