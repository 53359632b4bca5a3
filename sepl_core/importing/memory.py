"""The plan as a study stores it, and as it comes back for a later import."""

from collections.abc import Sequence
from dataclasses import replace

from sepl_core.data import columns
from sepl_core.data.sources import Source
from sepl_core.importing import classes, label_columns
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
        places = study.images[["path", "member"]].to_numpy().tolist()
        images = [Source(str(study.folder / path), member, f"{path}/{member}".strip("/")) for path, member in places]
        return Context(roles_of(study.info), classes.finder(study.info), images, study.table)

    # Importing again may rename classes, so only the user's own merges are held to.
    known = {label.casefold() for label in study.info.classes}
    merged = {columns.spelling(old): new for old, new in study.info.merged.items()}
    return Context(
        roles_of(study.info),
        lambda label: merged.get(columns.spelling(label)) or (label if label.casefold() in known else None),
    )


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
        if column and (getattr(chosen, role) or (not info.roles.get(role) and column not in columns_before)):
            info.cuts = info.cuts if role == "group" or column == info.roles.get(role) else []
            info.roles[role] = column
    label = plan.names.get(roles.label or "", "")
    readers = [plan.names[name] for name in roles.readers or []]
    if info.readers and not readers and label_columns.READER.search(columns.plain(label)):
        readers = [label]
    info.readers = list(dict.fromkeys([*info.readers, *readers]))
    if not had_labels:
        info.roles["label"] = label
        info.one_hot = [plan.names[name] for name in roles.one_hot]
    for name in ANSWERS:
        if (value := getattr(roles, name)) is not None and (name == "ids_within" or not had_labels):
            info.answers[name] = value
    record_tables(info, plan)


def record_tables(info: Info, plan: Plan) -> None:
    info.tables = list(dict.fromkeys([*info.tables, *(source.path for source in [*plan.tables, *plan.arrays])]))
