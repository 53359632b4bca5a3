"""What each level of folders stands for, as a pattern such as domain/class, and the columns that follow from it."""

import itertools
from collections import Counter
from collections.abc import Callable

import pandas as pd

from sepl_core.errors import SeplError
from sepl_core.importing import folder_names
from sepl_core.importing.choices import quoted
from sepl_core.importing.folder_names import is_diagnosis, is_split

COLUMN_OF = {"domain": "domain", "class": "label", "patient": "group"}
SPARE_LEVEL = "folder "
"""Begins the header for a level that plays no role."""
IGNORED = "_"
ROLE_OF_KIND = {folder_names.PLACE: "domain", folder_names.PERSON: "patient"}
ANY = "..."
"""As many folders as there are."""
FEWEST_PATIENTS = 3
"""In each class, for folders of unknown meaning to be taken for patients unasked."""

type Path = tuple[str, ...]
type Pattern = tuple[str, ...]


class Folders:
    def __init__(self, names: list[str], top: str = "") -> None:
        """`top` is the folder that holds them all. It is used only by a pattern with a level to spare."""
        folders = [name.rpartition("/")[0] for name in names]
        levels = {folder: _levels(folder) for folder in set(folders)}
        splits = {folder: next(filter(is_split, folder.lower().split("/")), "") for folder in levels}
        self.paths = [levels[folder] for folder in folders]
        self.splits = [splits[folder] for folder in folders]
        self.sizes = Counter(self.paths)
        self.top = top

    def columns(self, pattern: str) -> pd.DataFrame:
        """Those of group, label and domain that the pattern has, and then any other level that varies."""
        roles = parse(pattern)
        cells = self.cells(roles)
        table = pd.DataFrame([cells[path] for path in self.paths], dtype=str).fillna("")
        others = [name for name in table if name not in COLUMN_OF and table[name].nunique() > 1]
        named = [role for role in ("patient", "class", "domain") if role in table]
        titles = COLUMN_OF | {name: f"{SPARE_LEVEL}{number}" for number, name in enumerate(others, 1)}
        return table[[*named, *others]].rename(columns=titles)

    def cells(self, pattern: Pattern) -> dict[Path, dict[str, str]]:
        spare = sum(role != ANY for role in pattern) > max(map(len, self.sizes))
        return {path: _assign(pattern, (self.top, *path) if spare else path) for path in self.sizes}

    def labels(self, pattern: Pattern) -> dict[Path, str]:
        return {path: cells.get("class", "").casefold() for path, cells in self.cells(pattern).items()}

    def names(self, pattern: Pattern, role: str) -> set[str]:
        return {cells[role] for cells in self.cells(pattern).values() if role in cells}

    def at_depth(self, depth: int) -> pd.DataFrame:
        """A row for each folder of that depth."""
        return pd.DataFrame([path for path in self.sizes if len(path) == depth], dtype=str)

    @property
    def depths(self) -> list[int]:
        return sorted({len(path) for path in self.sizes} - {0})


def parse(pattern: str) -> Pattern:
    roles = tuple(filter(None, pattern.lower().split("/")))
    named = [role for role in roles if role != IGNORED]
    if set(named) - {*COLUMN_OF, ANY} or len(set(named)) < len(named):
        raise SeplError(
            f"Write --folders as levels joined by /, such as domain/class. Each is domain, class, patient, "
            f"{IGNORED} for one that means nothing, or {ANY} for any number of those."
        )
    return roles


def plausible(folders: Folders) -> list[str]:
    """One pattern if it is clearly right, and otherwise each that might be."""
    patterns = [_with_domain(folders, pattern) for pattern in _plausible(folders)]
    return ["/".join(pattern) for pattern in _unless_seldom_classes(folders, patterns)]


def as_in_study(folders: Folders, earlier: str, class_for: Callable[[str], str | None]) -> list[str]:
    """For an addition. `earlier` is the study's own pattern. Empty if the study is no help."""
    return ["/".join(pattern) for pattern in _as_in_study(folders, parse(earlier), class_for)]


def still_fits(folders: Folders, pattern: str, class_for: Callable[[str], str | None]) -> bool:
    """Whether a study's own pattern finds most of the images in the study's classes."""
    labels = folders.labels(parse(pattern))
    return 2 * sum(folders.sizes[path] for path, label in labels.items() if class_for(label)) > len(folders.paths)


