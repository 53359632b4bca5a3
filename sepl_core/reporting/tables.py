"""A run's figures and answers as tables."""

import numpy as np
import pandas as pd

from sepl_core import wording
from sepl_core.data import splits
from sepl_core.errors import SeplError
from sepl_core.scoring.answers import Answers, Key
from sepl_core.scoring.grades import GradeResult
from sepl_core.scoring.rates import FEW, Estimate, Rate
from sepl_core.scoring.results import FOLDS, HELD_OUT, POOLED, Accuracy, Result, score_subgroups
from sepl_core.workspace.records import Record
from sepl_core.workspace.runs import Run
from sepl_core.workspace.studies import Study

TITLES = {POOLED: "All held-out {}s", FOLDS: "Training {}s, by group"}


def title(result: Result) -> str:
    if result.kind == POOLED and not result.new_domain:
        return "The whole study"
    return TITLES[result.kind].format(result.domain_word) if result.kind in TITLES else result.domain or "not recorded"


def balanced(figures: Accuracy) -> str:
    if figures.plain.too_few:
        return "too few"
    if (figures.balanced.low, figures.balanced.high) == (0, 1):  # format 1 kept no interval for a member
        return wording.percent(figures.balanced.value)
    return wording.estimate(figures.balanced)


def kappa(grades: GradeResult | None) -> str:
    if not grades or not grades.kappa:
        return "–"
    return "too few" if grades.within_one.too_few else decimal(grades.kappa)


def decimal(figure: Estimate) -> str:
    return f"{figure.value:z.2f} ({figure.low:z.2f} to {figure.high:z.2f})"


def calibration_error(result: Result) -> str:
    if np.isnan(result.calibration.error):  # format 1 kept no chances
        return "–"
    return "too few" if result.images < FEW else f"{100 * result.calibration.error:.1f} points"


def by_test(record: Record, results: list[Result], heading: str = "Tested on") -> pd.DataFrame:
    table = pd.DataFrame(
        {
            heading: [title(result) for result in results],
            "Accuracy": [wording.rate(result.accuracy.plain) for result in results],
            "Balanced accuracy": [balanced(result.accuracy) for result in results],
            "Serious cases flagged": [wording.rate(result.flagged) for result in results],
            "Others cleared": [wording.rate(result.cleared) for result in results],
            "Chances off by": [calibration_error(result) for result in results],
        }
    )
    if record.grades:
        table.insert(3, "Weighted kappa", [kappa(result.grades) for result in results])
        table.insert(4, "Within one grade", [wording.rate(r.grades.within_one) if r.grades else "–" for r in results])
    return table if record.serious else table.drop(columns=["Serious cases flagged", "Others cleared"])


def by_name(results: list[Result]) -> list[Result]:
    names = [*splits.in_order(result.domain for result in results), ""]
    return sorted(results, key=lambda result: names.index(result.domain))


def area(auroc: Estimate | None, sensitivity: Rate, specificity: Rate) -> str:
    if auroc is None or sensitivity.too_few or specificity.too_few:
        return "too few"
    return f"{auroc.value:.3f} ({auroc.low:.2f} to {auroc.high:.2f})"


def by_class(record: Record, result: Result) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "Class": [record.class_name(label) + " (serious)" * (label in record.serious) for label in record.classes],
            "Sensitivity": [wording.rate(one.sensitivity) for one in result.classes],
            "Specificity": [wording.rate(one.specificity) for one in result.classes],
            "AUROC": [area(one.auroc, one.sensitivity, one.specificity) for one in result.classes],
        }
    )


def test_of(run: Run, result: Result, revised: bool = False) -> tuple[Answers, Key]:
    """The answers that one of a run's results was scored on, and what against."""
    scores = run.scores
    labels = scores.revised if revised else scores.original
    in_test = (scores.answers.held_out == (result.kind != FOLDS)) & (labels[scores.answers.rows] >= 0)
    if result.kind == HELD_OUT:
        in_test &= scores.domains[scores.answers.rows] == result.domain
    serious = np.isin(run.record.classes, run.record.serious)
    return scores.answers.take(in_test), Key(labels, scores.groups, scores.domains, serious, run.record.ranks)


def in_run(run: Run, study: Study, values: pd.Series) -> np.ndarray:
    """From a text for each of the study's images to one for each of the run's."""
    return values.set_axis(study.images["key"]).reindex(run.scores.keys).fillna("").to_numpy(object)


def by_column(run: Run, study: Study, column: str, result: Result, revised: bool = False) -> pd.DataFrame:
    """One test's figures for each value, or range of values, of one of the user's columns."""
    values = in_run(run, study, splits.domains_from(study.table[column]))
    return by_test(run.record, score_subgroups(*test_of(run, result, revised), values), "Value")


def check_answers_were_kept(record: Record) -> None:
    if record.outdated:
        raise SeplError(f'"{record.name}" is from an earlier SEPL, which did not keep its answers. Train it again.')


def scored_answers(run: Run) -> pd.DataFrame:
    """Exactly the answers that the run's figures come from. Unfamiliar images were scored too, and keep theirs."""
    scores = run.scores
    record = run.record
    check_answers_were_kept(record)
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
