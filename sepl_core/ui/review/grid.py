"""Many images at once, with decisions in bulk."""

from functools import partial

import pandas as pd
import streamlit as st

from sepl_core import wording
from sepl_core.review import reasons
from sepl_core.review.deciding import Hand
from sepl_core.ui import pictures
from sepl_core.ui.review import actions
from sepl_core.ui.text import plain

PAGE = 18


def show(hand: Hand, queue: pd.DataFrame) -> None:
    desk, blind, name = hand.desk, hand.mode == "blind", hand.desk.study.class_name
    rows = queue["row"].drop_duplicates().tolist()
    bar = st.container(horizontal=True, vertical_alignment="center", gap="xsmall")
    with st.container(horizontal=True, horizontal_alignment="distribute", vertical_alignment="center"):
        place = st.container(width="content")
        number = pictures.paged(len(rows), PAGE, "grid")
    # "Select all" belongs to exactly these images, even if a colleague's decisions change the page.
    everything = place.checkbox("Select all on this page", key=f"all {hand.press} {rows[number]}")
    chosen = []
    for row, cell in pictures.grid(rows[number], 6):
        with cell.container(gap="xxsmall"):
            pictures.thumbnail(desk.study, row)
            title = "Select" if blind else plain(name(desk.labels[row]) or "No label")
            if st.checkbox(title, everything, f"tick {desk.keys[row]} {hand.press} {everything}"):
                chosen.append(row)
            if not blind:
                st.caption(f"{plain(name(desk.suggested[row]))}?  \n{plain(reasons.brief_scores(desk, row))}")

    done, idle = f"Saved for {wording.counted(len(chosen), 'image')}.", not chosen
    bulk = partial(actions.button, hand=hand, done=done, disabled=idle, stretch=False)
    with bar:
        if not blind:
            labelled = [row for row in chosen if desk.labels[row]]
            bulk("Keep", act=partial(hand.label, labelled, desk.labels[labelled].tolist()), primary=True)
            bulk("Take the suggestions", act=partial(hand.label, chosen, desk.suggested[chosen].tolist()), primary=True)
        bulk("Unsure", act=partial(hand.mark, chosen, "unsure"))
        bulk("Exclude", act=partial(hand.mark, chosen, "exclude"))
        label = st.selectbox(
            "Class", desk.study.info.classes, format_func=name, label_visibility="collapsed", width=200
        )
        bulk(f"Label as {plain(name(label))}", act=partial(hand.label, chosen, label))
