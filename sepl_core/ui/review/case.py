"""A case of one image."""

from functools import partial
from typing import Any, NamedTuple

import streamlit as st

from sepl_core.reporting.verdict import cannot_count
from sepl_core.review import reasons
from sepl_core.review.reviewer import Reviewer
from sepl_core.review.state import EXCLUDE, UNSURE, ReviewState
from sepl_core.review.worklist import Worklist
from sepl_core.ui import pictures
from sepl_core.ui.review import actions, answers
from sepl_core.ui.review.viewer import viewer
from sepl_core.ui.text import plain
from sepl_core.workspace.scores import Finding

IN_A_STRIP = 3
MOST_STRIPS = 3
"""The lesion's other images, the label's most similar, and those of the class that the model prefers."""


class Strip(NamedTuple):
    title: str
    rows: list[int]
    shows_labels: bool = False


def show(reviewer: Reviewer, case: Finding, decided: ReviewState, queue: str) -> None:
    worklist = reviewer.worklist
    row = case.row
    hides_model = reviewer.blind or decided.awaits_audit(worklist.keys[row])
    left, right = st.columns([5, 6], gap="medium")
    with left:
        visible = viewer(worklist, row, "" if hides_model else _preferred(worklist, row))
    with right:
        with st.container(gap=None):
            prefix = "Label: " if worklist.label_now(decided, row) else ""
            st.subheader(plain(prefix + reasons.standing(worklist, decided, row)), anchor=False)
            st.caption(plain(reasons.about(worklist, decided, row)))
        if reviewer.blind:
            st.write("What is this? Use the pathology result if there is one.")
        else:
            st.write(plain(reasons.reason(worklist, decided, case, queue)))
            _adjudication(reviewer, row, decided)
        for line in reasons.comments(worklist, decided, row):
            st.caption(plain(line))
        if not answers.ask_reason(reviewer):
            _buttons(reviewer, row, decided, visible)
        if not hides_model and worklist.run and worklist.in_run[row] >= 0:
            with st.expander("The model's figures"):
                lines = reasons.details(worklist, row, cannot_count(worklist.run.record))
                st.markdown("  \n".join(map(plain, lines)))
    _strips(worklist, row, decided, hides_model)


def _adjudication(reviewer: Reviewer, row: int, decided: ReviewState) -> None:
    key = reviewer.worklist.keys[row]
    if key in decided.being_read:
        st.info("This image is being read blind, and cannot be decided until its readers have handed in.")
    elif key not in decided.disputed:
        return
    elif decided.may_adjudicate(key, reviewer.name):
        st.caption("Your decision settles this.")
    elif named := decided.contested.get(key):
        st.caption(plain(f"Only {named} can settle this. Your answer is saved as one more opinion."))
    else:
        st.caption("You are a party, so you cannot settle this. You can change your own answer.")


def _buttons(reviewer: Reviewer, row: int, decided: ReviewState, visible: bool) -> None:
    worklist = reviewer.worklist
    now = worklist.label_now(decided, row)
    rows = [row]
    if lesion := [other for other in worklist.lesion(row) if worklist.keys[other] not in decided.excluded]:
        question = f"Apply to all {len(lesion) + 1} images of this {worklist.study.group_word}"
        if st.checkbox(question, key=f"whole {worklist.keys[row]}"):
            rows += lesion
    give = partial(answers.give, reviewer, rows)
    if not reviewer.blind and now:
        with st.container(horizontal=True):
            look: dict[str, Any] = {"type": "primary", "width": "stretch", "disabled": not visible}
            actions.button("Keep the label", partial(give, now), "K", **look)
            if suggested := worklist.suggestion(decided, row):
                actions.button(f"Change to {plain(worklist.name(suggested))}", partial(give, suggested), "A", **look)
    answers.classes(worklist.choices(), give, disabled=not visible)
    with st.container(horizontal=True, gap="xsmall"):
        actions.button("Unsure", partial(give, UNSURE), "U")
        actions.button("Exclude", partial(give, EXCLUDE), "X")
        answers.comment(reviewer, row)


def _strips(worklist: Worklist, row: int, decided: ReviewState, hides_model: bool) -> None:
    lesion = worklist.lesion(row)
    more = f" ({IN_A_STRIP} of {len(lesion)})" if len(lesion) > IN_A_STRIP else ""
    strips = [Strip(f"The same {worklist.study.group_word}{more}", lesion[:IN_A_STRIP], shows_labels=True)]
    if not hides_model:
        for label in dict.fromkeys([worklist.labels[row], _preferred(worklist, row)]):
            strips.append(Strip(f"Most similar: {worklist.name(label)}", worklist.nearest(row, label, IN_A_STRIP)))
    for strip, column in pictures.grid([strip for strip in strips if strip.rows], MOST_STRIPS):
        with column:
            st.caption(plain(strip.title))
            for other, cell in pictures.grid(strip.rows, IN_A_STRIP):
                with cell:
                    caption = reasons.standing(worklist, decided, other) if strip.shows_labels else None
                    pictures.thumbnail(worklist.study, other, caption)


def _preferred(worklist: Worklist, row: int) -> str:
    return worklist.suggested[row] or worklist.favourite[row]
