"""A run's figures and answers as tables."""

import numpy as np
import pandas as pd

from sepl_core import wording
from sepl_core.data import splits
from sepl_core.errors import SeplError
from sepl_core.scoring.rates import FEW, rate
from sepl_core.scoring.results import FOLDS, HELD_OUT, POOLED, Accuracy, Result, accuracy
from sepl_core.workspace.records import Record
from sepl_core.workspace.runs import Run
from sepl_core.workspace.studies import Study

TITLES = {POOLED: "All held-out domains", FOLDS: "Training domains, by group"}


def title(result: Result) -> str:
    return TITLES.get(result.kind, result.domain)


def balanced(figures: Accuracy) -> str:
    if figures.plain.too_few:
        return "too few"
    if (figures.balanced.low, figures.balanced.high) == (0, 1):  # format 1 kept no interval for a member
        return wording.percent(figures.balanced.value)
    return wording.estimate(figures.balanced)


def calibration_error(result: Result) -> str:
    return "too few" if result.images < FEW else f"{100 * result.calibration.error:.1f} points"


def by_test(record: Record, results: list[Result]) -> pd.DataFrame:
    table = pd.DataFrame(
        {
            "Tested on": [title(result) for result in results],
            "Accuracy": [wording.rate(result.accuracy.plain) for result in results],
            "Balanced accuracy": [balanced(result.accuracy) for result in results],
            "Serious cases flagged": [wording.rate(result.flagged) for result in results],
            "Others cleared": [wording.rate(result.cleared) for result in results],
            "Chances off by": [calibration_error(result) for result in results],
        }
    )
    return table if record.serious else table.drop(columns=["Serious cases flagged", "Others cleared"])


def by_class(record: Record, result: Result) -> pd.DataFrame:
    def area(index: int) -> str:
        one = result.classes[index]
        if one.auroc is None or one.sensitivity.too_few or one.specificity.too_few:
            return "too few"
        return f"{one.auroc.value:.3f} ({one.auroc.low:.2f} to {one.auroc.high:.2f})"

    return pd.DataFrame(
        {
            "Class": [record.class_name(label) + " (serious)" * (label in record.serious) for label in record.classes],
            "Sensitivity": [wording.rate(one.sensitivity) for one in result.classes],
            "Specificity": [wording.rate(one.specificity) for one in result.classes],
            "AUROC": [area(index) for index in range(len(result.classes))],
        }
    )


def by_column(run: Run, study: Study, column: str, result: Result, revised: bool = False) -> pd.DataFrame:
    """One test's figures for each value, or range of values, of one of the user's columns."""
    scores = run.scores
    every_label = scores.revised if revised else scores.original
    in_test = (scores.answers.held_out == (result.kind != FOLDS)) & (every_label[scores.answers.rows] >= 0)
    if result.kind == HELD_OUT:
        in_test &= scores.domains[scores.answers.rows] == result.domain
    answers = scores.answers.take(in_test)
    labels = every_label[answers.rows]
    groups = scores.groups[answers.rows]
    serious = np.isin(run.record.classes, run.record.serious)[labels]
    by_key = splits.domains_from(study.table[column]).set_axis(study.images["key"])
    values = by_key.reindex(scores.keys[answers.rows]).fillna("").to_numpy(object)

    rows = []
    for value in [*splits.in_order(values.tolist()), ""]:
        if (among := values == value).any():
            figures = accuracy(labels[among], answers.named[among], groups[among])
            flagged = rate(answers.attention[among & serious], groups[among & serious])
            rows.append(
                [value or "not recorded", wording.rate(figures.plain), balanced(figures), wording.rate(flagged)]
            )
    table = pd.DataFrame(rows, columns=["Value", "Accuracy", "Balanced accuracy", "Serious cases flagged"])
    return table if run.record.serious else table.drop(columns="Serious cases flagged")


def scored_answers(run: Run) -> pd.DataFrame:
    """Exactly the answers that the run's figures come from. Unfamiliar images were scored too, and keep theirs."""
    scores = run.scores
    record = run.record
    if record.outdated:
        raise SeplError(f'"{record.name}" is from an earlier SEPL, which did not keep its answers. Train it again.')
    answers = scores.answers.take(np.lexsort((scores.answers.rows, ~scores.answers.held_out)))
    rows = answers.rows
    classes = np.array([*record.classes, ""], object)
    likeliest_first = np.argsort(-answers.probabilities, axis=1)
    columns = {
        "image_id": scores.image_ids[rows],
        "label": classes[scores.original[rows]],
        "domain": scores.domains[rows],
        "group": scores.group_names[rows],
        "tested_as": np.where(answers.held_out, HELD_OUT, FOLDS),
        "status": np.where(answers.familiar, "ok", "unfamiliar"),
        "prediction": classes[answers.named],
        "prediction_set": [
            ";".join(classes[order[plausible[order]]])
            for order, plausible in zip(likeliest_first, answers.plausible, strict=True)
        ],
        **{f"p_{label}": column for label, column in zip(record.classes, answers.probabilities.T, strict=True)},
        "needs_attention": answers.attention if record.serious else "",
        "reason": np.where(answers.familiar, "", wording.UNFAMILIAR),
        "revised_label": classes[scores.revised[rows]],
        **{
            f"vote_{member.name}": classes[votes] for member, votes in zip(record.members, answers.votes.T, strict=True)
        },
    }
    return pd.DataFrame(columns)


def untested_predictions(run: Run) -> pd.DataFrame:
    """The model's answer for each image of the study that has no label."""
    scores = run.scores
    classes = np.array([*run.record.classes, ""], object)
    columns = {
        "image_id": scores.image_ids,
        "status": np.where(scores.familiar, "ok", "unfamiliar"),
        "prediction": classes[np.where(scores.familiar, scores.named, -1)],
        **{f"p_{label}": column for label, column in zip(run.record.classes, scores.probabilities.T, strict=True)},
    }
    return pd.DataFrame(columns)[scores.original < 0]