def patients_only(folders: Folders) -> str:
    """Beside a table of labels, folders count only where they are named as patients."""
    levels = folders.at_depth(folders.depths[-1]) if folders.depths else pd.DataFrame()
    named = [level for level in levels if folder_names.are_cases(levels[level].tolist())]
    return "/".join([IGNORED] * named[0] + ["patient"]) if named and len(folders.depths) == 1 else ""


def _unless_seldom_classes(folders: Folders, patterns: list[Pattern]) -> list[Pattern]:
    """Folders named like years, clinics or patients' numbers never become classes unasked."""
    kinds = {pattern: folder_names.kind_of(folders.names(pattern, "class")) for pattern in patterns}
    if likely := [pattern for pattern in patterns if not kinds[pattern]]:
        return likely
    first = patterns[0]
    moves = {"class": ROLE_OF_KIND.get(kinds[first], IGNORED)}
    if "domain" in first and not folder_names.kind_of(folders.names(first, "domain")):
        moves["domain"] = "class"
    if moves["class"] in first and moves["class"] not in moves:
        moves["class"] = IGNORED
    other = tuple(moves.get(role, role) for role in first)
    return [other] if kinds[first] == folder_names.PART else [other, *patterns]


def _with_domain(folders: Folders, pattern: Pattern) -> Pattern:
    """Where each clinic's images lie at another depth, no one depth shows that the top folder varies."""
    if "domain" in pattern or "class" not in pattern or len(folders.depths) < 2:
        return pattern
    labelled = [path for path, label in folders.labels(pattern).items() if label]
    first_named = next(level for level, role in enumerate(pattern) if role != IGNORED)
    for level in reversed(range(first_named)):
        if len({path[level].casefold() for path in labelled}) > 1:
            return (*pattern[:level], "domain", *pattern[level + 1 :])
    return pattern


def _levels(folder: str) -> Path:
    parts = (part for part in folder.split("/") if part and not is_split(part))
    # Unzipping often wraps a folder in another of the same name.
    return tuple(name for name, _ in itertools.groupby(parts))


def _assign(pattern: Pattern, path: Path) -> dict[str, str]:
    roles = [f"level {place}" if role == IGNORED else role for place, role in enumerate(pattern)]
    gap = roles.index(ANY) if ANY in roles else len(roles)
    from_bottom = dict(zip(reversed(roles[gap + 1 :]), reversed(path[gap:]), strict=False))
    return dict(zip(roles[:gap], path, strict=False)) | from_bottom


def _plausible(folders: Folders) -> list[Pattern]:
    """One pattern if it is clearly right. The images at each depth suggest some, which the rest must bear out."""
    if len(folders.depths) == 1:
        return _at_one_depth(folders.at_depth(folders.depths[0])) or [()]
    suggested = []
    borne_out = []
    for depth in folders.depths:
        for base in _at_one_depth(folders.at_depth(depth)):
            for pattern in _alignments(base):
                labels = folders.labels(pattern)
                classes = {label for path, label in labels.items() if len(path) == depth}
                suggested.append(pattern)
                if all(label in classes for label in labels.values() if label):
                    borne_out.append(pattern)
    patterns = _distinct(folders, borne_out or suggested)
    clinical = [one for one in patterns if any(map(is_diagnosis, set(folders.labels(one).values())))]
    return clinical or patterns or _one_class_a_depth(folders)


def _one_class_a_depth(folders: Folders) -> list[Pattern]:
    """No two folders are of one depth, as with mel/ and nv/2023/."""
    paths = [path for path in folders.sizes if path]
    for level in range(min(map(len, paths), default=0)):
        if len({path[level].casefold() for path in paths}) > 1:
            return [(*[IGNORED] * level, "class"), (ANY, "class")]
    return [()]


