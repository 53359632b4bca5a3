from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import streamlit as st

from sepl_core import wording
from sepl_core.data import ham10000, patients
from sepl_core.data.sources import check_inside
from sepl_core.review import classes
from sepl_core.settings import AGGREGATORS, FEWEST_TO_TUNE, LEARNERS, PRESETS, SEMI_SUPERVISED, STEPS, Settings
from sepl_core.ui import access, job_cards, selection
from sepl_core.ui.text import empty, guarded, heading, plain, typed_path
from sepl_core.workspace import files, runs
from sepl_core.workspace.studies import Study

EACH_IN_TURN = "Check every {} in turn"
HOLD_OUT = "Hold out one {}"
ON_ALL = "Train on all"
TESTS = {
    EACH_IN_TURN: "Tests on each without having seen it, then learns from all of them.",
    HOLD_OUT: "Learns from the others and tests on this one.",
    ON_ALL: "The quickest. Tested on lesions or patients that it did not learn from.",
}
METHODS = {
    "standard": "Accurate and quick. Right for most studies.",
    "tuned": f"Also tunes a network to your images. Far slower, and needs {FEWEST_TO_TUNE:,} to learn from.",
    "best": f"Two larger networks, and from {FEWEST_TO_TUNE:,} images a tuned one. The slowest.",
    "paper": "Follows the research paper, with some changes. For comparison.",
}
TESTS_WHEN_TRAINED = TESTS | {
    ON_ALL: "The quickest. Not tested at all in a small study, with ERM++ or with a checkpoint."
}
METHODS_WHEN_TRAINED = METHODS | {
    "tuned": "The same as Standard, with the weights chosen under Advanced.",
    "best": "The network chosen under Advanced, and a second one. The slowest.",
}
"""A network that trains on the labels cannot be tested on them, and takes the tuned network's place."""
AIMS = (0.9, 0.95, 0.98, 0.99)
PRETRAINED = "Pretrained"
FINE_TUNED = "Fine-tune it first"
OWN_CHECKPOINT = "My own checkpoint"
DEPTHS = {"last": "The last blocks", "whole": "The whole network (needs a GPU)"}
ROUNDS = "Each round sets the most doubtful labels aside, and learns again with a guess for those images."
LEARNING = "MixMatch, which the paper uses, blends pairs of images. SoftMatch counts a guess less when it is unsure."

type Chosen = dict[str, Any]
"""Some of the fields of Settings."""


def offer_starter(study: Study, typed_name: str) -> None:
    with st.container(border=True, horizontal=True, vertical_alignment="center"):
        st.markdown(
            "**Are these dermoscopy images?** A study this small can do far better if it starts from the starter "
            "model. The result is for non-commercial use.",
            width="stretch",
        )
        if st.button("Start from the starter"):
            name = typed_name or f"From the starter, {study.info.name[:60]}"
            job_cards.launch("adapt", f"Training {name}", {"study": study.id, "model": None, "name": name})


def ask_test(study: Study, captions: dict[str, str]) -> Chosen:
    tests = list(TESTS) if len(study.domains) > 1 else [ON_ALL]
    test = st.radio(
        "How should it be tested?",
        tests,
        format_func=lambda test: test.format(study.domain_word),
        captions=[captions[test] for test in tests],
        key=f"test {study.id} {len(tests)}",
    )
    chosen: Chosen = {"each_domain": test == EACH_IN_TURN}
    if test == HOLD_OUT:
        chosen["hold_out"] = st.selectbox(f"{study.domain_word.capitalize()} to hold out", study.domains)
    if study.patient_columns:
        chosen["context"] = st.pills(
            "Patient details to use as well",
            list(study.patient_columns),
            selection_mode="multi",
            format_func=patients.TITLES.__getitem__,
            help="Each is kept only if it helps on images that were left out. Diagnose then asks for it.",
        )
    return chosen


def ask_method(study: Study, captions: dict[str, str]) -> Chosen:
    preset = st.radio("Method", METHODS, format_func=str.title, captions=list(captions.values()), key="method")
    chosen: Chosen = {"preset": preset}
    if study.info.serious:
        chosen["sensitivity"] = st.segmented_control(
            "Share of serious cases to flag",
            AIMS,
            default=Settings.sensitivity,
            required=True,
            format_func=wording.aim,
            help="A higher aim misses fewer serious cases, and flags more harmless ones.",
        )
    return chosen


def ask_backbone(preset: str) -> str:
    """The preset's own comes first."""
    known = dict.fromkeys([PRESETS[preset][0], *(name for names in PRESETS.values() for name in names)])
    hint = "Any timm name. For your own checkpoint, its architecture; torchvision's are written torchvision:resnet50."
    return st.selectbox("Network", list(known), accept_new_options=True, help=hint)


