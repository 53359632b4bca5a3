import random

import numpy as np
import streamlit as st

from sepl_core import wording
from sepl_core.ui import charts, pictures, selection
from sepl_core.ui.text import heading, plain, views

heading("Inspect", "Where does each layer of the network look, and how far can each be trusted?")
study, run = selection.need_run()
record = run.record
scores = run.scores
view = views(["Where it looks", "Typical mistakes", "Who counts"])

if view == "Who counts":
    st.caption("Each layer has a vote, and some voters read several layers. Training decides how much each one counts.")
    names = [member["name"] for member in record.members]
    for cell, field, title in zip(
        st.columns(2),
        ("influence", "reliability"),
        ("Share of the final answer", "How often it is right by itself"),
        strict=True,
    ):
        with cell:
            charts.bars(names, {title: [member[field] for member in record.members]}, field, title, 1.08)
    st.stop()

if view == "Typical mistakes":
    st.write(
        "Read along a row: of the images that truly are this class, the share that the layer calls each class; "
        "so a dark diagonal marks a layer to trust. These are the Dawid-Skene matrices."
    )
    row = st.container(horizontal=True)
    for member in record.members:
        with row.container(border=True, width=480):
            st.markdown(
                f"**{plain(member['name'])}** :gray[right {plain(wording.percent(member['reliability']))} of the time]"
            )
            charts.heat_map(
                np.array(member["matrix"]),
                [record.class_name(label) for label in record.known],
                "Truly",
                "The layer says",
                member["name"],
                height=380,
            )
    st.stop()

with st.container(horizontal=True, vertical_alignment="bottom"):
    label = st.selectbox(
        "Show an image labelled",
        range(len(record.classes)),
        None,
        record.names.__getitem__,
        placeholder="Any class",
        width=230,
    )
    search = st.text_input("or named", placeholder="Image name", width=190).strip().casefold()
    candidates = [
        place
        for place in np.flatnonzero((scores.truth == label) | (label is None)).tolist()
        if search in scores.image_ids[place].casefold() and scores.keys[place] in study.row_of
    ]
    if st.button("Another image", icon=":material/shuffle:", disabled=len(candidates) < 2):
        st.session_state.drawn = random.randrange(2**30)
    target_slot = st.container(width=230)
if not candidates:
    st.info("No image fits that class and name.")
    st.stop()
exact = [place for place in candidates if scores.image_ids[place].casefold() == search]
place = exact[0] if exact else candidates[st.session_state.get("drawn", 0) % len(candidates)]
answer = record.classes[scores.named[place]]
start = record.known.index(answer) if answer in record.known else 0
target = target_slot.selectbox(
    "Evidence for",
    range(len(record.known)),
    start,
    lambda i: record.class_name(record.known[i]),
    key=f"target {run.id} {place}",
)

data = study.read(study.row_of[scores.keys[place]])
image = pictures.large(data)
original, combined, about = st.columns([1, 1, 2])
with original:
    pictures.show(image, "The image", scores.image_ids[place])
with about:
    given = record.names[scores.truth[place]] if scores.truth[place] >= 0 else "none"
    st.markdown(f"Label: **{plain(given)}**  \nThe model's answer: **{plain(record.class_name(answer))}**")
    st.caption(
        "Yellow marks what speaks for the chosen class (Grad-CAM). Every map uses the full range of colour, "
        "so judge a layer by how often it is right."
    )
    opacity = st.slider("Strength of the maps", 0, 100, 55, 5, "%d%%") / 100
with st.spinner("Drawing the maps"):
    from sepl_core.diagnose import explain  # torch loads here, after the image is on screen
    from sepl_core.ui import layers, networks

    maps = networks.maps(networks.diagnoser(run, networks.Bar()), data, target)
with combined:
    pictures.show(explain.overlay(image, maps.combined, opacity), "The combined map", "All layers together")
layers.layer_maps(record, image, maps, [record.names[vote] for vote in scores.votes[place]], opacity)
