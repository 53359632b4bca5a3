"""A study's classes: their names, their order, which are serious, and what becomes of them when they are renamed."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

import pandas as pd

from sepl_core.data import columns, ham10000, limits
from sepl_core.errors import SeplError
from sepl_core.wording import counted
from sepl_core.workspace import files
from sepl_core.workspace.studies import Content, Info

RENAMED_SHARE = 0.8
"""Of a class that is gone, for it to count as renamed. The rest may have been corrected at the same time."""
FEWEST_MERGED = 5
"""Fewer images that all move to another old class were more likely corrected than merged."""


def describe(info: Info, content: Content) -> None:
    """Bring the classes and notes up to date with the content."""
    images = content.images
    classes = sorted(set(images["label"].unique()) - {""})
    limits.check(len(classes), limits.CLASSES, "classes")
    limits.check(len(images), limits.ROWS, "images")
    if ham10000.uses_its_codes(classes):
        usual = {label: ham10000.NAMES.get(label.lower(), "") for label in classes} | {"other": "Other lesion"}
        info.class_names = {label: usual[label] for label in classes if usual[label]} | info.class_names
    serious = {*info.serious, *(_skin_cancers(classes) - _skin_cancers(info.classes))}

    info.ordered = bool(classes) and set(classes) <= set(info.grades)
    info.classes = [grade for grade in info.grades if grade in classes] if info.ordered else classes
    info.serious = [label for label in info.classes if label in serious]
    info.former = {old: now for old, now in info.former.items() if old not in classes}

    blank = {column: int((images[column] == "").sum()) for column in ("label", "domain", "group")}
    notes = {
        "without a label: predicted, but not trained on.": blank["label"],
        "without a domain: used only when training on all domains.": blank["domain"] % len(images),
        "without a group: each counts as a case of its own.": blank["group"] % len(images),
    }
    info.notes = [f"{counted(count, 'image')} {text}" for text, count in notes.items() if count]


def finder(info: Info) -> Callable[[str], str | None]:
    """Gives the study's class for a label, by its code, its name, or a name that it had."""
    words = {**info.merged, **{info.class_names.get(label, label): label for label in info.classes}}
    spelt = {columns.spelling(text): label for text, label in words.items()}
    spelt |= {columns.spelling(label): label for label in info.classes}
    codes = [ham10000.code_of(label) for label in info.classes]

    def find(label: str) -> str | None:
        if not label or label in info.classes:
            return label or None
        if found := spelt.get(columns.spelling(label)):
            return found
        code = ham10000.code_of(label)
        if code and codes.count(code) == 1:
            other = info.classes[codes.index(code)]
            # Two full names may be two kinds of one family, such as lentigo and seborrheic keratosis.
            return other if code in (label.lower(), other.lower()) else None
        return None

    return find


def in_study(info: Info, labels: pd.Series) -> pd.Series:
    """Each label as the study's class for it, where it has one."""
    find = finder(info)
    return labels.map({label: find(label) or label for label in labels.unique()}).astype(str)


def existing(info: Info, labels: Iterable[str]) -> list[str]:
    """In the study's own spelling."""
    find = finder(info)
    found = {label: find(label.strip()) for label in labels}
    if unknown := [label for label, known in found.items() if known not in info.classes]:
        raise SeplError(f'There is no class "{unknown[0]}". Classes: {", ".join(info.classes) or "none"}.')
    return [str(known) for known in found.values()]


def set_order(info: Info, order: Sequence[str]) -> None:
    """From the lowest grade up. An empty order makes them plain classes again."""
    find = finder(info)
    grades = [find(grade) or grade for grade in filter(None, map(str.strip, order))]
    if grades and (missing := [label for label in info.classes if label not in grades]):
        raise SeplError(f'The order lacks the class "{missing[0]}". Classes: {", ".join(info.classes)}.')
    if len(set(grades)) < len(grades):
        raise SeplError("The order names a class twice.")
    info.grades = grades


