"""Every format but DICOM. Pillow reads 8 bits a sample; deeper colour it would cut short, so other codecs read that."""

import io
import logging
import math

import cv2
import imagecodecs
import numpy as np
import pi_heif
import tifffile
from PIL import ExifTags, Image, ImageOps
from tifffile import PHOTOMETRIC

from sepl_core.data import colour, depth
from sepl_core.data.memory import room_for
from sepl_core.errors import SeplError

pi_heif.register_heif_opener()
logging.getLogger("tifffile").disabled = True  # it would print a damaged file's metadata
Image.MAX_IMAGE_PIXELS = None  # limits.PIXELS applies instead, before any pixel is decoded
FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "GIF", "JPEG2000", "PPM", "AVIF", "HEIF")
TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
TIFF_CHANNELS = {PHOTOMETRIC.MINISWHITE: 1, PHOTOMETRIC.MINISBLACK: 1, PHOTOMETRIC.RGB: 3}
PNG_DEPTH = 24  # the byte of the header that gives the bits in a sample
LARGE_PHOTO = 24_000_000
SAME_SHAPE = 0.05  # a thumbnail's sides are rounded to whole pixels


def decode(data: bytes, enough: int | None) -> Image.Image:
    if data.startswith(TIFF_STARTS):
        return _decode_tiff(data)
    with room_for(LARGE_PHOTO if data[8:12] == b"WEBP" else 0):  # WebP takes its memory before it tells its size
        opened = Image.open(io.BytesIO(data), formats=FORMATS)
    # Phones keep previews and depth maps as further frames of a JPEG or HEIC; the first is the photo.
    if opened.format not in ("MPO", "HEIF"):
        _check_single(getattr(opened, "n_frames", 1))
    with room_for(opened.width * opened.height):
        if (samples := _deep_samples(opened, data)) is not None:
            return _for_display(_from_samples(samples, opened.info))
        if enough:
            opened.draft(None, (enough, enough))
        return _for_display(opened)


def _check_single(frames: int) -> None:
    if frames > 1:
        raise SeplError(f"A multi-frame file ({frames} frames). Save the frame you want as its own image.")


def _deep_samples(opened: Image.Image, data: bytes) -> np.ndarray | None:
    """The samples as stored, where Pillow would keep only their top 8 bits."""
    if opened.format == "PNG" and data[PNG_DEPTH] > 8 and opened.mode != "I;16":
        return imagecodecs.png_decode(data)
    if opened.format == "JPEG2000" and opened.mode in ("RGB", "RGBA"):  # Pillow does not tell its depth
        return imagecodecs.jpeg2k_decode(data)
    if opened.format == "PPM" and opened.mode == "RGB" and _largest_ppm_value(opened) > 255:
        return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)[..., ::-1]  # type: ignore[index]
    return None


def _largest_ppm_value(opened: Image.Image) -> int:
    codec, _, _, options = opened.tile[0]  # type: ignore[attr-defined]
    return 255 if codec == "raw" else options[-1]


def _decode_tiff(data: bytes) -> Image.Image:
    with tifffile.TiffFile(io.BytesIO(data)) as tiff:
        pages = [page.aspage() for page in tiff.pages]
        page = max(pages, key=lambda page: page.imagewidth * page.imagelength)
        _check_single(page.imagedepth + sum(other is not page and not _serves(other, page) for other in pages))
        with room_for(page.imagewidth * page.imagelength):
            if page.bitspersample > 8 and page.photometric in TIFF_CHANNELS:
                return _for_display(_deep_tiff(page))
            opened = Image.open(io.BytesIO(data), formats=["TIFF"])
            opened.seek(pages.index(page))
            return _for_display(opened)


def _serves(other: tifffile.TiffPage, page: tifffile.TiffPage) -> bool:
    """Whether `other` is a thumbnail or mask of `page`. Not every program marks its thumbnails."""
    across = other.imagewidth / page.imagewidth
    down = other.imagelength / page.imagelength
    return other.is_reduced or other.is_mask or (across <= 0.5 and math.isclose(across, down, rel_tol=SAME_SHAPE))


def _deep_tiff(page: tifffile.TiffPage) -> Image.Image:
    channels = TIFF_CHANNELS[PHOTOMETRIC(page.photometric)]
    has_alpha = page.samplesperpixel == channels + 1 and any(page.extrasamples)
    if page.samplesperpixel > channels + 1:
        raise SeplError(f"A TIFF file with {page.samplesperpixel} channels. Save it as a grey or RGB image.")
    planes = page.asarray(squeeze=False)[:, 0]  # (planes, height, width, samples); a file uses one of the outer two
    samples = np.concatenate(list(planes), axis=2)[..., : channels + has_alpha]
    image = _from_samples(samples, {"icc_profile": page.iccprofile}, page.photometric == PHOTOMETRIC.MINISWHITE)
    image.getexif()[ExifTags.Base.Orientation] = int(page.tags.valueof("Orientation", 1))
    return image


def _from_samples(samples: np.ndarray, info: dict, white_is_zero: bool = False) -> Image.Image:
    """Grey or RGB, with or without alpha. Alpha has a depth of its own."""
    samples = np.atleast_3d(samples)
    channels = 1 if samples.shape[2] < 3 else 3
    shades = samples[..., :channels]
    alpha = samples[..., channels : channels + 1]
    if samples.dtype != np.uint8:
        shades = np.atleast_3d(depth.to_8_bits(shades if channels == 3 else shades[..., 0]))
        alpha = (alpha * np.float32(255 / (alpha.max(initial=0) or 1))).round().astype(np.uint8)
    pixels = np.dstack([255 - shades if white_is_zero else shades, alpha])
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    image.info = {key: value for key, value in info.items() if key != "transparency"}  # that names a value as stored
    return image


def _for_display(image: Image.Image) -> Image.Image:
    ImageOps.exif_transpose(image, in_place=True)
    profile = colour.profile_of(image.info)
    if image.mode.startswith(("I", "F")):
        image = Image.fromarray(depth.to_8_bits(np.asarray(image)))
    if image.has_transparency_data:
        flat = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        image = flat.convert("L") if Image.getmodebase(image.mode) == "L" else flat
    return colour.to_srgb(image, profile)
