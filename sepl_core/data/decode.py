"""The one image decoder, for training, display and prediction."""

import base64
import io

import cv2
import numpy as np
import pillow_heif
from PIL import Image, ImageOps, UnidentifiedImageError

from sepl_core.data import dicom, limits
from sepl_core.errors import SeplError

pillow_heif.register_heif_opener()
Image.MAX_IMAGE_PIXELS = None  # limits.PIXELS applies instead, before any pixel is decoded
FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "HEIF")


def decode(data: bytes, enough: int | None = None, window: dicom.Window | None = None) -> Image.Image:
    """An upright 8-bit RGB image with no metadata. A JPEG may come at reduced size, at least `enough` pixels a side."""
    try:
        image = dicom.decode(data, window) if dicom.is_dicom(data) else _decode_picture(data, enough)
    except SeplError:
        raise
    except UnidentifiedImageError as error:
        raise SeplError("Not a JPEG, PNG, TIFF, BMP, WebP, HEIC or DICOM image.") from error
    except Exception as error:  # each codec fails in its own way, and its text may quote the file's metadata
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


def _decode_picture(data: bytes, enough: int | None) -> Image.Image:
    opened = Image.open(io.BytesIO(data), formats=FORMATS)
    limits.check(opened.width * opened.height, limits.PIXELS, "pixels")
    # Phones keep previews and depth maps as further frames of a JPEG or HEIC; the first is the photo.
    if opened.format not in ("MPO", "HEIF") and (frames := getattr(opened, "n_frames", 1)) > 1:
        raise SeplError(f"A multi-frame file ({frames} frames). Save the frame you want as its own image.")
    if enough:
        opened.draft(None, (enough, enough))
    ImageOps.exif_transpose(opened, in_place=True)
    image: Image.Image = opened
    if image.mode.startswith(("I", "F")):
        image = Image.fromarray(_to_8_bits(np.asarray(image)))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _to_8_bits(pixels: np.ndarray) -> np.ndarray:
    """Pillow would clip these to white. 16-bit files often hold 10, 12 or 14 bits, so scale by the depth in use."""
    values = np.nan_to_num(pixels.astype(np.float32))
    low = float(values.min())
    high = float(values.max())
    if pixels.dtype.kind != "f" and low >= 0 and high < 2**16:
        low = 0
        high = next(2**bits - 1 for bits in (8, 10, 12, 14, 16) if high < 2**bits)
    return ((values - low) * (255 / ((high - low) or 1))).round().astype(np.uint8)
