"""The report's sections, in order."""

import numpy as np
import pandas as pd

from sepl_core import wording
from sepl_core.data import columns, patients, splits
from sepl_core.errors import SeplError
from sepl_core.reporting import decision, grades, tables, verdict
from sepl_core.reporting.report import checklist, cohort, document, figures
from sepl_core.reporting.report.document import Block, Heading, Paragraph, Picture, Table
from sepl_core.reporting.report.methods import methods
from sepl_core.reporting.report.subject import Subject
from sepl_core.scoring.diagnostic import Diagnostic
from sepl_core.version import __version__
from sepl_core.workspace import studies
from sepl_core.workspace.runs import Run

WRITERS = {".docx": document.to_word, ".html": document.to_html}
AGE_CUTS = (40, 60)
MOST_IN_MATRIX = 12
"""Classes. A larger confusion matrix does not fit the page."""
MOST_ROWS = 30
"""In the forest plot, and for each kind of subgroup."""


def report(run: Run, suffix: str) -> bytes:
    if suffix.lower() not in WRITERS:
        raise SeplError(f"A report is written as {wording.listed(list(WRITERS))}.")
    subject = Subject(run)
    blocks = [
        *_summary(subject),
        Heading("Images and patients"),
        cohort.flow(subject),
        *cohort.patients(subject),
        Heading("Labels"),
        *cohort.labelling(subject),
        Heading("Methods"),
        *methods(subject),
        *_results(subject),
        *_grades(subject),
        *_subgroups(subject),
        *_limits(subject),
        *_versions(subject),
        *checklist.appendix(),
    ]
    return WRITERS[suffix.lower()](f"Report: {run.record.name}", document.numbered(blocks))


def _summary(subject: Subject) -> list[Block]:
    record = subject.record
    result = subject.result
    statements = [judge(record, result) for judge in (verdict.against_commonest, verdict.refusals, verdict.safety)]
    graded = [grades.agreement(result, result.grades)] if result.grades else []
    return [
        Heading("Summary"),
        *(Paragraph(one.detail, one.headline) for one in statements if one and one.tone != verdict.NEUTRAL),
        *(Paragraph(detail, headline) for headline, detail in graded),
        Paragraph(
            "Add the aim, the setting, the dates and the ethics approval. The appendix lists the rest.", for_author=True
        ),
    ]


def _results(subject: Subject) -> list[Block]:
    record = subject.record
    calls = subject.calls
    word = subject.study.domain_word
    call_name = "The flag" if subject.has_flag else "The named class"
    overall = {"Any serious class (the flag)": calls.figures()} if subject.has_flag else {}
    by_class = {record.names[index]: subject.calls_for(index).figures() for index in np.unique(subject.labels)}
    headline, detail = verdict.calibration(subject.result, record.results)
    blocks: list[Block] = [
        Heading("Results"),
        Table(
            "Each diagnosis against all others, with counts and 95% intervals.",
            _figures("Diagnosis", overall | by_class),
        ),
    ]
    if len(record.classes) <= MOST_IN_MATRIX:
        numbered = [f"{number}. {name}" for number, name in enumerate(record.names, 1)]
        matrix = pd.DataFrame(subject.result.confusion, numbered, range(1, len(numbered) + 1)).rename_axis("Label")
        blocks.append(Table("For each label, how often the model named each class, by number.", matrix.reset_index()))
    if record.results_before:
        blocks += [
            Paragraph(decision.gain(record, subject.result)),
            Table("Before and after adapting, on the same images.", decision.before_and_after(record)),
        ]
    by_domain = _by(subject, subject.domains)
    if len(by_domain) > 1:
        caption = f"Finding {subject.condition}, by {word}."
        blocks += [
            Picture(
                f"{caption} Bars are 95% intervals.", figures.forest(by_domain | {"All together": calls.figures()})
            ),
            Table(caption, _figures(word.capitalize(), by_domain)),
        ]
    return [
        *blocks,
        Picture(
            f"Finding {subject.condition}. In B, each point is an equal share of the images. In C, the threshold "
            "is the chance at which acting and not acting are equally good; higher is better.",
            figures.curves(calls, call_name),
        ),
        Paragraph(f"For its likeliest class: {headline[0].lower()}{headline[1:]} {detail}"),
        Paragraph(f"Images that it would have refused as unfamiliar: {wording.rate(subject.result.unfamiliar)}."),
    ]


