"""The ways to answer a case: a class, with a reason where one is needed, and a comment."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import streamlit as st

from sepl_core.review.reviewer import LONGEST_COMMENT, NeedsReason, Reviewer
from sepl_core.ui import session
from sepl_core.ui.review import actions
from sepl_core.ui.text import plain
from sepl_core.workspace import files

NUMBERED = 9
"""Classes that have a key of their own, 1 to 9."""


class Question(NamedTuple):
    rows: list[int]
    label: str
    why: str


def give(reviewer: Reviewer, rows: list[int], answer: str) -> str | None:
    try:
        return reviewer.answer(rows, answer)
    except NeedsReason as why:
        st.session_state.update(asking=Question(rows, answer, str(why)), done="")
        return None


def classes(choices: Mapping[str, str], act: Callable[[str], str | None], disabled: bool = False) -> None:
    labels = list(choices)
    with st.container(horizontal=True, gap="xsmall", vertical_alignment="bottom"):
        for number, label in enumerate(labels[:NUMBERED], 1):
            actions.button(plain(choices[label]), partial(act, label), str(number), disabled=disabled)
        if labels[NUMBERED:]:
            other = st.selectbox(
                "Another class",
                labels[NUMBERED:],
                None,
                choices.__getitem__,
                f"other {actions.press()}",
                placeholder="Another class",
                width=220,
                label_visibility="collapsed",
            )
            if other is not None:
                actions.button("Choose it", partial(act, other), key=f"choose {other}", disabled=disabled)


def ask_reason(reviewer: Reviewer) -> bool:
    """Whether an answer waits for its reason. No other can be given meanwhile."""
    if not (question := st.session_state.get("asking")):
        return False
    key = f"reason {reviewer.press}"

    def save() -> None:
        if reviewer.press == actions.press() and (reason := st.session_state[key].strip()):
            actions.perform(partial(reviewer.answer, question.rows, question.label, reason), actions.DECIDED)
            cancel()

    def cancel() -> None:
        st.session_state.asking = None
        actions.renew()

    with st.form(f"form {reviewer.press}"):
        st.markdown(f":orange[:material/warning:] **{plain(question.why)}**")
        label = plain(f"Why should it be {reviewer.worklist.name(question.label)}? Nothing is saved without a reason.")
        st.text_input(label, key=key, max_chars=LONGEST_COMMENT, autocomplete="off")
        with st.container(horizontal=True):
            st.form_submit_button("Change the label", type="primary", on_click=save)
            st.form_submit_button("Cancel", key=f"cancel reason {reviewer.press}", on_click=cancel)
    return True


def comment(reviewer: Reviewer, row: int) -> None:
    """Always on screen, so that N has a field to focus before the next letter is typed."""
    key = f"comment {reviewer.worklist.keys[row]} {session.counter('comments')}"

    def save() -> None:
        if text := st.session_state[key].strip():
            # Its own press, since a click on a decision may be what ended the typing.
            writer = Reviewer(reviewer.worklist, reviewer.name, files.new_id())
            st.session_state.done = writer.comment(row, text)
            session.advance("comments")

    st.text_input(
        "Comment",
        key=key,
        max_chars=LONGEST_COMMENT,
        placeholder="Comment (N)",
        label_visibility="collapsed",
        autocomplete="off",
        on_change=save,
    )
