"""Saving a case, and the list in which it waits for its biopsy."""

from collections.abc import Iterable

import streamlit as st

from sepl_core import wording
from sepl_core.data.patients import OLDEST, SEXES, SITES, Patient
from sepl_core.diagnose import follow_up
from sepl_core.diagnose.diagnoser import Answer, Diagnoser
from sepl_core.diagnose.follow_up import Consultation, Saved
from sepl_core.ui import access, pictures, selection
from sepl_core.ui.text import guarded, plain, table

USUAL_STUDY = "My cases"
PAGE = 10


def mine() -> list[Saved]:
    return follow_up.saved_cases(selection.all_studies(), access.signed_in_name() or "")


@st.dialog("Save this case")
def save_dialog(model: Diagnoser, answer: Answer, data: bytes, patient: Patient) -> None:
    st.caption("The image and these details stay on this computer, with the model's answer as it is now.")
    impression = st.selectbox(
        "Your own impression", model.record.known, None, model.record.class_name, placeholder="Choose a diagnosis"
    )
    left, middle, right = st.columns(3)
    age = left.number_input("Age", 0, OLDEST, None if patient.age is None else int(patient.age))
    with middle:
        sex = _detail("Sex", patient.sex, SEXES)
    with right:
        site = _detail("Site", patient.site, SITES)
    used = [one.study.info.name for one in reversed(mine())]
    names = dict.fromkeys([*used, USUAL_STUDY, *(study.info.name for study in selection.all_studies())])
    study = st.selectbox("In the study", names, accept_new_options=True, help="Type a name to start a new one.")
    if st.button("Save", type="primary", disabled=not impression) and impression:
        with guarded():
            seen = Consultation(access.signed_in_name() or "", Patient(age, sex, site), impression)
            follow_up.save(study, data, model, answer, seen)
            st.session_state.just_saved = f"Saved in “{study}”. It waits under “Saved cases” for its result."
            st.rerun()


def show(saved: list[Saved]) -> None:
    waiting = [one for one in saved if not one.result]
    settled = [one for one in reversed(saved) if one.result]
    if settled:
        st.markdown(f"**{plain(follow_up.comparison(settled))}**")
        table(follow_up.scorecard(settled))
        st.caption("You gave your impression with the model's answer on screen, and only saved cases count.")
    st.subheader(f"Waiting for a result: {len(waiting):,}", anchor=False)
    for one in waiting[pictures.paged(len(waiting), PAGE, "waiting")]:
        _card(one)
    if settled:
        with st.expander(f"{wording.counted(len(settled), 'case')} with a result"):
            for one in settled[pictures.paged(len(settled), PAGE, "settled")]:
                _card(one)


def _detail(title: str, given: str, usual: Iterable[str]) -> str:
    """What was given on the answer's own form comes first, and is chosen."""
    options = list(dict.fromkeys(filter(None, [given, *usual])))
    return st.selectbox(title, options, 0 if given else None, placeholder="Unknown") or ""


def _card(saved: Saved) -> None:
    study, case = saved
    result = case.result
    row = study.row_of[case.key]
    key = f"{study.id} {case.key} {result}"
    with st.container(border=True, horizontal=True, vertical_alignment="center"):
        with st.container(width=96):
            pictures.thumbnail(study, row)
        about = [case.saved[:10], str(Patient(case.age, case.sex, case.site)), study.info.name]
        said = case.names.get(case.answer, "no answer")
        if case.attention:
            said += ", flagged"
        lines = [
            f"**{plain(study.images['image_id'][row])}** :gray[{plain(' · '.join(filter(None, about)))}]",
            plain(f"You: {case.names[case.impression]}. {case.model}: {said}."),
        ]
        if result:
            lines.append(f"Result: **{plain(case.names.get(result, result))}**")
        st.markdown("  \n".join(lines), width="stretch")
        diagnosis = st.selectbox(
            "Biopsy result",
            case.names.values(),
            None,
            key=f"result {key}",
            placeholder="Choose or type",
            accept_new_options=True,
            width=240,
        )
        is_other = bool(diagnosis and not follow_up.known_class(case, diagnosis))
        serious = is_other and st.checkbox("It is serious", True, f"serious {key}")
        if st.button("Correct" if result else "Enter", f"enter {key}", disabled=not diagnosis) and diagnosis:
            with guarded():
                follow_up.enter_result(saved, diagnosis, serious)
                st.rerun()