def _grades(subject: Subject) -> list[Block]:
    record = subject.record
    if not (figures := subject.result.grades):
        return []
    blocks: list[Block] = [
        Heading("Grades"),
        Paragraph(" ".join([grades.order(record), *grades.agreement(subject.result, figures)])),
        Table(
            f"Each grade or worse, with counts and 95% intervals. {grades.CUTOFFS}", grades.by_cutoff(record, figures)
        ),
    ]
    for compared in subject.leanings:
        blocks.append(Paragraph(compared.conclusion + f" {compared.doubt}" * bool(compared.findings)))
        if len(compared.table):
            blocks.append(Table(compared.caption, compared.table))
    return blocks


def _subgroups(subject: Subject) -> list[Block]:
    study = subject.study
    known = study.patients
    ages = known["age"].map(lambda age: "" if np.isnan(age) else f"{age:g}").astype(str)
    age_ranges = splits.domains_from(ages, AGE_CUTS).str.removeprefix("age ") if known["age"].count() else ages
    values = {
        patients.TITLES["age"]: age_ranges,
        patients.TITLES["sex"]: known["sex"],
        patients.TITLES["site"]: known["site"],
    }
    if tone := patients.tone_column(list(study.table)):
        values["Skin tone"] = columns.tidy(study.table[tone])
    rows = {
        f"{name}: {value}": found
        for name, cells in values.items()
        for value, found in _by(subject, tables.in_run(subject.run, study, cells)[subject.answers.rows]).items()
    }
    if not rows:
        return [Heading("Subgroups"), Paragraph("The study records no age, sex, body site or skin tone.")]
    caption = f"Finding {subject.condition}, by subgroup. No allowance is made for how many there are."
    return [Heading("Subgroups"), Table(caption, _figures("Subgroup", rows))]


def _limits(subject: Subject) -> list[Block]:
    record = subject.record
    lines = [*verdict.limits(record), *record.notes]
    lines.append(
        "The results are scored against the study's own labels. Where one is wrong, a right answer counts as a mistake."
    )
    if record.labels:
        lines.append(verdict.wrong_labels(record))
    return [Heading("Limits"), *map(Paragraph, lines), Paragraph("", wording.NOT_A_DEVICE)]


def _versions(subject: Subject) -> list[Block]:
    record = subject.record
    scores = subject.scores
    order = np.argsort(scores.keys)
    names = np.array([*record.classes, ""], object)

    def version(*parts: np.ndarray) -> str:
        return studies.fingerprint(repr([part[order].tolist() for part in parts]).encode())[:12]

    rows = {
        "Images": version(scores.keys, scores.domains),
        "Labels": version(scores.keys, names[scores.original], names[scores.revised]),
        "Model": f"{record.fingerprint[:12]}, run made on {record.created[:10]}",
        "Software": ", ".join(f"{name} {number}" for name, number in record.versions.items()),
        "Computer": record.device,
        "This report": f"SEPL {__version__}",
    }
    cells = pd.DataFrame(rows.items(), columns=["Part", "Version"])
    table = Table("The codes are fingerprints, which change with any image or label.", cells)
    return [Heading("Versions"), table, *([Paragraph(record.credit)] if record.credit else [])]


def _by(subject: Subject, values: np.ndarray) -> dict[str, Diagnostic]:
    """For the commonest values."""
    common = pd.Series(values[values != ""]).value_counts().index[:MOST_ROWS].tolist()
    return {name: subject.calls.take(values == name).figures() for name in splits.in_order(common)}


def _figures(heading: str, rows: dict[str, Diagnostic]) -> pd.DataFrame:
    cells = []
    for name, found in rows.items():
        rates = (found.sensitivity, found.specificity, found.ppv, found.npv)
        cells.append([name, *map(wording.rate, rates), tables.area(found.auroc, found.sensitivity, found.specificity)])
    return pd.DataFrame(cells, columns=[heading, "Sensitivity", "Specificity", "PPV", "NPV", "AUROC"])
