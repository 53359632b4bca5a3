import io

import numpy as np
import pytest
from PIL import Image
from pydicom import dcmread, examples
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import JPEG2000Lossless, RLELossless, SecondaryCaptureImageStorage, generate_uid

from sepl_core import SeplError, import_study
from sepl_core.data import dicom, limits
from sepl_core.data.decode import decode, encode
from tests.conftest import picture

RAMP = np.tile(np.arange(0, 256, 4), (64, 1))


def dicom_file(pixels, colour="MONOCHROME2", bits=12, syntax=None, **tags):
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.SOPClassUID = SecondaryCaptureImageStorage
    dataset.SOPInstanceUID = generate_uid()
    dataset.set_pixel_data(pixels, colour, bits)
    dataset.update(tags)
    if syntax:
        dataset.compress(syntax)
    dataset.save_as(buffer := io.BytesIO(), enforce_file_format=True)
    return buffer.getvalue()


def gap(image, expected):
    return np.abs(np.asarray(image, float) - np.asarray(expected, float)).mean()


@pytest.mark.parametrize(
    ("form", "mode"),
    [
        ("JPEG", "RGB"),
        ("JPEG", "CMYK"),
        ("PNG", "RGBA"),
        ("PNG", "P"),
        ("TIFF", "CMYK"),
        ("BMP", "RGB"),
        ("WEBP", "RGB"),
        ("HEIF", "RGB"),
    ],
)
def test_every_format_and_mode_gives_the_same_picture(form, mode):
    original = picture(0, (160, 120))
    converted = original.quantize(256) if mode == "P" else original.convert(mode)
    expected = converted.convert("RGB") if mode == "P" else original  # a palette loses colours before it is saved
    assert gap(decode(encode(converted, form, quality=95)), expected) < 8


@pytest.mark.parametrize("form", ["PNG", "TIFF"])
@pytest.mark.parametrize("factor", [257, 16])
def test_16_bits_are_scaled_and_not_clipped(form, factor):
    assert gap(decode(encode(Image.fromarray((RAMP * factor).astype(np.uint16)), form)).convert("L"), RAMP) < 1


def test_exif_rotation_is_applied_and_metadata_is_dropped():
    exif = Image.Exif()
    exif.update({274: 6, 315: "A patient's name"})
    decoded = decode(encode(picture(1).rotate(90, expand=True), "PNG", exif=exif))
    assert gap(decoded, picture(1)) == 0
    assert b"patient" not in encode(decoded)


@pytest.mark.parametrize("syntax", [None, RLELossless, JPEG2000Lossless])
def test_dicom_applies_rescale_then_window_then_polarity(syntax):
    stored = (RAMP * 2 + 1000).astype(np.uint16)
    tags = {"RescaleSlope": 0.5, "RescaleIntercept": -500, "WindowCenter": 64, "WindowWidth": 128}
    expected = np.clip(RAMP * 2, 0, 255)
    assert gap(decode(dicom_file(stored, syntax=syntax, **tags)).convert("L"), expected) < 1
    assert gap(decode(dicom_file(stored, "MONOCHROME1", syntax=syntax, **tags)).convert("L"), 255 - expected) < 1
    assert gap(decode(dicom_file(stored, syntax=syntax, **tags), window=dicom.Window(0, 255)).convert("L"), RAMP) < 1


@pytest.mark.parametrize("name", ["ct", "mr", "rgb_color", "palette_color", "jpeg2k"])
def test_pydicoms_own_files_decode(name):
    path = examples.get_path(name)
    image = decode(path.read_bytes())
    assert image.size == (dcmread(path).Columns, dcmread(path).Rows)
    assert np.asarray(image).std() > 10


def test_dicom_patients_become_groups_without_their_ids_being_kept(tmp_path, home):
    for number in range(6):
        (folder := tmp_path / "scans" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        (folder / f"1.2.840.{number}").write_bytes(
            dicom_file((RAMP + number).astype(np.uint16), PatientID=f"SECRET{number // 2}")
        )
    study = import_study(tmp_path / "scans", "scans")
    assert study.images["group"].value_counts().tolist() == [2, 2, 2]
    assert not any(b"SECRET" in path.read_bytes() for path in home.rglob("*") if path.is_file())


def test_dicom_details_hold_no_identifier_and_need_no_pixels():
    tags = {"Manufacturer": "Acme", "InstitutionName": "North ", "ViewPosition": "PA", "PatientSex": "F"}
    secrets = {"PatientID": "7", "PatientName": "A^B", "PatientBirthDate": "19700602", "StudyDate": "20200601"}
    data = dicom_file(RAMP.astype(np.uint16), syntax=RLELossless, **tags, **secrets)[:-100]
    assert dicom.details(data) == {
        "DICOM maker": "Acme",
        "DICOM institution": "North",
        "DICOM view": "PA",
        "DICOM age band": "40 to 49",
        "DICOM sex": "female",
    }
    assert dicom.patient_id(data) == "7"
    assert dicom.details(encode(picture(0))) == {}


@pytest.mark.parametrize(
    ("tags", "band"),
    [
        ({"PatientAge": "050Y"}, "50 to 59"),
        ({"PatientAge": "018M"}, "0 to 9"),
        ({"PatientAge": "101Y"}, "90 and over"),
        ({"PatientBirthDate": "19700601", "ContentDate": "20200601"}, "50 to 59"),
        ({"PatientBirthDate": "19000101", "StudyDate": "20200601"}, None),
        ({"PatientBirthDate": "19700601"}, None),
    ],
)
def test_dicom_age_comes_as_a_band(tags, band):
    assert dicom.details(dicom_file(RAMP.astype(np.uint16), **tags)).get("DICOM age band") == band


def test_bad_files_are_refused_by_name(monkeypatch):
    pages = io.BytesIO()
    picture(0).save(pages, "TIFF", save_all=True, append_images=[picture(1)])
    cases = {
        "multi-frame file": pages.getvalue(),
        "multi-frame DICOM": dicom_file(np.zeros((3, 8, 8), np.uint16)),
        "cut short": encode(picture(0, (300, 300)))[:2000],
        "Not a JPEG": b"hello",
    }
    for reason, data in cases.items():
        with pytest.raises(SeplError, match=reason):
            decode(data)
    monkeypatch.setattr(limits, "PIXELS", 1000)
    with pytest.raises(SeplError, match="Too many pixels: 1,200"):
        decode(encode(picture(0)))
