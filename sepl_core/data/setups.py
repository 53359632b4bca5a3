"""The paper's two medical set-ups, as selections from a study's table."""

import pandas as pd

from sepl_core.data import columns, splits
from sepl_core.errors import SeplError
from sepl_core.seeds import rng_for

SKIN_AGE_CUTS = (40, 50, 65)
"""Our guess at the paper's four age ranges."""
ORGAN_VIEWS = {"organamnist", "organcmnist", "organsmnist"}
SKIN_CLASSES = ("bkl", "mel", "nv")
"""The paper's. The remaining classes are pooled as one."""
MOST_NEVI = 600
MOST_OF_AN_ORGAN = 200
"""Images in each domain."""


def available(images: pd.DataFrame, table: pd.DataFrame) -> str | None:
    if set(SKIN_CLASSES) <= set(images["label"]) and age_column(table):
        return "skin"
    return "organ" if set(images["domain"]) == ORGAN_VIEWS else None


def select(name: str, images: pd.DataFrame, table: pd.DataFrame, seed: int = 0) -> pd.DataFrame:
    """The rows of `images` that the set-up uses, with its labels and domains."""
    if available(images, table) != name:
        needs = "HAM10000 with its ages" if name == "skin" else "the OrganA, OrganC and OrganS files together"
        raise SeplError(f"The {name} set-up needs {needs}.")
    most = MOST_OF_AN_ORGAN
    capped = pd.Series(True, images.index)
    if name == "skin":
        images = images.assign(
            label=images["label"].where(images["label"].isin([*SKIN_CLASSES, ""]), "other"),
            domain=splits.domains_from(table[age_column(table)].rename("age"), SKIN_AGE_CUTS),
        )
        most = MOST_NEVI
        capped = images["label"] == "nv"
    shuffled = images.sample(frac=1, random_state=rng_for(seed, "set-up"))
    drawn = shuffled.groupby(["domain", "label"]).cumcount().sort_index() < most
    return images[(drawn | ~capped) & (images["domain"] != "") & (images["label"] != "")]


def age_column(table: pd.DataFrame) -> str:
    ages = (column for column in table.columns if column.lower() in ("age", "age_approx"))
    return next((column for column in ages if columns.numbers(table[column]).count()), "")
