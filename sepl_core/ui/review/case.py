"""One case at a time."""

from functools import partial

import streamlit as st

from sepl_core.reporting.verdict import cannot_count
from sepl_core.review import reasons
from sepl_core.review.findings import PAIR_KINDS
from sepl_core.review.reviewer import LONGEST_COMMENT, Reviewer
from sepl_core.review.state import ReviewState
from sepl_core.scoring.suspicion import LIKELY
from sepl_core.ui import pictures
from sepl_core.ui.review import actions
from sepl_core.ui.review.viewer import viewer
from sepl_core.ui.text import guarded, plain
from sepl_core.workspace.scores import Finding

NUMBERED = 9


def show(reviewer: Reviewer, case: Finding, decided: ReviewState) -> None:
    if case.kind in PAIR_KINDS:
        _pair(reviewer, case)
        return
    worklist = reviewer.worklist
    row = case.row
    blind = reviewer.mode == "blind"
    suggested = worklist.suggested[row]
    left, right = st.columns([5, 6], gap="medium")
    with left:
        visible = viewer(worklist, row, suggested if not blind and suggested in worklist.run.record.known else None)
    with right:
        if blind:
            st.subheader("What is this?", anchor=False)
            if worklist.labels[row]:
                st.caption("The label and the model's opinion appear after you answer.")
            else:
                st.caption(plain(f"{reasons.whereabouts(worklist, row)}. Use the pathology result if there is one."))
        else:
            _opinion(reviewer, case, decided)
        _buttons(reviewer, case, visible)
    _context(reviewer, row)


def _opinion(reviewer: Reviewer, case: Finding, decided: ReviewState) -> None:
    worklist = reviewer.worklist
    row = case.row
    name = worklist.name
    confirmed = worklist.confirmation(row)
    where = reasons.whereabouts(worklist, row)
    given, suggested = st.columns(2, border=True)
    given.markdown(
        f":gray[:small[Label{plain(f', confirmed by {confirmed}') if confirmed else ''}]]  "
        f"\n**{plain(name(worklist.labels[row]) or 'None')}**"
    )
    title = "The model suggests" if not worklist.p_wrong[row] < LIKELY else "The model's next best guess"
    title = "From the image alone" if worklist.hardness[row] else title
    suggested.markdown(f":gray[:small[{title}]]  \n**{plain(name(worklist.suggested[row]))}**")
    st.write(plain(reasons.reason(worklist, case)))
    details = [
        *reasons.scores(worklist, row, cannot_count(worklist.run.record)),
        reasons.votes(worklist, row),
        *reasons.history(worklist, row, decided),
    ]
    st.caption("  \n".join(plain(line) for line in [*details, where] if line))


def _buttons(reviewer: Reviewer, case: Finding, visible: bool) -> None:
    worklist = reviewer.worklist
    row = case.row
    blind = reviewer.mode == "blind"
    lesion = worklist.lesion(row)
    name = worklist.name
    whole = bool(lesion) and st.checkbox(
        f"Apply to all {len(lesion) + 1} images of this lesion or patient", key=f"whole {worklist.keys[row]}"
    )
    rows = [row, *lesion] if whole else [row]
    actions.free_the_keys(whole, reviewer.mode, st.session_state.get("windowed"), st.session_state.pinned[0])

    def labelled(label: str) -> str:
        if blind and not worklist.labels[row]:  # the model's view would colour the next answers, which test it
            return f"Labelled as {name(label)}."
        if blind:
            return (
                f"You said {name(label)}. The label was {name(worklist.labels[row])}, "
                f"and the model favoured {name(worklist.favourite(row))}."
            )
        return f"{'Kept as' if label == worklist.labels[row] else 'Relabelled as'} {name(label)}."

    def choice(text: str, label: str, key: str | None, primary: bool = False) -> None:
        actions.button(
            text,
            reviewer,
            partial(reviewer.label, rows, label),
            key,
            labelled(label),
            primary,
            not visible or not label,
            stretch=primary,
        )

    if not blind:
        with st.container(horizontal=True):
            choice("Keep the label", worklist.labels[row], "K", True)
            choice("Take the suggestion", worklist.suggested[row] if worklist.disputable(row) else "", "A", True)
    classes = list(worklist.choices())
    with st.container(horizontal=True, gap="xsmall", vertical_alignment="bottom"):
        for number, label in enumerate(classes[:NUMBERED], 1):
            choice(plain(name(label)), label, str(number))
        if classes[NUMBERED:]:
            other = st.selectbox(
                "Another class", classes[NUMBERED:], format_func=name, width=220, label_visibility="collapsed"
            )
            choice("Choose", other, "0")
    with st.container(horizontal=True, gap="xsmall"):
        for text, action, key, done in (
            ("Unsure", "unsure", "U", "Marked as unsure."),
            ("Exclude", "exclude", "X", "Excluded."),
        ):
            actions.button(text, reviewer, partial(reviewer.mark, rows, action), key, done, stretch=False)
        actions.button("Skip", reviewer, partial(reviewer.mark, [row], "skip"), "S", "Skipped.", stretch=False)
        if st.button("Comment", shortcut="N"):
            _comment(reviewer, row)


@st.dialog("Comment on this image")
def _comment(reviewer: Reviewer, row: int) -> None:
    with st.form("comment", border=False):
        text = st.text_input("Comment", max_chars=LONGEST_COMMENT, label_visibility="collapsed")
        if st.form_submit_button("Save", type="primary") and text.strip():
            with guarded():
                reviewer.comment(row, text)
                actions.moved_on("Comment saved.", keep_case=True)
                st.rerun()


def _context(reviewer: Reviewer, row: int) -> None:
    worklist = reviewer.worklist
    blind = reviewer.mode == "blind"
    name = worklist.name
    strips = [("Same lesion or patient", worklist.lesion(row)[:3], not blind)]
    if not blind:
        strips += [
            (f"Most similar: {name(label)}", worklist.nearest(row, label, 3), False)
            for label in (worklist.labels[row], worklist.suggested[row])
            if label
        ]
    for (title, rows, captioned), strip in pictures.grid([strip for strip in strips if strip[1]], 3):
        with strip:
            st.caption(plain(title))
            for other, cell in pictures.grid(rows, 3):
                with cell:
                    pictures.thumbnail(worklist.study, other, name(worklist.labels[other]) if captioned else None)


def _pair(reviewer: Reviewer, case: Finding) -> None:
    worklist = reviewer.worklist
    actions.free_the_keys(reviewer.mode, st.session_state.pinned[0])
    st.write(plain(reasons.reason(worklist, case)))
    for row, cell in zip((case.row, case.other), st.columns(2), strict=True):
        with cell, guarded():
            about = [
                worklist.name(worklist.labels[row]),
                worklist.domains[row],
                worklist.study.images["image_id"].iloc[row],
            ]
            pictures.show(
                pictures.large(worklist.study.read(row)),
                "One of the two images",
                None if reviewer.mode == "blind" else " · ".join(filter(None, about)),
                340,
            )
    with st.container(horizontal=True):
        actions.button(
            "The same case",
            reviewer,
            partial(reviewer.pair, case.row, case.other, True),
            "Y",
            "Joined into one group.",
            True,
        )
        actions.button(
            "Different cases", reviewer, partial(reviewer.pair, case.row, case.other, False), "D", "Kept apart."
        )
        actions.button(
            "Exclude the right one",
            reviewer,
            partial(reviewer.drop_copy, case.row, case.other),
            "X",
            "Joined, and the copy excluded.",
        )
        actions.button("Skip", reviewer, partial(reviewer.mark, [case.row], "skip"), "S", "Skipped.")
