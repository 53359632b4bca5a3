"""One table with a row for each image, made from tables, folders or arrays, and each row's file."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import pandas as pd

from sepl_core.data import columns, limits, npz, sources
from sepl_core.data.sources import Source
from sepl_core.data.tables import PEEK_BYTES
from sepl_core.errors import SeplError
from sepl_core.importing import folder_names, folders, label_columns, locating, sheets
from sepl_core.importing.choices import Choices, Option, Reasoning, column_option, quoted
from sepl_core.importing.folders import Folders
from sepl_core.importing.inventory import OTHER_KIND, Inventory
from sepl_core.importing.locating import Finder
from sepl_core.importing.namesakes import Matches
from sepl_core.workspace.studies import PASSED_OVER

TEXT_SUFFIXES = ("", ".txt")
WHAT_GIVES_LABELS = "What gives the diagnosis?"


@dataclass
class Context:
    """What a study that exists brings to the plan."""

    earlier: Choices = field(default_factory=Choices)
    class_for: Callable[[str], str | None] = lambda label: None
    """The study's class for a label, if it has one."""
    images: list[Source] = field(default_factory=list)
    """Those that a table may speak of without their files being given."""
    table: pd.DataFrame | None = None
    """The study's own, if the files are added to it."""
    declined: tuple[str, ...] = ()
    """The roles that the study goes without, although a column of it could play them."""

    @property
    def adding(self) -> bool:
        return self.table is not None


@dataclass
class Listing:
    table: pd.DataFrame
    """The user's own columns as text."""
    numbers: list[str]
    """Where each row stands in its table; "" for an image that no table lists."""
    files: Matches
    """For each row, the files that it may mean. Empty for rows that come from `arrays`."""
    roles: Choices
    reasoning: Reasoning
    tables: list[Source] = field(default_factory=list)
    arrays: list[Source] = field(default_factory=list)
    rivals: list[str] = field(default_factory=list)
    """Columns that name other images."""
    skipped: dict[Source, str] = field(default_factory=dict)
    """Whole files that are not imported, each with the reason."""
    grades: list[str] = field(default_factory=list)
    """The classes from the lowest up, where the files say that they have an order."""
    of_study: bool = False
    """Whether the rows speak of the study's images, and no files were given."""


def list_images(found: Inventory, chosen: Choices, context: Context) -> Listing:
    if found.arrays and not found.images and not found.named_tables:
        listing = _from_arrays(found)
    elif found.images or found.named_tables:
        listing = _from_files(found, chosen, context)
    else:
        why = f" {found.bad_zips[0].name}: {sources.UNREADABLE_ZIP}" if found.bad_zips else ""
        raise SeplError(f"No images were found in {', '.join(path.name for path in found.given)}.{why}")
    listing.skipped = found.skipped | listing.skipped
    return listing


def _from_arrays(found: Inventory) -> Listing:
    table = pd.concat(map(npz.label_table, found.arrays), ignore_index=True).fillna("")
    reasoning = Reasoning(origins={"label": "the arrays' own", "domain": "the files' names"})
    reasoning.say("Images", f"the arrays in {quoted([array.name for array in found.arrays])}", "MedMNIST's layout")
    listing = Listing(table, [""] * len(table), [], Choices(image="image"), reasoning, arrays=found.arrays)
    listing.grades = npz.grades(found.arrays[0].name)
    listing.skipped = dict.fromkeys(found.tables, sheets.UNUSED)
    return listing


def _from_files(found: Inventory, chosen: Choices, context: Context) -> Listing:
    images = _in_folder(found.images, chosen.image_folder)
    expected = replace(chosen, label=chosen.label or context.earlier.label)
    listing = Listing(pd.DataFrame({"image": []}, dtype=str), [], [], Choices(image="image"), Reasoning())
    survey, finder = _survey(listing, found, images, expected, context)
    if survey.sheets:
        _add_tables(listing, survey, finder, expected)
    elif survey.unreadable and (found.named_tables or not images):
        raise next(iter(survey.unreadable.values()))
    elif not images or (chosen.table != "" and not all(map(_is_text, found.named_tables))):
        raise SeplError(
            f"No column of {found.named_tables[0].name} names an image that was found. Give the images' folder too."
        )
    _add_unlisted(listing, images)
    if not listing.of_study:
        _add_folders(listing, found.top_name, chosen, context)
    _check_unused(listing, found, survey, chosen)
    outside = dict.fromkeys(sorted(set(found.images) - set(images)), PASSED_OVER + "it is outside the chosen folder.")
    listing.skipped |= survey.skipped | outside | dict.fromkeys(found.arrays, "Arrays are imported by themselves.")
    return listing


