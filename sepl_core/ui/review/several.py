"""A case of several images: a pair that may be one case, or a lesion with two labels."""

from functools import partial

import streamlit as st

from sepl_core.review import reasons
from sepl_core.review.findings import CONFLICT, EXACT_DUPLICATE
from sepl_core.review.reviewer import Reviewer
from sepl_core.review.state import ReviewState
from sepl_core.ui import pictures
from sepl_core.ui.review import actions, answers
from sepl_core.ui.text import guarded, plain
from sepl_core.workspace.scores import Finding

MOST_SHOWN = 24


def show(reviewer: Reviewer, case: Finding, decided: ReviewState) -> None:
    worklist = reviewer.worklist
    rows = worklist.rows_of(case)
    kept = [row for row in rows if worklist.keys[row] not in decided.excluded]
    labels = {worklist.label_now(decided, row) for row in kept} - {""}
    joined = case.kind == CONFLICT or (worklist.keys[case.row], worklist.keys[case.other]) in decided.same
    if not joined:
        question = f"{reasons.FINDINGS[case.kind]} Are they one case?"
    elif len(labels) > 1:
        question = f"These {len(rows)} images belong together, yet their labels differ. Which is right for all?"
    else:
        question = "These images belong together, and their labels agree."
    st.markdown(f"**{plain(question)}**")
    _pictures(reviewer, rows, decided)
    if answers.ask_reason(reviewer):
        return
    if joined and kept:
        answers.classes(worklist.choices(), partial(answers.give, reviewer, kept))
    with st.container(horizontal=True):
        if not joined:
            actions.button("The same case", partial(reviewer.pair, case.row, case.other, True), "Y", type="primary")
        if case.kind != EXACT_DUPLICATE:
            actions.button("Different cases", partial(reviewer.pair, case.row, case.other, False), "D")
        if case.kind != CONFLICT and len(kept) == 2:
            actions.button("Exclude the one on the right", partial(reviewer.drop_copy, case.row, case.other), "X")
        answers.comment(reviewer, case.row)


def _pictures(reviewer: Reviewer, rows: list[int], decided: ReviewState) -> None:
    worklist = reviewer.worklist
    for row, cell in pictures.grid(rows[:MOST_SHOWN], min(len(rows), 4)):
        with cell.container(gap="xxsmall"), guarded():
            pictures.show(pictures.large(worklist.study.read(row)), "The image under review", height=250)
            st.markdown(f"**{plain(reasons.standing(worklist, decided, row))}**")
            st.caption(
                plain(" · ".join([reasons.about(worklist, decided, row), *reasons.comments(worklist, decided, row)]))
            )
    if rows[MOST_SHOWN:]:
        st.caption(f"{len(rows) - MOST_SHOWN:,} more are not shown.")
