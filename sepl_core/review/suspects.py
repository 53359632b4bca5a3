"""A run's view of its labels, as tables."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from sepl_core.data.splits import in_order
from sepl_core.scoring.rates import Rate, rate
from sepl_core.scoring.results import confusion
from sepl_core.scoring.suspicion import LIKELY, priority, runner_up
from sepl_core.workspace import runs
from sepl_core.workspace.runs import Run


class LikelyWrong(NamedTuple):
    """Of a run's training labels."""

    by_label: dict[str, Rate]
    by_domain: dict[str, Rate]
    counts: np.ndarray
    """Rows are the labels, and columns the likeliest other class."""


def suspects(run: Run | str) -> pd.DataFrame:
    """Every training image, likeliest wrong label first. `suggested_label` is the likeliest true class.

    Grades are ranked by a further column, `grades_off`: the expected distance from the label to the true grade.
    """
    run = runs.find(run) if isinstance(run, str) else run
    scores = run.scores
    classes = np.array(run.record.classes, object)
    table = pd.DataFrame(
        {
            "image_id": scores.image_ids,
            "label": classes[scores.labels],
            "suggested_label": classes[scores.posterior.argmax(axis=1)],
            "p_wrong": scores.p_wrong,
            "entropy": scores.entropy,
            "entropy_flag": scores.ambiguous,
        }
    )
    table["grades_off"] = priority(scores.posterior, scores.labels, run.record.ranks)
    table = table[scores.trained].sort_values("grades_off", ascending=False, kind="stable").reset_index(drop=True)
    return table if run.record.grades else table.drop(columns="grades_off")


def findings_table(run: Run) -> pd.DataFrame:
    """Likely wrong labels and every other finding, in one shape."""
    ids = np.append(run.scores.image_ids, "")  # for -1, which is no image
    wrong = suspects(run)[lambda table: table["p_wrong"] >= LIKELY]
    rows = [("wrong label", image_id, "", score) for image_id, score in wrong[["image_id", "p_wrong"]].to_numpy()]
    others = [*run.scores.hard_cases(), *run.scores.findings]
    rows += [(finding.kind, ids[finding.row], ids[finding.other], finding.score) for finding in others]
    return pd.DataFrame(rows, columns=["kind", "image_id", "other_image_id", "score"])


def likely_wrong(run: Run) -> LikelyWrong:
    scores = run.scores
    rows = np.flatnonzero(scores.trained)
    labels = scores.labels[rows]
    groups = scores.groups[rows]
    wrong = scores.p_wrong[rows] >= LIKELY

    def rates(values: np.ndarray, first: Sequence[str] = ()) -> dict[str, Rate]:
        names = dict.fromkeys([*(name for name in first if name in values), *in_order(values.tolist())])
        return {name: rate(wrong[values == name], groups[values == name]) for name in names}

    classes = len(run.record.classes)
    alternatives = runner_up(scores.posterior[rows], labels)
    counts = confusion(labels[wrong], alternatives[wrong], classes)
    by_label = rates(np.array(run.record.names, object)[labels], list(map(run.record.class_name, run.record.grades)))
    return LikelyWrong(by_label, rates(scores.domains[rows]), counts)
