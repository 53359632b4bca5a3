import hashlib
import io
import subprocess
import sys
import zipfile
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms
from pydicom import dcmread, examples, uid
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.encaps import encapsulate

from sepl_core import SeplError, import_study
from sepl_core.data import colour, dicom, limits, memory, sources
from sepl_core.data.decode import VERSION, decode, encode, network_input
from sepl_core.diagnose import inputs
from sepl_core.errors import plain_message
from tests.conftest import picture

HEIC = Path(__file__).parent / "images"
"""Each file is HALVES. They are kept because the only HEIC encoder is GPL."""
HALVES = np.tile(np.repeat(np.uint8([[200, 120, 90], [60, 160, 110]]), 32, axis=0), (64, 1, 1))
P3 = colour.wide_profile(12)
ENCODERS = {
    uid.JPEGExtended12Bit: lambda pixels: imagecodecs.jpeg8_encode(pixels, 100, bitspersample=12),
    uid.JPEGLosslessSV1: lambda pixels: imagecodecs.jpeg8_encode(pixels, lossless=True, bitspersample=12),
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    uid.JPEG2000Lossless: lambda pixels: imagecodecs.jpeg2k_encode(pixels, codecformat="j2k", bitspersample=12),
    uid.HTJ2KLossless: imagecodecs.htj2k_encode,
}
RAMP = np.tile(np.arange(0, 256, 4), (64, 1))


def dicom_file(pixels, colour="MONOCHROME2", bits=12, syntax=None, keep=None, **tags):
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.SOPClassUID = uid.SecondaryCaptureImageStorage
    dataset.SOPInstanceUID = uid.generate_uid()
    dataset.set_pixel_data(pixels, colour, bits)
    dataset.update(tags)
    if syntax in ENCODERS:
        dataset.PixelData = encapsulate([bytes(ENCODERS[syntax](pixels))[:keep]])
        dataset["PixelData"].VR = "OB"
        dataset.file_meta.TransferSyntaxUID = syntax
    elif syntax:
        dataset.compress(syntax)
    dataset.save_as(buffer := io.BytesIO(), enforce_file_format=True)
    return buffer.getvalue()


def tiff_file(*pages, **options):
    """Each page is an array, or an array and its own options."""
    with tifffile.TiffWriter(buffer := io.BytesIO(), byteorder=options.pop("byteorder", "<")) as tiff:
        for page in pages:
            pixels, own = page if isinstance(page, tuple) else (page, {})
            tiff.write(pixels, metadata=None, **options, **own)
    return buffer.getvalue()


def nested(**tags):
    dataset = Dataset()
    dataset.update(tags)
    return [dataset]


def grey(data):
    return np.asarray(decode(data).convert("L"))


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
        ("GIF", "P"),
        ("JPEG2000", "RGB"),
        ("JPEG2000", "RGBA"),
        ("PPM", "RGB"),
        ("AVIF", "RGB"),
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


DEEP = {
    "PNG": imagecodecs.png_encode,
    "TIFF": lambda pixels: tiff_file(pixels, compression="lzw", byteorder=">"),
    "planar TIFF": lambda pixels: tiff_file(np.moveaxis(pixels, 2, 0), photometric="rgb", planarconfig="separate"),
    "JPEG 2000": imagecodecs.jpeg2k_encode,
    "PPM": lambda pixels: cv2.imencode(".ppm", pixels[..., ::-1])[1].tobytes(),
}


@pytest.mark.parametrize("form", DEEP)
@pytest.mark.parametrize("factor", [257, 16, 4])
def test_colour_looks_alike_at_any_depth_and_with_a_hot_pixel(form, factor):
    pixels = HALVES.astype(np.uint16) * factor
    pixels[5, 5] = 65535
    assert gap(decode(DEEP[form](pixels)), HALVES) < 1


