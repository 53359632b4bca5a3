"""From the colour space that a file declares to sRGB, which screens and pretrained networks expect."""

import io
import itertools
from functools import lru_cache
from typing import Any

import imagecodecs
import numpy as np
from PIL import Image, ImageCms

MODES = {b"RGB ": "RGB", b"GRAY": "L", b"CMYK": "CMYK"}
SPACE = slice(16, 20)  # where a profile's header names its colour space
SAME_AS_SRGB = 3
"""Levels of 255. The many profiles named sRGB differ among themselves by rounding."""
PROBE = np.array([list(itertools.product(range(0, 256, 17), repeat=3))], np.uint8)
D65 = (0.3127, 0.3290)
WIDE_PRIMARIES = {9: (0.708, 0.292, 0.170, 0.797, 0.131, 0.046), 12: (0.680, 0.320, 0.265, 0.690, 0.150, 0.060)}
"""x and y of red, green and blue in BT.2020 and Display P3, by their numbers in ITU-T H.273."""


def profile_of(info: dict[Any, Any]) -> bytes:
    """The ICC profile among Pillow's metadata. A HEIC may give the number of its primaries instead."""
    if isinstance(profile := info.get("icc_profile"), bytes) and profile:
        return profile
    primaries = info.get("nclx_profile", {}).get("color_primaries")
    return wide_profile(primaries) if primaries in WIDE_PRIMARIES else b""


@lru_cache
def wide_profile(primaries: int) -> bytes:
    """With sRGB's tone curve, as Display P3 has."""
    coded = np.linspace(0, 1, 1024)
    linear = np.where(coded <= 0.04045, coded / 12.92, ((coded + 0.055) / 1.055) ** 2.4).astype(np.float32)
    return imagecodecs.cms_profile("rgb", whitepoint=D65, primaries=WIDE_PRIMARIES[primaries], transferfunction=linear)


def to_srgb(image: Image.Image, profile: bytes) -> Image.Image:
    """A profile that is damaged, or is for another kind of image, is passed over, as browsers do."""
    transform = _transform(profile) if profile else None
    if transform is None or not _fits(image, transform.input_mode):
        return image.convert("RGB")
    return transform.apply(image.convert(transform.input_mode))


def _fits(image: Image.Image, mode: str) -> bool:
    return mode == ("CMYK" if image.mode == "CMYK" else Image.getmodebase(image.mode).replace("P", "RGB"))


@lru_cache(maxsize=32)
def _transform(profile: bytes) -> ImageCms.ImageCmsTransform | None:
    """None where there is nothing to do. sRGB is known by what it does, since its profiles go by many names."""
    if not (mode := MODES.get(profile[SPACE])):
        return None
    try:
        transform = ImageCms.buildTransform(
            io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB", flags=ImageCms.Flags.NOCACHE
        )  # threads share it, so it may keep no last pixel
    except ImageCms.PyCMSError:
        return None
    probe = Image.fromarray(PROBE).convert(mode)
    change = np.asarray(transform.apply(probe), int) - np.asarray(probe.convert("RGB"))
    return transform if np.abs(change).max() > SAME_AS_SRGB else None
