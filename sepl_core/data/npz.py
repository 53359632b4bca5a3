"""MedMNIST files, read one image at a time."""

import io
import math
import re
import runpy
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
from PIL import Image

from sepl_core.data import limits
from sepl_core.data.decode import encode
from sepl_core.data.sources import ZIP_ERRORS, Source
from sepl_core.errors import SeplError

SPLITS = ("train", "val", "test")


@cache
def catalogue() -> dict[str, dict[str, Any]]:
    """From the one file that holds it, since importing the package would spend seconds on loading torch."""
    return runpy.run_path(str(distribution("medmnist").locate_file("medmnist/info.py")))["INFO"]


def flag_of(name: str) -> str | None:
    """Which MedMNIST set a file name stands for."""
    match = re.search(r"[a-z]+mnist(3d)?", Path(name).name.lower())
    return match[0] if match and match[0] in catalogue() else None


def label_table(source: Source) -> pd.DataFrame:
    """Columns image, label, domain and split, in the order of `pictures`. The file's name is the domain.

    A set with several findings an image has a column of 0 and 1 for each, in place of the label.
    """
    stem = Path(source.name).stem
    flag = flag_of(source.name)
    names = catalogue()[flag]["label"] if flag else {}
    parts = []
    with _opened(source) as archive:
        for split in _splits(archive):
            with archive.open(f"{split}_images.npy") as stream:
                count = _image_shape(stream)[0]
            with archive.open(f"{split}_labels.npy") as stream:
                limits.check(archive.getinfo(f"{split}_labels.npy").file_size, limits.TABLE_BYTES, "bytes of labels")
                labels = np.lib.format.read_array(stream, allow_pickle=False)
            if labels.ndim not in (1, 2) or len(labels) != count:
                raise SeplError(f"Its {split} part has {count:,} images and {labels.size:,} labels.")
            codes = pd.DataFrame(labels.astype(int)).astype(str)
            if codes.shape[1] == 1:
                part = codes[0].replace(names).to_frame("label")
            else:
                part = codes.rename(columns=lambda place: names.get(str(place), f"finding {place}"))
            part.insert(0, "image", [f"{stem}_{split}_{i}.png" for i in range(count)])
            parts.append(part.assign(domain=flag or stem, split=split))
    return pd.concat(parts, ignore_index=True).astype(str)


def grades(name: str) -> list[str]:
    """The classes from the lowest up, if the makers list the set as one of ordered grades."""
    info = catalogue().get(flag_of(name) or "", {})
    return list(info["label"].values()) if info.get("task") == "ordinal-regression" else []


def pictures(source: Source) -> Iterator[bytes]:
    """Each image as a PNG. numpy would load a whole array, which is 13 GB for the largest set."""
    with _opened(source) as archive:
        for split in _splits(archive):
            with archive.open(f"{split}_images.npy") as stream:
                count, *shape = _image_shape(stream)
                for _ in range(count):
                    pixels = np.frombuffer(stream.read(math.prod(shape)), np.uint8).reshape(shape)
                    yield encode(
                        Image.fromarray(pixels[..., 0] if shape[2:] == [1] else pixels), "PNG", compress_level=1
                    )


@contextmanager
def _opened(source: Source) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(io.BytesIO(source.read()) if source.member else source.path) as archive:
            limits.check(sum(entry.file_size for entry in archive.infolist()), limits.UNPACKED_BYTES, "unpacked bytes")
            yield archive
    except SeplError as error:
        raise SeplError(f"{source.name} cannot be used. {error}") from error
    except (ValueError, *ZIP_ERRORS) as error:
        raise SeplError(f"{source.name} is damaged, or is not a MedMNIST file.") from error


def _splits(archive: zipfile.ZipFile) -> list[str]:
    if splits := [split for split in SPLITS if f"{split}_images.npy" in archive.namelist()]:
        return splits
    raise SeplError("It has no train_images, val_images or test_images array.")


def _image_shape(stream: IO[bytes]) -> tuple[int, ...]:
    first_version = np.lib.format.read_magic(stream) == (1, 0)
    header = np.lib.format.read_array_header_1_0 if first_version else np.lib.format.read_array_header_2_0
    shape, by_column, dtype = header(stream)
    if len(shape) > 3 and shape[3:] not in ((1,), (3,)):
        raise SeplError("It holds 3D volumes; SEPL works on 2D images.")
    if len(shape) < 3 or dtype != np.uint8 or by_column:
        raise SeplError(f"Expected 8-bit images in row order, found an array of {dtype} with shape {shape}.")
    limits.check(shape[0], limits.ROWS, "images")
    limits.check(shape[1] * shape[2], limits.PIXELS, "pixels")
    return shape
