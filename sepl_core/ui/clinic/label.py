"""Step 2: have the images chosen, and label them in Review or on a sheet."""

import streamlit as st

from sepl_core import spreadsheet, wording
from sepl_core.data.sources import Source
from sepl_core.reporting import decision
from sepl_core.review import classes, sheet
from sepl_core.review.queues import TO_LABEL
from sepl_core.ui import access, import_form, selection
from sepl_core.ui.clinic.trial import Trial, to_step
from sepl_core.ui.explore import ONE_BY_ONE
from sepl_core.ui.text import Bar, go, guarded, plain
from sepl_core.workspace import clinic_plan, files
from sepl_core.workspace.runs import Run

USUAL_COUNT = 200


def show(trial: Trial, looked: Run) -> None:
    study = trial.study
    plan = clinic_plan.read(study)
    waiting = sheet.waiting(study, plan)
    if study.images["key"].isin(sheet.labelled(study)).all():
        st.success("Every image has a label already.", icon=":material/task_alt:")
        with st.container(horizontal=True):
            to_step("Next: adapt the model", "Adapt")
            go("Add images, to label more", "data", primary=False, task="add")
        return
    if chosen := len(plan.in_turns):
        done = chosen - len(waiting)
        st.progress(done / chosen, f"**{done:,} of the {chosen:,} chosen images are done.**")
    if message := st.session_state.pop("sheet_saved", None):
        st.info(plain(message))
    if open_still := len((sheet.passed_over(study) - sheet.labelled(study)) & set(plan.in_turns)):
        st.warning(
            f"Unsure, in dispute or excluded, and so without a label: {open_still:,}. Leaving hard images out "
            "flatters the test.",
            icon=":material/warning:",
        )
    st.write(
        "SEPL picks half of the images at random. Those only ever test the model. The other half are those that "
        "would teach it most."
    )
    if not waiting:
        _choose(trial, more=bool(chosen))
    else:
        here, later = st.columns(2, border=True)
        with here:
            st.subheader("Label them here", anchor=False)
            st.write("One image at a time, with the number keys. The model's opinion stays hidden.")
            selection.choose(run=looked.id)
            go("Label in Review", "review", queue=TO_LABEL, review=ONE_BY_ONE)
        with later:
            _on_a_sheet(trial, waiting)
    with st.container(horizontal=True):
        to_step("Next: adapt the model", "Adapt", primary=bool(chosen) and not waiting)
        if chosen and not waiting:
            go("Add images", "data", primary=False, task="add")
        with st.popover("Add a diagnosis that the model lacks"):
            _add_class(trial)


def _choose(trial: Trial, more: bool) -> None:
    usual = decision.labels_wanted(trial.adapted.record) if trial.adapted else USUAL_COUNT
    with st.container(horizontal=True, vertical_alignment="bottom"):
        count = st.number_input("How many images can you label?", 20, 1000, usual, 10, width=240)
        pressed = st.button(
            "Choose more images" if more else "Choose the images", type="secondary" if more else "primary"
        )
    if pressed:
        with guarded(), st.spinner("Choosing"):
            from sepl_core.clinic.choose import to_label  # loads torch
            from sepl_core.clinic.visit import Visit

            to_label(Visit(trial.study, trial.source, Bar()), count)
            st.rerun()


def _on_a_sheet(trial: Trial, waiting: list[str]) -> None:
    study = trial.study
    st.subheader("Or later, on a sheet", anchor=False)
    listing = sheet.listing(study, clinic_plan.read(study), waiting).assign(label="")
    offered = classes.choices(study, trial.model)
    sheets = {"To label": listing}
    st.download_button(
        "Download the sheet",
        lambda: spreadsheet.to_excel(sheets),
        "to-label.xlsx",
        icon=":material/download:",
        on_click="ignore",
    )
    st.caption(plain(f"Fill in its label column with: {', '.join(offered.values())}."))
    if not (upload := st.file_uploader("The filled sheet", key=f"sheet {study.id} {len(waiting)}")):
        return
    with guarded():
        path = next(import_form.staged([upload]).iterdir())
        labels = sheet.read_labels(study, Source(str(path), name=upload.name), classes.accepted(study, trial.model))
        name = access.signed_in_name() or st.text_input(
            "Who labelled them?", st.session_state.get("name", ""), files.LONGEST_NAME
        )
        if st.button(f"Save {wording.counted(len(labels), 'label')}", type="primary"):
            st.session_state.sheet_saved = sheet.save_labels(study, labels, name)
            st.rerun()


def _add_class(trial: Trial) -> None:
    with st.form("new class", border=False, clear_on_submit=True):
        name = st.text_input("Diagnosis", max_chars=files.LONGEST_NAME)
        serious = st.checkbox("It is serious", True)
        if st.form_submit_button("Add"):
            with guarded():
                sheet.add_class(trial.study, name, serious, classes.accepted(trial.study, trial.model))
                st.rerun()
    if added := clinic_plan.read(trial.study).added:
        st.caption(plain(f"Added: {', '.join(added)}."))
