"""Buttons that write to the log. They act in callbacks, so a decision is on disk before the next case is drawn."""

import time
from collections.abc import Callable
from functools import lru_cache

import streamlit as st

from sepl_core.review.reviewer import Reviewer
from sepl_core.review.worklist import Worklist
from sepl_core.workspace import files
from sepl_core.workspace.runs import Run
from sepl_core.workspace.studies import Study

DOUBLE_PRESS_SECONDS = 0.45


@lru_cache(maxsize=4)
def worklist_for(run: Run, study: Study) -> Worklist:
    return Worklist(run, study)


def press() -> str:
    """Names what is on screen now. It changes with every decision."""
    return st.session_state.setdefault("press", files.new_id())


def button(
    label: str,
    reviewer: Reviewer,
    act: Callable[[], object],
    shortcut: str | None = None,
    done: str = "",
    primary: bool = False,
    disabled: bool = False,
    stretch: bool = True,
) -> None:
    """`act` is bound to the image that was drawn with the button, so a late press can never reach another image."""
    name = shortcut or label

    def pressed() -> None:
        last, when = st.session_state.get("last_press", ("", 0.0))
        st.session_state.last_press = name, time.monotonic()
        # The second half of a double press may arrive after the next case is drawn, which nobody has seen yet.
        if reviewer.press == press() and (name != last or time.monotonic() - when > DOUBLE_PRESS_SECONDS):
            act()
            moved_on(done)

    st.button(
        label,
        f"{name} {reviewer.press}",
        on_click=pressed,
        shortcut=shortcut,
        type="primary" if primary else "secondary",
        width="stretch" if stretch else "content",
        disabled=disabled,
    )


def free_the_keys(*state: object) -> None:
    """Streamlit ignores shortcuts while a tick box or list keeps the focus. Take it away whenever `state` changes."""
    idle = "input[type=checkbox], [role=combobox][aria-expanded=false]"
    script = f"if (document.activeElement.matches('{idle}')) document.activeElement.blur() // {hash(state)}"
    st.sidebar.html(f"<script>{script}</script>", unsafe_allow_javascript=True)


def moved_on(done: str, keep_case: bool = False) -> None:
    st.session_state.press = files.new_id()
    st.session_state.done = done
    if not keep_case:
        st.session_state.pop("pinned", None)
