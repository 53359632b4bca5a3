"""Images on screen. They are always drawn from decoded pixels, so no file's metadata reaches the browser."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache

import streamlit as st
from PIL import Image, ImageOps
from streamlit.delta_generator import DeltaGenerator

from sepl_core.data.decode import data_url, decode, fitted
from sepl_core.errors import SeplError
from sepl_core.ui.text import plain
from sepl_core.workspace.studies import Study

LARGE = 720
SMALL = 220
"""Pixels a side, of an image under review and of a thumbnail."""
TILE = 150
TILE_ROW = 6 * TILE + 5 * 15
"""Six tiles and their gaps, which fit across a laptop."""


def large(data: bytes) -> Image.Image:
    return fitted(data, LARGE)


def show(image: Image.Image, alt: str, caption: str | None = None, height: int | None = None) -> None:
    """`height` keeps a tall image from pushing the rest of the screen out of sight.

    The picture travels with the page, so that on a slow link an earlier one never stands beside newer text.
    """
    width = max(round(height * image.width / image.height), 1) if height else None
    frame = st.container(width=width or "stretch")  # unlike an image of that width, it shrinks to fit its column
    frame.image(data_url(image), caption and plain(caption), "stretch", alt=alt)


def thumbnail(study: Study, row: int, caption: str | None = None) -> None:
    try:
        st.image(_thumbnail(study, row), caption and plain(caption), "stretch", alt="An image of the study")
    except SeplError:
        st.caption(":material/broken_image: The file has moved or changed.")


def grid[T](items: Sequence[T], across: int) -> Iterator[tuple[T, DeltaGenerator]]:
    for start in range(0, len(items), across):
        yield from zip(items[start : start + across], st.columns(across), strict=False)


def tiles[T](items: Sequence[T]) -> Iterator[tuple[T, DeltaGenerator]]:
    """Unlike columns, these keep their size on a tablet, and wrap."""
    row = st.container(horizontal=True, width=TILE_ROW)
    for item in items:
        yield item, row.container(width=TILE, gap="xxsmall")


def paged(count: int, size: int, key: str) -> slice:
    number = st.pagination(math.ceil(count / size), key=f"{key} {count}") if count > size else 1
    return slice((number - 1) * size, number * size)


@lru_cache(maxsize=600)
def _thumbnail(study: Study, row: int) -> str:
    return data_url(ImageOps.fit(decode(study.read(row), SMALL), (SMALL, SMALL), Image.Resampling.BILINEAR))
