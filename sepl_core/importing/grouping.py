"""Which columns give the domain and the group, and each row's values for them."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import pandas as pd

from sepl_core.data import columns, patients, splits
from sepl_core.errors import SeplError
from sepl_core.importing import folder_names
from sepl_core.importing.choices import AS_BEFORE, CHOSEN, Choices, Option, Reasoning

ROUNDED = re.compile(r"\d([.,]\d+)?E\+\d+", re.IGNORECASE)
"""How Excel shortens a long number."""
MANY_IMAGES = 20
FEWEST_GROUPS = 4
"""Training needs so many. With fewer for many images, the column means something else, such as a trial's arm."""
SHARED_IDS = 0.3
"""The share of a clinic's ids that other clinics use too, from which it is unlikely that those patients moved."""
SMALL_ID = 2000
"""Up to here, an id may well be a clinic's own count of its patients."""


def choose(
    table: pd.DataFrame, found: Choices, chosen: Choices, earlier: Choices, taken: Collection[str], reasoning: Reasoning
) -> Choices:
    """`found` with its domain and group. `taken` columns name images."""
    free = table.drop(columns=[name for name in {*taken, found.label} if name])
    domain, basis = _pick(table, free, "domain", chosen.domain, earlier.domain)
    reasoning.say_column("Domain", domain, table.get(domain, []), basis)
    group, basis = _pick(table, free, "group", chosen.group, earlier.group)
    if group and basis != CHOSEN:
        patient = _partner(table, group)
        if basis != AS_BEFORE and patient and _numbered_within(table, group, patient):
            basis = f"“{group}” only counts each patient's lesions"
            group = patient
        basis = _doubt_ids(table[group], reasoning) or basis
    reasoning.say_column("Group", group, table.get(group, []), basis)
    return replace(found, domain=domain, group=group)


def ids_within(
    table: pd.DataFrame, roles: Choices, chosen: Choices, earlier: Choices, reasoning: Reasoning
) -> str | None:
    """The column within which alone ids are unique; "" if they are unique throughout, and None if nothing says."""
    for given, basis in ((chosen, CHOSEN), (earlier, AS_BEFORE)):
        if given.ids_within is not None and (given is chosen or given.ids_within in ("", *table)):
            column = given.ids_within and columns.find(table, given.ids_within)
            reasoning.say("Ids", f"each “{column}” has its own" if column else "the same everywhere", basis)
            return column
    clinic = roles.domain if roles.domain in usual_columns(table, "domain") else clinic_column(table)
    if not roles.group or not clinic:
        return None
    with_ids = filter(None, [roles.group, _partner(table, roles.group)])
    if not any(_serial_and_shared(table[name], table[clinic]) for name in with_ids):
        return None
    options = [
        Option(f"Different patients: each {clinic} numbers its own", {"ids_within": clinic}),
        Option("The same patients", {"ids_within": ""}),
    ]
    reasoning.ask(f"The same ids in “{roles.group}” occur under more than one “{clinic}”. Whom do they mean?", options)
    return clinic


def read(table: pd.DataFrame, roles: Choices, cuts: Sequence[float] = ()) -> pd.DataFrame:
    """Columns domain, group and patient; "" where there is none."""
    rows = pd.DataFrame("", index=table.index, columns=["domain", "group", "patient"], dtype=str)
    if roles.domain:
        rows["domain"] = splits.domains_from(table[roles.domain], cuts)
    elif cuts:
        raise SeplError("Name the column to cut into ranges as the domain.")
    if not roles.group:
        return rows
    # A table with both lesions and patients must keep both together, whichever is the group.
    partner = _partner(table, roles.group)
    for role, column, other in (("group", roles.group, partner), ("patient", partner, roles.group)):
        if column:
            ids = columns.tidy(table[column])
            if other and _numbered_within(table, column, other):
                ids = _qualified(ids, table[other])
            rows[role] = _qualified(ids, table[roles.ids_within]) if roles.ids_within in table else ids
    return rows


def usual_columns(table: pd.DataFrame, role: str) -> list[str]:
    """Those that are headed like a domain or a group, and hold neither parts of the body nor train and test."""

    def fits(cells: pd.Series) -> bool:
        values = set(columns.tidy(cells).unique()) - {""}
        return not all(map(folder_names.is_split, values)) and not patients.holds_sites(cells)

    return [name for name in columns.named(table, role) if fits(table[name])]


def clinic_column(table: pd.DataFrame) -> str:
    return next(iter(usual_columns(table, "place")), "")


def _pick(
    table: pd.DataFrame, free: pd.DataFrame, role: str, chosen: str | None, earlier: str | None
) -> tuple[str, str]:
    if chosen is not None:
        return chosen and columns.find(table, chosen), CHOSEN
    if earlier in free and free[earlier].any():
        return str(earlier), AS_BEFORE
    if not (usual := usual_columns(free, role)):
        return "", "no header or folder gives one"
    columns.check_single(table, usual[0])
    return usual[0], "by its header"


def _partner(table: pd.DataFrame, group: str) -> str:
    """The patient's column, or else the lesion's, where that is not the group."""
    kinds = ["lesion"] if group in columns.named(table, "patient") else ["patient", "lesion"]
    return next((name for kind in kinds for name in columns.named(table, kind) if name != group), "")


def _numbered_within(table: pd.DataFrame, lesion: str, patient: str) -> bool:
    """Whether lesions are counted 1, 2, 3 for each patient, so that one number stands for many lesions."""
    if patient not in columns.named(table, "patient"):
        return False
    pairs = pd.DataFrame({name: columns.tidy(table[name]) for name in (lesion, patient)})
    pairs = pairs[(pairs != "").all(axis=1)].drop_duplicates()
    return 2 * pairs[lesion].duplicated(keep=False).sum() > len(pairs)


def _qualified(ids: pd.Series, within: pd.Series) -> pd.Series:
    within = columns.tidy(within)
    return (within + " / " + ids).where((ids != "") & (within != ""), ids)


def _doubt_ids(cells: pd.Series, reasoning: Reasoning) -> str:
    ids = columns.tidy(cells)
    name = str(cells.name)
    options = [Option("Keep images with one value together", {"group": name}), Option("Use no groups", {"group": ""})]
    if len(rounded := ids[ids.str.fullmatch(ROUNDED)]):
        damage = f"The ids in “{name}” are damaged: a spreadsheet rounded them, as in {rounded.iloc[0]}"
        mend = "so different patients now share one. Export them again as text, or choose how to go on."
        return reasoning.ask(f"{damage}, {mend}", options)
    filled = ids[ids != ""]
    if len(filled) >= MANY_IMAGES and filled.nunique() < FEWEST_GROUPS:
        return reasoning.ask(f"“{name}” has only {filled.nunique()} values. Are those lesions or patients?", options)
    return ""


def _serial_and_shared(ids: pd.Series, clinics: pd.Series) -> bool:
    """Long ids that match are one patient. Small numbers match by chance."""
    pairs = pd.DataFrame({"id": columns.tidy(ids), "clinic": columns.tidy(clinics)})
    pairs = pairs[(pairs != "").all(axis=1)].drop_duplicates()
    shared = pairs["id"].duplicated(keep=False)
    if pairs["id"][shared].nunique() < 2 or shared.groupby(pairs["clinic"]).mean().max() < SHARED_IDS:
        return False
    numbers = pd.to_numeric(pairs["id"][shared].str.extract(r"(\d{1,15})\D*$")[0])
    return bool(numbers.median() <= max(10 * len(pairs), SMALL_ID))
