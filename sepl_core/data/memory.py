"""Tells a decoder that ran out of memory from a file that is damaged."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from sepl_core.data import limits

WORKING_BYTES = 24
"""For each pixel: three channels in 32 bits, twice over."""


@contextmanager
def room_for(pixels: int) -> Iterator[None]:
    """Several codecs fail alike for both causes. So after a failure, see whether the memory was there to be had."""
    limits.check(pixels, limits.PIXELS, "pixels")
    try:
        yield
    except Exception:
        np.empty(pixels * WORKING_BYTES, np.uint8)  # raises MemoryError; the pages are never touched
        raise
