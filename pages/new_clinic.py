import streamlit as st

from sepl_core import wording
from sepl_core.ui import job_cards, selection
from sepl_core.ui.clinic import decide, label, look
from sepl_core.ui.clinic.trial import trial_of
from sepl_core.ui.diagnose import model_choice
from sepl_core.ui.text import go, heading, plain, views

STEPS = {"Look": look.show, "Label": label.show, "Adapt": decide.adapt, "Decide": decide.decide}

heading("New clinic", "Does this model work on our images, and what would make it work?")
chosen = model_choice.choose()
model_choice.importer()
if job_cards.panel("look", "adapt"):
    st.stop()

study = selection.current_study()
trial = study and trial_of(study, chosen)
source = trial.source if trial else chosen
model_name = plain(source.record.name if source else "Starter model")
looked = trial and trial.looked
if not trial or not looked or st.query_params.get("task") == "new":
    st.write(f"Try **{model_name}** at a clinic in four steps: look, label, adapt and decide.")
    is_its_own = bool(trial and source and source.record.study == trial.study.id)
    left, right = st.columns([3, 2], gap="medium")
    with left.container(border=True):
        look.new_clinic_form(chosen)
    if is_its_own:
        with right.container(border=True):
            st.write(f"**{model_name}** was made from the study that is open. Its own test is on Results.")
            go("Results", "results", primary=False, run=source.id if source else "")
    elif trial:
        with right.container(border=True):
            about = wording.counted(trial.study.info.count, "image")
            st.write(
                f"Or take the study **{plain(trial.study.info.name)}**, with its {about}. The sidebar has the others."
            )
            if st.button("Use this study"):
                st.query_params.pop("task", None)
                if not looked:
                    trial.start("look")
                st.rerun()
    st.stop()

with st.container(horizontal=True, vertical_alignment="center"):
    step = views(list(STEPS), "step")
    st.markdown(f"**{model_name}** at **{plain(trial.study.info.name)}**", width="stretch")
    st.button("Another clinic", icon=":material/add:", on_click=st.query_params.update, kwargs={"task": "new"})
STEPS[step](trial, looked)
