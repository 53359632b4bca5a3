"""How a user's files will be read, what each choice rests on, and what is in doubt. No image is decoded."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from sepl_core.data import columns, dicom, limits
from sepl_core.data.sources import Source
from sepl_core.errors import SeplError
from sepl_core.importing import folders, grouping, headers, label_columns, labels
from sepl_core.importing.choices import Choices, NeedsAnswer, Option, quoted
from sepl_core.importing.inventory import Inventory
from sepl_core.importing.listing import Context, Listing, list_images
from sepl_core.workspace.studies import fingerprint

MOST_READERS = 50
"""A column with more names is not one of readers."""
SEVERAL_OWNERS = "Nothing says whose the file is: its name is in rows that differ in"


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
    declined: dict[str, Any] = {role: "" for role in context.declined if getattr(chosen, role) is None}
    chosen = replace(chosen, **declined)
    plan = Plan(**vars(list_images(found, chosen, context)), dicom_groups=chosen.group != "")
    limits.check(len(plan.table), limits.ROWS, "images")
    _read_dicom_domain(plan, chosen.domain or context.earlier.domain)
    _choose_columns(plan, chosen, context)
    _choose_ids(plan, chosen, context)
    plan.rows = labels.read(plan.table, plan.roles).join(grouping.read(plan.table, plan.roles, cuts))
    known = {label: context.class_for(label) or label for label in plan.rows["label"].unique()}
    plan.rows["label"] = plan.rows["label"].map(known).astype(str)
    _refuse_shared_files(plan)
    _doubt_change(plan, chosen, context)
    return plan


def _refuse_shared_files(plan: Plan) -> None:
    """Where two clinics or patients list a 1.jpg and only one is here, the first row has no better claim."""
    files = pd.Series({row: match[0] for row, match in enumerate(plan.files) if len(match) == 1}, dtype=object)
    shared = files[files.duplicated(keep=False)]
    owners = [grouping.clinic_column(plan.table), *columns.named(plan.table, "patient")[:1]]
    for column in filter(None, owners if len(shared) else []):
        cells = columns.tidy(plan.table[column])[shared.index]
        counts = cells.mask(cells == "").groupby(pd.factorize(shared)[0]).transform("nunique")
        plan.rows.loc[shared.index[counts > 1], "problem"] = f"{SEVERAL_OWNERS} “{column}”."


def _doubt_change(plan: Plan, chosen: Choices, context: Context) -> None:
    """Files that would take a study's labels or clinics from it were more likely given by mistake."""
    earlier = context.earlier
    loses_labels = earlier.names_labels and chosen.label is None and not plan.rows["label"].any()
    if loses_labels and not context.adding:
        plan.reasoning.ask(
            "A study has this name. These files give no label, so it would lose its own: give their table too. "
            "If its images have only moved, say where on the Data screen or with sepl find-images.",
            [Option("Go on without labels", {"label": ""})],
        )
    if plan.of_study and chosen.domain is None and _gives_other_clinics(plan, context):
        plan.reasoning.ask(
            f"This table gives most of its images another “{plan.roles.domain}” than they have in the study. "
            "If it is another clinic's table, give that clinic's images with it.",
            [Option("They are the study's images, and the table is right", {"domain": plan.roles.domain})],
        )


def _gives_other_clinics(plan: Plan, context: Context) -> bool:
    column = plan.names.get(plan.roles.domain or "")
    if context.table is None or column != grouping.clinic_column(context.table):
        return False
    now = dict(zip(context.images, context.table[column].tolist(), strict=True))
    rows = zip(plan.files, plan.table[plan.roles.domain].tolist(), strict=True)
    pairs = [(now.get(match[0], ""), cell) for match, cell in rows if match]
    differ = [columns.plain(old) != columns.plain(new) for old, new in pairs if old and new]
    return sum(differ) > max(1, len(differ) / 2)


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
    of_known = _speaks_of_known(plan, context)
    spare_levels = [name for name in plan.reasoning.origins if name.startswith(folders.SPARE_LEVEL)]
    not_labels = [] if chosen.names_labels else [*spare_levels, *_further_details(plan.table, context, of_known)]
    found = label_columns.choose(plan.table, chosen, context.earlier, {*taken, *not_labels}, plan.reasoning)
    if of_known and not chosen.names_labels and _may_be_a_detail(plan, found, context):
        options = [
            Option("A further column: the labels stay", {"label": ""}),
            Option("New labels, in place of the study's", {"label": found.label}),
        ]
        plan.reasoning.ask(f"These images are already in the study. What does “{found.label}” hold?", options)
    found = _one_row_an_image(plan, found)
    found = grouping.choose(plan.table, found, chosen, context.earlier, taken, plan.reasoning)
    plan.roles = replace(found, image=plan.roles.image, folders=plan.roles.folders)


def _speaks_of_known(plan: Plan, context: Context) -> bool:
    """Whether most rows' images are in the study already."""
    known = {image.location for image in context.images}
    are_known = [match[0].location in known for match in plan.files if match]
    return 2 * sum(are_known) > len(are_known)


def _further_details(table: pd.DataFrame, context: Context, of_known: bool) -> list[str]:
    """Columns that are added to a labelled study must not take the place of its labels."""
    earlier = context.earlier
    if not context.adding or not earlier.names_labels or earlier.finding:
        return []
    headers = {*label_columns.label_headers(earlier), *label_columns.PLAIN_HEADERS}
    has_own_ticks = any(name in table for name in earlier.one_hot)

    def may_hold_labels(name: str) -> bool:
        if columns.plain(name) in headers or (earlier.readers and label_columns.is_reader(name)):
            return True
        new_class = has_own_ticks and not of_known and labels.is_ticked(table[name])
        return new_class or _names_a_class(table[name], context, by_number=not of_known)

    return [name for name in table if not may_hold_labels(name)]


def _may_be_a_detail(plan: Plan, found: Choices, context: Context) -> bool:
    """As with a table of diagnoses for a study of grades."""
    if not found.label or found.readers or found.finding or found.label in plan.reasoning.origins:
        return False
    own = label_columns.label_headers(context.earlier)
    header = columns.plain(found.label)
    if not own or header in own or label_columns.is_reader(found.label):
        return False
    return not _names_a_class(plan.table[found.label], context, by_number=header == "label")


def _names_a_class(cells: pd.Series, context: Context, by_number: bool) -> bool:
    """Any column may hold a 0 or a 1, so numbers are weak evidence."""
    words = [str(cells.name), *cells.unique()[: limits.CLASSES]]
    return any(context.class_for(word) for word in words if by_number or not columns.NUMBER.fullmatch(word))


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
    by_row = wide.reindex(reads["image"]).reset_index(drop=True).fillna("")
    plan.table = plan.table.join(by_row).loc[kept].reset_index(drop=True)
    plan.numbers = [plan.numbers[row] for row in kept]
    plan.files = [plan.files[row] for row in kept]
    plan.reasoning.say("Readers", quoted(list(wide)) + ", merged", f"“{who}” gives some images several rows")
    return replace(found, readers=list(wide))
