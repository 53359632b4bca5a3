"""An image's augmented view, for the paper's semi-supervised rounds. Fixed by the image, so that it can be cached."""

import cv2
import numpy as np

from sepl_core.data.decode import network_input
from sepl_core.seeds import rng_for

RECIPE = "augmented view 1"
"""Part of the cache key of each view. Change it with any change below."""

# The base learners share these, and change the hue too. One fixed view must not, since colour is evidence on skin.
CROP_AREA = (0.7, 1.0)
CROP_ASPECT = 4 / 3
JITTER = 0.3
GREY_SHARE = 0.1
LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def view(data: bytes, side: int, key: str, mirror: bool) -> np.ndarray:
    """Network input, cropped and jittered. Where a mirror is allowed it is always used, since there is one view."""
    rng = rng_for(RECIPE, key)
    pixels = _jittered(_cropped(network_input(data, side), rng), rng)
    return pixels[:, ::-1].copy() if mirror else pixels


def _cropped(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    side = len(pixels)
    area = rng.uniform(*CROP_AREA)
    aspect = CROP_ASPECT ** rng.uniform(-1, 1)
    height, width = (min(side, round(side * (area * stretch) ** 0.5)) for stretch in (1 / aspect, aspect))
    top, left = rng.integers([side - height + 1, side - width + 1])
    return cv2.resize(pixels[top : top + height, left : left + width], (side, side), interpolation=cv2.INTER_CUBIC)


def _jittered(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    brightness, contrast, saturation = rng.uniform(1 - JITTER, 1 + JITTER, 3).tolist()
    if rng.random() < GREY_SHARE:
        saturation = 0
    image = (brightness * pixels.astype(np.float32)).clip(0, 255)
    grey = (image @ LUMA)[..., None]
    image = grey + saturation * (image - grey)
    image = grey.mean() + contrast * (image - grey.mean())
    return image.clip(0, 255).round().astype(np.uint8)
