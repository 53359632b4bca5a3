"""Rename, export and delete."""

from functools import partial

import streamlit as st

from sepl_core import spreadsheet, wording
from sepl_core.review import export
from sepl_core.ui import selection
from sepl_core.ui.text import guarded, plain
from sepl_core.workspace import decisions, files, runs
from sepl_core.workspace.runs import Run
from sepl_core.workspace.studies import Study


def housekeeping(study: Study) -> None:
    description = st.text_input(
        "What kind of image is this?",
        study.info.description,
        200,
        placeholder="such as dermoscopy images of the face",
        help="Later runs say this when they meet an unfamiliar image.",
        key=f"description {study.id}",
    )
    if description != study.info.description:
        study.info.description = description
        study.save_info()
    st.subheader("Export", anchor=False)
    export_buttons(study)
    st.subheader("This study", anchor=False)
    st.caption(
        f"It takes {wording.size(files.size_on_disk(study.folder))} on disk, "
        "not counting its runs or your own image files."
    )
    with st.container(horizontal=True):
        if st.button("Rename", icon=":material/edit:"):
            rename(study, study.info.name)
        if st.button("Delete", icon=":material/delete:"):
            delete_study(study)


def export_buttons(study: Study) -> None:
    labels = partial(export.corrected_table, study)
    log = partial(export.log_table, study)
    offers = {
        "Labels and log (Excel)": ("labels.xlsx", lambda: spreadsheet.to_excel({"Labels": labels(), "Log": log()})),
        "Corrected labels (CSV)": ("labels.csv", lambda: spreadsheet.to_csv(labels(), bom=True)),
        "Log (CSV)": ("review-log.csv", lambda: spreadsheet.to_csv(log(), bom=True)),
    }
    with st.container(horizontal=True):
        for label, (name, make) in offers.items():
            st.download_button(label, make, name, icon=":material/download:", on_click="ignore")


@st.dialog("Rename")
def rename(item: Study | Run, name: str) -> None:
    with st.form("rename", border=False):
        name = st.text_input("Name", name, max_chars=files.LONGEST_NAME)
        if st.form_submit_button("Save", type="primary"):
            with guarded():
                item.rename(name)
                st.rerun()


@st.dialog("Delete this study?", width="medium")
def delete_study(study: Study) -> None:
    count = len(selection.all_runs(study))
    st.write(
        plain(
            f"“{study.info.name}” and its {wording.counted(count, 'run')} will be deleted, "
            "with any images that were uploaded to it. Files in your own folders stay."
        )
    )
    sure = True
    if decided := len(decisions.read(study)):
        st.warning(
            f"It has {wording.counted(decided, 'review decision')}. Export them first: they cannot be brought back."
        )
        export_buttons(study)
        sure = st.checkbox("Delete the decisions too")
    if st.button("Delete study", type="primary", disabled=not sure):
        runs.delete_study(study)
        st.rerun()


@st.dialog("Delete this run?")
def delete_run(run: Run) -> None:
    st.write(
        plain(f"The model and results of “{run.record.name}” will be deleted. The study and its review decisions stay.")
    )
    if st.button("Delete run", type="primary"):
        files.remove(run.folder)
        st.rerun()
