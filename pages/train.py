from dataclasses import asdict
from pathlib import Path
from typing import Any

import streamlit as st

from sepl_core import wording
from sepl_core.data import ham10000
from sepl_core.data.sources import check_inside
from sepl_core.review import classes
from sepl_core.settings import AGGREGATORS, FEWEST_TO_TUNE, LEARNERS, PRESETS, SEMI_SUPERVISED, STEPS, Settings
from sepl_core.ui import access, job_cards, selection
from sepl_core.ui.text import empty, guarded, heading, plain
from sepl_core.workspace import files, runs

TESTS = {
    "Check every {} in turn": "Tests on each without having seen it, then learns from all of them.",
    "Hold out one {}": "Learns from the others and tests on this one.",
    "Train on all": "The quickest. Tested on lesions or patients that it did not learn from.",
}
METHODS = {
    "standard": "Accurate and quick. Right for most studies.",
    "tuned": f"Also tunes a network to your images. More accurate, far slower, and needs {FEWEST_TO_TUNE:,} images.",
    "best": "Two larger networks, and a tuned one. The most accurate, and the slowest.",
    "paper": "Follows the research paper, with some changes. For comparison.",
}
AIMS = (0.9, 0.95, 0.98, 0.99)
NETWORKS = ["Pretrained", "Fine-tune it first", "My own checkpoint"]

heading("Train", "Teach a model from this study's images. It allows for wrong labels, and points them out afterwards.")
study = selection.need_study()
if job_cards.panel("train", "demo", "adapt"):
    st.stop()

if not (labels := classes.labels_of(study)):
    empty("No image in this study has a label yet, so there is nothing to learn from.", "Label some", "new_clinic")

name_key = f"run name {study.id}"
typed_name = st.session_state.get(name_key, "").strip()
may_be_skin = ham10000.names_its_classes(labels)
if may_be_skin and study.info.count < FEWEST_TO_TUNE and not study.info.synthetic:
    with st.container(border=True, horizontal=True, vertical_alignment="center"):
        st.markdown(
            "**Are these dermoscopy images?** A study this small does far better if it starts from the starter model. "
            "The result is for non-commercial use.",
            width="stretch",
        )
        if st.button("Start from the starter"):
            name = typed_name or f"From the starter, {study.info.name[:60]}"
            job_cards.launch("adapt", f"Training {name}", {"study": study.id, "model": None, "name": name})

if len(labels) < 2:
    only = plain(study.class_name(labels[0]))
    empty(f"Every label in this study is “{only}”. A model needs two classes to tell apart.", "Add images", "data")

chosen: dict[str, Any] = {}
left, right = st.columns(2, border=True)
with left:
    tests = list(TESTS)[0 if len(study.domains) > 1 else 2 :]
    test = st.radio(
        "How should it be tested?",
        tests,
        0,
        lambda test: test.format(study.domain_word),
        captions=[TESTS[test] for test in tests],
    )
    chosen["each_domain"] = test == "Check every {} in turn"
    if test == "Hold out one {}":
        chosen["hold_out"] = st.selectbox(f"{study.domain_word.capitalize()} to hold out", study.domains)
    if study.patient_columns:
        chosen["context"] = st.pills(
            "Patient details to use as well",
            list(study.patient_columns),
            selection_mode="multi",
            format_func=str.title,
            help="Each is kept only if it helps on images that were left out. Diagnose then asks for it.",
        )
with right:
    chosen["preset"] = st.radio("Method", METHODS, format_func=str.title, captions=list(METHODS.values()))
    if study.info.serious:
        chosen["sensitivity"] = st.segmented_control(
            "Share of serious cases to flag",
            AIMS,
            default=Settings.sensitivity,
            required=True,
            format_func=wording.aim,
            help="A higher aim misses fewer serious cases, and flags more harmless ones.",
        )
if not study.has_groups:
    st.warning(plain(wording.NO_GROUPS), icon=":material/warning:")

