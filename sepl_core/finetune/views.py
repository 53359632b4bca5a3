"""The same case as it might have been photographed another time."""

from typing import NamedTuple

import cv2
import numpy as np

from sepl_core.data.camera import another_look

SMALLEST_CROP = 0.5
"""Of the frame's area."""
STRETCH = 0.15
"""The logarithm of the most that the width grows, while the height shrinks as much."""
OFF_CENTRE = 0.6
"""How much of the room that a crop leaves it may move by. What matters is usually in the middle."""
UPRIGHT_DEGREES = 10
"""The most that an image with a top and a bottom is tilted."""
OTHER_CAMERA_SHARE = 0.6


class Freedom(NamedTuple):
    """What may change without changing the class."""

    turn: bool
    mirror: bool


def another_view(pixels: np.ndarray, freedom: Freedom, rng: np.random.Generator) -> np.ndarray:
    """A square uint8 image: turned, cropped, perhaps mirrored, and more often than not in another camera's look."""
    side = len(pixels)
    degrees = rng.uniform(-1, 1) * (180 if freedom.turn else UPRIGHT_DEGREES)
    zoom = rng.uniform(SMALLEST_CROP, 1) ** 0.5
    stretch = np.exp(rng.uniform(-STRETCH, STRETCH))
    handedness = rng.choice([-1, 1]) if freedom.mirror else 1
    linear = cv2.getRotationMatrix2D((0, 0), degrees, zoom)[:, :2] * [handedness * stretch, 1 / stretch]
    middle = np.full(2, (side - 1) / 2)
    centre = middle + rng.uniform(-1, 1, 2) * OFF_CENTRE * (1 - zoom) * side / 2
    to_source = np.c_[linear, centre - linear @ middle]
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    view = cv2.warpAffine(pixels, to_source, (side, side), flags=flags, borderMode=cv2.BORDER_REFLECT)
    return another_look(view, rng) if rng.random() < OTHER_CAMERA_SHARE else view
