"""The plan as a study stores it, and as it comes back for a later import."""

import os
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from sepl_core.data import columns
from sepl_core.data.sources import Source
from sepl_core.importing import classes, grouping, label_columns
from sepl_core.importing.choices import Choices
from sepl_core.importing.listing import Context
from sepl_core.importing.plan import Plan
from sepl_core.workspace.studies import Info, Study

ROLES = ("image", "label", "domain", "group")
ANSWERS = ("finding", "unticked", "ids_within", "folders")


def roles_of(info: Info) -> Choices:
    roles = {role: info.roles.get(role, "") for role in ROLES}
    return replace(Choices(readers=info.readers, one_hot=info.one_hot), **roles, **info.answers)  # type: ignore[arg-type]


def context_of(study: Study | None, adding: bool) -> Context:
    if study is None:
        return Context()
    if adding:
        return Context(roles_of(study.info), classes.finder(study.info), _images_of(study), study.table)

    # Importing again may rename classes, so only the user's own merges are held to.
    known = {label.casefold() for label in study.info.classes}
    merged = {columns.spelling(old): new for old, new in study.info.merged.items()}

    def class_for(label: str) -> str | None:
        return merged.get(columns.spelling(label)) or (label if label.casefold() in known else None)

    unused = [role for role in ("domain", "group") if not study.info.roles.get(role)]
    declined = tuple(role for role in unused if grouping.usual_columns(_free_columns(study), role))
    return Context(roles_of(study.info), class_for, declined=declined)


def _free_columns(study: Study) -> pd.DataFrame:
    """Those that came with the last whole import and play no role."""
    return study.table[: study.info.imported].drop(columns=list(study.info.roles.values()), errors="ignore")


def _images_of(study: Study) -> list[Source]:
    """Each is named as if it lay in its clinic's folder, so that a table's own column tells namesakes apart."""
    column = grouping.clinic_column(study.table)
    clinics = study.table[column].tolist() if column else [""] * len(study.table)
    places = study.images[["path", "member"]].to_numpy().tolist()
    return [
        Source(os.path.join(study.folder, path), member, "/".join(filter(None, [clinic, path, member])))
        for clinic, (path, member) in zip(clinics, places, strict=True)
    ]


def record(info: Info, plan: Plan, cuts: Sequence[float]) -> None:
    """After a whole import."""
    info.roles = info.roles | {role: getattr(plan.roles, role) or "" for role in ROLES}
    info.readers = plan.roles.readers or []
    info.one_hot = plan.roles.one_hot
    info.answers = {name: value for name in ANSWERS if (value := getattr(plan.roles, name)) is not None}
    info.cuts = list(cuts)
    info.plan = list(map(str, plan.reasoning.steps))
    info.grades = info.grades or plan.grades
    record_tables(info, plan)


def record_addition(info: Info, plan: Plan, chosen: Choices, columns_before: Sequence[str]) -> None:
    """The study keeps its columns, and takes on a role that it lacked or that was chosen anew."""
    roles = plan.roles
    had_labels = roles_of(info).names_labels
    for role in ("domain", "group"):
        column = plan.names.get(getattr(roles, role), "")
        fills_a_gap = not info.roles.get(role) and column not in columns_before
        if column and (getattr(chosen, role) or fills_a_gap):
            if role == "domain" and column != info.roles.get(role):
                info.cuts = []
            info.roles[role] = column
    label = plan.names.get(roles.label or "", "")
    readers = [plan.names[name] for name in roles.readers or []]
    if info.readers and not readers and label_columns.is_reader(label):
        readers = [label]
    info.readers = list(dict.fromkeys([*info.readers, *readers]))
    if not had_labels:
        info.roles["label"] = label
    if info.one_hot or not had_labels:
        info.one_hot = list(dict.fromkeys([*info.one_hot, *(plan.names[name] for name in roles.one_hot)]))
    for name in ANSWERS:
        if (value := getattr(roles, name)) is not None and (name == "ids_within" or not had_labels):
            info.answers[name] = value
    record_tables(info, plan)


def record_tables(info: Info, plan: Plan) -> None:
    info.tables = list(dict.fromkeys([*info.tables, *(source.path for source in [*plan.tables, *plan.arrays])]))