def ask_fine_tuning() -> Chosen:
    learner = st.selectbox("Learner", LEARNERS, format_func=LEARNERS.__getitem__)
    depth = st.radio("Depth", STEPS, format_func=DEPTHS.__getitem__)
    steps = st.number_input("Steps", 1, 1_000_000, STEPS[depth], 100)
    return {"learner": learner, "depth": depth, "steps": steps}


def ask_paper_options() -> Chosen:
    def one_of(title: str, names: dict[str, str], **options: Any) -> str:
        return st.selectbox(title, names, format_func=names.__getitem__, **options)

    rounds = st.slider("Rounds", 0, 10, Settings.rounds, help=ROUNDS)
    return {
        "rounds": rounds,
        "semi_supervised": one_of("Learning in the rounds", SEMI_SUPERVISED, help=LEARNING, disabled=not rounds),
        "voters": st.slider("Voters, deepest first", 1, 7, Settings.voters),
        "train_aggregator": one_of("Merging votes in training", AGGREGATORS),
        "aggregator": one_of("Merging votes for answers", AGGREGATORS),
        "learn_prior": st.toggle("Learn how common each class is"),
    }


def ask_advanced(preset: str) -> Chosen:
    """It holds a checkpoint of None while one is wanted and not yet given."""
    first, second, third = st.columns(3, gap="medium")
    with first:
        chosen: Chosen = {"backbone": ask_backbone(preset)}
        weights = st.radio("Weights", [PRETRAINED, FINE_TUNED, OWN_CHECKPOINT], key="weights")
        if weights == OWN_CHECKPOINT:
            path = typed_path(st.text_input("Path of the checkpoint", placeholder=".safetensors or .pt"))
            chosen["checkpoint"] = str(path) if path else None
    with second:
        if weights == FINE_TUNED:
            chosen |= ask_fine_tuning()
        hint = "Gives some training images a wrong label, in this run only."
        if st.toggle("Flip labels, as an experiment", help=hint):
            chosen["flip"] = st.slider("Share flipped", 5, 60, 25, 5, "%d%%") / 100
        chosen["seed"] = st.number_input("Seed", 0, 2**31, 0)
    with third:
        chosen["gamma"] = st.slider("Share called ambiguous (γ)", 0.0, 0.9, Settings.gamma, 0.05)
        if preset == "paper":
            chosen |= ask_paper_options()
    return chosen


def suggested_name(study: Study, settings: Settings) -> str:
    without = f"without {settings.hold_out[:30]}" if settings.hold_out else ""
    method = settings.method_in_full
    about = [method[0].upper() + method[1:], without, study.info.name[:40]]
    return runs.unused_name(", ".join(filter(None, about)))


def start_training(study: Study, settings: Settings, name: str) -> None:
    if settings.checkpoint:
        allowed = check_inside(Path(settings.checkpoint), access.import_roots())
        settings = replace(settings, checkpoint=str(allowed))
    name = runs.free_name(name)
    job_cards.launch("train", f"Training {name}", {"study": study.id, "name": name, "settings": asdict(settings)})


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
    offer_starter(study, typed_name)

if len(labels) < 2:
    only = plain(study.class_name(labels[0]))
    empty(f"Every label in this study is “{only}”. A model needs two classes to tell apart.", "Add images", "data")

is_trained = st.session_state.get("weights", PRETRAINED) != PRETRAINED
left, right = st.columns(2, border=True)
with left:
    chosen = ask_test(study, TESTS_WHEN_TRAINED if is_trained else TESTS)
with right:
    chosen |= ask_method(study, METHODS_WHEN_TRAINED if is_trained else METHODS)
if not study.has_groups:
    st.warning(plain(wording.NO_GROUPS), icon=":material/warning:")
with st.expander("Advanced"):
    chosen |= ask_advanced(chosen["preset"])

settings = Settings(**chosen)
lacks_checkpoint = "checkpoint" in chosen and not settings.checkpoint
with st.container(horizontal=True, vertical_alignment="bottom"):
    # The suggestion follows the settings, so it is a placeholder: as the field's value it would replace a typed name.
    suggested = suggested_name(study, settings)
    st.text_input("Name of the run", "", files.LONGEST_NAME, name_key, placeholder=suggested, width=420)
    start = st.button("Start training", type="primary", icon=":material/play_arrow:", disabled=lacks_checkpoint)
if start:
    with guarded():
        start_training(study, settings, typed_name or suggested)

from sepl_core.features import device  # noqa: E402  (torch loads here, after the form is on screen)
from sepl_core.training import estimate  # noqa: E402

with guarded():
    seconds = estimate.seconds(study, settings)
    st.caption(plain(f"Roughly {wording.duration(seconds)} on this computer ({device.describe()})."))
    if (found := device.choice()).unused:
        st.warning(plain(found.unused), icon=":material/speed:")
    if found.remedy:
        st.code(found.remedy, language=None, wrap_lines=True)
