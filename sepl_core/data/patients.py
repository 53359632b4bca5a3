"""Age, sex and body site, in one spelling whichever table or form they come from."""

import re
from collections.abc import Collection
from typing import NamedTuple

import pandas as pd

from sepl_core.data import columns
from sepl_core.errors import SeplError

HEADERS = {
    "age": ("age", "ageapprox", "ageyears", "patientage"),
    "sex": ("sex", "gender", "patientsex", "dicomsex"),
    "site": (
        "localization",
        "localisation",
        "anatomsitegeneral",
        "anatomsite",
        "bodysite",
        "bodypart",
        "site",
        "dicombodypart",
    ),
}
TITLES = {"age": "Age", "sex": "Sex", "site": "Body site"}
"""A bare "site" reads as a clinic."""
TONE_HEADERS = ("skintone", "skintoneclass", "skintype", "fitzpatrick", "fitzpatrickskintype", "fitspatrick")
OLDEST = 120
SEXES = {"female": "f female woman w", "male": "m male man"}
# The first match wins, so that "palm of the upper limb" is a hand.
SITES = {
    "hand or foot": "hand hands foot feet palm palms sole soles acral finger toe nail",
    "head or neck": "head neck face scalp ear nose lip cheek forehead",
    "genital": "genital genitals",
    "arm": "arm arms forearm upper-extremity upper-limb",
    "leg": "leg legs thigh knee lower-extremity lower-limb",
    "trunk": "trunk torso back chest abdomen",
}


class Patient(NamedTuple):
    """None or an empty text is not known."""

    age: float | None = None
    sex: str = ""
    site: str = ""

    def __str__(self) -> str:
        return ", ".join(filter(None, ["" if self.age is None else f"age {self.age:g}", self.sex, self.site]))

    def row(self) -> pd.DataFrame:
        if self.age is not None and not 0 <= self.age <= OLDEST:
            raise SeplError(f"The age must be from 0 to {OLDEST}, not {self.age:g}.")
        cells = pd.DataFrame([{**self._asdict(), "age": "" if self.age is None else self.age}]).astype(str)
        return read(cells, {name: name for name in HEADERS})


def find_columns(headers: Collection[str], taken: Collection[str] = ()) -> dict[str, str]:
    """The column for each of age, sex and site that has one. `taken` columns mean something else, such as a clinic."""
    by_plain = {columns.plain(header): header for header in headers}
    if by_plain.get("site") in taken:
        del by_plain["site"]
    found = {name: [by_plain[one] for one in usual if one in by_plain] for name, usual in HEADERS.items()}
    return {name: matches[0] for name, matches in found.items() if matches}


def holds_sites(cells: pd.Series) -> bool:
    """Whether a column headed "site" means the place on the body, and not the clinic."""
    if columns.plain(str(cells.name)) != "site":
        return False
    known = _standard(cells, SITES)
    return 2 * known.isin(SITES).sum() > (known != "").sum()


def tone_column(headers: Collection[str]) -> str:
    return next((header for header in headers if columns.plain(header) in TONE_HEADERS), "")


def read(table: pd.DataFrame, found: dict[str, str]) -> pd.DataFrame:
    """Columns age (NaN where unknown), sex and site. Words that are not listed above stay as they are."""
    cells = {name: table[found[name]] if name in found else pd.Series("", table.index, dtype=str) for name in HEADERS}
    ages = columns.numbers(cells["age"]).astype(float)
    return pd.DataFrame(
        {
            "age": ages.where(ages.between(0, OLDEST)),
            "sex": _standard(cells["sex"], SEXES),
            "site": _standard(cells["site"], SITES),
        }
    )


def _standard(cells: pd.Series, words: dict[str, str]) -> pd.Series:
    def name_for(cell: str) -> str:
        spaced = "-".join(["", *re.findall(r"[^\W_]+", cell), ""])
        return next((name for name, own in words.items() if any(f"-{word}-" in spaced for word in own.split())), cell)

    cells = columns.tidy(cells).str.casefold()
    return cells.map({cell: name_for(cell) for cell in set(cells)}).astype(str)