def test_no_single_pixel_and_no_small_gain_changes_the_brightness():
    for write in (imagecodecs.png_encode, dicom_file, lambda pixels: tiff_file(pixels.astype(np.float32))):
        plain = (RAMP * 8 + 1000).astype(np.uint16)
        spotted = plain.copy()
        spotted[0, 0], spotted[9, 9] = 0, 4096 if write is not dicom_file else 4095
        assert gap(grey(write(spotted)), grey(write(plain))) < 0.2
    below, above = (grey(imagecodecs.png_encode((RAMP / 252 * top).astype(np.uint16))) for top in (4090, 4110))
    assert gap(below, above) < 2


@pytest.mark.parametrize("write", [imagecodecs.png_encode, tiff_file])
def test_deep_transparency_becomes_white(write):
    alpha = np.where(RAMP < 128, 0, 65535)
    expected = np.where(alpha[..., None], HALVES, 255)
    assert gap(decode(write(np.dstack([HALVES * np.uint16(16), alpha]).astype(np.uint16))), expected) < 1


@pytest.mark.parametrize("byteorder", "<>")
@pytest.mark.parametrize(("dtype", "factor"), [(np.uint8, 1), (np.uint16, 16), (np.uint16, 257)])
def test_a_white_is_zero_tiff_is_inverted_and_turned(byteorder, dtype, factor):
    options = {"photometric": "miniswhite", "byteorder": byteorder, "extratags": [(274, "H", 1, 6)]}
    assert gap(grey(tiff_file(np.rot90(RAMP * factor).astype(dtype), **options)), 255 - RAMP) < 1


@pytest.mark.parametrize("pixels", [HALVES, HALVES * np.uint16(257)])
def test_a_tiffs_thumbnail_is_passed_over(pixels):
    marked = (HALVES[:8, :20], {"subfiletype": 1})
    for pages in ([pixels, marked], [marked, pixels], [pixels, HALVES[::4, ::4]]):
        assert gap(decode(tiff_file(*pages)), HALVES) == 0
    with pytest.raises(SeplError, match="2 frames"):
        decode(tiff_file(pixels, HALVES[:8, :20]))


def test_display_p3_becomes_srgb_in_every_format():
    to_srgb = np.array([[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0983]])
    linear = ((HALVES / 255 + 0.055) / 1.055) ** 2.4 @ to_srgb.T
    expected = 255 * np.where(linear > 0.0031, 1.055 * linear.clip(0) ** (1 / 2.4) - 0.055, 12.92 * linear.clip(0))
    image = Image.fromarray(HALVES)
    files = [encode(image, form, icc_profile=P3, quality=100, subsampling=0) for form in ("JPEG", "PNG", "WEBP")]
    files += [encode(image.convert("RGBA"), "PNG", icc_profile=P3)]
    files += [encode(image.quantize(2), "PNG", icc_profile=P3), tiff_file(HALVES * np.uint16(257), iccprofile=P3)]
    files += [dicom_file(HALVES, "RGB", 8, ICCProfile=P3), *(path.read_bytes() for path in HEIC.glob("p3-*"))]
    assert gap(HALVES, expected) > 10
    assert [gap(decode(data), expected) < 3 for data in files] == [True] * 9
    assert gap(decode((HEIC / "plain.heic").read_bytes()), HALVES) < 1


def test_an_srgb_damaged_or_unfitting_profile_changes_no_pixel():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    for mode, profile in [("RGB", srgb), ("RGB", P3[:200]), ("RGB", b"nonsense"), ("L", P3)]:
        image = picture(0).convert(mode)
        assert gap(decode(encode(image, "PNG", icc_profile=profile)), image.convert("RGB")) == 0
    assert colour._transform(srgb) is None


def test_exif_rotation_is_applied_and_metadata_is_dropped():
    exif = Image.Exif()
    exif.update({274: 6, 315: "A patient's name"})
    decoded = decode(encode(picture(1).rotate(90, expand=True), "PNG", exif=exif))
    assert gap(decoded, picture(1)) == 0
    assert b"patient" not in encode(decoded)


