"""Every layer's map side by side, with its vote and how far it can be trusted."""

from collections.abc import Sequence

import streamlit as st
from PIL import Image, ImageOps

from sepl_core.diagnose import explain
from sepl_core.reporting.verdict import how_often_right
from sepl_core.ui import pictures
from sepl_core.ui.text import plain
from sepl_core.workspace.records import Record


def layer_maps(record: Record, image: Image.Image, maps: explain.Maps, votes: Sequence[str], opacity: float) -> None:
    small = ImageOps.contain(image, (320, 320))
    across = 7 if len(maps.by_member) % 6 else 6  # a network has six layers, and may have a head too
    for member, cell in pictures.grid(list(maps.by_member), across):
        with cell:
            pictures.show(explain.overlay(small, maps.by_member[member], opacity), "Where this layer looked")
            right = plain(how_often_right(record, member))
            st.markdown(f"**{plain(record.members[member].name)}**  \n{plain(votes[member])}  \n:gray[:small[{right}]]")
    others = [f"{about.name}: {votes[i]}" for i, about in enumerate(record.members) if i not in maps.by_member]
    if others:
        st.caption(plain(f"Voters without a map of their own. {'. '.join(others)}."))
