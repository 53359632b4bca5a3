"""The same scene as another camera might have taken it."""

import cv2
import numpy as np

from sepl_core.data.decode import network_input
from sepl_core.seeds import rng_for

RECIPE = "another camera 1"
"""Part of the cache key of each copy. Change it with any change below."""

# Standard deviations of the logarithm of each factor: about what separates two dermatoscopes or two X-ray units.
COLOUR_CAST = 0.08
EXPOSURE = 0.12
GAMMA = 0.2
SATURATION = 0.25
CONTRAST = 0.2
SHARPNESS = 0.6
LENS_SHARE = 0.35
"""Of the copies, those seen through a round lens."""
BORDER_SHARE = 0.15


def copy(data: bytes, side: int, key: str) -> np.ndarray:
    """Network input with another camera's look, fixed by `key`."""
    return another_look(network_input(data, side), rng_for(RECIPE, key))


def another_look(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A square uint8 image with its tone, its sharpness and perhaps its frame changed."""
    image = _toned(pixels.astype(np.float32) / 255, rng)
    blurred = cv2.GaussianBlur(image, (0, 0), 1.2)
    image = blurred + (image - blurred) * rng.lognormal(0, SHARPNESS)
    frame = rng.random()
    if frame < LENS_SHARE:
        image = _through_lens(image, rng)
    elif frame < LENS_SHARE + BORDER_SHARE:
        image = _bordered(image, rng)
    return (255 * image.clip(0, 1)).round().astype(np.uint8)


def _toned(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    is_grey = np.array_equal(image[..., 0], image[..., 2])
    cast = rng.lognormal(0, 0 if is_grey else COLOUR_CAST, 3).astype(np.float32)
    image = (image * cast * rng.lognormal(0, EXPOSURE)).clip(0, 1) ** rng.lognormal(0, GAMMA)
    grey = image.mean(axis=2, keepdims=True)
    image = grey + (image - grey) * rng.lognormal(0, SATURATION)
    mean = image.mean(axis=(0, 1))
    return mean + (image - mean) * rng.lognormal(0, CONTRAST)


def _through_lens(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Dark beyond a circle. The middles of the frame's edges lie at radius 1, and its corners at 1.41."""
    across = np.linspace(-1, 1, len(image), dtype=np.float32)
    radius = np.hypot(across, across[:, None])
    rim = rng.uniform(0.9, 1.35)
    softness = rng.uniform(0.02, 0.3)
    return image * ((rim - radius) / softness + 0.5).clip(0, 1)[..., None]


def _bordered(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Black or white bars, each up to a tenth of the frame."""
    top, left = rng.integers(len(image) // 10, size=2).tolist()
    shade = float(rng.random() < 0.3)
    framed = cv2.copyMakeBorder(image, top, top, left, left, cv2.BORDER_CONSTANT, value=(shade,) * 3)
    return cv2.resize(framed, image.shape[:2], interpolation=cv2.INTER_AREA)
