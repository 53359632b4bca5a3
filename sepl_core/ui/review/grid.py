"""Many images at once, with decisions in bulk."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
import streamlit as st

from sepl_core.review import reasons
from sepl_core.review.reviewer import Reviewer
from sepl_core.review.state import EXCLUDE, UNSURE, ReviewState
from sepl_core.ui import explore, pictures
from sepl_core.ui.review import actions
from sepl_core.ui.text import plain

PAGE = 18


def show(reviewer: Reviewer, queue: np.ndarray, decided: ReviewState) -> None:
    worklist = reviewer.worklist
    row_of_case = pd.Series(worklist.cases["row"].to_numpy()[queue], queue).drop_duplicates()
    ticked: set[int] = st.session_state.ticked
    _bulk(reviewer, row_of_case[row_of_case.isin(ticked)].tolist(), decided)
    with st.container(horizontal=True, vertical_alignment="center"):
        buttons = st.container(horizontal=True, width="stretch")
        shown = row_of_case.iloc[pictures.paged(len(row_of_case), PAGE, "grid")]
    with buttons:
        select = partial(actions.button, move=None, type="tertiary")
        select("Select all on this page", partial(ticked.update, shown.tolist()))
        if ticked:
            select("Select none", ticked.clear)
    for (case, row), cell in pictures.tiles(list(shown.items())):
        with cell:
            pictures.thumbnail(worklist.study, row)
            explore.tile_name(worklist, row, f"open {case}", on_click=_open, args=(case,))
            key = f"tick {row} {reviewer.press}"
            label = plain(reasons.standing(worklist, decided, row))
            st.checkbox(label, row in ticked, key, on_change=_tick, args=(row, key))
            if not reviewer.blind and (suggested := worklist.suggestion(decided, row)):
                st.caption(plain(f"Suggested: {worklist.name(suggested)}"))


def _bulk(reviewer: Reviewer, rows: list[int], decided: ReviewState) -> None:
    worklist = reviewer.worklist

    def save(answers: Sequence[str]) -> str:
        st.session_state.ticked.clear()
        return reviewer.answer_many(rows, answers)

    def bulk(label: str, answers: Sequence[str]) -> None:
        # Named for the ticks, so that a click that overtakes a change in them is lost, and not misapplied.
        key = f"{label} {hash((*rows, *answers))}"
        actions.button(label, partial(save, answers), key=key, disabled=not any(answers))

    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        st.markdown(f"**{len(rows):,} selected**", width="content")
        if not reviewer.blind:
            bulk("Keep", [worklist.label_now(decided, row) for row in rows])
            bulk("Take the suggestions", [worklist.suggestion(decided, row) for row in rows])
        bulk("Unsure", [UNSURE] * len(rows))
        bulk("Exclude", [EXCLUDE] * len(rows))
        label = st.selectbox(
            "Class",
            worklist.choices(),
            None,
            worklist.name,
            placeholder="Class",
            label_visibility="collapsed",
            width=200,
        )
        bulk("Give that label", [label or ""] * len(rows))


def _tick(row: int, key: str) -> None:
    ticked = st.session_state.ticked
    if st.session_state[key]:
        ticked.add(row)
    else:
        ticked.discard(row)


def _open(case: int) -> None:
    st.session_state.update(review=explore.ONE_BY_ONE, move=int(case))
