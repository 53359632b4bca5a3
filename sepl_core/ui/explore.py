"""From a count on any screen to its images, and from an image to its case in Review."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import streamlit as st

from sepl_core import wording
from sepl_core.reporting.shortcuts import Lead
from sepl_core.review import reasons
from sepl_core.review.queues import SELECTION
from sepl_core.review.worklist import Worklist
from sepl_core.ui import pictures, selection
from sepl_core.ui.text import onward, page, plain

ONE_BY_ONE = "One by one"
GRID = "Grid"
"""Review's two views of a queue."""
PAGE = 12
TILE_LETTERS = 17
"""What fits on one line under a tile."""


class Picked(NamedTuple):
    title: str
    keys: list[str]
    study: str


def open_images(title: str, keys: Iterable[str]) -> None:
    """For a callback. The run that follows shows them."""
    st.session_state.opened = Picked(title, list(keys), st.session_state.study)


def show_opened() -> None:
    if opened := st.session_state.pop("opened", None):
        st.dialog(plain(opened.title), width="large")(_contents)(opened)


def offer(label: str, sets: Mapping[str, Collection[str]], title: str = "{}", key: str = "") -> None:
    """A way into each set of keys that holds any. `title` says what a set is, given its name."""
    if not (sets := {name: keys for name, keys in sets.items() if len(keys)}):
        return
    texts = {plain(f"{name} ({len(keys):,})"): name for name, keys in sets.items()}

    def open_set(text: str) -> None:
        open_images(title.replace("{}", texts[text]), sets[texts[text]])

    key = f"offer {label} {title} {key}"
    st.menu_button(
        label, list(texts), key=key, icon=":material/photo_library:", on_click=lambda: open_set(st.session_state[key])
    )


def leads(found: Sequence[Lead]) -> None:
    for lead in found:
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown(plain(lead.sentence), width="stretch")
            st.button("Show the images", f"lead {lead.title}", on_click=open_images, args=(lead.title, lead.keys))


def tiles(picked: Picked, size: int) -> None:
    worklist = selection.worklist()
    decided = worklist.review_state()
    rows = rows_of(worklist, picked)
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption(wording.counted(len(rows), "image"), width="content")
        shown = rows[pictures.paged(len(rows), size, f"tiles {picked.title}")]
        st.space("stretch")
        if onward("Open all in Review", primary=False, disabled=not len(rows), key=f"all {size}"):
            to_review(picked)
    for row, cell in pictures.tiles(shown.tolist()):
        with cell:
            pictures.thumbnail(worklist.study, row)
            if tile_name(worklist, row, f"open {row} {size}"):
                to_review(picked, row)
            st.caption(plain(reasons.standing(worklist, decided, row)))


def tile_name(worklist: Worklist, row: int, key: str, **options: Any) -> bool:
    name = worklist.names[row]
    short = name if len(name) <= TILE_LETTERS else f"…{name[1 - TILE_LETTERS :]}"
    return st.button(plain(short), key, type="tertiary", icon=":material/open_in_full:", **options)


def rows_of(worklist: Worklist, picked: Picked) -> np.ndarray:
    row_of = worklist.study.row_of
    return np.array([row_of[key] for key in picked.keys if key in row_of], int)


def pick(picked: Picked, row: int | None = None) -> None:
    """What Review shows next: a grid, or with `row` that image's case. On Review itself, it must be a callback."""
    view = GRID if row is None else ONE_BY_ONE
    st.session_state.update(picked=picked, queue=SELECTION, review=view, move=row)


def to_review(picked: Picked, row: int | None = None) -> None:
    pick(picked, row)
    st.switch_page(page("review"))


def _contents(picked: Picked) -> None:
    tiles(picked, PAGE)
