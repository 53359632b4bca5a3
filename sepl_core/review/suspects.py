"""A run's view of its labels, as tables."""

import numpy as np
import pandas as pd

from sepl_core.method import metrics
from sepl_core.review.findings import KINDS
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
            "p_wrong": metrics.p_wrong(scores.posterior, scores.labels),
            "entropy": scores.entropy,
            "entropy_flag": scores.ambiguous,
        }
    )
    return table[scores.trained].sort_values("p_wrong", ascending=False, kind="stable").reset_index(drop=True)


def answers_table(run: Run) -> pd.DataFrame:
    """The run's answer for every image of its study, those without a label included."""
    scores = run.scores
    classes = np.array([*run.record.classes, ""], object)
    table = pd.DataFrame(
        {
            "image_id": scores.image_ids,
            "label": classes[scores.truth],
            "status": np.where(scores.familiar, "ok", "unfamiliar"),
            "prediction": classes[np.where(scores.familiar, scores.named, -1)],
        }
    )
    return table.join(pd.DataFrame(scores.probabilities, columns=[f"p_{label}" for label in run.record.classes]))


def findings_table(run: Run) -> pd.DataFrame:
    """Likely wrong labels and every other finding, in one shape."""
    ids = run.scores.image_ids
    wrong = suspects(run).query("p_wrong >= 0.5")
    rows = [
        ("wrong label", image_id, "", score)
        for image_id, score in zip(wrong["image_id"], wrong["p_wrong"], strict=True)
    ]
    rows += [
        (KINDS[int(kind)], ids[int(a)], ids[int(b)] if b >= 0 else "", s)
        for kind, a, b, s in run.scores.findings.tolist()
    ]
    return pd.DataFrame(rows, columns=["kind", "image_id", "other_image_id", "score"])


def wrong_label_estimates(run: Run) -> tuple[pd.DataFrame, np.ndarray]:
    """Each training image's label, domain and p_wrong; and the expected counts of [given label, true class]."""
    scores = run.scores
    labels = scores.labels[scores.trained]
    posterior = scores.posterior[scores.trained]
    counts = np.zeros((posterior.shape[1],) * 2)
    np.add.at(counts, labels, posterior)
    names = np.array(run.record.names, object)
    return pd.DataFrame(
        {
            "label": names[labels],
            "domain": scores.domains[scores.trained],
            "p_wrong": metrics.p_wrong(posterior, labels),
        }
    ), counts
