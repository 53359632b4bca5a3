"""One case at a time."""

from functools import partial

import streamlit as st

from sepl_core.review import reasons
from sepl_core.review.deciding import LONGEST_COMMENT, Hand
from sepl_core.review.desk import PAIR_KINDS, Case
from sepl_core.review.state import Verdicts
from sepl_core.ui import pictures
from sepl_core.ui.review import actions
from sepl_core.ui.review.viewer import viewer
from sepl_core.ui.text import guarded, plain

NUMBERED = 9


def show(hand: Hand, case: Case, verdicts: Verdicts) -> None:
    if case.kind in PAIR_KINDS:
        _pair(hand, case)
        return
    desk, row, blind = hand.desk, case.row, hand.mode == "blind"
    suggested = desk.suggested[row]
    left, right = st.columns([5, 6], gap="medium")
    with left:
        visible = viewer(desk, row, suggested if not blind and suggested in desk.run.record.known else None)
    with right:
        if blind:
            st.subheader("What is this?", anchor=False)
            st.caption("The label and the model's opinion appear after you answer.")
        else:
            _opinion(hand, case, verdicts)
        _buttons(hand, case, visible)
    _context(hand, row)


def _opinion(hand: Hand, case: Case, verdicts: Verdicts) -> None:
    desk, row = hand.desk, case.row
    name, confirmed = desk.study.class_name, desk.confirmation(row)
    where = " · ".join(filter(None, [desk.study.images["image_id"].iloc[row], desk.domains[row]]))
    given, suggested = st.columns(2, border=True)
    given.markdown(
        f":gray[:small[Label{plain(f', confirmed by {confirmed}') if confirmed else ''}]]  "
        f"\n**{plain(name(desk.labels[row]) or 'None')}**"
    )
    title = "The model suggests" if not desk.p_wrong[row] < 0.5 else "The model's next best guess"
    suggested.markdown(f":gray[:small[{title}]]  \n**{plain(name(desk.suggested[row]))}**")
    st.write(plain(reasons.reason(desk, case)))
    st.caption(
        "  \n".join(
            map(
                plain,
                [*reasons.scores(desk, row), reasons.votes(desk, row), *reasons.history(desk, row, verdicts), where],
            )
        )
    )


def _buttons(hand: Hand, case: Case, visible: bool) -> None:
    desk, row, blind = hand.desk, case.row, hand.mode == "blind"
    lesion, name = desk.lesion(row), desk.study.class_name
    whole = bool(lesion) and st.checkbox(
        f"Apply to all {len(lesion) + 1} images of this lesion or patient", key=f"whole {desk.keys[row]}"
    )
    rows = [row, *lesion] if whole else [row]
    actions.free_the_keys(whole, hand.mode, st.session_state.get("windowed"), st.session_state.pinned[0])

    def labelled(label: str) -> str:
        if blind:
            return (
                f"You said {name(label)}. The label was {name(desk.labels[row]) or 'empty'}, "
                f"and the model favoured {name(desk.favourite(row))}."
            )
        return f"{'Kept as' if label == desk.labels[row] else 'Relabelled as'} {name(label)}."

    def choice(text: str, label: str, key: str | None, primary: bool = False) -> None:
        actions.button(
            text,
            hand,
            partial(hand.label, rows, label),
            key,
            labelled(label),
            primary,
            not visible or not label,
            stretch=primary,
        )

    if not blind:
        with st.container(horizontal=True):
            choice("Keep the label", desk.labels[row], "K", True)
            choice("Take the suggestion", desk.suggested[row], "A", True)
    classes = desk.study.info.classes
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
            actions.button(text, hand, partial(hand.mark, rows, action), key, done, stretch=False)
        actions.button("Skip", hand, partial(hand.mark, [row], "skip"), "S", "Skipped.", stretch=False)
        if st.button("Comment", shortcut="N"):
            _comment(hand, row)


@st.dialog("Comment on this image")
def _comment(hand: Hand, row: int) -> None:
    with st.form("comment", border=False):
        text = st.text_input("Comment", max_chars=LONGEST_COMMENT, label_visibility="collapsed")
        if st.form_submit_button("Save", type="primary") and text.strip():
            with guarded():
                hand.comment(row, text)
                actions.moved_on("Comment saved.", keep_case=True)
                st.rerun()


def _context(hand: Hand, row: int) -> None:
    desk, blind = hand.desk, hand.mode == "blind"
    name = desk.study.class_name
    strips = [("Same lesion or patient", desk.lesion(row)[:3], not blind)]
    if not blind:
        strips += [
            (f"Most similar: {name(label)}", desk.nearest(row, label, 3), False)
            for label in (desk.labels[row], desk.suggested[row])
            if label
        ]
    for (title, rows, captioned), strip in pictures.grid([strip for strip in strips if strip[1]], 3):
        with strip:
            st.caption(plain(title))
            for other, cell in pictures.grid(rows, 3):
                with cell:
                    pictures.thumbnail(desk.study, other, name(desk.labels[other]) if captioned else None)


def _pair(hand: Hand, case: Case) -> None:
    desk = hand.desk
    actions.free_the_keys(hand.mode, st.session_state.pinned[0])
    st.write(plain(reasons.reason(desk, case)))
    for row, cell in zip((case.row, case.other), st.columns(2), strict=True):
        with cell, guarded():
            about = [
                desk.study.class_name(desk.labels[row]),
                desk.domains[row],
                desk.study.images["image_id"].iloc[row],
            ]
            pictures.show(
                pictures.large(desk.study.read(row)),
                "One of the two images",
                None if hand.mode == "blind" else " · ".join(filter(None, about)),
                340,
            )
    with st.container(horizontal=True):
        actions.button(
            "The same case", hand, partial(hand.pair, case.row, case.other, True), "Y", "Joined into one group.", True
        )
        actions.button("Different cases", hand, partial(hand.pair, case.row, case.other, False), "D", "Kept apart.")
        actions.button(
            "Exclude the right one",
            hand,
            partial(hand.drop_copy, case.row, case.other),
            "X",
            "Joined, and the copy excluded.",
        )
        actions.button("Skip", hand, partial(hand.mark, [case.row], "skip"), "S", "Skipped.")
