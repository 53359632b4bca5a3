import random
from functools import partial

import numpy as np
import streamlit as st

from sepl_core import wording
from sepl_core.reporting import verdict
from sepl_core.ui import charts, explore, pictures, selection
from sepl_core.ui.text import PANEL_WIDTH, Bar, heading, pair, plain, table, views
from sepl_core.workspace.records import Record
from sepl_core.workspace.runs import Run
from sepl_core.workspace.studies import Study


def who_counts(record: Record) -> None:
    st.caption("Each layer has a vote, and some voters read several layers. Training decides how much each one counts.")
    names = [member.name for member in record.members]
    left, right = pair()
    with left:
        shares = [member.influence for member in record.members]
        charts.bars(names, {"Share": shares}, "influence", "Share of the final answer", most=1.08)
    if result := record.main_result:
        with right:
            table({"Voter": names, "Right by itself": [wording.rate(member.plain) for member in result.members]})
            st.caption(plain(f"In tests {verdict.where_tested(result)}, as on Results."))


def typical_mistakes(run: Run) -> None:
    record = run.record
    scores = run.scores
    st.write(
        "Read along a row: of the training images that probably are this class, the share that the layer calls each "
        "class. These are the Dawid-Skene matrices. They rest on the model's own view of the true classes, so they "
        "show what a layer confuses, and flatter how often it is right. Click a cell to see images of it."
    )

    def open_cell(member: int, truth: int, vote: int) -> None:
        probably, says = (record.classes.index(record.known[place]) for place in (truth, vote))
        among = scores.trained & (scores.posterior.argmax(axis=1) == probably) & (scores.votes[:, member] == says)
        title = f"Probably {record.names[probably]}, and {record.members[member].name} says {record.names[says]}"
        explore.open_images(title, scores.keys[among])

    row = st.container(horizontal=True)
    known = [record.class_name(label) for label in record.known]
    for index, member in enumerate(record.members):
        with row.container(border=True, width=PANEL_WIDTH):
            st.markdown(f"**{plain(member.name)}** :gray[{plain(verdict.how_often_right(record, index))}]")
            matrix = np.array(member.matrix)
            opened = partial(open_cell, index)
            charts.heat_map(matrix, known, "Probably is", "The layer says", member.name, opened, height=380)


def where_it_looks(study: Study, run: Run) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        place = choose_image(study, run)
        target = None if place is None else choose_target(run, place)
    if place is None or target is None:
        st.info("No image fits that class and name.")
    else:
        show_maps(study, run, place, target)


def choose_image(study: Study, run: Run) -> int | None:
    """Its place among the run's images."""
    names = run.record.names
    scores = run.scores
    label = st.selectbox(
        "Show an image labelled", range(len(names)), None, names.__getitem__, placeholder="Any class", width=230
    )
    search = st.text_input("or named", placeholder="Image name", width=190).strip().casefold()
    of_class = range(len(scores.keys)) if label is None else np.flatnonzero(scores.revised == label).tolist()
    in_study = [place for place in of_class if scores.keys[place] in study.row_of]
    candidates = [place for place in in_study if search in scores.image_ids[place].casefold()]
    if st.button("Another image", icon=":material/shuffle:", disabled=len(candidates) < 2):
        st.session_state.drawn = random.randrange(2**30)
    if not candidates:
        return None
    exact = [place for place in candidates if scores.image_ids[place].casefold() == search]
    return exact[0] if exact else candidates[st.session_state.get("drawn", 0) % len(candidates)]


def choose_target(run: Run, place: int) -> int:
    """The class to draw the maps for, among those that the model knows. At first it is the model's answer."""
    record = run.record
    answer = record.classes[run.scores.named[place]]
    start = record.known.index(answer) if answer in record.known else 0
    names = [record.class_name(label) for label in record.known]
    key = f"target {run.id} {place}"
    return st.selectbox("Evidence for", range(len(names)), start, names.__getitem__, key, width=230)


def show_maps(study: Study, run: Run, place: int, target: int) -> None:
    record = run.record
    scores = run.scores
    key = scores.keys[place]
    data = study.read(study.row_of[key])
    image = pictures.large(data)
    original, combined, about = st.columns([1, 1, 2])
    with original:
        pictures.show(image, "The image", scores.image_ids[place])
        if st.button("Open as a case", icon=":material/open_in_full:", type="tertiary"):
            explore.to_review(explore.Picked("From Inspect", [key], study.id), study.row_of[key])
    with about:
        describe(run, place)
        opacity = st.slider("Strength of the maps", 0, 100, 55, 5, "%d%%") / 100
    with st.spinner("Drawing the maps"):
        from sepl_core.diagnose import explain  # torch loads here, after the image is on screen
        from sepl_core.ui import layers, networks

        maps = networks.maps(networks.diagnoser(run, Bar()), data, target)
    with combined:
        pictures.show(explain.overlay(image, maps.whole, opacity), "The map of the whole answer", "The whole answer")
    votes = [record.names[vote] if vote >= 0 else "No vote: it learnt from this image" for vote in scores.votes[place]]
    layers.layer_maps(record, image, maps, votes, opacity)


def describe(run: Run, place: int) -> None:
    names = run.record.names
    scores = run.scores
    given = names[scores.revised[place]] if scores.revised[place] >= 0 else "none"
    st.markdown(f"Label: **{plain(given)}**  \nThe model's answer: **{plain(names[scores.named[place]])}**")
    if scores.trained[place] and (run.settings.learner or run.settings.checkpoint):
        st.caption("The network may have trained on this image's label, so its answer is no check on that label.")
    st.caption(
        "Yellow marks what speaks for the chosen class (Grad-CAM). Every map uses the full range of colour, "
        "so judge a layer by how often it is right."
    )


heading("Inspect", "Where does each layer of the network look, and how far can each be trusted?")
study, run = selection.need_run()
parts = {
    "Where it looks": partial(where_it_looks, study, run),
    "Typical mistakes": partial(typical_mistakes, run),
    "Who counts": partial(who_counts, run.record),
}
parts[views(list(parts))]()
