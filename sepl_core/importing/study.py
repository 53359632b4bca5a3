"""Create a study, import it again, or add to it."""

import copy
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from sepl_core.data import columns, confirmation, sources
from sepl_core.errors import SeplError
from sepl_core.importing import changes, classes, difference, left_out, merging, stored_plan
from sepl_core.importing.changes import Draft, Note
from sepl_core.importing.choices import Choices
from sepl_core.importing.inventory import Inventory
from sepl_core.importing.left_out import TableRow
from sepl_core.importing.plan import Plan, make_plan
from sepl_core.importing.reading import read_images, unpack_arrays
from sepl_core.progress import Progress, silent
from sepl_core.workspace import files, studies
from sepl_core.workspace.studies import Content, Info, Study


@dataclass
class Request:
    paths: Sequence[str | Path]
    name: str
    """Of the study. With `add`, its id will do."""
    labels: str | Path | None = None
    choices: Choices = field(default_factory=Choices)
    cuts: Sequence[float] = ()
    serious: Sequence[str] | None = None
    order: Sequence[str] | None = None
    """The classes as grades, from the lowest up."""
    confirmed: str | None = None
    """The column that says how each label was confirmed."""
    trusted: Sequence[str] | None = None
    """Its values that prove a label."""
    add: bool = False
    replace: bool = False
    """When importing again, remove even the images that came from elsewhere."""
    uploads: Path | None = None
    """Images in this folder are copied into the study. All others stay where they are."""
    roots: Sequence[Path] | None = None
    shelf: str = "studies"

    def inventory(self) -> Inventory:
        return Inventory(list(map(Path, self.paths)), Path(self.labels) if self.labels else None, self.roots)

    def study(self) -> Study | None:
        name = files.clean_name(self.name, "study")
        return studies.find(name) if self.add else studies.by_name(name, self.shelf)


def import_study(
    paths: str | Path | Sequence[str | Path], name: str, *, progress: Progress = silent, **options: Any
) -> Study:
    """Import folders, zips, tables or .npz files. `options` are the fields of `Request`.

    A study of this name is imported again and keeps its decisions and runs; with `add` it gains what is new.
    """
    request = Request([paths] if isinstance(paths, str | Path) else paths, name, **options)
    progress("Looking through the files", 0, 0)
    with drafted(request, plan_for(request), progress) as draft:
        return draft.apply()


def plan_for(request: Request, found: Inventory | None = None) -> Plan:
    study = request.study()
    # Ranges are made from the whole study, once the addition has joined it.
    cuts = () if request.add else request.cuts
    return make_plan(found or request.inventory(), request.choices, cuts, stored_plan.context_of(study, request.add))


@contextmanager
def drafted(request: Request, plan: Plan, progress: Progress = silent) -> Iterator[Draft]:
    """The study as it would be. Nothing changes unless the block applies or holds the draft."""
    plan.check_settled()
    before = request.study()
    target = before.folder if before else files.home(request.shelf) / files.new_id()
    base = changes.version(target)
    info = copy.deepcopy(before.info) if before else Info(files.clean_name(request.name, "study"), files.now())
    with files.scratch() as scratch:
        own = Path("files", files.new_id())
        (scratch / own).mkdir(parents=True)
        if plan.arrays:
            unpack_arrays(plan, scratch / own, progress)
        content = read_images(plan, before.content() if before else None, target.name, progress)
        _own_files(content, scratch, own, request.uploads)
        if before and request.add:
            content = _add(before, content, info, request, plan)
        else:
            content = _import(before, content, info, request, plan)
        classes.describe(info, content)
        if request.order is not None:
            classes.set_order(info, request.order)
        if request.serious is not None:
            info.serious = classes.existing(info, request.serious)
        classes.describe(info, content)
        progress("Saving", 0, 0)
        note = Note(base, difference.sentences(before, info, content)) if before else None
        yield Draft.write(scratch, target, info, content, note)


