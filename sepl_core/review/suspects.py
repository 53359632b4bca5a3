"""A run's view of its labels, as tables."""

import numpy as np
import pandas as pd

from sepl_core.data.splits import in_order
from sepl_core.scoring.rates import Rate, rate
from sepl_core.scoring.results import confusion
from sepl_core.scoring.suspicion import LIKELY, runner_up
from sepl_core.workspace import runs
from sepl_core.workspace.runs import Run


def suspects(run: Run | str) -> pd.DataFrame:
    """Every training image, likeliest wrong label first. `suggested_label` is the likeliest true class."""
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
    return table[scores.trained].sort_values("p_wrong", ascending=False, kind="stable").reset_index(drop=True)


def findings_table(run: Run) -> pd.DataFrame:
    """Likely wrong labels and every other finding, in one shape."""
    ids = np.append(run.scores.image_ids, "")  # for -1, which is no image
    wrong = suspects(run)[lambda table: table["p_wrong"] >= LIKELY]
    rows = [("wrong label", image_id, "", score) for image_id, score in wrong[["image_id", "p_wrong"]].to_numpy()]
    others = [*run.scores.hard_cases(), *run.scores.findings]
    rows += [(finding.kind, ids[finding.row], ids[finding.other], finding.score) for finding in others]
    return pd.DataFrame(rows, columns=["kind", "image_id", "other_image_id", "score"])


def likely_wrong(run: Run) -> tuple[dict[str, Rate], dict[str, Rate], np.ndarray]:
    """The training labels that are likely wrong: by label, by domain, and as counts of [label, likeliest other]."""
    scores = run.scores
    rows = np.flatnonzero(scores.trained)
    labels = scores.labels[rows]
    groups = scores.groups[rows]
    wrong = scores.p_wrong[rows] >= LIKELY

    def rates(values: np.ndarray) -> dict[str, Rate]:
        return {name: rate(wrong[values == name], groups[values == name]) for name in in_order(values.tolist())}

    classes = len(run.record.classes)
    alternatives = runner_up(scores.posterior[rows], labels)
    counts = confusion(labels[wrong], alternatives[wrong], classes)
    return rates(np.array(run.record.names, object)[labels]), rates(scores.domains[rows]), counts
