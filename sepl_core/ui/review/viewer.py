"""The large image, with zoom, the map and a DICOM window."""

from functools import partial

import streamlit as st
from PIL import Image, ImageOps

from sepl_core.data import dicom
from sepl_core.data.decode import decode
from sepl_core.errors import SeplError
from sepl_core.review.worklist import Worklist
from sepl_core.ui import pictures
from sepl_core.ui.review import actions
from sepl_core.ui.text import Bar, plain

HEIGHT = 410
"""In pixels, which leaves the controls below it on a laptop's screen."""
ZOOMS = (1, 2, 4)


def viewer(worklist: Worklist, row: int, map_for: str) -> bool:
    """Whether the image could be shown. `map_for` is the class whose map is on offer."""
    try:
        data = worklist.study.read(row)
        frame = st.container()
        with st.container(horizontal=True, vertical_alignment="center"):
            zoom = _zoom()
            mapped = bool(map_for) and st.session_state.get("mapped") == (worklist, row)
            if worklist.run and map_for in worklist.run.record.known:
                toggle = partial(st.session_state.update, mapped=None if mapped else (worklist, row))
                actions.button("Where it looked", toggle, "M", icon=":material/layers:")
        image = decode(data, pictures.LARGE * zoom, _window(data, row))
        if mapped:
            image = _with_map(worklist, data, image, map_for)
        if zoom > 1:
            image = _chosen_part(image, zoom)
        image = ImageOps.contain(image, (pictures.LARGE, pictures.LARGE))
        with frame:
            caption = f"Yellow speaks for {worklist.name(map_for)}" if mapped else None
            pictures.show(image, "The image under review", caption, HEIGHT)
    except SeplError as error:
        # The message names the file, which a blind reader must not see.
        st.error(plain(error) if map_for else "This image's file has moved or cannot be read.", icon=":material/error:")
        return False
    return True


def _zoom() -> int:
    chosen = st.segmented_control(
        "Zoom", ZOOMS, default=1, required=True, format_func="{}×".format, label_visibility="collapsed", key="zoom"
    )
    return chosen or 1


def _chosen_part(image: Image.Image, zoom: int) -> Image.Image:
    first, second = st.columns(2)
    across = first.slider("Left to right", 0, 100, 50, 5, "%d%%") / 100
    down = second.slider("Top to bottom", 0, 100, 50, 5, "%d%%") / 100
    width = image.width / zoom
    height = image.height / zoom
    left = across * (image.width - width)
    top = down * (image.height - height)
    return image.crop((round(left), round(top), round(left + width) + 1, round(top + height) + 1))


def _window(data: bytes, row: int) -> dicom.Window | None:
    full = dicom.value_range(data)
    if not full or full.low == full.high or not st.toggle("Set the window", key="windowed"):
        return None
    low, high = st.slider("From black to white", full.low, full.high, (full.low, full.high), key=f"window {row}")
    return dicom.Window(low, high)


def _with_map(worklist: Worklist, data: bytes, image: Image.Image, label: str) -> Image.Image:
    with st.spinner("Drawing the map"):
        from sepl_core.diagnose import explain  # only now is the network loaded
        from sepl_core.ui import networks

        model = networks.diagnoser(worklist.run, Bar())
        maps = networks.maps(model, data, model.model.classes.index(label))
        return explain.overlay(image, maps.whole, opacity=0.5)
