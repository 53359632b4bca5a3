"""Headings, messages and empty states, with users' text kept as text."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, NoReturn

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from sepl_core.errors import plain_message
from sepl_core.workspace import files

# Even when escaped, these become links, emoji or arrows. An invisible joiner after them prevents it.
LIVE = re.compile(r"(:(?=[\w/+-])|www(?=\.)|@|-(?=[->])|<(?=[-=])|[>~](?==))", re.IGNORECASE)
PUNCTUATION = re.compile(r"([!-/:-@\[-`{-~])")
"""All of ASCII's, since Markdown lets any of it be escaped."""
PANEL_WIDTH = 480
"""In pixels. Two fit beside the sidebar on a laptop."""


def plain(text: object) -> str:
    """For anything that Streamlit would read as Markdown."""
    one_line = " ".join(str(text).split())
    inert = LIVE.sub("\\1\u2060", one_line)
    return PUNCTUATION.sub(r"\\\1", inert)


def typed_path(text: str) -> Path | None:
    text = text.strip().strip("\"'")  # "Copy as path" adds quotes
    return Path(os.path.expanduser(text)).absolute() if text else None


def page(name: str) -> str:
    return str(files.packaged("pages", f"{name}.py"))


def heading(title: str, purpose: str) -> None:
    with st.container(gap=None):
        st.title(title, anchor=False)
        st.caption(purpose)


def onward(label: str, primary: bool = True, **options: Any) -> bool:
    kind: Literal["primary", "secondary"] = "primary" if primary else "secondary"
    return st.button(label, type=kind, icon=":material/arrow_forward:", icon_position="right", **options)


def go(label: str, target: str, primary: bool = True, task: str = "", **choices: str) -> None:
    """`choices` are what the target screen should have chosen, by the key that it remembers each under."""
    if onward(label, primary):
        st.session_state.update(choices)
        st.switch_page(page(target), query_params={"task": task} if task else {})


def empty(message: str, label: str, target: str) -> NoReturn:
    with st.container(border=True):
        st.write(message)
        go(label, target)
    st.stop()


def table(columns: Any) -> None:
    """A frame or a dict of columns. Unlike `st.dataframe` it wraps, and screen readers can read it."""
    import pandas as pd  # slow to import, and the sign-in page needs none

    st.table(pd.DataFrame(columns).map(plain).rename(columns=plain), border="horizontal", hide_index=True)


def pair() -> list[DeltaGenerator]:
    """Two panels: side by side on a laptop, one above the other on a tablet."""
    row = st.container(horizontal=True)
    return [row.container(width=PANEL_WIDTH) for _ in range(2)]


def views(options: list[str], key: str = "view") -> str:
    """Like tabs, but only the chosen one is computed, and a reload keeps it."""
    chosen = st.segmented_control(
        "View", options, default=options[0], required=True, key=key, bind="query-params", label_visibility="collapsed"
    )
    return chosen or options[0]


class Bar:
    """A progress bar that appears when there is progress to show."""

    def __init__(self) -> None:
        self.slot = st.empty()
        self.shown = ("", -1)

    def __call__(self, stage: str, done: int, total: int) -> None:
        percent = 100 * done // total if total else 0
        if (stage, percent) != self.shown:
            self.shown = (stage, percent)
            self.slot.progress(min(percent, 100), plain(stage))

    def clear(self) -> None:
        self.slot.empty()


@contextmanager
def guarded() -> Iterator[None]:
    """Show a user's mistake in place, and carry on with the rest of the page."""
    try:
        yield
    except Exception as error:
        if (message := plain_message(error)) is None:
            raise
        st.error(plain(message), icon=":material/error:")
