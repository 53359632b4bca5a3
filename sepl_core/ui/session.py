"""What one browser tab keeps from one run of its page to the next."""

from collections.abc import Callable

import streamlit as st


def remembered[T](name: str, key: object, make: Callable[[], T]) -> T:
    """The latest value under `name`, made afresh when `key` changes. The session holds the pair (key, value)."""
    if name not in st.session_state or st.session_state[name][0] != key:
        st.session_state[name] = (key, make())
    return st.session_state[name][1]


def counter(name: str) -> int:
    """For a widget's key. Streamlit cannot empty some widgets, but under a new key they start afresh."""
    return st.session_state.get(name, 0)


def advance(name: str) -> None:
    st.session_state[name] = counter(name) + 1