def set_confirmation(info: Info, table: pd.DataFrame, column: str | None, trusted: Sequence[str] | None) -> None:
    """None leaves the study's choice as it is, or makes the usual one. An empty `column` means that there is none."""
    before = info.roles.get("confirmed")
    if column is None:
        chosen = str(before) if before in ("", *table) else confirmation.usual_column(table)
    else:
        chosen = column and columns.find(table, column)
    if trusted and not chosen:
        raise SeplError("Name the column that says how each label was confirmed, with --confirmed.")
    if not chosen:
        info.trusted = []
    elif trusted is not None:
        info.trusted = confirmation.choose_trusted(table[chosen], trusted)
    elif chosen != before:
        info.trusted = confirmation.proven_values(table[chosen])
        if column and not info.trusted:
            raise SeplError(
                f'Say which values of "{chosen}" prove a label, with --trusted. {confirmation.listing(table[chosen])}'
            )
    info.roles = {role: name for role, name in info.roles.items() if role != "confirmed"}
    if chosen or "" in (column, before):  # without the role, a column that arrives later is still picked up
        info.roles["confirmed"] = chosen


def _import(before: Study | None, content: Content, info: Info, request: Request, plan: Plan) -> Content:
    same_domain = before and before.info.roles.get("domain") == plan.roles.domain
    stored_plan.record(info, plan, request.cuts or (info.cuts if same_domain else ()))
    info.imported = len(content.images)
    if before is None:
        merging.identify(content.images)
    elif content.images["sha"].isin(before.images["sha"]).any():
        content = merging.import_again(before, content, info, list(map(Path, request.paths)), request.replace)
    else:
        raise SeplError(f'The study "{info.name}" holds other images. Choose another name, or add these to it.')
    set_confirmation(info, content.table, request.confirmed, request.trusted)
    return content


def _add(before: Study, new: Content, info: Info, request: Request, plan: Plan) -> Content:
    proof = columns.find(new.table, request.confirmed) if request.confirmed else ""
    if proof and info.roles.get("confirmed", proof) not in ("", *new.table):
        plan.names[proof] = info.roles["confirmed"]
    new.table = new.table.rename(columns=plan.names)
    new.left_out = left_out.with_rows_changed(new.left_out, lambda row: _renamed(row, plan.names))
    stored_plan.record_addition(info, plan, request.choices, list(before.table))
    info.cuts = list(request.cuts) or info.cuts
    if info.imported is None:
        info.imported = len(before.images)
    content = merging.add(before.content(), new, info)

    trusted_before = before.info.trusted
    set_confirmation(info, content.table, plan.names.get(proof, request.confirmed), request.trusted)
    column = info.roles.get("confirmed", "")
    if column in new.table and column == before.info.roles.get("confirmed"):  # the new table has its own words
        seen = set(map(str.casefold, confirmation.values(before.table[column])))
        fresh = [value for value in confirmation.proven_values(new.table[column]) if value.casefold() not in seen]
        info.trusted = list(dict.fromkeys([*trusted_before, *(fresh if request.trusted is None else info.trusted)]))
    return content


def _renamed(row: TableRow, names: dict[str, str]) -> TableRow:
    return row._replace(cells={names.get(name, name): cell for name, cell in row.cells.items()})


def _own_files(content: Content, scratch: Path, own: Path, uploads: Path | None) -> None:
    """Copy uploads into the study. Its own files get relative paths, so that the workspace can be moved."""
    if not uploads and not any((scratch / own).iterdir()):
        return
    moved = {}
    for path in map(Path, content.images["path"].unique()):
        if path.is_relative_to(scratch):
            moved[str(path)] = path.relative_to(scratch).as_posix()
        elif uploads and path.is_relative_to(uploads):
            target = scratch / own / path.relative_to(uploads)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, target)
            moved[str(path)] = target.relative_to(scratch).as_posix()
    stamps = {path: sources.stamp(str(scratch / place)) for path, place in moved.items()}
    for column, values in (("stamp", stamps), ("path", moved)):
        content.images[column] = content.images["path"].map(values).astype(str).fillna(content.images[column])
