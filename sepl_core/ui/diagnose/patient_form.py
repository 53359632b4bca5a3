"""The patient's age, sex and site, for a model that takes them."""

import streamlit as st

from sepl_core.data.patients import OLDEST, TITLES, Patient
from sepl_core.diagnose import sentences
from sepl_core.diagnose.diagnoser import Diagnoser
from sepl_core.ui.text import plain


def ask(model: Diagnoser, case: str) -> Patient:
    """`case` names the upload and the file, so that one patient's details never stay for the next."""
    effects = {effect.name: effect for effect in model.model.context}
    if not effects:
        return Patient()
    row = st.container(horizontal=True, gap="xsmall")
    age = None
    if "age" in effects:
        age = row.number_input("Age", 0, OLDEST, None, key=f"age {case}", placeholder="Optional", width=110)
    chosen = {
        name: row.selectbox(TITLES[name], effects[name].levels, None, key=f"{name} {case}", placeholder="Optional")
        for name in ("sex", "site")
        if name in effects
    }
    patient = Patient(age, chosen.get("sex") or "", chosen.get("site") or "")
    if patient != Patient():
        st.caption(plain(sentences.context(model.record)))
    return patient
