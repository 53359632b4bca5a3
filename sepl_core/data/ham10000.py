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
    "nv": ("nevus", "naevus", "nevi", "naevi", "melanocytic naevus", "mole", "nev"),
    "akiec": ("actinic keratosis", "ak", "ack", "Bowen's disease"),
    "bkl": ("seborrheic keratosis", "seborrhoeic keratosis", "solar lentigo", "pigmented benign keratosis", "sek"),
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
    return any(map(code_of, classes))


def code_of(label: str) -> str:
    """The class that a code or name stands for, or ""."""
    return _CODES.get(columns.spelling(label), "")


def standard_labels(labels: pd.Series, table: pd.DataFrame) -> pd.Series:
    """HAM10000's labels as its own lower-case codes, whichever layout they came in. Other labels pass unchanged."""
    # The archive's words match these classes only within this collection's range of ids.
    if "isic_id" in table and table["isic_id"].between("ISIC_0024306", "ISIC_0034320").all():
        words = labels.where(labels != "", table.get("diagnosis_2", "")).str.lower()
        codes = {text: next((code for word, code in ARCHIVE_WORDS.items() if word in text), "") for text in set(words)}
        labels = words.map(codes).where(lambda mapped: mapped != "", labels)
    if uses_its_codes(set(labels)):
        codes = {columns.spelling(text): code for code, name in NAMES.items() for text in (code, name)}
        return labels.map({label: codes.get(columns.spelling(label), label) for label in labels.unique()}).astype(str)
    return labels


_CODES = {
    columns.spelling(word): code for code, name in NAMES.items() for word in (code, name, *SYNONYMS.get(code, ()))
}
