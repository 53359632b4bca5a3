"""Who is at the screen: the signed-in user, or on a private server a typed name that the address keeps."""

import streamlit as st

from sepl_core.ui import access
from sepl_core.ui.text import plain
from sepl_core.workspace import files


def current() -> str:
    if name := access.signed_in_name():
        return name
    typed = st.session_state.get("name") or st.query_params.get("reviewer", "")
    name = " ".join(typed.split())[: files.LONGEST_NAME]
    st.session_state.name = name
    if name and st.query_params.get("reviewer") != name:
        st.query_params["reviewer"] = name
    return name


def need() -> str:
    if not (name := current()):
        with st.form("who", width=460):
            typed = st.text_input("Your name", max_chars=files.LONGEST_NAME, help="Every decision is saved under it.")
            if st.form_submit_button("Start reviewing", type="primary") and typed.strip():
                st.session_state.name = typed
                st.rerun()
        st.stop()
    st.sidebar.caption(f"Reviewing as **{plain(name)}**")
    if not access.is_shared():
        st.sidebar.button("Change reviewer", type="tertiary", icon=":material/switch_account:", on_click=_forget)
    return name


def _forget() -> None:
    st.session_state.name = ""
    st.query_params.pop("reviewer", None)
