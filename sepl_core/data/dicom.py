"""DICOM pixels as a viewer would show them."""

import io
import re
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from sepl_core.data import colour, depth
from sepl_core.data.memory import room_for
from sepl_core.errors import SeplError

DETAILS = (
    "DICOM maker",
    "DICOM model",
    "DICOM institution",
    "DICOM view",
    "DICOM body part",
    "DICOM age band",
    "DICOM sex",
)
SEXES = {"F": "female", "M": "male", "O": "other"}
UNITS_IN_A_YEAR = {"D": 365, "W": 52, "M": 12, "Y": 1}
PREAMBLE = 128  # bytes that may hold anything
SIGNATURE_END = PREAMBLE + 4
IMAGE_GROUP = 0x0028  # the tags that describe the pixels
TOP_BAND = 90  # older patients are so few that a narrower band could identify one
OLDEST = 115  # a greater age comes from a stand-in birth date, such as 1 January 1900


class Window(NamedTuple):
    """The range of values, after the modality transform, that is spread from black to white."""

    low: float
    high: float


def is_dicom(data: bytes) -> bool:
    return data[PREAMBLE:SIGNATURE_END] == b"DICM"


def patient_id(data: bytes) -> str:
    return _text(_dataset(data, pixels=False), "PatientID") if is_dicom(data) else ""


def details(data: bytes) -> dict[str, str]:
    """Those of DETAILS that the header gives. None is an identifier or a date."""
    if not is_dicom(data):
        return {}
    header = _dataset(data, pixels=False)
    coded_view = (_optional(header, "ViewCodeSequence") or [{}])[0]  # mammograms often give only this
    values = (
        _text(header, "Manufacturer"),
        _text(header, "ManufacturerModelName"),
        _text(header, "InstitutionName"),
        _text(header, "ViewPosition") or _text(coded_view, "CodeMeaning"),
        _text(header, "BodyPartExamined"),
        _age_band(_age(header)),
        SEXES.get(_text(header, "PatientSex").upper()),
    )
    return {name: value for name, value in zip(DETAILS, values, strict=True) if value}


def value_range(data: bytes) -> Window | None:
    """The widest useful window, or None for an image that has no window."""
    if not is_dicom(data) or not (dataset := _dataset(data)).PhotometricInterpretation.startswith("MONOCHROME"):
        return None
    values, _ = _grey_values(dataset)
    return Window(float(values.min()), float(values.max()))


def decode(data: bytes, window: Window | None = None) -> Image.Image:
    dataset = _dataset(data)
    if not dataset:
        raise EOFError("pydicom gives an empty data set when compressed pixels are cut short")
    if "Rows" not in dataset:
        raise SeplError("This DICOM file holds no image.")
    if (frames := int(dataset.get("NumberOfFrames") or 1)) > 1:
        raise SeplError(f"A multi-frame DICOM file ({frames} frames). Export the frame you want as its own image.")
    with room_for(dataset.Rows * dataset.Columns):
        is_grey = dataset.PhotometricInterpretation.startswith("MONOCHROME")
        shade = _grey_shades(dataset, window) if is_grey else _colour_shades(dataset)
        image = Image.fromarray((shade * 255).round().astype(np.uint8))
        return colour.to_srgb(image, dataset.get("ICCProfile") or b"")


def _dataset(data: bytes, pixels: bool = True) -> Any:
    import pydicom  # slow to load, and most studies hold no DICOM

    return pydicom.dcmread(io.BytesIO(data), stop_before_pixels=not pixels)


def _text(dataset: Any, keyword: str) -> str:
    return str(_optional(dataset, keyword) or "").strip()


def _optional(dataset: Any, keyword: str) -> Any:
    """pydicom parses an element only when asked, so a file whose image is sound can still fail here."""
    try:
        return dataset.get(keyword)
    except MemoryError:
        raise
    except Exception:
        return None


def _age(header: Any) -> int | None:
    """In whole years, on the day of the image."""
    if stated := re.fullmatch(r"(\d{1,3}) ?([DWMY]?)", _text(header, "PatientAge").upper()):
        return int(stated[1]) // UNITS_IN_A_YEAR[stated[2] or "Y"]
    born = _text(header, "PatientBirthDate")
    taken = _text(header, "StudyDate") or _text(header, "AcquisitionDate") or _text(header, "ContentDate")
    if born != taken and all(re.fullmatch(r"\d{8}", day) for day in (born, taken)):  # equal dates are stand-ins
        return (int(taken) - int(born)) // 10_000  # dates are YYYYMMDD
    return None


def _age_band(age: int | None) -> str:
    if age is None or not 0 <= age <= OLDEST:
        return ""
    start = age // 10 * 10
    return f"{TOP_BAND} and over" if age >= TOP_BAND else f"{start} to {start + 9}"


def _stored(dataset: Any) -> np.ndarray:
    from sepl_core.data import dicom_codecs  # loads pydicom

    return dicom_codecs.pixel_array(dataset)


def _colour_shades(dataset: Any) -> np.ndarray:
    from pydicom.pixels import apply_color_lut

    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        rgb = apply_color_lut(_stored(dataset), dataset)[..., :3]
        return rgb / (255 if rgb.max() < 256 else 65535)
    return _stored(dataset) / (2**dataset.BitsStored - 1)  # pydicom has already turned YBR into RGB


def _grey_shades(dataset: Any, window: Window | None) -> np.ndarray:
    """From 0 for black to 1 for white."""
    values, padding = _grey_values(dataset)
    if window is None:
        stored = _stored_window(_for_frame(dataset, "FrameVOILUTSequence"), values)
        values, window = stored or (values, Window(*depth.extremes(values)))
    shade = np.clip((values - window.low) / ((window.high - window.low) or 1), 0, 1)
    shade = 1 - shade if dataset.PhotometricInterpretation == "MONOCHROME1" else shade
    shade[padding] = 0
    return shade


def _grey_values(dataset: Any) -> tuple[np.ndarray, np.ndarray]:
    """The values after the modality transform, and which pixels are padding. Their value widens no range."""
    from pydicom.pixels import apply_modality_lut

    stored = _stored(dataset)
    padding = _padding(dataset, stored)
    values = apply_modality_lut(stored, _for_frame(dataset, "PixelValueTransformationSequence")).astype(np.float32)
    if padding.any() and not padding.all():
        values[padding] = values[~padding].mean()
    return values, padding


def _padding(dataset: Any, stored: np.ndarray) -> np.ndarray:
    """Which pixels only fill the frame around the image (PS3.3 C.7.5.1.1.2)."""
    if (value := dataset.get("PixelPaddingValue")) is None:
        return np.zeros(stored.shape, bool)
    limit = dataset.get("PixelPaddingRangeLimit")
    # Scanners write -2000 as the unsigned 63536 too; the cast reads either as the pixels are read.
    ends = np.array([value, value if limit is None else limit]).astype("i2" if dataset.PixelRepresentation else "u2")
    return (stored >= ends.min()) & (stored <= ends.max())


def _for_frame(dataset: Any, group: str) -> Any:
    """Where the attributes of a functional group lie. An enhanced file nests what a classic one has at the top."""
    for place in ("PerFrameFunctionalGroupsSequence", "SharedFunctionalGroupsSequence"):
        if dataset.get(place) and (items := dataset.get(place)[0].get(group)):
            nested = dataset.group_dataset(IMAGE_GROUP)
            nested.file_meta = dataset.file_meta  # pydicom reads a lookup table by the file's byte order
            nested.update(items[0])
            return nested
    return dataset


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
