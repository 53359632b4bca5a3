"""Review's buttons and keys. They act in callbacks, so a decision is on disk before the next case is drawn."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import streamlit as st

from sepl_core.errors import SeplError
from sepl_core.ui.text import plain
from sepl_core.workspace import files

DOUBLE_PRESS_SECONDS = 0.45
"""Longer than a double click takes, and shorter than a look at a new image."""
DECIDED = "decided"
NEXT = "next"
PREVIOUS = "previous"
KEYS = Path(__file__).with_name("keys.js").read_text("utf-8")


def press() -> str:
    """Names what is on screen now. It changes with every press, and with every other case."""
    return st.session_state.setdefault("press", files.new_id())


def button(
    label: str,
    act: Callable[[], str | None],
    shortcut: str | None = None,
    move: str | int | None = DECIDED,
    **look: Any,
) -> None:
    """`act` is bound to the image that was drawn with the button, so a late press can never reach another image.

    It returns what to say, or None to stay on the case. `move` is where to go otherwise.
    """
    name = shortcut or look.pop("key", label)
    drawn = press()

    def pressed() -> None:
        last, when = st.session_state.get("last_press", ("", 0.0))
        st.session_state.last_press = name, time.monotonic()
        if drawn != press():
            return
        st.session_state.pop("asking", None)
        renew()
        # The second half of a double click may arrive after the next case is drawn, which nobody has seen yet.
        is_repeat = name == last and time.monotonic() - when <= DOUBLE_PRESS_SECONDS
        if move in (NEXT, PREVIOUS) or not is_repeat:
            perform(act, move)

    st.button(label, f"shortcut-{name}-{drawn}", on_click=pressed, shortcut=shortcut, **look)


def perform(act: Callable[[], str | None], move: str | int | None) -> None:
    try:
        if (said := act()) is not None:
            st.session_state.update(done=said, move=move)
    except SeplError as error:
        st.session_state.done = f"Nothing was saved. {error}"


def renew() -> None:
    st.session_state.press = files.new_id()


def said() -> str:
    """What came of the last press, as Markdown."""
    return f"**{plain(done)}**" if (done := st.session_state.get("done")) else ""


def listen() -> None:
    """Call it last, so that the keys wake only once the whole case has arrived."""
    st.html(f"<script>{KEYS.replace('PRESS', press())}</script>", unsafe_allow_javascript=True)