def _survey(
    listing: Listing, found: Inventory, images: list[Source], chosen: Choices, context: Context
) -> tuple[sheets.Survey, Finder]:
    """A table alone speaks of the files beside it. Where most are not there, it may speak of the study's."""
    finder = Finder(images, found.roots)
    survey = sheets.survey(found, finder, chosen, context.earlier, listing.reasoning)
    if images and survey.unmatched and not survey.sheets:
        sheets.spread_over_folders(survey, images, listing.reasoning)
    if images or not context.images or survey.share_found >= 0.5:
        return survey, finder
    reasoning = Reasoning()
    in_study = Finder(context.images, found.roots, of_study=True)
    second = sheets.survey(found, in_study, chosen, context.earlier, reasoning)
    if second.share_found <= survey.share_found:
        return survey, finder
    listing.reasoning = reasoning
    listing.of_study = True
    return second, in_study


def _in_folder(images: list[Source], folder: str | None) -> list[Source]:
    if not folder:
        return images
    wanted = f"/{folder.replace(os.sep, '/').strip('/').casefold()}/"
    if inside := [image for image in images if wanted in f"/{image.name.casefold()}"]:
        return inside
    raise SeplError(f"No image lies in a folder called “{folder}”.")


def _add_tables(listing: Listing, survey: sheets.Survey, finder: Finder, chosen: Choices) -> None:
    sheet = sheets.join(survey, chosen, listing.reasoning)
    if chosen.image:
        columns.find(sheet.frame, chosen.image)
    listing.table = sheet.frame.reset_index(drop=True)
    listing.numbers = list(map(str, sheet.frame.index))
    listing.files = sheet.files
    listing.roles.image = sheet.image
    used = [one.source for one in [*survey.sheets, *survey.unmatched] if one.source not in survey.skipped]
    listing.tables = list(dict.fromkeys(used))
    listing.rivals = sheet.rivals
    for column in sheet.rivals:
        named = (file for cell in sheet.frame[column] for file in finder.find(cell, sheet.source))
        listing.skipped |= dict.fromkeys(named, f"{PASSED_OVER}it is named in “{column}”, which was not chosen.")

    basis = "by name"
    if not chosen.image_folder and (rivals := locating.rival_folders(sheet.files)):
        options = [Option(f"Those in “{folder}”", {"image_folder": folder}) for folder in rivals]
        basis = listing.reasoning.ask(
            f"The table's names fit different files in {quoted(rivals)}. Which are meant?", options
        )
    listing.reasoning.say("Files", f"found for {sum(map(bool, sheet.files)):,} of {len(sheet.files):,} rows", basis)


def _add_unlisted(listing: Listing, images: list[Source]) -> None:
    listed = {file.location for match in listing.files for file in match}
    images = [image for image in images if image.location not in listed and image not in listing.skipped]
    if listing.tables and images:
        listing.reasoning.say("Other images", f"{len(images):,} more", "no table lists them")
    rows = pd.DataFrame({listing.roles.image: [image.name for image in images]}, dtype=str)
    listing.table = pd.concat([listing.table, rows], ignore_index=True).fillna("")
    listing.numbers += [""] * len(images)
    listing.files += [[image] for image in images]


def _add_folders(listing: Listing, top: str, chosen: Choices, context: Context) -> None:
    """Folders say what the table does not."""
    tree = Folders([match[0].name if match else "" for match in listing.files], top)
    table = listing.table
    pattern = _pattern(listing, tree, chosen, context)
    listing.roles.folders = pattern
    for name, cells in tree.columns(pattern).items():
        taken = name in table and table[name].any()
        if taken and chosen.folders is None:
            continue
        title = f"{name} from folders" if taken else str(name)
        table[title] = cells
        listing.reasoning.origins[title] = "the folders' names"
        if chosen.folders is not None and name in folders.COLUMN_OF.values():
            setattr(listing.roles, str(name), title)
    if not listing.tables and any(tree.splits):
        table["split"] = pd.array(tree.splits, dtype=str)


