"""The lead's view of blind readings: start one, send and take back packets, and see what came of it."""

from functools import partial
from typing import Any

import streamlit as st

from sepl_core import wording
from sepl_core.errors import SeplError
from sepl_core.reporting import packet, reading_results
from sepl_core.review import protocol, queues
from sepl_core.review.protocol import MOST_CASES, Task, Team
from sepl_core.review.state import ReviewState, person
from sepl_core.review.worklist import Worklist
from sepl_core.ui import access, explore, session
from sepl_core.ui.results.summary import boxed
from sepl_core.ui.text import guarded, plain, table
from sepl_core.workspace import files
from sepl_core.workspace.readings import Reading
from sepl_core.workspace.studies import Study

AUDIT = "Audit of a random sample"
USUAL_COUNT = 100


def show(worklist: Worklist, decided: ReviewState, lead: str, picked: explore.Picked | None) -> None:
    if worklist.experiment:
        st.info("Blind readings are of the real labels. Choose a run without flipped labels in the sidebar.")
        return
    tasks = protocol.open_tasks(worklist.study, decided)
    with st.expander("Start a blind reading", expanded=not decided.readings, key=f"start {len(decided.readings)}"):
        _form(worklist, decided, lead, picked)
    if decided.readings:
        _returns(worklist, are_due=bool(tasks))
    for reading in reversed(decided.readings.values()):
        with st.container(border=True):
            _reading(worklist, decided, reading, [task for task in tasks if task.reading is reading], lead)


def _form(worklist: Worklist, decided: ReviewState, lead: str, picked: explore.Picked | None) -> None:
    st.write(
        "Readers see no label, and nothing from the model or a colleague. "
        "Where they differ from the label, an adjudicator decides."
    )
    names = (queues.LIKELY_WRONG, queues.HARD, queues.AMBIGUOUS, "Unsure", queues.DISAGREE, queues.EVERYTHING)
    sets = {name: queues.cases_in(worklist, decided, name) for name in names}
    if picked:
        sets[picked.title] = explore.rows_of(worklist, picked)
    titles = {AUDIT: AUDIT} | {name: f"{name} ({len(rows):,})" for name, rows in sets.items() if len(rows)}
    people = access.users() or sorted({lead, *decided.live["reviewer"]})
    key = f"reading {len(decided.readings)}"
    left, right = st.columns(2)
    title = left.selectbox("Which images?", titles, format_func=titles.__getitem__, key=f"{key} images")
    count = right.number_input("At most how many?", 1, MOST_CASES, USUAL_COUNT, 10, key=f"{key} count")
    readers = left.multiselect(
        "Readers", people, key=f"{key} readers", accept_new_options=True, placeholder="Type a name and press Enter"
    )
    adjudicator = right.selectbox(
        "Adjudicator",
        people,
        None,
        key=f"{key} adjudicator",
        accept_new_options=not access.is_shared(),
        placeholder="Type a name and press Enter",
    )
    reads = st.segmented_control("Blind reads of each image", [1, 2], default=1, required=True, key=f"{key} reads")
    if person(lead) in map(person, readers):
        st.info("You are a reader, so this screen will be hidden from you too, until you hand in.")
    if st.button("Assign", type="primary", key=f"{key} assign"):
        with guarded():
            team = Team(lead, readers, adjudicator or "", reads or 1)
            protocol.assign(worklist, title, team, None if title == AUDIT else sets[title].tolist(), count)
            st.rerun()


def _returns(worklist: Worklist, are_due: bool) -> None:
    key = f"returns {session.counter('merges')}"

    def merged(upload: Any) -> str:
        try:
            return packet.merge(worklist.study, upload.getvalue())
        except SeplError as error:
            return f"{upload.name}: {error}"

    def merge() -> None:
        st.session_state.merge_results = [merged(upload) for upload in st.session_state[key]]
        session.advance("merges")

    with st.expander("Answers that came back from a packet", expanded=are_due):
        st.file_uploader(
            "Files of answers",
            accept_multiple_files=True,
            key=key,
            on_change=merge,
            max_upload_size=1,
            label_visibility="collapsed",
        )
    for said in st.session_state.pop("merge_results", []):
        st.info(plain(said))


def _reading(worklist: Worklist, decided: ReviewState, reading: Reading, tasks: list[Task], lead: str) -> None:
    images = wording.counted(len(reading.labels), "image")
    title = f"{reading.title}: {images}" if reading.drawn_from else f"A reading of {images} from “{reading.title}”"
    st.subheader(plain(title), anchor=False)
    st.caption(plain(f"Assigned by {reading.lead} on {reading.created[:10]}. Adjudicator: {reading.adjudicator}."))
    if reading.drawn_from:
        boxed([reading_results.audit(worklist, decided, reading)], [])
    if outcome := reading_results.outcome(decided, reading):
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown(" · ".join(f"{word}: **{len(keys):,}**" for word, keys in outcome.items()), width="stretch")
            explore.offer("Show the images", outcome, key=reading.id)
    _readers(decided, reading, tasks)
    _agreement(worklist, decided, reading)
    _controls(worklist.study, decided, reading, bool(tasks), lead)


def _readers(decided: ReviewState, reading: Reading, tasks: list[Task]) -> None:
    for assignment in reading.assignments:
        task = next((task for task in tasks if task.assignment is assignment), None)
        read = len(decided.reads[reading.id][person(assignment.reader)])
        progress = f"{read:,} of {len(assignment.keys):,} read{'' if task else ', handed in'}"
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown(f"**{plain(assignment.reader)}**: {progress}", width="stretch")
            if task:
                st.download_button(
                    "Packet, for reading without SEPL",
                    partial(packet.make, task),
                    f"reading-{assignment.token}.html",
                    key=f"packet {assignment.token}",
                    icon=":material/download:",
                    on_click="ignore",
                    help="One page that works offline. It holds the pictures, so any text burnt into them goes along.",
                )


def _agreement(worklist: Worklist, decided: ReviewState, reading: Reading) -> None:
    if len(figures := reading_results.agreement(worklist, decided, reading)):
        table(figures)
        caption = "Kappa is 1 for full agreement and 0 for chance. Ranges are 95% intervals."
        if not reading.drawn_from:
            caption += " These images are not a random sample, so the figures hold for them alone."
        st.caption(caption)


def _controls(study: Study, decided: ReviewState, reading: Reading, is_open: bool, lead: str) -> None:
    disputed = [key for key in reading.labels if key in decided.disputed and key in study.row_of]
    with st.container(horizontal=True):
        if disputed:
            first = (explore.Picked("Disputes", disputed, study.id), study.row_of[disputed[0]])
            label = f"Open the {wording.counted(len(disputed), 'dispute')}"
            st.button(label, f"disputes {reading.id}", on_click=explore.pick, args=first)
        if is_open or disputed:
            with st.popover("Name another adjudicator"), st.form(f"adjudicator {reading.id}", border=False):
                name = st.text_input("Name", max_chars=files.LONGEST_NAME)
                if st.form_submit_button("Save"):
                    with guarded():
                        protocol.name_adjudicator(study, reading, name)
                        st.rerun()
        if is_open:
            with st.popover("Close the reading"):
                st.write("What has been read so far counts, and the rest is given up. This cannot be undone.")
                st.button("Close it", f"close {reading.id}", on_click=protocol.close, args=(study, reading, lead))