with st.expander("Advanced"):
    first, second, third = st.columns(3, gap="medium")
    with first:
        known = list(
            dict.fromkeys([PRESETS[chosen["preset"]][0], *(name for names in PRESETS.values() for name in names)])
        )
        chosen["backbone"] = st.selectbox(
            "Network",
            known,
            accept_new_options=True,
            help=(
                "Any timm name. For your own checkpoint, its architecture; "
                "torchvision's are written torchvision:resnet50."
            ),
        )
        source = st.radio("Weights", NETWORKS)
        if source == NETWORKS[2]:
            chosen["checkpoint"] = (
                st.text_input("Path of the checkpoint", placeholder=".safetensors or .pt").strip().strip('"') or None
            )
    with second:
        if source == NETWORKS[1]:
            chosen["learner"] = st.selectbox("Learner", LEARNERS, format_func=LEARNERS.__getitem__)
            chosen["depth"] = st.radio(
                "Depth",
                STEPS,
                format_func={"last": "The last blocks", "whole": "The whole network (needs a GPU)"}.__getitem__,
            )
            chosen["steps"] = st.number_input("Steps", 1, 1_000_000, STEPS[chosen["depth"]], 100)
        if st.toggle(
            "Flip labels, as an experiment", help="Gives some training images a wrong label, in this run only."
        ):
            chosen["flip"] = st.slider("Share flipped", 5, 60, 25, 5, "%d%%") / 100
        chosen["seed"] = st.number_input("Seed", 0, 2**31, 0)
    with third:
        chosen["gamma"] = st.slider("Share called ambiguous (γ)", 0.0, 0.9, Settings.gamma, 0.05)
        if chosen["preset"] == "paper":
            chosen["rounds"] = st.slider("Rounds", 0, 10, Settings.rounds)
            chosen["semi_supervised"] = st.selectbox(
                "Learning in the rounds", SEMI_SUPERVISED, format_func=SEMI_SUPERVISED.__getitem__
            )
            chosen["voters"] = st.slider("Voters, deepest first", 1, 7, Settings.voters)
            for field, title in (
                ("train_aggregator", "Merging votes in training"),
                ("aggregator", "Merging votes for answers"),
            ):
                chosen[field] = st.selectbox(title, AGGREGATORS, format_func=AGGREGATORS.__getitem__)
            chosen["learn_prior"] = st.toggle("Learn how common each class is")

settings = Settings(**chosen)
about = [
    settings.method_name.capitalize(),
    f"without {settings.hold_out[:30]}" if settings.hold_out else "",
    study.info.name[:40],
]
with st.container(horizontal=True, vertical_alignment="bottom"):
    # The suggestion follows the settings, so it is a placeholder: as the field's value it would replace a typed name.
    suggested = runs.unused_name(", ".join(filter(None, about)))
    st.text_input("Name of the run", "", files.LONGEST_NAME, name_key, placeholder=suggested, width=420)
    start = st.button(
        "Start training",
        type="primary",
        icon=":material/play_arrow:",
        disabled=source == NETWORKS[2] and not settings.checkpoint,
    )
if start:
    with guarded():
        if settings.checkpoint:
            chosen["checkpoint"] = str(
                check_inside(Path(settings.checkpoint).expanduser().absolute(), access.import_roots())
            )
        name = runs.free_name(typed_name or suggested)
        job_cards.launch(
            "train", f"Training {name}", {"study": study.id, "name": name, "settings": asdict(Settings(**chosen))}
        )

from sepl_core.features import device  # noqa: E402  (torch loads here, after the form is on screen)
from sepl_core.training import estimate  # noqa: E402

with guarded():
    seconds = estimate.seconds(study, settings)
    st.caption(plain(f"Roughly {wording.duration(seconds)} on this computer ({device.describe()})."))
    if (found := device.choice()).unused:
        st.warning(plain(found.unused), icon=":material/speed:")
    if found.remedy:
        st.code(found.remedy, language=None, wrap_lines=True)
