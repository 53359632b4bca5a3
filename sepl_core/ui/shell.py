"""The frame round every screen."""

import logging

import streamlit as st
from streamlit.navigation.page import StreamlitPage

from sepl_core.errors import plain_message
from sepl_core.ui import access
from sepl_core.ui.text import empty, page, plain
from sepl_core.workspace import files

PAGES = {
    "": {"home": "home"},
    "Use a model": {"diagnose": "stethoscope", "new_clinic": "local_hospital"},
    "Build a model": {"data": "photo_library", "train": "model_training", "review": "rule", "results": "monitoring"},
    "Look inside": {"inspect": "layers", "compare": "compare_arrows"},
}
SHOW_RUN = ("Results", "Inspect", "Review")
"""The screens that are about one run."""
SHOW_LABELS = ("New clinic", "Data", "Results", "Inspect")
"""The screens that are closed to a blind reader. Review and Diagnose hide the labels themselves."""
# The theme has no setting for either, and by default neither reaches a contrast of 4.5 to 1.
CONTRAST = """<style>
[data-testid=stCaptionContainer], [data-testid=stImageCaption] { opacity: 0.8; color: inherit }
[data-testid=stButtonGroup] button:enabled { color: inherit !important }
</style>"""


def run() -> None:
    icon = str(files.packaged("assets", "icon.svg"))
    st.set_page_config(page_icon=icon, layout="wide", initial_sidebar_state=220)
    st.logo(str(files.packaged("assets", "logo.svg")), size="large", icon_image=icon)
    st.html(CONTRAST)
    refusal = access.refusal()
    pages = {group: [_page(*each) for each in icons.items()] for group, icons in PAGES.items()}
    current = st.navigation(pages, position="hidden" if refusal else "sidebar", expanded=True)
    if refusal:
        st.title("SEPL")
        st.info(refusal, icon=":material/lock:")
        if access.is_shared() and not st.user.get("is_logged_in"):
            st.button("Sign in", type="primary", on_click=st.login)
    else:
        from sepl_core.ui import selection  # only a visitor who is let in loads the workspace

        selection.sidebar(with_study=current.title != "Diagnose", with_run=current.title in SHOW_RUN)
    if access.is_shared() and st.user.get("is_logged_in"):
        place = st if refusal else st.sidebar
        place.button("Sign out", on_click=st.logout, icon=":material/logout:", type="tertiary")
    if not refusal:
        _screen(current)


def _screen(current: StreamlitPage) -> None:
    from sepl_core.review import protocol
    from sepl_core.ui import explore, identity, selection

    name = identity.current()
    study = selection.current_study()
    slot = st.empty()  # always there, so that the page below keeps its place
    if news := st.session_state.pop("news", ""):
        slot.success(plain(news), icon=":material/check_circle:")
    if gone := _what_is_gone(current):
        st.title(current.title, anchor=False)
        selection.say_gone(gone)
        st.stop()
    if study and current.title in SHOW_LABELS and protocol.task_of(study, name):
        st.title(current.title, anchor=False)
        empty("You have blind reads in this study. Its labels stay hidden until you hand them in.", "Read", "review")
    explore.show_opened()
    current.run()


def _what_is_gone(current: StreamlitPage) -> str:
    """Either "study" or "run", if this screen needs the chosen one and it can no longer be opened."""
    from sepl_core.ui import selection

    is_new_import = current.title == "Data" and st.query_params.get("task") == "new"
    if current.title in ("Home", "Diagnose") or is_new_import:
        return ""
    if not selection.current_study():
        return "study" if selection.is_gone("study") else ""
    return "run" if current.title in SHOW_RUN and selection.is_gone("run") else ""


def _page(name: str, icon: str) -> StreamlitPage:
    title = name.replace("_", " ").capitalize()
    return st.Page(page(name), title=title, icon=f":material/{icon}:", default=name == "home")


def show_error(error: Exception) -> bool:
    if (message := plain_message(error)) is None:
        logging.getLogger(__name__).error("A fault in SEPL", exc_info=error)
        message = "Something went wrong inside SEPL. Your work is safe; reload the page to go on."
    st.error(plain(message), icon=":material/error:")
    return True
