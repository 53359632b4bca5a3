"""Which model answers."""

import streamlit as st

from sepl_core.ui import selection
from sepl_core.ui.text import guarded
from sepl_core.workspace.records import EVALUATION
from sepl_core.workspace.runs import Run

STARTER = ""


def choose() -> Run | None:
    """None is the starter. If the chosen model is gone, the page stops: no other may answer in its place."""
    runs = {run.id: run for run in selection.all_runs() if run.record.kind != EVALUATION}
    names = {STARTER: "Starter model"} | {key: _title(run) for key, run in runs.items()}
    wanted = st.session_state.get("model", st.query_params.get("model", STARTER))
    place = list(names).index(wanted) if wanted in names else None
    key = f"model {wanted} {hash(tuple(names.items()))}"

    def picked() -> None:
        st.session_state.model = st.session_state[key]

    st.sidebar.selectbox("Model", names, place, names.__getitem__, key, on_change=picked, placeholder="Choose a model")
    if place is None:
        st.warning("The model that you were using has been deleted. Choose another.", icon=":material/warning:")
        st.button("Use the starter model", on_click=st.session_state.update, kwargs={"model": STARTER})
        st.stop()
    st.session_state.model = wanted
    if not wanted:
        st.query_params.pop("model", None)
    elif st.query_params.get("model") != wanted:
        st.query_params["model"] = wanted
    return runs.get(wanted)


def importer() -> None:
    with st.sidebar.popover("Import a model", icon=":material/upload:", type="tertiary"):
        upload = st.file_uploader("A .sepl file from another computer", "sepl")
        if upload and st.session_state.get("imported") == upload.file_id:
            st.success("Imported.")
        elif upload and st.button("Import", type="primary"):
            with guarded():
                from sepl_core.diagnose import models  # loads torch

                st.session_state.update(model=models.import_model(upload.getvalue()).id, imported=upload.file_id)
                st.rerun()


def _title(run: Run) -> str:
    return f"{run.record.name} (flipped labels)" if run.settings.flip else run.record.name
