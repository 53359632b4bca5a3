"""From more than 8 bits a sample to 8, so that like images look alike."""

import cv2
import numpy as np

NEIGHBOURS = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.uint8)
FULL_SCALES = [2**bits - 1 for bits in (8, 10, 12, 14, 16)]
BRIGHTEST = [value for full in FULL_SCALES for value in (full // 2, full)]
WHITE = [full for full in FULL_SCALES for _ in range(2)]
"""An image whose brightest value is in the upper half of a usual depth has that depth. Between two depths white rises
gradually, so that 4,100 in place of 4,090 does not make an image four times darker."""


def to_8_bits(pixels: np.ndarray) -> np.ndarray:
    """16-bit files often hold 10, 12 or 14 bits, so scale by the depth in use. Other numbers go from least to most."""
    values = np.nan_to_num(pixels.astype(np.float32), posinf=0, neginf=0)
    low, high = extremes(values)
    if pixels.dtype.kind != "f" and low >= 0 and high <= WHITE[-1]:
        low = 0
        high = float(np.interp(high, BRIGHTEST, WHITE))
    return ((values - low) * (255 / ((high - low) or 1))).clip(0, 255).round().astype(np.uint8)


def extremes(values: np.ndarray) -> tuple[float, float]:
    """The least and the greatest value that a neighbouring pixel matches. A hot or dead pixel has no such neighbour."""
    low = float(np.maximum(values, cv2.erode(values, NEIGHBOURS)).min())
    high = float(np.minimum(values, cv2.dilate(values, NEIGHBOURS)).max())
    return (low, high) if low <= high else (float(values.min()), float(values.max()))  # an image of a pixel or two
