"""A reader's blind reads. Nothing here shows a label, a name, the model or a colleague."""

from functools import partial

import numpy as np
import streamlit as st

from sepl_core import wording
from sepl_core.review import reasons
from sepl_core.review.protocol import Task
from sepl_core.review.state import UNSURE
from sepl_core.review.worklist import Worklist
from sepl_core.ui.review import actions, answers, cursor
from sepl_core.ui.review.viewer import viewer
from sepl_core.ui.text import plain


def show(worklist: Worklist, task: Task) -> None:
    row_of = worklist.study.row_of
    unread = np.array([row_of[key] for key in task.unread], int)
    answered = np.array([row_of[key] for key in task.answers if key in row_of], int)
    place = cursor.follow(worklist, task.assignment.token, unread, behind=answered)
    with st.container(horizontal=True, vertical_alignment="center"):
        count = f"A blind reading: {len(answered):,} read, {len(unread):,} to go"
        st.markdown(" · ".join(filter(None, [count, actions.said()])), width="stretch")
        cursor.buttons(place)
        if len(unread):
            with st.popover("Stop early"):
                st.write(f"The {wording.counted(len(unread), 'unread image')} will be given up.")
                _hand_in(task)
    if place.case is None:
        st.success("You have read them all. Until you hand in, you can go back and change an answer.")
        _hand_in(task)
    else:
        _case(worklist, task, place.case)


def _case(worklist: Worklist, task: Task, row: int) -> None:
    key = worklist.keys[row]
    names = task.reading.choices | {UNSURE: "Unsure"}

    def read(answer: str, press: str) -> str:
        task.read(key, answer, press)
        return f"Saved: {names[answer]}."

    left, right = st.columns([5, 6], gap="medium")
    with left:
        visible = viewer(worklist, row, "")
    with right:
        st.subheader("What is this?", anchor=False)
        if about := reasons.patient(worklist, row):
            st.caption(plain(about))
        if key in task.answers:
            st.write(plain(f"You said: {names[task.answers[key]]}."))
        answers.classes(task.reading.choices, partial(read, press=actions.press()), disabled=not visible)
        actions.button("Unsure", partial(read, UNSURE, actions.press()), "U")
        st.caption("The screens that show this study's labels stay closed to you until you hand in.")


def _hand_in(task: Task) -> None:
    actions.button("Hand in my reads", partial(task.hand_in, actions.press()), type="primary")
