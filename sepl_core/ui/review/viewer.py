"""The large image, with zoom, the map and a DICOM window."""

import streamlit as st
from PIL import Image, ImageOps

from sepl_core.data import dicom
from sepl_core.data.decode import decode
from sepl_core.review.worklist import Worklist
from sepl_core.ui import pictures
from sepl_core.ui.text import guarded

HEIGHT = 410


def viewer(worklist: Worklist, row: int, map_for: str | None) -> bool:
    """Whether the image could be shown. `map_for` is the class whose map is on offer."""
    with guarded():
        data = worklist.study.read(row)
        frame = st.container()
        with st.container(horizontal=True, vertical_alignment="center"):
            zoom = (
                st.segmented_control(
                    "Zoom",
                    [1, 2, 4],
                    default=1,
                    required=True,
                    format_func="{}×".format,
                    label_visibility="collapsed",
                    key="zoom",
                )
                or 1
            )
            if map_for and st.button("Where it looked", shortcut="M", icon=":material/layers:"):
                st.session_state.mapped = None if st.session_state.get("mapped") == row else row
        image = decode(data, pictures.LARGE * zoom, _window(data, row))
        mapped = bool(map_for) and st.session_state.get("mapped") == row
        if map_for and mapped:
            image = _with_map(worklist, data, image, map_for)
        if zoom > 1:
            across, down = (
                cell.slider(title, 0, 100, 50, 5, "%d%%") / 100
                for cell, title in zip(st.columns(2), ("Left to right", "Top to bottom"), strict=True)
            )
            width = image.width / zoom
            height = image.height / zoom
            left = across * (image.width - width)
            top = down * (image.height - height)
            image = image.crop((round(left), round(top), round(left + width) + 1, round(top + height) + 1))
        with frame:
            caption = f"Yellow speaks for {worklist.name(str(map_for))}" if mapped else None
            pictures.show(
                ImageOps.contain(image, (pictures.LARGE, pictures.LARGE)), "The image under review", caption, HEIGHT
            )
        return True
    return False


def _window(data: bytes, row: int) -> dicom.Window | None:
    if (
        not (full := dicom.value_range(data))
        or full.low == full.high
        or not st.toggle("Set the window", key="windowed")
    ):
        return None
    return dicom.Window(
        *st.slider("From black to white", full.low, full.high, (full.low, full.high), key=f"window {row}")
    )


def _with_map(worklist: Worklist, data: bytes, image: Image.Image, label: str) -> Image.Image:
    with st.spinner("Drawing the map"):
        from sepl_core.diagnose import explain  # only now is the network loaded
        from sepl_core.ui import networks

        model = networks.diagnoser(worklist.run, networks.Bar())
        return explain.overlay(image, networks.maps(model, data, model.model.classes.index(label)).whole, 0.5)
