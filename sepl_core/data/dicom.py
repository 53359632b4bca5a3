"""DICOM pixels as a viewer would show them."""

import io
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from sepl_core.data import limits
from sepl_core.errors import SeplError


class Window(NamedTuple):
    """The range of values, after the modality transform, that is spread from black to white."""

    low: float
    high: float


def is_dicom(data: bytes) -> bool:
    return data[128:132] == b"DICM"


def patient_id(data: bytes) -> str:
    return str(_dataset(data).get("PatientID") or "").strip() if is_dicom(data) else ""


def value_range(data: bytes) -> Window | None:
    """The widest useful window, or None for an image that has no window."""
    if not is_dicom(data) or not (dataset := _dataset(data)).PhotometricInterpretation.startswith("MONOCHROME"):
        return None
    values = _grey_values(dataset)
    return Window(float(values.min()), float(values.max()))


def decode(data: bytes, window: Window | None = None) -> Image.Image:
    from pydicom.pixels import apply_color_lut

    dataset = _dataset(data)
    if "Rows" not in dataset:
        raise SeplError("This DICOM file holds no image.")
    if (frames := int(dataset.get("NumberOfFrames") or 1)) > 1:
        raise SeplError(f"A multi-frame DICOM file ({frames} frames). Export the frame you want as its own image.")
    limits.check(dataset.Rows * dataset.Columns, limits.PIXELS, "pixels")
    colour = dataset.PhotometricInterpretation
    if colour.startswith("MONOCHROME"):
        values = _grey_values(dataset)
        low, high = window or Window(values.min(), values.max())
        if window is None:
            values, (low, high) = _stored_window(dataset, values) or (values, Window(low, high))
        shade = np.clip((values - low) / ((high - low) or 1), 0, 1)
        shade = 1 - shade if colour == "MONOCHROME1" else shade
    elif colour == "PALETTE COLOR":
        rgb = apply_color_lut(dataset.pixel_array, dataset)[..., :3]
        shade = rgb / (255 if rgb.max() < 256 else 65535)
    else:  # pydicom has already turned YBR into RGB
        shade = dataset.pixel_array / (2**dataset.BitsStored - 1)
    return Image.fromarray((shade * 255).round().astype(np.uint8)).convert("RGB")


def _dataset(data: bytes) -> Any:
    import pydicom  # slow to load, and most studies hold no DICOM

    return pydicom.dcmread(io.BytesIO(data))


def _grey_values(dataset: Any) -> np.ndarray:
    from pydicom.pixels import apply_modality_lut

    return apply_modality_lut(dataset.pixel_array, dataset).astype(np.float32)


def _stored_window(dataset: Any, values: np.ndarray) -> tuple[np.ndarray, Window] | None:
    from pydicom.pixels import apply_voi

    if dataset.get("WindowCenter") is not None and dataset.get("WindowWidth"):
        centre, width = (float(np.ravel(value)[0]) for value in (dataset.WindowCenter, dataset.WindowWidth))
        if dataset.get("VOILUTFunction") == "SIGMOID":
            return (1 + np.tanh(2 * (values - centre) / width)) / 2, Window(0, 1)
        return values, Window(centre - width / 2, centre + width / 2 - 1)
    if dataset.get("VOILUTSequence"):
        bits = dataset.VOILUTSequence[0].LUTDescriptor[2]
        return apply_voi(values.astype(np.int32), dataset).astype(np.float32), Window(0, 2**bits - 1)
    return None
