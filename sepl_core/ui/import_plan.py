"""An import's plan on screen: its questions, and then what it will do."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import pandas as pd
import streamlit as st
from PIL import ImageOps

from sepl_core.data import dicom, npz, sources
from sepl_core.data.decode import decode
from sepl_core.errors import SeplError
from sepl_core.importing import changes
from sepl_core.importing.choices import Option, Question
from sepl_core.importing.inventory import Inventory
from sepl_core.importing.plan import Plan
from sepl_core.importing.study import Request, plan_for
from sepl_core.ui import pictures
from sepl_core.ui.text import guarded, plain, table
from sepl_core.wording import counted
from sepl_core.workspace.studies import PASSED_OVER, domain_word

ROLES = {
    "image": ("Image", "The column that names each image's file."),
    "label": ("Label", "The diagnosis or class."),
    "domain": (
        "Clinic or scanner",
        "Or any other column to hold out in tests. A column of numbers is cut into ranges.",
    ),
    "group": ("Lesion or patient", "Images that share this value are never split between training and testing."),
}
TITLES = {role.capitalize(): title for role, (title, _) in ROLES.items()}
"""The plan's steps, under the names of the boxes that change them."""
LABEL_ANSWERS = ("label", "readers", "one_hot", "finding", "unticked")
NONE = "(none)"
SIDE_BY_SIDE = 3
"""With more options than this, one is shown at a time."""
KEPT_PLANS = SIDE_BY_SIDE + 1
"""One for the question, and one for each option on screen."""
EXAMPLES = 6
"""Images across the page."""
FIRST_ARRAYS = 200
"""Examples from an .npz file come from its first images, since it can only be read in order."""
WATCHED_TABLES = 100
"""Whose edits renew the plan. Some data sets have a text file beside every image."""


@dataclass
class Workings:
    """What is kept between reruns for one set of files."""

    key: str
    found: Inventory
    stamps: list[str]
    answers: dict[str, Any] = field(default_factory=dict)
    plans: dict[str, Plan] = field(default_factory=dict)


def settle(request: Request) -> Plan | None:
    """Ask what is in doubt, and put the answers in `request`. Gives the plan once nothing is."""
    work = _workings(request)
    request.choices = replace(request.choices, **work.answers)
    plan = None
    with guarded():
        plan = _plan(work, request)
    if plan and not plan.reasoning.questions:
        return plan
    if plan:
        _ask(work, request, plan.reasoning.questions[0])
    _start_over(work)
    return None


def show(plan: Plan) -> None:
    work = st.session_state.workings
    st.subheader("What SEPL understood", anchor=False)
    st.write(plain(_summary(plan)))
    _examples(plan, EXAMPLES)
    table(
        {
            "What": [TITLES.get(step.subject, step.subject) for step in plan.reasoning.steps],
            "Read as": [step.choice for step in plan.reasoning.steps],
            "Why": [step.basis for step in plan.reasoning.steps],
        }
    )
    with st.expander("Read it another way"):
        _columns(work, plan)
        _start_over(work)


def forget() -> None:
    st.session_state.pop("workings", None)


def _workings(request: Request) -> Workings:
    key = repr((request.paths, request.labels, request.add and request.name))
    work = st.session_state.get("workings")
    if not work or work.key != key or work.stamps != _stamps(work.found):
        with st.spinner("Looking through the files"):
            found = request.inventory()
        work = Workings(key, found, _stamps(found))
        st.session_state.workings = work
    return work


def _stamps(found: Inventory) -> list[str]:
    tables = [table.path for table in found.tables[:WATCHED_TABLES]]
    return [sources.stamp(str(path)) for path in [*found.given, *tables]]


def _plan(work: Workings, request: Request) -> Plan:
    study = request.study()
    key = repr((request.choices, study and (study.id, changes.version(study.folder))))
    if key not in work.plans:
        with st.spinner("Reading the tables and folders"):
            recent = dict(list(work.plans.items())[1 - KEPT_PLANS :])
            work.plans = recent | {key: plan_for(request, work.found)}
    return work.plans[key]


