"""Which images and patients the report rests on, and how they were labelled."""

from collections import Counter

import numpy as np
import pandas as pd

from sepl_core.data import columns, confirmation
from sepl_core.data.patients import TITLES
from sepl_core.data.splits import in_order
from sepl_core.importing.left_out import in_general
from sepl_core.reporting import tables
from sepl_core.reporting.report.document import Block, Paragraph, Table
from sepl_core.reporting.report.subject import Subject
from sepl_core.review import state
from sepl_core.scoring.results import FOLDS
from sepl_core.wording import counted, listed, percent

MOST_COLUMNS = 5
"""Domains side by side, as many as fit the page."""
MOST_VALUES = 8
"""Of a sex, a site or a way of confirming. The commonest are listed."""
ANSWERS = ("keep", "relabel", "exclude", "unsure", "read")


def flow(subject: Subject) -> Table:
    """Every image is in exactly one of the indented rows."""
    scores = subject.scores
    study = subject.study
    count = len(scores.keys)
    left_out = Counter(map(in_general, study.not_imported["reason"]))
    tested = np.isin(np.arange(count), subject.answers.rows)
    has_label = tables.in_run(subject.run, study, study.images["label"]) != ""
    unit = "group" if subject.result.kind == FOLDS else study.domain_word
    fates = {
        "Set aside: the model had learnt from the image or its group": np.resize(scores.set_aside, count),
        "Counted apart: a class that the model lacks": (scores.original < 0) & has_label,
        "Not used: no label": scores.original < 0,
        "Excluded from training in review, and still tested": (scores.revised < 0) & tested,
        "Excluded in review": scores.revised < 0,
        f"Trained on, and tested by a model that left out its {unit}": scores.trained & tested,
        "Trained on, and not tested": scores.trained,
        "Tested, and never trained on": tested,
        f"Not used: no {study.domain_word}, or shares a group with a test image": np.ones(count, bool),
    }
    fate = np.select(list(fates.values()), list(fates), "")
    rows = [
        ("Rows and files offered", count + left_out.total()),
        *((f"– Left out at import: {reason}", number) for reason, number in left_out.most_common()),
        ("Images in the study", count),
        *((f"– {name}", int((fate == name).sum())) for name in fates if name in fate),
        ("Images in the test that is reported", len(subject.answers.rows)),
    ]
    cells = pd.DataFrame([(name, f"{number:,}") for name, number in rows], columns=["Step", "Images"])
    return Table("The flow of images.", cells)


def patients(subject: Subject) -> list[Table]:
    """Of the labelled images. Several tables, where the domains are too many for one."""
    scores = subject.scores
    study = subject.study
    labelled = scores.original >= 0
    known = study.patients.set_axis(study.images["key"]).reindex(scores.keys)
    names = in_order(scores.domains[labelled].tolist())
    parts = {name: labelled & (scores.domains == name) for name in names if len(names) > 1} | {"All": labelled}
    cells = pd.DataFrame({name: _column(subject, known, among, labelled) for name, among in parts.items()})
    caption = f"Patients and diagnoses by {study.domain_word}. Details are counted by image."
    return [
        Table(caption, cells.iloc[:, start : start + MOST_COLUMNS].rename_axis(" ").reset_index())
        for start in range(0, len(parts), MOST_COLUMNS)
    ]


def labelling(subject: Subject) -> list[Block]:
    scores = subject.scores
    study = subject.study
    column = study.info.roles.get("confirmed", "")
    blocks: list[Block] = []
    if column:
        ways = tables.in_run(subject.run, study, columns.tidy(study.confirmations))[scores.original >= 0]
        counts = Counter(confirmation.describe(way, column) or "not recorded" for way in ways)
        told = [f"{way} for {number:,}" for way, number in counts.most_common(MOST_VALUES)]
        blocks.append(Paragraph(f"The study's table says how labels were confirmed: {listed(told, 'and')}."))
    else:
        blocks.append(Paragraph("The study does not record how its labels were confirmed. Say how.", for_author=True))
    if study.info.readers:
        blocks.append(Paragraph(f"The labels of {len(study.info.readers)} readers were merged by Dawid-Skene."))
    return blocks + _review(subject)


def _review(subject: Subject) -> list[Block]:
    scores = subject.scores
    study = subject.study
    had_label = tables.in_run(subject.run, study, study.images["label"]) != ""
    changed = (scores.original != scores.revised) & (scores.revised >= 0)
    excluded = (scores.original >= 0) & (scores.revised < 0)
    first_given = int((~had_label & (scores.original >= 0)).sum())
    log = state.read(study).live
    log = log[(log["time"] <= subject.record.created) & log["action"].isin(ANSWERS)]
    if log.empty:
        return [Paragraph("No label had been reviewed in SEPL when this run was made.")]
    blind = log["key"][log["mode"].isin(["blind", "packet"])].nunique()
    text = (
        f"SEPL holds the answers of {counted(log['reviewer'].nunique(), 'reviewer')} for "
        f"{counted(log['key'].nunique(), 'image')}. They gave {first_given:,} a first label, changed "
        f"{changed.sum():,} and excluded {excluded.sum():,}. For {blind:,} of the images, SEPL asked without showing "
        "a label or the model's opinion. It cannot know what a reviewer saw elsewhere, as when filling in a sheet. "
        "Results are scored against the labels from before any change."
    )
    names = np.array(subject.record.names, object)
    changes = Counter(zip(names[scores.original[changed]], names[scores.revised[changed]], strict=True))
    cells = pd.DataFrame([(*pair, n) for pair, n in changes.most_common()], columns=["From", "To", "Images"])
    return [Paragraph(text), *([Table("Labels changed in review.", cells)] if changes else [])]


def _column(subject: Subject, known: pd.DataFrame, among: np.ndarray, labelled: np.ndarray) -> dict[str, str]:
    scores = subject.scores
    total = int(among.sum())

    def share(flags: np.ndarray | pd.Series) -> str:
        count = int((np.asarray(flags) & among).sum())
        return f"{count:,} ({percent(count / total)})"

    cells = {"Images": f"{total:,}"}
    if subject.study.has_groups:
        cells["Lesions or patients"] = f"{len(set(scores.groups[among])):,}"
    if "age" in subject.study.patient_columns:
        low, median, high = known["age"][among].quantile([0.25, 0.5, 0.75])
        cells["Age, median (quartiles)"] = "–" if np.isnan(median) else f"{median:.0f} ({low:.0f} to {high:.0f})"
        cells["Age: not recorded"] = share(known["age"].isna())
    for name in ("sex", "site"):
        if name in subject.study.patient_columns:
            values = known[name].fillna("")
            common = values[labelled & (values != "")].value_counts().index[:MOST_VALUES]
            cells |= {f"{TITLES[name]}: {value}": share(values == value) for value in common}
            cells[f"{TITLES[name]}: other or not recorded"] = share(~values.isin(common))
    present = np.unique(scores.original[labelled])
    return cells | {f"Label: {subject.record.names[index]}": share(scores.original == index) for index in present}
