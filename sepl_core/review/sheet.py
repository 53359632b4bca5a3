"""Images to label as a table, and the filled table as entries in the log."""

from collections.abc import Sequence
from pathlib import PureWindowsPath

import pandas as pd

from sepl_core.data import columns
from sepl_core.data.sources import Source
from sepl_core.data.tables import read_tables
from sepl_core.errors import SeplError
from sepl_core.review import state
from sepl_core.review.reviewer import needs_reason
from sepl_core.review.state import ReviewState
from sepl_core.review.worklist import Worklist
from sepl_core.wording import counted
from sepl_core.workspace import clinic_plan, decisions, files
from sepl_core.workspace.clinic_plan import Plan
from sepl_core.workspace.decisions import Entry
from sepl_core.workspace.studies import Study


def listing(study: Study, plan: Plan, keys: Sequence[str]) -> pd.DataFrame:
    test = set(plan.test)
    return pd.DataFrame(
        {
            "image_id": study.images["image_id"].iloc[[study.row_of[key] for key in keys]].tolist(),
            "purpose": ["test" if key in test else "teach" for key in keys],
        }
    )


def labelled(study: Study) -> set[str]:
    """The keys of the images that have a label, from import or from Review."""
    return {*state.read(study).labels, *study.images["key"][study.images["label"] != ""]}


def waiting(study: Study, plan: Plan) -> list[str]:
    """The keys of the chosen images that have no label, and that no reader has answered in any other way."""
    done = labelled(study) | passed_over(study)
    return [key for key in plan.in_turns if key in study.row_of and key not in done]


def passed_over(study: Study) -> set[str]:
    """The keys of the images that were excluded, or left unsure or in dispute."""
    decided = state.read(study)
    return decided.excluded | decided.unsure | decided.disputed


def read_labels(study: Study, source: Source, known: dict[str, str]) -> dict[int, str]:
    """The label for each of the study's rows that has one in the sheet. `known` are the classes by any spelling."""
    tables = [table for table in read_tables(source) if columns.named(table, "image") and columns.named(table, "label")]
    if len(tables) != 1:
        raise SeplError(f"{source.name} needs one sheet with the columns image_id and label.")
    names, labels = (tables[0][columns.named(tables[0], role)[0]] for role in ("image", "label"))
    ids = study.images["image_id"].tolist()
    rows = {name.casefold(): row for row, name in enumerate(ids)} | {name: row for row, name in enumerate(ids)}
    found: dict[int, str] = {}
    for number, name, label in zip(names.index, names, _filled_in(labels, known), strict=True):
        if not label:
            continue
        if (row := next((rows[form] for form in _forms(name) if form in rows), None)) is None:
            raise SeplError(f'Row {number} names the image "{name}", which is not in the study. Nothing was saved.')
        if (code := known.get(columns.spelling(label))) is None:
            raise SeplError(
                f'Row {number} has the label "{label}". Use one of {", ".join(sorted(set(known.values())))}, '
                "or add it as a class first. Nothing was saved."
            )
        if found.setdefault(row, code) != code:
            raise SeplError(f'"{name}" has two different labels, the second in row {number}. Nothing was saved.')
    if not found:
        raise SeplError(f"The label column of {source.name} is empty.")
    return found


def _filled_in(cells: pd.Series, known: dict[str, str]) -> pd.Series:
    """Words for a missing value are blanked, unless they are a class, as "-" is beside "+"."""
    spellings = cells.map(columns.spelling)
    is_class = spellings.isin(known) & (spellings != "")
    return cells.where(is_class, columns.tidy_labels(cells))


def _forms(name: str) -> list[str]:
    """An image may be given by its file's name."""
    return [name, name.casefold(), PureWindowsPath(name).stem.casefold()]


def save_labels(study: Study, labels: dict[int, str], reviewer: str) -> str:
    """As one action, which Undo takes back. The same sheet twice changes nothing. Returns what happened, in words."""
    reviewer = state.known_as(study, reviewer)
    decided = state.read(study)
    said = decided.answers
    _check_plain(Worklist(None, study), decided, labels)
    batch = files.new_id()
    images = study.images.iloc[list(labels)][["key", "image_id", "label"]].to_numpy()
    entries = [
        Entry(batch, reviewer, key, image_id, "keep" if label == before else "relabel", before, label, mode="blind")
        for (key, image_id, before), label in zip(images, labels.values(), strict=True)
        if said.get(key, {}).get(reviewer) != label
    ]
    decisions.append(study, entries)
    disputed = len(state.read(study).disputed & {entry.key for entry in entries})
    warning = f" For {disputed:,}, another reader said otherwise. They wait in Review, under “Readers disagree”."
    return f"Saved {counted(len(entries), 'new label')}.{warning * bool(disputed)}"


def _check_plain(worklist: Worklist, decided: ReviewState, labels: dict[int, str]) -> None:
    """A sheet decides in bulk, so it changes no label that needs a reason."""
    delicate = decided.adjudicated | decided.being_read
    for row, label in labels.items():
        now = worklist.label_now(decided, row)
        why = needs_reason(worklist, row, now, label) if worklist.labels[row] else ""
        if label != now and worklist.keys[row] in delicate:
            why = "It was adjudicated, or is being read blind."
        if why:
            raise SeplError(
                f"The sheet changes the label of {worklist.names[row]}. {why} Change it in Review. Nothing was saved."
            )


def add_class(study: Study, name: str, serious: bool, known: dict[str, str]) -> None:
    """Adding it again changes whether it is serious."""
    plan = clinic_plan.read(study)
    label = known.get(columns.spelling(name)) or files.clean_name(name, "class")
    if columns.spelling(name) in known and label not in plan.added:
        raise SeplError(f'"{name}" is a class already: {label}.')
    plan.added[label] = serious
    clinic_plan.write(study, plan)
