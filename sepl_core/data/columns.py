"""Which column of a table is which, and what its cells mean."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field

import pandas as pd

from sepl_core.errors import SeplError

# Within each role, earlier names win.
NAMES = {
    "image": (
        "image imageid isicid imagepath imagename imagefile filename filepath file path imgid img photo picture id"
    ),
    "label": "label dx diagnosis3 diagnosis diagnostic class classname category labels target finding diagnose",
    "domain": "domain clinic hospital centre center institution dataset site scanner device source",
    "group": "group groupid lesionid lesion patientid patient subjectid subject caseid case mrn",
}
READER = re.compile("reader|rater|annotator|observer|reviewer|expert|dermatologist|radiologist|^label[0-9]+$")
MISSING = frozenset({"", "na", "n/a", "nan", "null", "unknown", "?", "-", "--", "–"})
SPREADSHEET_ERROR = re.compile(r"#(n/a|[a-z/0]+[!?])")


@dataclass
class Roles:
    """Column names. None means "work it out", and an empty string means "there is none"."""

    image: str | None = None
    label: str | None = None
    domain: str | None = None
    group: str | None = None
    readers: list[str] | None = None
    one_hot: list[str] = field(default_factory=list)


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


def guess(frame: pd.DataFrame, chosen: Roles) -> Roles:
    """Fill in the label, reader, domain and group columns that the user left open."""

    def pick(role: str) -> str:
        if (name := getattr(chosen, role)) is not None:
            return find(frame, name) if name else ""
        column = next((c for c in named(frame, role) if c != chosen.image and tidy(frame[c]).any()), "")
        if column and f"{column} (2)" in frame and not frame[column].equals(frame[f"{column} (2)"]):
            raise SeplError(f'Two columns are called "{column}" and they differ. Rename or remove one.')
        return column

    roles = Roles(chosen.image, pick("label"), pick("domain"), pick("group"))
    if chosen.readers is not None:
        roles.readers = [find(frame, name) for name in chosen.readers]
    else:
        roles.readers = [] if chosen.label else _readers(frame, roles.label or "")
    if not roles.label and not roles.readers:
        roles.one_hot = _one_hot(frame.drop(columns=[c for c in (roles.image, roles.domain, roles.group) if c]))
    return roles


def tidy(cells: pd.Series) -> pd.Series:
    """Blank the missing values, and give cells that differ only in case, spacing or a final . or .0 one spelling."""
    spelling: dict[str, str] = {}
    mapping = {}
    counts = cells.value_counts().sort_index(ascending=False).sort_values(ascending=False, kind="stable")
    for cell in map(str, counts.index):
        text = re.sub(r"^(-?\d+)[.,]0+$", r"\1", " ".join(unicodedata.normalize("NFC", cell).split()))
        key = unicodedata.normalize("NFKC", text).casefold().rstrip(".")
        mapping[cell] = "" if key in MISSING or SPREADSHEET_ERROR.fullmatch(key) else spelling.setdefault(key, text)
    return cells.map(mapping).astype(str)


def numbers(cells: pd.Series) -> pd.Series:
    """Cells as numbers, with decimal commas understood; NaN where there is none."""
    return pd.to_numeric(cells.str.normalize("NFKC").str.replace(",", ".", regex=False), errors="coerce")


def one_hot_labels(frame: pd.DataFrame, names: list[str]) -> tuple[pd.Series, pd.Series]:
    """The ticked column of each row, and which rows tick more than one."""
    ticks = _ticks(frame[names])
    count = ticks.sum(axis=1)
    return ticks.idxmax(axis=1).where(count == 1, "").astype(str), count > 1


def _ticks(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.apply(lambda cells: tidy(cells).str.lower().isin(["1", "true", "yes", "x"]))


def _one_hot(frame: pd.DataFrame) -> list[str]:
    marks = {"", "0", "1", "true", "false", "yes", "no", "x"}
    binary = [c for c in frame.columns if frame[c].nunique() < 9 and set(tidy(frame[c]).str.lower()) <= marks]
    if len(binary) < 2:
        return []
    count = _ticks(frame[binary]).sum(axis=1)
    return binary if count.any() and (count > 1).mean() < 0.1 else []


def _readers(frame: pd.DataFrame, label: str) -> list[str]:
    """Columns headed like a reader whose cells are labels, not the readers' own names."""
    candidates = [column for column in frame.columns if column != label and READER.search(plain(column))]
    if not candidates:
        return []
    first = label or candidates.pop(0)
    classes = _values(frame[first])
    others = [
        column for column in candidates if 2 * len(_values(frame[column]) & classes) > len(_values(frame[column]))
    ]
    return [first, *others] if others else []


def _values(cells: Iterable[str]) -> set[str]:
    return {cell.casefold() for cell in set(cells)} - MISSING


def plain(header: str) -> str:
    return re.sub(r"[\W_]", "", header.casefold())


def spelling(label: str) -> str:
    """The same for two ways to write one class. A final sign is kept, as in HER2+ and HER2-."""
    return plain(label) + "".join(sign for sign in label.rstrip()[-1:] if sign in "+-")


_ALL_NAMES = frozenset(" ".join(NAMES.values()).split())
