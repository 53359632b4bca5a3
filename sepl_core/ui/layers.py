"""Every layer's map side by side, with its vote and how far it can be trusted."""

from collections.abc import Sequence

import streamlit as st
from PIL import Image, ImageOps

from sepl_core import wording
from sepl_core.diagnose import explain
from sepl_core.ui import pictures
from sepl_core.ui.text import plain
from sepl_core.workspace.runs import Record


def layer_maps(record: Record, image: Image.Image, maps: explain.Maps, votes: Sequence[str], opacity: float) -> None:
    small = ImageOps.contain(image, (320, 320))
    for member, cell in pictures.grid(list(maps.by_member), 6):
        with cell:
            pictures.show(explain.overlay(small, maps.by_member[member], opacity), "Where this layer looked")
            about = record.members[member]
            st.markdown(
                f"**{plain(about['name'])}**  \n{plain(votes[member])}  \n:gray[:small[right "
                f"{plain(wording.percent(about['reliability']))} of the time]]"
            )
    if others := [
        f"{about['name']}: {votes[member]}"
        for member, about in enumerate(record.members)
        if member not in maps.by_member
    ]:
        st.caption(plain(f"Voters without a map of their own. {'. '.join(others)}."))
