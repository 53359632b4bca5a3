"""One case's answer, from the top down."""

import numpy as np
import streamlit as st
from PIL.Image import Image

from sepl_core import wording
from sepl_core.diagnose import case_report, explain, sentences, similar
from sepl_core.diagnose.diagnoser import Answer, Diagnoser
from sepl_core.diagnose.inputs import Item
from sepl_core.review import protocol
from sepl_core.ui import identity, networks, pictures, selection, session
from sepl_core.ui.diagnose import patient_form, saved_cases
from sepl_core.ui.layers import layer_maps
from sepl_core.ui.text import go, plain
from sepl_core.workspace.runs import Run

HEIGHT = 390
LONGEST_TITLE = 80
OPACITY = 0.5
SIMILAR_CASES = 6


def show(model: Diagnoser, run: Run | None, answer: Answer, item: Item) -> None:
    if answer.status == "unreadable":
        st.error(plain(f"{answer.name}: {answer.problem}"), icon=":material/broken_image:")
        return
    data = item.read()
    image = pictures.large(data)
    if answer.status == "unfamiliar":
        _no_answer(model, answer, image)
        return

    # The patient's details change all that stands above them, so their form runs first.
    top = st.container()
    left, right = st.columns([6, 5], gap="large")
    with right:
        if answer.other_camera:
            _other_camera(model)
        diagnoses = st.container()
        patient = patient_form.ask(model, f"{st.session_state.upload} {answer.name}")
    answer = model.knowing(answer, patient)
    with top:
        _verdict(model, answer)
    with diagnoses:
        _diagnoses(model, answer)
    with left:
        maps = networks.maps(model, data, answer.named)
        opacity = _picture(image, maps, item.name, model.names[answer.named])
    if (expander := st.expander("See each layer", key="each layer", on_change="rerun")).open:
        with expander:
            layer_maps(model.record, image, maps, [model.names[vote] for vote in answer.votes.argmax(axis=1)], opacity)
    _similar(model, run, item)
    row = st.container(horizontal=True)
    row.download_button(
        "Printable report",
        lambda: case_report.page(model, answer, image, explain.overlay(image, maps.whole, OPACITY), str(patient)),
        "case-report.html",
        icon=":material/print:",
        on_click="ignore",
        type="primary",
    )
    if row.button("Save this case", icon=":material/bookmark_add:", help="To enter its biopsy result later."):
        saved_cases.save_dialog(model, answer, data, patient)


def _no_answer(model: Diagnoser, answer: Answer, image: Image) -> None:
    left, right = st.columns([3, 2], gap="medium")
    left.info(
        plain(sentences.unfamiliar(model.record)),
        icon=":material/help:",
        title=plain(f"No answer for {_short(answer.name)}: this image is unfamiliar"),
    )
    with right:
        pictures.show(image, "The uploaded image", height=280)


def _picture(image: Image, maps: explain.Maps, name: str, diagnosis: str) -> float:
    """Returns the opacity that the user chose."""
    frame = st.container()
    with st.container(horizontal=True, vertical_alignment="center"):
        mapped = st.toggle("Show where the model looked")
        opacity = st.slider("Strength of the map", 0, 100, round(100 * OPACITY), 5, "%d%%") / 100 if mapped else OPACITY
    with frame:
        if mapped:
            caption = f"{name}: yellow speaks for {diagnosis}"
            pictures.show(explain.overlay(image, maps.whole, opacity), "The image under its map", caption, HEIGHT)
        else:
            pictures.show(image, "The uploaded image", name, HEIGHT)
    return opacity


def _verdict(model: Diagnoser, answer: Answer) -> None:
    if verdict := sentences.attention(model, answer):
        alert, icon = (st.warning, "warning") if answer.attention else (st.info, "check_circle")
        alert(plain(verdict[1]), icon=f":material/{icon}:", title=plain(f"{verdict[0]}: {_short(answer.name)}"))


def _other_camera(model: Diagnoser) -> None:
    with st.container(border=True, gap="xsmall"):
        caution = plain(sentences.other_camera(model.record))
        st.markdown(f":orange[:material/photo_camera:] **Another camera?** :small[{caution}]")
        go("Test it at your clinic", "new_clinic", primary=False, task="new")


def _short(name: str) -> str:
    """Its end, where the files of one folder differ."""
    return name if len(name) <= LONGEST_TITLE else f"…{name[-LONGEST_TITLE:]}"


def _diagnoses(model: Diagnoser, answer: Answer) -> None:
    def bar(index: int) -> None:
        serious = " :orange-badge[serious]" if model.model.rule.serious[index] else ""
        chance = float(answer.probabilities[index])
        best = " :primary-badge[best match]" if index == answer.named else ""
        text = f"**{plain(wording.chance(chance))}** {plain(model.names[index])}{serious}{best}"
        if alone := answer.from_image:
            text += f" :gray[{plain(wording.chance(alone.probabilities[index]))} from the image alone]"
        st.progress(min(chance, 1.0), text)

    st.subheader("Plausible diagnoses", anchor=False)
    for index in model.record.listed(answer.plausible):
        bar(index)
    if answer.named != answer.plausible[0]:
        st.write(plain(sentences.best_match(model, answer)))
    st.caption(plain(sentences.coverage(model.record)))
    if others := [int(index) for index in np.argsort(-answer.probabilities) if index not in answer.plausible]:
        with st.expander("The other diagnoses", type="compact"):
            if answer.probabilities[others[0]] > answer.probabilities[answer.plausible[-1]]:
                st.caption("A common diagnosis needs a higher chance than a rare one to count as plausible.")
            for index in model.record.listed(others[:15]):
                bar(index)


def _similar(model: Diagnoser, run: Run | None, item: Item) -> None:
    studies = {study.id: study for study in selection.all_studies()}
    lenders = (other for other in selection.all_runs() if similar.can_lend(other, model))
    if not (source := next((one for one in [run, *lenders] if one and one.record.study in studies), None)):
        return
    study = studies[source.record.study]
    if protocol.task_of(study, identity.current()):  # a blind reader must not meet its labels here
        return

    def search() -> list[tuple[int, str]]:
        return networks.library(source, study).nearest(next(model.features([item], {})), SIMILAR_CASES)

    nearest = session.remembered("similar", (source, st.session_state.maps[0]), search)
    st.subheader("The most similar labelled cases", anchor=False)
    for (row, label), cell in pictures.grid(nearest, SIMILAR_CASES):
        with cell:
            pictures.thumbnail(study, row, study.class_name(label))
