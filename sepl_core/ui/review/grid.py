"""Many images at once, with decisions in bulk."""

from functools import partial

import pandas as pd
import streamlit as st

from sepl_core import wording
from sepl_core.review import reasons
from sepl_core.review.reviewer import Reviewer
from sepl_core.ui import pictures
from sepl_core.ui.review import actions
from sepl_core.ui.text import plain

PAGE = 18


def show(reviewer: Reviewer, queue: pd.DataFrame) -> None:
    worklist = reviewer.worklist
    blind = reviewer.mode == "blind"
    name = worklist.name
    rows = queue["row"].drop_duplicates().tolist()
    bar = st.container(horizontal=True, vertical_alignment="center", gap="xsmall")
    with st.container(horizontal=True, horizontal_alignment="distribute", vertical_alignment="center"):
        place = st.container(width="content")
        number = pictures.paged(len(rows), PAGE, "grid")
    # "Select all" belongs to exactly these images, even if a colleague's decisions change the page.
    everything = place.checkbox("Select all on this page", key=f"all {reviewer.press} {rows[number]}")
    chosen = []
    for row, cell in pictures.grid(rows[number], 6):
        with cell.container(gap="xxsmall"):
            pictures.thumbnail(worklist.study, row)
            title = "Select" if blind else plain(name(worklist.labels[row]) or "No label")
            if st.checkbox(title, everything, f"tick {worklist.keys[row]} {reviewer.press} {everything}"):
                chosen.append(row)
            if not blind:
                st.caption(f"{plain(name(worklist.suggested[row]))}?  \n{plain(reasons.brief_scores(worklist, row))}")

    done = f"Saved for {wording.counted(len(chosen), 'image')}."
    idle = not chosen
    bulk = partial(actions.button, reviewer=reviewer, done=done, disabled=idle, stretch=False)
    with bar:
        if not blind:
            labelled = [row for row in chosen if worklist.labels[row]]
            bulk("Keep", act=partial(reviewer.label, labelled, worklist.labels[labelled].tolist()), primary=True)
            disputable = [row for row in chosen if worklist.disputable(row)]
            skipped = " Proven labels were left as they are." * (len(disputable) < len(chosen))
            bulk(
                "Take the suggestions",
                act=partial(reviewer.label, disputable, worklist.suggested[disputable].tolist()),
                done=f"Saved for {wording.counted(len(disputable), 'image')}.{skipped}",
                disabled=not disputable,
                primary=True,
            )
        bulk("Unsure", act=partial(reviewer.mark, chosen, "unsure"))
        bulk("Exclude", act=partial(reviewer.mark, chosen, "exclude"))
        label = st.selectbox("Class", worklist.choices(), format_func=name, label_visibility="collapsed", width=200)
        bulk(f"Label as {plain(name(label))}", act=partial(reviewer.label, chosen, label))
