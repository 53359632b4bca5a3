"""The one image decoder, for training, display and prediction."""

import base64
import io

import cv2
import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from sepl_core.data import dicom, formats
from sepl_core.errors import SeplError, is_out_of_memory

VERSION = 2
"""Part of the key of whatever is cached from pixels. Raise it with any change in what a file decodes to."""
NOT_AN_IMAGE = "Not a JPEG, PNG, TIFF, BMP, WebP, HEIC, AVIF, GIF, JPEG 2000, PGM, PPM or DICOM image."


def decode(data: bytes, enough: int | None = None, window: dicom.Window | None = None) -> Image.Image:
    """An upright 8-bit sRGB image with no metadata. A JPEG may come reduced, to at least `enough` pixels a side."""
    try:
        image = dicom.decode(data, window) if dicom.is_dicom(data) else formats.decode(data, enough)
    except SeplError:
        raise
    except UnidentifiedImageError as error:
        raise SeplError(NOT_AN_IMAGE) from error
    except Exception as error:  # each codec fails in its own way, and its text may quote the file's metadata
        if is_out_of_memory(error):  # no SeplError, for which callers leave the image out and go on
            raise MemoryError from error
        raise SeplError("The image is damaged or cut short.") from error
    image.info = {}
    return image


def square(image: Image.Image, side: int) -> np.ndarray:
    """The whole frame squashed to side x side x 3, so that nothing at the edges is cropped away."""
    shrinking = min(image.size) >= side
    return cv2.resize(np.asarray(image), (side, side), interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_CUBIC)


def network_input(data: bytes, side: int) -> np.ndarray:
    image = decode(data, enough=2 * side)
    pixels = square(image, side)
    if min(image.size) < 1.5 * side:
        return pixels
    # A shrunken photo has finer colour than any small JPEG, and early layers notice. Saving it as one evens that out.
    return np.array(decode(encode(Image.fromarray(pixels), quality=95)))


def encode(image: Image.Image, form: str = "JPEG", **options: int) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, form, **options)
    return buffer.getvalue()


def fitted(data: bytes, side: int, window: dicom.Window | None = None, enlarge: bool = True) -> Image.Image:
    """For display, with its longer side at `side`."""
    image = decode(data, side, window)
    return ImageOps.contain(image, (side, side)) if enlarge or max(image.size) > side else image


def data_url(image: Image.Image) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(encode(image, quality=92)).decode()}"
