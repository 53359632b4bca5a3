"""Images whose files have moved or changed, and finding them again."""

import streamlit as st

from sepl_core.ui import access
from sepl_core.ui.text import Bar, guarded, plain, typed_path
from sepl_core.workspace import moved
from sepl_core.workspace.studies import Study


def notice(study: Study) -> None:
    if search := st.session_state.pop(f"searched {study.id}", None):
        (st.warning if search.missing else st.success)(plain(search.sentence), icon=":material/search:")
    if not (problems := study.source_problems(most=1)):
        return
    with st.container(border=True):
        st.error(plain(problems[0]), icon=":material/folder_off:", title="Some images cannot be found")
        with st.form("find images", border=False), st.container(horizontal=True, vertical_alignment="bottom"):
            typed = st.text_input("Where are they now?", placeholder="The path of a folder or zip")
            pressed = st.form_submit_button("Find them", icon=":material/search:")
        st.caption(
            "They are known by their content, so new names do not matter. Labels, decisions and runs stay as they are."
        )
        if pressed and (path := typed_path(typed)):
            with guarded():
                st.session_state[f"searched {study.id}"] = moved.find_again(study, [path], access.import_roots(), Bar())
                st.rerun()
