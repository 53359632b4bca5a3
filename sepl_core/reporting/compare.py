"""Runs against each other, on the same images and the same labels."""

from functools import reduce
from typing import NamedTuple

import numpy as np
import pandas as pd

from sepl_core import wording
from sepl_core.reporting import tables
from sepl_core.scoring.grades import weighted_kappa
from sepl_core.scoring.rates import FEW, Estimate, Rate, paired_difference, rate
from sepl_core.scoring.results import Accuracy, accuracy
from sepl_core.settings import LEARNERS
from sepl_core.workspace.runs import Run


class Entry(NamedTuple):
    """One method's figures. The differences are from the first entry's, image by image."""

    name: str
    accuracy: Accuracy
    flagged: Rate | None
    cleared: Rate | None
    plain_gain: Estimate | None
    balanced_gain: Estimate | None
    is_network_alone: bool = False
    kappa: Estimate | None = None
    """Where the first run's classes are grades."""


class Comparison(NamedTuple):
    images: int
    entries: list[Entry]


def compare(runs: list[Run], held_out: bool, domain: str = "") -> Comparison | None:
    """On the images that every run answered in this kind of test, with the same imported label. None if none."""
    answered = [_answered(run, held_out, domain) for run in runs]
    shared = reduce(pd.Index.intersection, (table.index for table in answered))
    answered = [table.loc[shared] for table in answered]
    if not len(shared):
        return None
    labels = answered[0]["label"].to_numpy(str)
    groups = answered[0]["group"].to_numpy()
    serious = np.isin(labels, runs[0].record.serious)
    first_right = answered[0]["named"].to_numpy(str) == labels
    grades = pd.Index(runs[0].record.grades)

    def kappa(named: np.ndarray) -> Estimate | None:
        given, said = (grades.get_indexer(pd.Index(classes)) for classes in (labels, named))
        graded = (given >= 0) & (said >= 0)
        return weighted_kappa(given[graded], said[graded], groups[graded]) if graded.sum() >= FEW else None

    def entry(name: str, named: np.ndarray, attention: np.ndarray | None, is_first: bool) -> Entry:
        right = named == labels
        return Entry(
            name=name,
            accuracy=accuracy(labels, named, groups),
            flagged=None if attention is None else rate(attention[serious], groups[serious]),
            cleared=None if attention is None else rate(~attention[~serious], groups[~serious]),
            plain_gain=None if is_first else paired_difference(right, first_right, groups, np.zeros(len(labels))),
            balanced_gain=None if is_first else paired_difference(right, first_right, groups, labels),
            kappa=kappa(named),
        )

    entries: list[Entry] = []
    for run, table in zip(runs, answered, strict=True):
        name = run.record.name + (f" ({run.settings.flip:.0%} flipped)" if run.settings.flip else "")
        same_flag = serious.any() and set(run.record.serious) == set(runs[0].record.serious)
        attention = table["attention"].to_numpy() if same_flag else None
        entries.append(entry(name, table["named"].to_numpy(str), attention, is_first=not entries))
        if (table["head"] != "").all():
            network = LEARNERS.get(run.settings.learner or "", "its network")
            alone = entry(f"{name}: {network} alone", table["head"].to_numpy(str), None, is_first=False)
            entries.append(alone._replace(is_network_alone=True))
    return Comparison(len(shared), entries)


def comparable(runs: list[Run], most: int) -> list[Run]:
    """The first run, and the next ones that were tested in the same way."""
    tests = [[(result.kind, result.domain) for result in run.record.results] for run in runs]
    return [run for run, own in zip(runs, tests, strict=True) if own == tests[0]][:most]


def conclusion(comparison: Comparison) -> str:
    first, *others = comparison.entries
    if not others:
        return "Choose a second run to compare this one with."
    if first.accuracy.plain.too_few:
        return "The runs share too few test images to be compared."
    findings = [
        _finding("In balanced accuracy", first.name, [(entry.name, entry.balanced_gain) for entry in others]),
        _finding("In plain accuracy", first.name, [(entry.name, entry.plain_gain) for entry in others]),
    ]
    return " ".join(filter(None, findings)) or "These images cannot tell the runs apart."


def _finding(measure: str, first: str, gains: list[tuple[str, Estimate | None]]) -> str:
    if better := [f"“{name}”" for name, gain in gains if gain and gain.low > 0]:
        return f"{measure}, “{first}” is beaten by {' and '.join(better)}."
    if worse := [f"“{name}”" for name, gain in gains if gain and gain.high < 0]:
        return f"{measure}, “{first}” beats {' and '.join(worse)}."
    return ""


def as_table(entries: list[Entry]) -> pd.DataFrame:
    def difference(gain: Estimate | None) -> str:
        return "too few" if entries[0].accuracy.plain.too_few else wording.difference(gain) if gain else "–"

    columns = {
        "Run": [entry.name for entry in entries],
        "Accuracy": [wording.rate(entry.accuracy.plain) for entry in entries],
        "Balanced accuracy": [tables.balanced(entry.accuracy) for entry in entries],
    }
    if any(entry.kappa for entry in entries):
        columns["Weighted kappa"] = [tables.decimal(entry.kappa) if entry.kappa else "–" for entry in entries]
    if len(entries) > 1:
        columns["Difference, plain"] = [difference(entry.plain_gain) for entry in entries]
        columns["Difference, balanced"] = [difference(entry.balanced_gain) for entry in entries]
    if any(entry.flagged for entry in entries):
        columns["Serious cases flagged"] = [wording.rate(e.flagged) if e.flagged else "–" for e in entries]
        columns["Others cleared"] = [wording.rate(e.cleared) if e.cleared else "–" for e in entries]
    return pd.DataFrame(columns)


def _answered(run: Run, held_out: bool, domain: str) -> pd.DataFrame:
    """Indexed by the image's key and its label, with classes by name."""
    scores = run.scores
    in_test = scores.answers.held_out == held_out
    if domain:
        in_test &= scores.domains[scores.answers.rows] == domain
    if run.record.outdated and (scores.reviewed >= 0).any():  # it kept only the revised labels
        in_test[:] = False
    answers = scores.answers.take(in_test)
    classes = np.array([*run.record.classes, ""], object)
    labels = classes[scores.original[answers.rows]]
    columns = {
        "label": labels,
        "group": scores.groups[answers.rows],
        "named": classes[answers.named],
        "head": classes[answers.head],
        "attention": answers.attention,
    }
    return pd.DataFrame(columns, pd.Index(scores.keys[answers.rows] + " " + labels))