def _pattern(listing: Listing, tree: Folders, chosen: Choices, context: Context) -> str:
    if chosen.folders is not None:
        return chosen.folders
    others = listing.table.drop(columns=listing.roles.image)
    expected = replace(chosen, label=chosen.label or context.earlier.label)
    labelled = label_columns.has_labels(others, expected)
    no_class_known = context.adding and not any(context.class_for(name) for path in tree.sizes for name in path)
    if chosen.label == "" or (listing.tables and (labelled or no_class_known)):
        if labelled and chosen.label is None and not chosen.names_labels and not context.earlier.names_labels:
            _doubt_table(others, tree, listing.reasoning)
        return "" if columns.named(others, "group") else folders.patients_only(tree)

    earlier = context.earlier.folders or ""
    if context.adding:
        patterns = folders.as_in_study(tree, earlier, context.class_for) or folders.plausible(tree)
    else:
        patterns = [earlier] if folders.still_fits(tree, earlier, context.class_for) else folders.plausible(tree)
    options = [Option(folders.describe(tree, pattern), {"folders": pattern}) for pattern in patterns]
    classes = tree.names(folders.parse(patterns[0]), "class")
    could_be_anything = classes and not any(map(folder_names.is_diagnosis, classes))
    if listing.tables and could_be_anything and (rivals := label_columns.could_be_labels(others)):
        options += [column_option(name) for name in rivals]
        options.append(Option("Nothing: these images have no label", {"label": ""}))
    if len(options) > 1:
        listing.reasoning.ask(WHAT_GIVES_LABELS, options)
    return patterns[0]


def _doubt_table(table: pd.DataFrame, tree: Folders, reasoning: Reasoning) -> None:
    """Beside folders that are named as diagnoses, a table's ticks or "category" may be something else."""
    held = label_columns.holding_labels(table, Choices())
    answers = label_columns.unsure_answers(table, held)
    words = [*held, *table[held[0]].unique()[: limits.CLASSES]]
    if not answers or any(map(folder_names.is_diagnosis, words)):
        return
    pattern = folders.plausible(tree)[0]
    if any(map(folder_names.is_diagnosis, tree.names(folders.parse(pattern), "class"))):
        by_folders = Option(folders.describe(tree, pattern), {"folders": pattern})
        reasoning.ask(WHAT_GIVES_LABELS, [Option(f"The table's {quoted(held)}", answers), by_folders])


def _check_unused(listing: Listing, found: Inventory, survey: sheets.Survey, chosen: Choices) -> None:
    """Licences and read-me files are no loss. A table that may hold the labels is."""
    if chosen.table is not None or chosen.label == "":
        return
    labelled = label_columns.has_labels(listing.table, chosen)
    names = {os.path.basename(image.name) for image in found.images}
    problems = []
    for source, error in survey.unreadable.items():
        if os.path.splitext(source.name)[1].lower() not in (*sources.TABLE_SUFFIXES, *TEXT_SUFFIXES):
            survey.skipped[source] = OTHER_KIND
        elif not _is_text(source) or (not labelled and names & _words_in(source)):
            problems.append(str(error))
    for sheet in survey.unmatched:
        held = label_columns.holding_labels(sheet.frame, chosen)
        if held and (not labelled or (not listing.tables and not _bears_out(sheet.frame[held], listing.table))):
            problems.append(f"{sheet.title} holds labels, but no column of it names these images.")
    if problems:
        options = [Option(f"Use {table.name} alone", {"table": table.name}) for table in listing.tables]
        options.append(Option("Go on without any table", {"table": ""}))
        listing.reasoning.ask(f"{problems[0]} Mend it, or choose how to go on.", options)


def _bears_out(labels: pd.DataFrame, from_folders: pd.DataFrame) -> bool:
    """Whether the folders' classes are diagnoses, or those of a table that names no image."""
    classes = set(from_folders.get("label", []))
    words = set(map(columns.spelling, {*labels.columns, *labels.to_numpy().ravel()}))
    return any(folder_names.is_diagnosis(name) or columns.spelling(name) in words for name in classes)


def _is_text(source: Source) -> bool:
    return os.path.splitext(source.name)[1].lower() in TEXT_SUFFIXES


def _words_in(source: Source) -> set[str]:
    start = source.read(PEEK_BYTES).decode(errors="replace")
    return set(map(os.path.basename, start.replace(",", " ").split()))