def _at_one_depth(levels: pd.DataFrame) -> list[Pattern]:
    varied = [level for level in levels if levels[level].str.casefold().nunique() > 1]
    cases = [level for level in varied if folder_names.are_cases(levels[level].tolist())]
    rest = [level for level in varied if level not in cases]

    def pattern(named: list[int], patients: list[int]) -> Pattern:
        roles = dict(zip(reversed(named), ("class", "domain"), strict=False)) | dict.fromkeys(patients[:1], "patient")
        return tuple(roles.get(level, IGNORED) for level in levels)

    if not varied:
        return []
    if len(rest) < 2:
        return [pattern(rest, cases)]
    outer = levels[rest[-2]].str.casefold()
    inner = levels[rest[-1]].str.casefold()
    usual = pattern(rest, cases)
    swapped = pattern([*rest[:-2], rest[-1], rest[-2]], cases)
    of_patients = pattern(rest[:-1], [*cases, rest[-1]])
    # Classes recur in every domain. Folders for patients or lesions are many, and nearly each lies in one place.
    homes = outer.groupby(inner).nunique()
    recur = (homes == 1).mean() <= folder_names.NEARLY_ALL
    if inner.map(is_diagnosis).any():
        return [usual, of_patients] if outer.map(is_diagnosis).any() else [usual]
    if not recur and len(homes) >= FEWEST_PATIENTS * outer.nunique():
        return [of_patients]
    if outer.map(is_diagnosis).any():
        return [of_patients, swapped, usual]
    return [usual] if recur else [usual, of_patients]


def _alignments(pattern: Pattern) -> list[Pattern]:
    """For images at other depths, whose further folders may lie below the class, just above it, or at the top."""
    if "class" not in pattern:
        return [pattern]
    at = pattern.index("class")
    return [pattern, (*pattern[:at], ANY, *pattern[at:]), (ANY, *pattern)]


def _distinct(folders: Folders, patterns: list[Pattern]) -> list[Pattern]:
    """Without those that give only some of another's labels, or the same labels and less besides."""
    readings = {
        pattern: frozenset((path, label) for path, label in folders.labels(pattern).items() if label)
        for pattern in patterns
    }
    fullest: dict[frozenset[tuple[Path, str]], Pattern] = {}
    for pattern in sorted(readings, key=lambda pattern: -sum(role in COLUMN_OF for role in pattern)):
        if not any(readings[pattern] < other for other in readings.values()):
            fullest.setdefault(readings[pattern], pattern)
    return sorted(fullest.values(), key=patterns.index)


def _as_in_study(folders: Folders, earlier: Pattern, is_class: Callable[[str], str | None]) -> list[Pattern]:
    """One folder alone shows no pattern, so an addition is read by where the study's classes turn up."""
    roles = [role for role in earlier if role in COLUMN_OF] or ["class"]
    if len(folders.depths) > 1 or "class" not in roles:
        return []
    depth = max(folders.depths, default=0)
    levels = [{folders.top}, *map(set, zip(*(path for path in folders.sizes if path), strict=True))]
    found = [place for place, names in enumerate(levels) if any(map(is_class, names))]
    own = _plausible(folders)

    def around(at: int) -> Pattern:
        places = {at + number - roles.index("class"): role for number, role in enumerate(roles)}
        if len(own) == 1 and own[0][at - 1 : at] == ("class",):
            places = {place: role for place, role in enumerate(own[0], 1) if role not in roles} | places
        pattern = tuple(places.get(place, IGNORED) for place in range(depth + 1))
        return pattern[1:] if pattern[0] == IGNORED or not folders.top else pattern

    if found:
        return [around(found[-1])]
    if not depth:
        return [around(0)] if is_diagnosis(folders.top) else []
    if not earlier:
        return []
    if folder_names.kind_of(folders.names(own[0], "class")):
        return []
    if len(own) == 1 and "class" in own[0]:
        return [around(own[0].index("class") + 1)]
    at = depth - (len(roles) - 1 - roles.index("class"))
    unclear = at > 0 and "class" not in own[0] and folder_names.kind_of(levels[at]) != folder_names.PART
    return [around(at), own[0]] if unclear else []


def describe(folders: Folders, text: str) -> str:
    pattern = parse(text)
    words = {"class": "classes", "domain": "domains", "patient": "patients"}
    found = {word: sorted(folders.names(pattern, role))[:3] for role, word in words.items() if role in pattern}
    parts = [f"{word} such as {quoted(names)}" for word, names in found.items()]
    title = "; ".join(parts if "class" in pattern else ["these images have no label", *parts])
    return title[0].upper() + title[1:]
