"""What is particular to HAM10000: its class names, with ISIC 2019's scc, and the ISIC archive's words for them."""

from collections.abc import Collection

import pandas as pd

from sepl_core.data import columns

NAMES = {
    "akiec": "Actinic keratosis or Bowen's disease",
    "bcc": "Basal cell carcinoma",
    "bkl": "Benign keratosis",
    "df": "Dermatofibroma",
    "mel": "Melanoma",
    "nv": "Melanocytic nevus",
    "scc": "Squamous cell carcinoma",
    "vasc": "Vascular lesion",
}
SERIOUS = ("akiec", "bcc", "mel", "scc")
SYNONYMS = {
    "nv": ("nevus", "naevus", "nevi", "naevi", "melanocytic naevus", "mole"),
    "akiec": ("actinic keratosis", "ak", "Bowen's disease"),
    "bkl": ("seborrheic keratosis", "seborrhoeic keratosis", "solar lentigo", "pigmented benign keratosis"),
    "mel": ("malignant melanoma",),
    "scc": ("sccka",),
}
"""Other names that surely mean one of the classes."""
ARCHIVE_WORDS = {
    "vascular": "vasc",
    "angioma": "vasc",
    "dermatofibroma": "df",
    "basal cell": "bcc",
    "actinic": "akiec",
    "squamous": "akiec",
    "keratosis": "bkl",
    "melanoma": "mel",
    "nevus": "nv",
}


def uses_its_codes(classes: Collection[str]) -> bool:
    return len({name.lower() for name in classes} & NAMES.keys()) >= 2


def names_its_classes(classes: Collection[str]) -> bool:
    """Whether any of the classes is one of these, by its code or by any of its names."""
    words = [*NAMES, *NAMES.values(), *(word for words in SYNONYMS.values() for word in words)]
    return bool(set(map(columns.spelling, classes)) & set(map(columns.spelling, words)))


def standard_labels(labels: pd.Series, table: pd.DataFrame) -> pd.Series:
    """HAM10000's labels as its own lower-case codes, whichever layout they came in. Other labels pass unchanged."""
    # The archive's words match these classes only within this collection's range of ids.
    if "isic_id" in table and table["isic_id"].between("ISIC_0024306", "ISIC_0034320").all():
        words = labels.where(labels != "", table.get("diagnosis_2", "")).str.lower()
        codes = {text: next((code for word, code in ARCHIVE_WORDS.items() if word in text), "") for text in set(words)}
        labels = words.map(codes).where(lambda mapped: mapped != "", labels)
    if uses_its_codes(set(labels)):
        return labels.where(~labels.str.lower().isin(NAMES), labels.str.lower())
    return labels
