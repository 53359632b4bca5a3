"""Which column of one table is which of another."""

from collections.abc import Iterator

import pandas as pd

from sepl_core.data import columns, confirmation, dicom, patients
from sepl_core.importing.choices import Choices

KINDS = ("place", "machine", "lesion", "patient", "case")


def align(
    new: pd.DataFrame, old: pd.DataFrame, fixed: dict[str, str], failing: dict[str, str] | None = None
) -> dict[str, str]:
    """A name for each of `new`'s columns: `old`'s where they mean the same.

    `fixed` are pairs that are known to. `failing` are pairs that count if nothing else is found for either.
    """
    by_plain = {columns.plain(name): name for name in reversed(old.columns)}
    namesakes = {name: name if name in old else by_plain.get(columns.plain(name)) for name in new}
    names: dict[str, str] = {}
    for ours, theirs in [*fixed.items(), *namesakes.items(), *_of_one_kind(new, old), *(failing or {}).items()]:
        if ours and theirs and ours not in names and theirs not in names.values():
            names[ours] = theirs
    for name in new:
        # A header that another column has taken over would be there twice.
        names.setdefault(name, f"{name} (added)" if name in names.values() else name)
    return names


def for_addition(new: pd.DataFrame, roles: Choices, old: pd.DataFrame, earlier: Choices) -> dict[str, str]:
    """A column that plays a role goes into the study's column for it, unless their headers say that they differ."""
    fixed = {str(roles.image): str(earlier.image)}
    if roles.label and earlier.label and not (roles.readers or earlier.readers) and roles.finding == earlier.finding:
        fixed[roles.label] = earlier.label
    failing = {}
    for ours, theirs in ((roles.domain, earlier.domain), (roles.group, earlier.group)):
        if ours and theirs and len({_kind(new, ours), _kind(old, theirs)} - {""}) < 2:
            failing[ours] = theirs
    return align(new, old, fixed, failing)


def _details(table: pd.DataFrame) -> dict[str, str]:
    """The patient's. A column headed just "site" may be the clinic."""
    return patients.find_columns(list(table), taken=["site"])


def _kind(table: pd.DataFrame, name: str) -> str:
    if name in dicom.DETAILS or name in _details(table).values():
        return "detail"
    return next((kind for kind in KINDS if name in columns.named(table, kind)), "")


def _of_one_kind(new: pd.DataFrame, old: pd.DataFrame) -> Iterator[tuple[str, str]]:
    new_details = _details(new)
    old_details = _details(old)
    yield from ((name, old_details[detail]) for detail, name in new_details.items() if detail in old_details)
    for kind in KINDS:
        ours, theirs = (
            [name for name in columns.named(table, kind) if not patients.holds_sites(table[name])]
            for table in (new, old)
        )
        yield from zip(ours[:1], theirs[:1], strict=False)
    yield confirmation.usual_column(new), confirmation.usual_column(old)
