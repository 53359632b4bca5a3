"""The same picture as another program might have saved it."""

import numpy as np
from PIL import Image, ImageFilter

from sepl_core.data.decode import decode, encode, square
from sepl_core.seeds import rng_for

RECIPE = "re-encoded 2"
FILTERS = (Image.Resampling.BILINEAR, Image.Resampling.BICUBIC, Image.Resampling.LANCZOS)


def reencode(data: bytes, side: int, key: str) -> np.ndarray:
    """Network input after one random change of compression, size, sharpness or grain, fixed by `key`."""
    rng = rng_for(RECIPE, key)
    image = decode(data, enough=2 * side)
    # Compressing or shrinking a thumbnail as it is would change what it shows.
    if not side / 2 <= min(image.size) <= side:
        image = Image.fromarray(square(image, side))
    change = rng.choice(["compress", "shrink", "enlarge", "sharpen", "grain"], p=[0.3, 0.25, 0.2, 0.125, 0.125])
    if change in ("shrink", "enlarge"):
        size = np.array(image.size) * (rng.uniform(0.6, 1, 2) if change == "shrink" else rng.uniform(1.2, 2.8, 2))
        image = image.resize((max(1, round(size[0])), max(1, round(size[1]))), FILTERS[rng.integers(3)])
    elif change == "sharpen":
        image = image.filter(ImageFilter.UnsharpMask(1, int(rng.integers(30, 80)), 0))
    elif change == "grain":
        pixels = np.asarray(image)
        grain = rng.normal(0, 1.2, (*pixels.shape[:2], 1)) + rng.normal(0, 0.8, pixels.shape)
        image = Image.fromarray((pixels + grain).round().clip(0, 255).astype(np.uint8))
    if change == "compress" or (change in ("shrink", "enlarge") and rng.random() < 0.5):
        image = decode(encode(image, quality=int(rng.integers(65, 96))))
    return square(image, side)
