"""What a folder's name alone says about it."""

import re
from collections.abc import Collection

from sepl_core.data import columns, ham10000

CONTAINER = "images?|imgs?|photos|pictures|files|data|dicom"
"""Names that say nothing about what is in the folder."""
SPLIT = re.compile(rf"(train|training|val|valid|validation|test|testing)({CONTAINER}|set|dataset)?|fold\d+")
DIAGNOSES = frozenset({"benign", "malignant", "normal", "abnormal", "healthy", "positive", "negative", "cancer"})
CASE = re.compile(r"(patient|pat|pt|case|subject|sub|participant|lesion|study|exam|visit)[\W_]*(id|no)?[\W_]*\d+\w*")

PART = "part"
DETAIL = "detail"
PLACE = "place"
PERSON = "person"
KINDS = {
    PART: re.compile(rf"(.*[\W_])?(part|batch|images?|zip)[\W_]*\d+|1\d\d[a-z]{{5}}|{CONTAINER}"),
    DETAIL: re.compile(r"(19|20)\d\d([\W_]?\d\d){0,2}|left|right|od|os|ap|pa|lateral|frontal|cc|mlo|\d+x"),
    PLACE: re.compile(r"(.*[\W_])?(clinic|hospital|centre|center|site|scanner)([\W_].*|\d+|[a-z])?"),
    PERSON: re.compile(r"[a-z]{0,3}[\W_]?\d{3,}"),
}
"""Folders that are seldom classes. Cameras call their parts 100APPLE and the like."""
NEARLY_ALL = 0.8
"""Leaves room for a stray folder or two among those of one kind."""


def kind_of(names: Collection[str]) -> str:
    """The one of KINDS that nearly all the names are of, or ""."""
    for kind, form in KINDS.items():
        if _nearly_all(form, names):
            return kind
    return ""


def are_cases(names: Collection[str]) -> bool:
    return len(set(names)) > 1 and _nearly_all(CASE, names)


def is_split(name: str) -> bool:
    return bool(SPLIT.fullmatch(columns.plain(name)))


def is_diagnosis(name: str) -> bool:
    return columns.plain(name) in DIAGNOSES or bool(ham10000.code_of(name))


def _nearly_all(form: re.Pattern[str], names: Collection[str]) -> bool:
    return sum(bool(form.fullmatch(name.casefold())) for name in names) > NEARLY_ALL * len(names)
