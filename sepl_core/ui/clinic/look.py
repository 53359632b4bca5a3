"""Step 1: give the clinic's images, and see how they differ."""

import numpy as np
import streamlit as st

from sepl_core.errors import SeplError
from sepl_core.importing.choices import Choices
from sepl_core.reporting import decision, verdict
from sepl_core.review import classes
from sepl_core.ui import import_form, import_plan, pictures, selection
from sepl_core.ui.clinic.trial import Trial, to_step
from sepl_core.ui.results import summary
from sepl_core.ui.text import go, guarded, plain, typed_path
from sepl_core.workspace import files, studies
from sepl_core.workspace.runs import Run
from sepl_core.workspace.studies import Study

SHOWN = 8
UNNAMED = "(a clinic without a name yet)"
"""For planning. The files' own name may be that of a study, whose choices would then be followed."""
LACKING = "(the model lacks it)"


def new_clinic_form(source: Run | None) -> None:
    name = st.text_input("Name of the clinic", max_chars=files.LONGEST_NAME, width=340)
    uploads = import_form.uploader("Its images, or a zip of them. A few hundred is a good start.")
    path = typed_path(st.text_input("Or the path of their folder", disabled=bool(uploads)))
    labelled = st.checkbox("Folder names or a table among the files give the diagnoses", on_change=import_plan.forget)
    with guarded():
        if studies.by_name(name):
            raise SeplError(
                f'There is already a study called "{name.strip()}". Choose another name, or pick it in the sidebar.'
            )
        plan = None
        if request := import_form.request_for(uploads, path):
            request.name = name.strip() or UNNAMED
            request.choices = Choices() if labelled else Choices(label="", domain="", readers=[])
            if not (plan := import_plan.settle(request)):
                return
            if labelled:
                import_plan.show(plan)
        if not st.button("Look at the images", type="primary"):
            return
        name = files.clean_name(name, "clinic")
        if not request or not plan:
            raise SeplError("Give the clinic's images, or the path of their folder.")
        import_form.start_job("look", f"Looking at {name}", request, plan, model=source and source.id)


def show(trial: Trial, looked: Run) -> None:
    record = looked.record
    scores = looked.scores
    statements = [decision.look(looked)]
    if record.results:
        statements.append(verdict.against_commonest(record, record.results[0]))
        if record.serious:
            statements.append(verdict.safety(record, record.results[0]))
    summary.boxed(statements, record.notes)
    with st.container(horizontal=True):
        to_step("Next: label some images", "Label")
        if classes.labels_of(trial.study):
            with st.popover("Match the classes"):
                _match_classes(trial)
            hint = "On every label that there is now. The model is not changed."
            if st.button("Score the model as it is", help=hint):
                trial.start("look")
        if record.results:
            selection.choose(run=looked.id)
            go("All results", "results", primary=False)
    if trial.source and (home := trial.source.study()) and trial.source.has_scores:
        keys = trial.source.scores.keys[trial.source.scores.trained]
        _strip("The model's own images", home, [home.row_of[key] for key in sorted(keys)[:SHOWN] if key in home.row_of])
    order = np.argsort(scores.keys)  # a random order that stays the same
    for title, among in (
        ("Yours that look like the model's own", scores.usual),
        ("Yours that look like another camera's", scores.familiar & ~scores.usual),
        ("Yours that would get no answer", ~scores.familiar),
    ):
        _strip(title, trial.study, order[among[order]][:SHOWN].tolist())


def _strip(title: str, study: Study, rows: list[int]) -> None:
    if rows:
        st.markdown(f"**{title}**")
    for row, cell in pictures.grid(rows, SHOWN):
        with cell:
            pictures.thumbnail(study, row)


def _match_classes(trial: Trial) -> None:
    model = trial.model
    st.caption(
        "Which of the model's classes does each of yours mean? One that it lacks is counted apart, and can be learnt."
    )
    with st.form("match", border=False):
        wanted = {}
        for label, known in classes.match(trial.study, model).items():
            options = [label] if label in model.known else ["", *model.known]
            options += [other for other in model.known if other not in options]
            wanted[label] = st.selectbox(
                plain(trial.study.class_name(label)),
                options,
                options.index(known),
                lambda c: model.class_name(c) or LACKING,
            )
        if st.form_submit_button("Apply", type="primary"):
            classes.choose(trial.study, model, wanted)
            trial.start("look")
