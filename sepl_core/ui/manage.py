"""Rename, export and delete."""

from functools import partial
from pathlib import Path
from typing import Any

import streamlit as st

from sepl_core import spreadsheet, wording
from sepl_core.review import export
from sepl_core.ui import access, backups, selection
from sepl_core.ui.text import guarded, page, plain
from sepl_core.workspace import decisions, files, recycle_bin, studies
from sepl_core.workspace.runs import Run
from sepl_core.workspace.studies import Study


def housekeeping(study: Study) -> None:
    key = f"description {study.id} {study.info.description}"  # so that an older tab's text is not saved over a newer
    description = st.text_input(
        "What kind of image is this?",
        study.info.description,
        200,
        placeholder="such as dermoscopy images of the face",
        help="Later runs say this when they meet an unfamiliar image.",
        key=key,
    )
    if description != study.info.description:
        with guarded(), studies.lock():
            fresh = Study(study.folder)  # another tab may have changed it
            fresh.info.description = description
            fresh.save_info()
    st.subheader("Export", anchor=False)
    export_buttons(study)
    st.subheader("This study", anchor=False)
    st.caption(
        f"It takes {wording.size(files.size_on_disk(study.folder))} on disk, "
        "not counting its runs or your own image files."
    )
    if recovered := decisions.read_seal(study.folder).recovered:
        st.caption(f"A damaged or missing copy of its review log was last replaced on {recovered[:10]}.")
    with st.container(horizontal=True):
        if st.button("Back up", icon=":material/archive:"):
            backups.back_up(study)
        if st.button("Rename", icon=":material/edit:"):
            rename(study, study.info.name)
        if owners_button("Delete", "delete study", icon=":material/delete:"):
            delete("study", study.folder, study.info.name)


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


def owners_button(label: str, key: str, **options: Any) -> bool:
    allowed = access.is_owner()
    return st.button(label, key, None if allowed else access.OWNERS_ONLY, disabled=not allowed, **options) and allowed


@st.dialog("Move to the bin?")
def delete(kind: str, folder: Path, name: str) -> None:
    """A study or a run, whole or damaged."""
    if kind == "study":
        its_runs = sum(run.record.study == folder.name for run in selection.all_runs())
        st.write(
            plain(
                f"“{name}” goes to the bin with its {wording.counted(its_runs, 'run')}, its review decisions and any "
                "images that were uploaded to it. Files in your own folders stay."
            )
        )
    else:
        st.write(plain(f"The model and results of “{name}” go to the bin. The study and its review decisions stay."))
    st.write(f"For {recycle_bin.DAYS} days you can bring it back from the Home screen. After that it is gone for good.")
    if st.button(f"Delete {kind}", type="primary"):
        with guarded():
            access.need_owner()
            recycle_bin.delete(kind, folder, name, access.signed_in_name() or "")
            selection.forget(folder.name)
            selection.tell(f"“{name}” is in the bin, at the foot of this screen.")
            st.switch_page(page("home"))
