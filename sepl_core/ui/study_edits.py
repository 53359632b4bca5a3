"""Editing a study's classes, domains and proven labels. Each edit can be undone."""

from collections.abc import Callable
from typing import NamedTuple

import pandas as pd
import streamlit as st

from sepl_core.data import columns, confirmation
from sepl_core.errors import SeplError
from sepl_core.importing import changes, classes, derived
from sepl_core.importing.study import set_confirmation
from sepl_core.ui.text import guarded, plain
from sepl_core.workspace import files
from sepl_core.workspace.studies import Content, Info, Study

NONE = "(none)"
SAMPLED_CELLS = 500
"""Enough to tell that a column holds numbers."""


class ClassRow(NamedTuple):
    name: str
    merge_into: str | None
    serious: bool


@st.dialog("Classes", width="medium")
def edit_classes(study: Study) -> None:
    """The dialog keeps the study as it was when opened, so only what this user changes is written."""
    info = study.info
    st.caption("Models trained from now on flag an image for attention when a serious class cannot be ruled out.")
    wanted = {label: _class_row(study, label) for label in info.classes}
    merges = {label: row.merge_into for label, row in wanted.items() if row.merge_into}
    remaining = [label for label in info.classes if label not in merges]
    order_before = remaining if info.ordered else []
    order = _order(study, remaining, order_before)

    def edit(now: Info, content: Content) -> None:
        classes.existing(now, wanted)
        for label, row in wanted.items():
            if row.serious != (label in info.serious):
                others = [other for other in now.serious if other != label]
                now.serious = [*others, label] if row.serious else others
        classes.rename(now, content, merges)
        names = {label: row.name for label, row in wanted.items() if label not in merges}
        classes.set_names(now, {label: name for label, name in names.items() if name != study.class_name(label)})
        if order != order_before:
            classes.set_order(now, order)

    for label, into in merges.items():
        count = (study.images["label"] == label).sum()
        st.info(
            plain(f"Every image of {study.class_name(label)} ({count:,}) will be labelled {study.class_name(into)}.")
        )
    _apply(study, "classes", edit)


def edit_domains(study: Study) -> None:
    taken = (study.info.roles["image"], study.info.roles["label"])
    options = [NONE, *(column for column in study.table.columns if column not in taken)]
    now = study.info.roles["domain"]
    place = options.index(now) if now in options else 0
    column = st.selectbox("Split by", options, place, key=f"split {study.id} {now}")
    text = ""
    if column != NONE and _holds_numbers(study.table[column]):
        usual = " ".join(f"{cut:g}" for cut in study.info.cuts) if column == now else ""
        text = st.text_input("Cut after these values", usual, placeholder="Empty for four equal parts")
    if st.button("Apply", type="primary", key=f"apply domains {study.id}"):
        with guarded():
            cuts = columns.numbers(pd.Series(text.replace(";", " ").replace(", ", " ").split(), dtype=str))
            if cuts.isna().any():
                raise SeplError("Give the cuts as numbers with spaces between them, such as 40 50 65.")
            derived.split_by(study, "" if column == NONE else column, cuts.tolist())
            st.rerun()


def edit_proven(study: Study) -> None:
    st.caption(
        "Models trained from now on treat these labels as right, but for a rare clerical mix-up. "
        "The column never affects a prediction."
    )
    roles = study.info.roles
    options = [NONE, *(column for column in study.table.columns if column != roles["image"])]
    now = roles.get("confirmed")
    place = options.index(now) if now in options else 0
    column = st.selectbox("How each label was confirmed", options, place, key=f"confirmed {study.id} {now}")
    trusted: list[str] = []
    if column != NONE:
        values = confirmation.values(study.table[column])
        if len(values) > confirmation.MOST_VALUES:
            st.info(f"That column has {len(values):,} different values. Choose one that names a few kinds of proof.")
            return
        usual = study.info.trusted if column == now else confirmation.proven_values(study.table[column])
        ticked = [value for value in values if value.casefold() in map(str.casefold, usual)]
        trusted = st.multiselect(
            "Values that prove a label", values, ticked, key=f"trusted {study.id} {column} {ticked}"
        )
    column = "" if column == NONE else column
    _apply(study, "proven", lambda info, content: set_confirmation(info, content.table, column, trusted))


def _holds_numbers(cells: pd.Series) -> bool:
    return bool(columns.numbers(cells[cells != ""].iloc[:SAMPLED_CELLS]).count())


def _apply(study: Study, what: str, edit: Callable[[Info, Content], None]) -> None:
    if st.button("Apply", type="primary", key=f"apply {what} {study.id}"):
        with guarded():
            with changes.editing(study) as (info, content):
                edit(info, content)
            st.rerun()


def _class_row(study: Study, label: str) -> ClassRow:
    key = f"{study.id} {label} {study.class_name(label)} {label in study.info.serious}"
    others = [other for other in study.info.classes if other != label]
    name, into, serious = st.columns([5, 4, 2], vertical_alignment="center")
    return ClassRow(
        name=name.text_input(
            f"Name of {plain(label)}",
            study.class_name(label),
            files.LONGEST_NAME,
            f"name {key}",
            label_visibility="collapsed",
        ),
        merge_into=into.selectbox(
            f"Merge {plain(label)} into",
            others,
            None,
            study.class_name,
            f"into {key}",
            placeholder="Merge into…",
            label_visibility="collapsed",
        ),
        serious=serious.checkbox("Serious", label in study.info.serious, f"serious {key}"),
    )


def _order(study: Study, labels: list[str], before: list[str]) -> list[str]:
    if not st.toggle("The classes are grades, with an order", study.info.ordered):
        return []
    return st.multiselect("Pick every grade, from the lowest up", labels, before, study.class_name)
