"""Runs against each other, and one run's results for parts of the study."""

from typing import Any

import numpy as np
import pandas as pd

from sepl_core.data import splits
from sepl_core.method import metrics
from sepl_core.settings import LEARNERS
from sepl_core.workspace.runs import Run
from sepl_core.workspace.studies import Study

ALL_HELD_OUT = "All held-out domains"
FOLDS = "Training domains, by group"


def result_title(result: dict[str, Any]) -> str:
    return {"pooled": ALL_HELD_OUT, "folds": FOLDS}.get(result["kind"], result["domain"])


def side_by_side(runs: list[Run], measure: str) -> pd.DataFrame:
    """One row for each run and test. A trained network appears alone as well as with SEPL."""
    rows = []
    for run in runs:
        name = run.record.name + (f" ({run.settings.flip:.0%} flipped)" if run.settings.flip else "")
        for result in run.record.results:
            if "alone" in result:
                network = LEARNERS.get(run.settings.learner or "", "network")
                rows.append(
                    (f"{name}: {network} alone", result_title(result), result["images"], *result["alone"][measure])
                )
            rows.append(
                (
                    f"{name}: with SEPL" if "alone" in result else name,
                    result_title(result),
                    result["images"],
                    *result[measure],
                )
            )
    return pd.DataFrame(rows, columns=["method", "test", "images", "value", "low", "high"])


def before_and_after(before: Run, after: Run) -> tuple[int, list[dict[str, list[float]]]] | None:
    """Both runs on the images that both were tested on, against the labels as corrected for the later one."""
    rows = pd.Index(before.scores.keys).get_indexer(pd.Index(after.scores.keys))
    shared = np.flatnonzero((rows >= 0) & after.scores.tested & before.scores.tested[rows])
    if not len(shared):
        return None
    translate = pd.Index(after.record.classes).get_indexer(pd.Index(before.record.classes))
    answers = translate[before.scores.test_named[rows[shared]]], after.scores.test_named[shared]
    return len(shared), [
        metrics.with_intervals(after.scores.truth[shared], named, after.scores.groups[shared]) for named in answers
    ]


def by_column(run: Run, study: Study, column: str, domain: str = "") -> pd.DataFrame:
    """Test results for each value, or range of values, of one of the user's columns."""
    scores = run.scores
    values = (
        splits.domains_from(study.table[column])
        .set_axis(study.images["key"])
        .reindex(scores.keys)
        .fillna("")
        .to_numpy(object)
    )
    tested = scores.tested & ((scores.domains == domain) | (domain == ""))
    serious = np.isin(run.record.classes, run.record.serious)[scores.truth]
    table = []
    for value in [*splits.in_order(values[tested].tolist()), ""]:
        if (rows := np.flatnonzero(tested & (values == value))).size:
            figures = metrics.with_intervals(scores.truth[rows], scores.test_named[rows], scores.groups[rows])
            caught = metrics.share(scores.test_attention[rows][serious[rows]])
            table.append((value or "not recorded", len(rows), *figures["accuracy"], figures["balanced"][0], caught))
    return pd.DataFrame(table, columns=["value", "images", "accuracy", "low", "high", "balanced", "caught"])


def by_class(result: dict[str, Any], names: list[str]) -> pd.DataFrame:
    matrix = np.array(result["confusion"])
    have = matrix.sum(axis=1)
    called = matrix.sum(axis=0)
    right = matrix.diagonal()
    with np.errstate(invalid="ignore"):
        figures = {"sensitivity": right / have, "specificity": 1 - (called - right) / (matrix.sum() - have)}
    return pd.DataFrame({"class": names, "images": have, **figures, "coverage": np.array(result["coverage"], float)})