def set_names(info: Info, names: Mapping[str, str]) -> None:
    """What screens call each class. Tables keep the label itself."""
    for label, name in zip(existing(info, names), names.values(), strict=True):
        info.class_names[label] = files.clean_name(name or label, "class")
    shown = [info.class_names.get(label, label).casefold() for label in info.classes]
    if len(set(shown)) < len(shown):
        raise SeplError("Two classes would have the same name. If they are one class, merge them.")


def rename(info: Info, content: Content, renames: Mapping[str, str]) -> None:
    """Renaming a class to one that exists merges the two."""
    shown = {columns.spelling(info.class_names.get(label, label)): label for label in info.classes}
    spelt = shown | {columns.spelling(label): label for label in info.classes}
    targets = [files.clean_name(new, "class") for new in renames.values()]
    moves = {}
    for old, new in zip(existing(info, renames), targets, strict=True):
        other = new if new in info.classes else spelt.get(columns.spelling(new), old)
        moves[old] = new if other == old else other
        if info.former.get(moves[old], old) != old:
            raise SeplError(
                f'"{new}" once meant "{info.former[new]}", and older runs and decisions still use it so. '
                "Choose another label, or undo that change."
            )
    moves = {old: new for old, new in moves.items() if old != new}
    if chained := set(moves) & set(moves.values()):
        raise SeplError(f'"{chained.pop()}" cannot both take in a class and be merged itself. Do one at a time.')
    content.images = content.images.assign(label=content.images["label"].replace(moves))
    info.merged = _followed(info.merged, moves)
    follow(info, moves)


def follow(info: Info, moves: Mapping[str, str]) -> None:
    """Carry what is known of each class over to its new label."""
    fresh = set(moves.values()) - set(info.classes)
    info.former = _followed(info.former, moves)
    info.serious = [moves.get(label, label) for label in info.serious]
    staying = [grade for grade in info.grades if grade not in moves or moves[grade] in fresh]
    info.grades = list(dict.fromkeys(moves.get(grade, grade) for grade in staying))
    info.classes = list(dict.fromkeys(moves.get(label, label) for label in info.classes))


def former_after_undo(now: Info, restored: Info) -> dict[str, str]:
    """Decisions that were made since may use a name that the undone change gave. A merged class stands for none."""
    olds = defaultdict(list)
    for label in restored.classes:
        if label in now.former:
            olds[now.former[label]].append(label)
    back = {new: old[0] for new, old in olds.items() if len(old) == 1 and new not in restored.classes}
    former = _followed(now.former, back) | restored.former
    return {old: new for old, new in former.items() if old not in restored.classes and new in restored.classes}


def renamed_between(before: pd.DataFrame, after: pd.DataFrame) -> dict[str, str]:
    """The classes that a new table calls by another name, from the images that both hold."""
    now = before["key"].map(after.set_index("key")["label"])
    pairs = pd.DataFrame({"old": before["label"], "new": now}).dropna()
    pairs = pairs[(pairs != "").all(axis=1) & ~pairs["old"].isin(after["label"].unique())]
    old_classes = set(before["label"].unique())
    moves = {}
    for old, labels in pairs.groupby("old")["new"]:
        new = labels.mode().iloc[0]
        if (labels == new).mean() >= RENAMED_SHARE and (new not in old_classes or len(labels) >= FEWEST_MERGED):
            moves[str(old)] = new
    return moves


def _followed(earlier: Mapping[str, str], moves: Mapping[str, str]) -> dict[str, str]:
    chain = {**{old: moves.get(now, now) for old, now in earlier.items()}, **moves}
    return {old: now for old, now in chain.items() if old != now}


def _skin_cancers(classes: list[str]) -> set[str]:
    """A short code, such as ak, may mean anything unless another class is of the skin too."""
    codes = {label: code for label in classes if (code := ham10000.code_of(label))}
    return {label for label, code in codes.items() if code in ham10000.SERIOUS and (len(codes) > 1 or len(label) > 3)}