@pytest.mark.parametrize("syntax", [None, uid.RLELossless, *ENCODERS])
def test_dicom_applies_rescale_then_window_then_polarity(syntax):
    stored = (RAMP * 2 + 1000).astype(np.uint16)
    tags = {"RescaleSlope": 0.5, "RescaleIntercept": -500, "WindowCenter": 64, "WindowWidth": 128}
    expected = np.clip(RAMP * 2, 0, 255)
    assert gap(decode(dicom_file(stored, syntax=syntax, **tags)).convert("L"), expected) < 1
    assert gap(decode(dicom_file(stored, "MONOCHROME1", syntax=syntax, **tags)).convert("L"), 255 - expected) < 1
    assert gap(decode(dicom_file(stored, syntax=syntax, **tags), window=dicom.Window(0, 255)).convert("L"), RAMP) < 1


@pytest.mark.filterwarnings("ignore:End of file")
@pytest.mark.parametrize("syntax", ENCODERS)
def test_a_dicom_stream_cut_short_is_refused(syntax):
    noise = np.random.default_rng(0).integers(4096, size=(64, 64), dtype=np.uint16)
    for data in (dicom_file(noise, syntax=syntax, keep=2000), dicom_file(noise, syntax=syntax)[:2000]):
        with pytest.raises(SeplError, match="cut short"):
            decode(data)


@pytest.mark.parametrize("polarity", ["MONOCHROME1", "MONOCHROME2"])
@pytest.mark.parametrize("limit", [None, -1990])
def test_dicom_padding_is_black_and_widens_no_window(polarity, limit):
    plain = RAMP.astype(np.int16)
    padded = plain.copy()
    padded[:8], padded[:4] = -2000, limit or -2000
    data = dicom_file(padded, polarity, 16, PixelPaddingValue=-2000, PixelPaddingRangeLimit=limit)
    assert not grey(data)[:8].any()
    assert gap(grey(data)[8:], grey(dicom_file(plain, polarity, 16))[8:]) == 0
    assert dicom.value_range(data) == (0, 252)


def test_an_enhanced_dicom_file_looks_like_its_classic_twin():
    stored = (RAMP * 2 + 1000).astype(np.uint16)
    rescale = {"RescaleSlope": 0.5, "RescaleIntercept": -500}
    window = {"WindowCenter": 64, "WindowWidth": 128}
    other = nested(WindowCenter=0, WindowWidth=9)
    shared = nested(PixelValueTransformationSequence=nested(**rescale), FrameVOILUTSequence=other)
    own = nested(FrameVOILUTSequence=nested(**window))
    data = dicom_file(
        stored, NumberOfFrames=1, SharedFunctionalGroupsSequence=shared, PerFrameFunctionalGroupsSequence=own
    )
    assert gap(decode(data), decode(dicom_file(stored, **rescale, **window))) == 0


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
    data = dicom_file(RAMP.astype(np.uint16), syntax=uid.RLELossless, **tags, **secrets)[:-100]
    assert dicom.details(data) == {
        "DICOM maker": "Acme",
        "DICOM institution": "North",
        "DICOM view": "PA",
        "DICOM age band": "40 to 49",
        "DICOM sex": "female",
    }
    assert dicom.patient_id(data) == "7"
    assert set(dicom.details(data)) - set(dicom.details(data.replace(b"LO\4\0Acme", b"ZZ\4\0Acme"))) == {"DICOM maker"}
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


def test_every_format_imports_and_dicom_does_under_any_name(tmp_path):
    for number, name in enumerate(["a/1.gif", "a/2.jp2", "a/3.pgm", "b/4.ppm", "b/5.avif"]):
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        picture(number).save(tmp_path / "in" / name)
    for number, name in enumerate(["b/6.IMA", "b/7.img"]):
        (tmp_path / "in" / name).write_bytes(dicom_file(np.roll(RAMP, number).astype(np.uint16)))
    assert sorted(import_study(tmp_path / "in", "formats").images["image_id"]) == list("1234567")