def _ask(work: Workings, request: Request, question: Question) -> None:
    st.subheader("One question first", anchor=False)
    st.write(plain(question.text))
    options = question.options
    if len(options) > SIDE_BY_SIDE:
        options = [
            st.selectbox("Choose", options, format_func=lambda one: one.title, label_visibility="collapsed", width=480)
        ]
    for number, (option, card) in enumerate(zip(options, st.columns(len(options), border=True), strict=True)):
        with card:
            _option(work, request, option, f"{question.text} {number}", EXAMPLES // len(options))


def _option(work: Workings, request: Request, option: Option, key: str, examples: int) -> None:
    st.markdown(f"**{plain(option.title)}**")
    answers = dict(option.answers)
    if option.typed:
        usual = answers[option.typed]
        answers[option.typed] = st.text_input("Its name", usual, key=f"typed {key}").strip() or usual
    with guarded():
        plan = _plan(work, replace(request, choices=replace(request.choices, **answers)))
        _examples(plan, max(examples, 3))
        st.caption(plain(_summary(plan)))
        if st.button("Use this", f"use {key}"):
            work.answers.update(answers)
            st.rerun()


def _start_over(work: Workings) -> None:
    if work.answers:
        st.button("Forget my choices", icon=":material/undo:", type="tertiary", on_click=work.answers.clear)


def _summary(plan: Plan) -> str:
    present = _present(plan)
    kinds = {name: len(set(present[name].unique()) - {""}) for name in ("label", "domain", "group")}
    parts = [counted(len(present), "image"), counted(kinds["label"], "class", "classes")]
    if kinds["domain"]:
        word = domain_word(plan.roles.domain or "", set(present["label"].unique()) - {""})
        parts.append(counted(kinds["domain"], word))
    if kinds["group"]:
        parts.append(counted(kinds["group"], "lesion or patient", "lesions or patients"))
    unlabelled = int((present["label"] == "").sum()) if kinds["label"] else 0
    passed_over = sum(reason.startswith(PASSED_OVER) for reason in plan.skipped.values())
    remarks = {
        "No file was found for {}.": (len(plan.rows) - len(present), "row"),
        "No label for {}.": (unlabelled, "image"),
        "Passed over: {}.": (passed_over, "other file"),
        "Cannot be used: {}.": (len(plan.skipped) - passed_over, "file"),
    }
    said = [text.format(counted(count, noun)) for text, (count, noun) in remarks.items() if count]
    return " ".join([f"{', '.join(parts)}.", *said])


def _present(plan: Plan) -> pd.DataFrame:
    return plan.rows if plan.arrays else plan.rows[[bool(match) for match in plan.files]]


def _examples(plan: Plan, count: int) -> None:
    rows = _present(plan)[: FIRST_ARRAYS if plan.arrays else None]
    chosen = _varied(rows, count)
    for (row, data), cell in zip(_pixels(plan, chosen), st.columns(count), strict=False):
        label, domain, group = rows.loc[row, ["label", "domain", "group"]]
        with cell, st.container(gap="xxsmall"):
            try:
                image = ImageOps.fit(decode(data, pictures.SMALL), (pictures.SMALL, pictures.SMALL * 3 // 4))
                pictures.show(image, "One of the images")
            except SeplError:
                st.caption(":material/broken_image: It cannot be opened.")
            name = plan.table[plan.roles.image][row].replace("\\", "/").rpartition("/")[2]
            st.markdown(f"**{plain(label or 'No label')}**")
            st.caption(plain(" · ".join(filter(None, [name, domain, group]))))


def _varied(rows: pd.DataFrame, count: int) -> list[int]:
    """Classes take turns, and within a class its domains do, so that a few images show the most."""
    place_in_cell = rows.groupby(["label", "domain"]).cumcount()
    domains_in_turn = rows.loc[place_in_cell.sort_values(kind="stable").index]
    places = pd.DataFrame({"in_cell": place_in_cell})
    places["in_class"] = domains_in_turn.groupby("label").cumcount()
    return sorted(places.sort_values(["in_class", "in_cell"], kind="stable").index[:count])


def _pixels(plan: Plan, rows: list[int]) -> Iterator[tuple[int, bytes]]:
    if plan.arrays:
        first = islice((picture for array in plan.arrays for picture in npz.pictures(array)), FIRST_ARRAYS)
        yield from ((row, data) for row, data in enumerate(first) if row in rows)
        return
    for row in rows:
        try:
            yield row, plan.files[row][0].read()
        except SeplError:
            yield row, b""


def _columns(work: Workings, plan: Plan) -> None:
    roles = plan.roles
    sample = [] if plan.arrays else _present(plan).index[:1].tolist()
    details = [name for _, data in _pixels(plan, sample) for name in _details(data)]
    for (role, (title, hint)), cell in zip(ROLES.items(), st.columns(4), strict=True):
        together = role == "label" and (roles.finding or roles.readers or roles.one_hot)
        now = "(as above)" if together else getattr(roles, role) or NONE
        further = {"image": [], "domain": [*details, NONE]}.get(role, [NONE])
        options = [now, *plan.table.columns, *further]
        key = f"{role} {work.key} {work.answers}"
        cell.selectbox(
            title,
            list(dict.fromkeys(options)),
            help=hint,
            key=key,
            disabled=role == "image" and not plan.tables,
            on_change=_choose,
            args=(work, role, key),
        )


def _details(data: bytes) -> list[str]:
    try:
        return list(dicom.details(data))
    except SeplError:
        return []


def _choose(work: Workings, role: str, key: str) -> None:
    if role == "label":
        for name in LABEL_ANSWERS:
            work.answers.pop(name, None)
    work.answers[role] = "" if st.session_state[key] == NONE else st.session_state[key]
