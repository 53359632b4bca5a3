"""Which column of a table is which, and what its cells mean."""

import re
import unicodedata
from functools import lru_cache

import pandas as pd

from sepl_core.errors import SeplError

CLINIC = " ".join(
    word + ending
    for ending in ("", "name", "id", "code", "no")
    for word in ("clinic", "hospital", "centre", "center", "institution")
)
# Within each kind, earlier names win.
NAMES = {
    "image": (
        "image imageid isicid imagepath imagename imagefile imageindex filename filepath file path imgid img photo "
        "picture id"
    ),
    "label": (
        "label dx diagnosis3 diagnosis diagnostic class classname category labels target finding findinglabels "
        "findings diagnose choice grade"
    ),
    "place": f"domain {CLINIC} dataset site siteid source",
    "machine": "scanner device",
    "lesion": "lesionid lesion lesionno lesionnumber",
    "patient": (
        "patientid patient patientno patientnr patientnumber patientcode pid ptid subjectid subject subjectno "
        "participantid participant mrn recordid patientname"
    ),
    "case": "caseid case caseno casenum casenumber",
    "domain": f"domain {CLINIC} dataset site siteid scanner device source",
}
NAMES["group"] = f"group groupid {NAMES['lesion']} {NAMES['patient']} {NAMES['case']}"
MISSING = frozenset({"", "na", "n/a", "nan", "null", "unknown", "?", "-", "--", "–"})
NO_LABEL = frozenset({"nolabel", "unlabeled", "unlabelled", "unsorted"})
SPREADSHEET_ERROR = re.compile(r"#(n/a|[a-z/0]+[!?])")
NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?")
WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]0+")


def is_known(header: str) -> bool:
    return plain(header) in _ALL_NAMES


def named(frame: pd.DataFrame, role: str) -> list[str]:
    """The columns whose header suggests this role, likeliest first."""
    by_plain = {plain(column): column for column in reversed(frame.columns)}
    return [by_plain[name] for name in NAMES[role].split() if name in by_plain]


def find(frame: pd.DataFrame, name: str) -> str:
    """The column that a user means by `name`, whatever its case and spacing."""
    for column in [name] if name in frame else frame.columns:
        if plain(column) == plain(name):
            return column
    raise SeplError(f'There is no column "{name}". The columns are: {", ".join(frame.columns[:30])}.')


def check_single(frame: pd.DataFrame, name: str) -> None:
    second = f"{name} (2)"
    if second in frame and not frame[name].equals(frame[second]):
        raise SeplError(f'Two columns are called "{name}" and they differ. Rename or remove one.')


def tidy(cells: pd.Series, missing: frozenset[str] = MISSING) -> pd.Series:
    """Blank the missing values, and give cells that differ only in case, spacing or a final . or .0 one spelling."""
    spelling: dict[str, str] = {}
    mapping = {}
    counts = cells.value_counts().sort_index(ascending=False)
    commonest_first = counts.sort_values(ascending=False, kind="stable").index.tolist()
    for cell in commonest_first:
        text = " ".join(unicodedata.normalize("NFC", cell).split())
        if whole := WHOLE_NUMBER.fullmatch(text):
            text = whole[1]
        key = unicodedata.normalize("NFKC", text).casefold().rstrip(".")
        mapping[cell] = "" if key in missing or SPREADSHEET_ERROR.fullmatch(key) else spelling.setdefault(key, text)
    return cells.map(mapping).astype(str)


def tidy_labels(cells: pd.Series) -> pd.Series:
    """As `tidy`. Also, a number is one class however it is written, and beside + a dash means negative."""
    if cells.str.fullmatch(r"\++").any():
        cells = tidy(cells.replace({"–": "-", "−": "-"}), MISSING - {"-", "--"})
    else:
        cells = tidy(cells)
    by_value: dict[float, str] = {}
    mapping = {}
    for cell in sorted(cells.unique(), key=lambda cell: (len(cell), "," in cell, cell)):
        if NUMBER.fullmatch(cell):
            mapping[cell] = by_value.setdefault(float(cell.replace(",", ".")), cell)
        else:
            mapping[cell] = "" if plain(cell) in NO_LABEL else cell
    return cells.map(mapping).astype(str)


def numbers(cells: pd.Series) -> pd.Series:
    """Cells as numbers, with decimal commas understood; NaN where there is none."""
    return pd.to_numeric(cells.str.normalize("NFKC").str.replace(",", ".", regex=False), errors="coerce")


@lru_cache(maxsize=4096)
def plain(header: str) -> str:
    return re.sub(r"[\W_]", "", header.casefold())


def words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.casefold())


def spelling(label: str) -> str:
    """The same for two ways to write one class. Signs and decimals are kept, as in HER2+, ++, -1 and 1.5."""
    if NUMBER.fullmatch(label := label.strip()):
        return f"{float(label.replace(',', '.')):.15g}"
    return "".join(re.findall(r"[^\W_]|[+<>≤≥]|-+$|(?<=\d)[.,](?=\d)", label.casefold()))


_ALL_NAMES = frozenset(" ".join(NAMES.values()).split())