def test_utf8_names_in_a_zip_need_no_flag(tmp_path):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("AAA/AA.png", b"first")
        archive.writestr("B/1.png", b"second")
    data = buffer.getvalue().replace(b"AAA/AA", "痣/é".encode()).replace(b"B/1", "ü/1".encode("cp437"))
    (path := tmp_path / "mac.zip").write_bytes(data)
    for found in (sources.walk([path]), inputs.from_uploads([("mac.zip", data)])):
        assert {file.name: file.read() for file in found} == {"痣/é.png": b"first", "ü/1.png": b"second"}
    assert sources.Source(str(path), "痣/é.png".encode().decode("cp437")).read() == b"first"  # as studies store it


@pytest.mark.parametrize("error", [MemoryError(), cv2.error("Insufficient memory"), RuntimeError("std::bad_alloc")])
def test_running_out_of_memory_stops_an_import_and_is_not_damage(error, monkeypatch, tmp_path):
    def fail(*_):
        raise error

    picture(0).save(tmp_path / "a.png")
    monkeypatch.setattr(colour, "to_srgb", fail)
    with pytest.raises(MemoryError) as caught:
        import_study(tmp_path / "a.png", "large")
    assert "ran out of memory" in plain_message(caught.value)


def test_a_codec_that_fails_without_a_reason_is_believed_only_if_memory_was_there(monkeypatch):
    monkeypatch.setattr(memory, "WORKING_BYTES", 2**45)
    with pytest.raises(MemoryError):
        decode(dicom_file(RAMP.astype(np.uint16), syntax=uid.JPEG2000Lossless, keep=50))


@pytest.mark.slow
def test_no_gpl_decoder_is_needed(tmp_path):
    for number, syntax in enumerate(ENCODERS):
        (tmp_path / f"{number}.dcm").write_bytes(dicom_file(RAMP.astype(np.uint16), syntax=syntax))
    script = (
        "import sys; sys.modules.update(dict.fromkeys(['pillow_heif', 'libjpeg', 'pylibjpeg', 'openjpeg']))\n"
        "from sepl_core.data.decode import decode\n"
        "print(sum(decode(open(path, 'rb').read()).size == (64, 64) for path in sys.argv[1:]))"
    )
    paths = [*tmp_path.glob("*.dcm"), *HEIC.glob("*.heic")]
    assert int(subprocess.check_output([sys.executable, "-c", script, *paths], cwd=HEIC.parents[1])) == len(paths)


def test_pixels_change_only_with_the_decoders_version():
    """If this fails, raise decode.VERSION, so that cached features are computed again, and record the new pair."""
    pattern = (np.arange(64 * 64 * 3).reshape(64, 64, 3) ** 2 // 97 % 256).astype(np.uint8)
    image = Image.fromarray(pattern)
    deep = pattern * np.uint16(20)
    plane = pattern[..., 0] * np.uint16(16)
    files = [encode(image, form) for form in ("JPEG", "PNG", "TIFF", "BMP", "GIF", "JPEG2000", "PPM")]
    files += [encode(image, "PNG", icc_profile=P3), encode(image.convert("CMYK"), "TIFF")]
    files += [imagecodecs.png_encode(np.dstack([pattern, pattern[..., 0]])), *(write(deep) for write in DEEP.values())]
    files += [tiff_file(plane, photometric="miniswhite"), tiff_file(plane.astype(np.float32))]
    files += [dicom_file(plane, syntax=syntax) for syntax in ENCODERS]
    files += [dicom_file(plane, "MONOCHROME1", WindowCenter=2000, WindowWidth=1024, PixelPaddingValue=0)]
    files += [dicom_file(pattern, "RGB", 8), *(path.read_bytes() for path in sorted(HEIC.glob("*.heic")))]
    pixels = [decode(data).tobytes() + network_input(data, 16).tobytes() for data in files]
    assert (VERSION, hashlib.sha256(b"".join(pixels)).hexdigest()[:12]) == (2, "1efd107d53b3")
