"""What a change does to a study, in sentences."""

import pandas as pd

from sepl_core.importing.choices import quoted
from sepl_core.wording import counted
from sepl_core.workspace import decisions
from sepl_core.workspace.studies import Content, Info, Study


def sentences(before: Study, info: Info, after: Content) -> list[str]:
    """Empty if nothing changes."""
    return [*_of_images(before, info, after), *_of_classes(before.info, info), *_of_columns(before, info, after)]


def relabelled(before: Study, info: Info, after: pd.DataFrame) -> pd.DataFrame:
    """Columns key, image_id, before and after, for the images whose label changes other than by a class's renaming."""
    both = before.images.merge(after[["key", "label"]], on="key", suffixes=("", " after"))
    both = both.rename(columns={"label": "before", "label after": "after"})
    return both.loc[both["before"].replace(info.former) != both["after"], ["key", "image_id", "before", "after"]]


def _of_images(before: Study, info: Info, after: Content) -> list[str]:
    old = before.images
    new = after.images
    changed = relabelled(before, info, new)
    both = old.merge(new, on="key", suffixes=("", " after"))
    given = changed["before"] == ""
    cleared = changed["after"] == ""
    reviewed = changed["key"][~cleared].isin(decisions.read(before)["key"]) if len(changed) else given
    counts = {
        "Added: {}.": ~new["key"].isin(old["key"]),
        "Removed: {}.": ~old["key"].isin(new["key"]),
        "Given a label: {}.": given,
        "Given another label: {}.": ~given & ~cleared,
        "Left without a label: {}.": cleared,
        "Reviewed under the old label: {}. A decision that the new label contradicts goes back to Review.": reviewed,
        f"In another {before.domain_word}: {{}}.": both["domain"] != both["domain after"],
        "In another group: {}.": (both["group"] != both["group after"]) | (both["patient"] != both["patient after"]),
        "Found in a new place: {}.": (both["path"] != both["path after"]) | (both["member"] != both["member after"]),
    }
    return [text.format(counted(int(rows.sum()), "image")) for text, rows in counts.items() if rows.any()]


def _of_classes(old: Info, new: Info) -> list[str]:
    moves = {label: new.former[label] for label in old.classes if label in new.former}
    kept = [moves.get(label, label) for label in old.classes]
    was_serious = [moves.get(label, label) for label in old.serious]
    lists = {
        "New classes": [label for label in new.classes if label not in kept],
        "Classes that go": [label for label in kept if label not in new.classes],
        "Marked as serious": [label for label in new.serious if label not in was_serious],
        "No longer serious": [label for label in was_serious if label not in new.serious and label in new.classes],
    }
    found = [f"“{label}” becomes “{now}”." for label, now in moves.items()]
    found += [f"{title}: {quoted(labels)}." for title, labels in lists.items() if labels]
    for label in new.classes:
        if label in old.classes and (name := new.class_names.get(label, label)) != old.class_names.get(label, label):
            found.append(f"“{label}” is shown as “{name}”.")
    classes_reordered = new.ordered and (not old.ordered or new.classes != list(dict.fromkeys(kept)))
    grades_given_anew = not moves and new.grades != old.grades  # they may differ only in one that no image has
    if classes_reordered or (grades_given_anew and new.grades):
        found.append(f"The grades, from the lowest up: {', '.join(new.grades)}.")
    if (old.ordered and not new.ordered) or (grades_given_anew and not new.grades):
        why = " Not all of them have a place in the order." if new.grades else ""
        found.append(f"The classes are no longer grades.{why}")
    return found


def _of_columns(before: Study, info: Info, after: Content) -> list[str]:
    old = before.table
    new = after.table
    rows = pd.Index(after.images["key"]).get_indexer(pd.Index(before.images["key"]))
    stay = rows >= 0
    told = {info.roles.get(role) for role in ("image", "label")}
    shared = [name for name in old if name in new and name not in told]
    lists = {
        "New columns": [name for name in new if name not in old],
        "Columns that go": [name for name in old if name not in new],
        "Other values in": [
            name for name in shared if (old[name].to_numpy()[stay] != new[name].to_numpy()[rows[stay]]).any()
        ],
    }
    found = [f"{title}: {quoted(names)}." for title, names in lists.items() if names]
    for role, title in (("domain", "Domains"), ("group", "Groups")):
        if (column := info.roles.get(role, "")) != before.info.roles.get(role, ""):
            found.append(f"{title} come from “{column}”." if column else f"There are no {title.lower()} any more.")
    same_proof = info.roles.get("confirmed", "") == before.info.roles.get("confirmed", "")
    if not same_proof or info.trusted != before.info.trusted:
        proven = f"Proven labels: those with {quoted(info.trusted)}."
        found.append(proven if info.trusted else "No label counts as proven.")
    return found
