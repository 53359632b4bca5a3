"""Review for someone who may see the labels: the toolbar, and the queue that it chooses."""

from functools import partial

import numpy as np
import streamlit as st

from sepl_core import wording
from sepl_core.reporting import verdict
from sepl_core.review import queues
from sepl_core.review.queues import Filters
from sepl_core.review.reviewer import Reviewer
from sepl_core.review.state import ReviewState
from sepl_core.review.worklist import Worklist
from sepl_core.ui import explore
from sepl_core.ui.explore import GRID, ONE_BY_ONE
from sepl_core.ui.review import actions, case, cursor, grid, readings, several, summary
from sepl_core.ui.text import go, onward, plain, views
from sepl_core.workspace import clinic_plan
from sepl_core.workspace.records import TRAINED

FILTERS = ("label", "domain", "suggested")


def show(worklist: Worklist, decided: ReviewState, name: str) -> None:
    picked = st.session_state.get("picked")
    picked = picked if picked and picked.study == worklist.study.id else None
    bar = st.container(horizontal=True, vertical_alignment="center", gap="xsmall")
    with bar:
        view = views([ONE_BY_ONE, GRID, "Readings", "Progress"], "review")
    if view == "Readings":
        return readings.show(worklist, decided, name, picked)
    if view == "Progress":
        return summary.show(worklist, decided)
    with bar:
        queue_name = _queue_box(worklist, picked)
        filters = Filters() if queue_name in (queues.SELECTION, queues.TO_LABEL) else _filters(worklist)
        _search(worklist)
    selected = picked if queue_name == queues.SELECTION else None
    unfiltered = explore.rows_of(worklist, selected) if selected else queues.cases_in(worklist, decided, queue_name)
    queue = queues.filtered(worklist, decided, unfiltered, filters)
    place = cursor.follow(worklist, (name, queue_name, filters, picked), queue)
    reviewer = Reviewer(worklist, name, actions.press(), blind=queue_name == queues.TO_LABEL)

    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        count = _size_in_words(len(queue), queue_name, selected)
        st.markdown(" · ".join(filter(None, [plain(count), actions.said()])), width="stretch")
        if view == ONE_BY_ONE:
            cursor.buttons(place)
        _undo(reviewer, decided, place)
    if hidden := len(unfiltered) - len(queue):
        _offer_to_clear_filters(hidden)
    _warn_if_unfit(worklist, queue_name)
    if view == ONE_BY_ONE and place.case is not None:
        shown = worklist.case(place.case)
        if shown.other >= 0:
            several.show(reviewer, shown, decided)
        else:
            case.show(reviewer, shown, decided, queue_name)
    elif len(queue):
        grid.show(reviewer, queue, decided)
    elif not hidden:
        _nothing_left(worklist, decided, queue_name)


def _size_in_words(size: int, queue: str, selected: explore.Picked | None) -> str:
    if selected:
        return f"{selected.title}: {wording.counted(size, 'image')}"
    cases = wording.counted(size, "case")
    return f"{cases} to label" if queue == queues.TO_LABEL else cases


def _offer_to_clear_filters(hidden: int) -> None:
    cleared = dict.fromkeys(FILTERS)
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption(f"Filters hide {wording.counted(hidden, 'case')} of this queue.", width="content")
        st.button("Clear the filters", type="tertiary", on_click=st.session_state.update, args=(cleared,))


def _queue_box(worklist: Worklist, picked: explore.Picked | None) -> str:
    is_visit = worklist.run and worklist.run.record.kind != TRAINED and clinic_plan.read(worklist.study).in_turns
    options = [queues.TO_LABEL, *queues.QUEUES] if is_visit else [*queues.QUEUES]
    if picked:
        options.append(queues.SELECTION)
    return st.selectbox("Queue", options, key="queue", bind="query-params", label_visibility="collapsed", width=240)


def _filters(worklist: Worklist) -> Filters:
    study = worklist.study
    classes = worklist.classes.tolist()
    box = partial(st.selectbox, index=None, bind="query-params", placeholder="Any")
    with st.popover("Filters", icon=":material/filter_list:"):
        return Filters(
            label=box("Label", classes, format_func=worklist.name, key="label"),
            domain=box(study.domain_word.capitalize(), study.domains, key="domain"),
            suggested=box("Suggested class", classes, format_func=worklist.name, key="suggested"),
        )


def _search(worklist: Worklist) -> None:
    def find() -> None:
        if text := st.session_state.search.strip():
            keys = worklist.keys[queues.by_name(worklist, text)].tolist()
            picked = explore.Picked(f"Named “{text[:40]}”", keys, worklist.study.id)
            st.session_state.update(picked=picked, queue=queues.SELECTION, search="")

    st.text_input(
        "Find an image by name",
        key="search",
        placeholder="Find by name",
        icon=":material/search:",
        label_visibility="collapsed",
        width=190,
        on_change=find,
    )


def _undo(reviewer: Reviewer, decided: ReviewState, place: cursor.Cursor) -> None:
    """It leads back to the case that it reopens."""
    worklist = reviewer.worklist
    last = reviewer.last_action(decided)
    touched = worklist.among(last["key"])
    seen = place.order[: len(place.order) if place.is_done else place.at + 1]
    rows_seen = worklist.cases["row"].to_numpy()[seen]
    latest_first = seen[touched[rows_seen]][::-1]
    cases = [*latest_first, *np.flatnonzero(touched)]  # an image's own case is numbered as its row
    back = int(cases[0]) if cases else None
    actions.button("Undo", reviewer.undo, "Z", back, disabled=last.empty)


def _warn_if_unfit(worklist: Worklist, queue: str) -> None:
    fitness = worklist.run and verdict.label_judging(worklist.run.record)
    if queue != queues.TO_LABEL and fitness and fitness.tone == verdict.BAD:
        st.warning(
            "This model is not good enough to judge labels. Take its doubts as hints only.", icon=":material/warning:"
        )


def _nothing_left(worklist: Worklist, decided: ReviewState, queue: str) -> None:
    run = worklist.run
    if run and queue == queues.TO_LABEL:
        st.success("You have been through all the images that were chosen.", icon=":material/task_alt:")
        go("Adapt the model", "new_clinic", step="Adapt", model=run.record.source)
    elif queue == queues.SELECTION:
        st.info("No image of this study fits.")
    elif queue in (queues.LIKELY_WRONG, queues.HARD, queues.AMBIGUOUS) and not (run and run.scores.trained.any()):
        st.info("No model has checked these labels yet. Train one, or choose “Everything”.")
    elif queue == queues.HARD and not worklist.proven.any():
        st.info(
            "A hard case is a proven label that the model disagrees with. Mark proven labels on Data, and train again."
        )
    elif run and queue == queues.LIKELY_WRONG:
        st.info(
            plain(f"The model disputes none of the labels that are open for review. {verdict.wrong_labels(run.record)}")
        )
        onward("Go on with the most doubtful", on_click=st.session_state.update, kwargs={"queue": queues.EVERYTHING})
    else:
        st.success("This queue is empty.", icon=":material/task_alt:")
    if held := len(decided.being_read):
        st.caption(f"Being read blind, and so in no queue: {wording.counted(held, 'image')}.")
