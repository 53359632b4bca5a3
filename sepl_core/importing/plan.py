"""How a user's files will be read, what each choice rests on, and what is in doubt. No image is decoded."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import pandas as pd

from sepl_core.data import columns, dicom, limits
from sepl_core.data.sources import Source
from sepl_core.errors import SeplError
from sepl_core.importing import grouping, headers, label_columns, labels
from sepl_core.importing.choices import Choices, NeedsAnswer, quoted
from sepl_core.importing.inventory import Inventory
from sepl_core.importing.listing import Context, Listing, list_images
from sepl_core.workspace.studies import fingerprint

MOST_READERS = 50
PLAINLY_LABELS = ("label", "dx", "diagnosis", "class")
"""Headers under which even classes that are all new to a study are taken as labels."""


@dataclass
class Plan(Listing):
    rows: pd.DataFrame = field(default_factory=pd.DataFrame)
    """Each row's label, problem, domain, group and patient."""
    names: dict[str, str] = field(default_factory=dict)
    """For an addition, the study's name for each column."""
    dicom_groups: bool = True
    """Whether DICOM patient ids serve as groups. Choosing "no group" turns it off."""

    @property
    def digest(self) -> str:
        """Changes with anything that a preview shows."""
        return fingerprint(f"{self.rows.to_csv()}{[len(match) for match in self.files]}".encode())

    def check_settled(self) -> None:
        if self.reasoning.questions:
            raise NeedsAnswer(str(self.reasoning.questions[0]))


def make_plan(found: Inventory, chosen: Choices, cuts: Sequence[float], context: Context) -> Plan:
    plan = Plan(**vars(list_images(found, chosen, context)), dicom_groups=chosen.group != "")
    limits.check(len(plan.table), limits.ROWS, "images")
    _read_dicom_domain(plan, chosen.domain or context.earlier.domain)
    _choose_columns(plan, chosen, context)
    _choose_ids(plan, chosen, context)
    plan.rows = labels.read(plan.table, plan.roles).join(grouping.read(plan.table, plan.roles, cuts))
    known = {label: context.class_for(label) or label for label in plan.rows["label"].unique()}
    plan.rows["label"] = plan.rows["label"].map(known).astype(str)
    return plan


def _read_dicom_domain(plan: Plan, domain: str | None) -> None:
    """Headers come into the table as the images are opened. Only a domain needs them sooner."""
    detail = next((name for name in dicom.DETAILS if columns.plain(name) == columns.plain(domain or "")), None)
    if detail and detail not in plan.table and plan.files:
        plan.table[detail] = pd.array([_detail(match, detail) for match in plan.files], dtype=str)


def _detail(match: list[Source], detail: str) -> str:
    try:
        return dicom.details(match[0].read()).get(detail, "") if match else ""
    except SeplError:  # it is listed with its reason when the images are opened
        return ""


def _choose_columns(plan: Plan, chosen: Choices, context: Context) -> None:
    by_folders = {role: getattr(plan.roles, role) for role in ("label", "domain", "group")}
    chosen = replace(chosen, **{role: name for role, name in by_folders.items() if getattr(chosen, role) is None})
    taken = [str(plan.roles.image), *plan.rivals]
    not_labels = [] if chosen.names_labels else _further_details(plan.table, context)
    found = label_columns.choose(plan.table, chosen, context.earlier, {*taken, *not_labels}, plan.reasoning)
    found = _one_row_an_image(plan, found)
    found = grouping.choose(plan.table, found, chosen, context.earlier, taken, plan.reasoning)
    plan.roles = replace(found, image=plan.roles.image, folders=plan.roles.folders)


def _further_details(table: pd.DataFrame, context: Context) -> list[str]:
    """Columns that are added to a labelled study must not take the place of its labels."""
    earlier = context.earlier
    if not context.adding or not earlier.names_labels or earlier.finding:
        return []
    own = {columns.plain(name) for name in [earlier.label or "", *(earlier.readers or []), *earlier.one_hot]}

    def may_hold_labels(name: str) -> bool:
        words = [name, *table[name].unique()[: limits.CLASSES]]
        return columns.plain(name) in {*own, *PLAINLY_LABELS} or any(map(context.class_for, words))

    return [name for name in table if not may_hold_labels(name)]


def _choose_ids(plan: Plan, chosen: Choices, context: Context) -> None:
    """An addition's ids are looked at together with the study's."""
    everyone = plan.table
    roles = plan.roles
    if context.table is not None:
        plan.names = headers.for_addition(plan.table, roles, context.table, context.earlier)
        for ours, theirs in plan.names.items():
            if plan.tables and columns.plain(ours) != columns.plain(theirs):
                plan.reasoning.say("Column", f"“{ours}” goes into “{theirs}”", "the study's name for it")
        everyone = pd.concat([context.table, plan.table.rename(columns=plan.names)], ignore_index=True).fillna("")
        domain = context.earlier.domain or plan.names.get(roles.domain or "")
        group = context.earlier.group or plan.names.get(roles.group or "")
        roles = replace(roles, domain=domain, group=group)
    plan.roles.ids_within = grouping.ids_within(everyone, roles, chosen, context.earlier, plan.reasoning)


def _one_row_an_image(plan: Plan, found: Choices) -> Choices:
    """Labelling tools export a row for each reading. Each reader then gets a column."""
    who = label_columns.who_read(plan.table, found)
    if not who or not found.label or found.readers or found.finding or not plan.files:
        return found
    images = pd.Series([match[0] if len(match) == 1 else row for row, match in enumerate(plan.files)], dtype=object)
    reads = pd.DataFrame({"image": pd.factorize(images)[0], "who": plan.table[who], "label": plan.table[found.label]})
    signed = reads[reads["who"] != ""]
    again = signed["image"].duplicated()
    if not again.any() or signed.duplicated(["image", "who"]).any() or signed["who"].nunique() > MOST_READERS:
        return found
    wide = signed.pivot(index="image", columns="who", values="label").add_prefix(f"{who} ")
    kept = reads.index.difference(again.index[again])
    plan.table = (
        plan.table.join(wide.reindex(reads["image"]).reset_index(drop=True).fillna("")).loc[kept].reset_index(drop=True)
    )
    plan.numbers = [plan.numbers[row] for row in kept]
    plan.files = [plan.files[row] for row in kept]
    plan.reasoning.say("Readers", quoted(list(wide)) + ", merged", f"“{who}” gives some images several rows")
    return replace(found, readers=list(wide))
