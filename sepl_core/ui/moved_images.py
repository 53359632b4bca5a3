"""Images whose files have moved or changed."""

import streamlit as st

from sepl_core.ui.text import plain
from sepl_core.workspace.studies import Study


def notice(study: Study) -> None:
    if problems := study.source_problems(most=1):
        st.error(
            plain(f"{problems[0]} Import the study again under the same name; its decisions are kept."),
            icon=":material/folder_off:",
        )
