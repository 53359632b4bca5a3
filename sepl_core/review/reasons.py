"""Why a case is in the queue, in plain sentences."""

from collections import Counter

import numpy as np

from sepl_core import wording
from sepl_core.review.state import EXCLUDE, UNSURE, ReviewState
from sepl_core.review.worklist import Worklist
from sepl_core.workspace.scores import Finding

FINDINGS = {
    "exact duplicate": "These two files are identical.",
    "near duplicate": "These look like one picture that was resized, saved again or turned.",
    "possibly one case": "These may show the same case, though the table does not link them.",
    "conflicting labels": "Another image of this lesion has a different label.",
    "blank": "This image is blank.",
    "off-topic": "This image is unlike the rest of the study.",
}


def reason(worklist: Worklist, case: Finding) -> str:
    row = case.row
    name = worklist.name
    if case.kind in FINDINGS:
        if case.other < 0 or case.kind == "conflicting labels":
            return FINDINGS[case.kind]
        differing = [
            what
            for what, values in (("labels", worklist.labels), ("domains", worklist.domains))
            if values[row] != values[case.other]
        ]
        return FINDINGS[case.kind] + (f" Their {' and '.join(differing)} differ." if differing else "")
    classes = worklist.classes.tolist()
    seen = worklist.run.scores.from_image[worklist.in_run[row]]
    odds = [
        f"{name(label)} {wording.chance(seen[classes.index(label)])}"
        for label in (worklist.suggested[row], worklist.labels[row])
        if label in classes
    ]
    trained_on = worklist.run.scores.labels[worklist.in_run[worklist.lesion(row)]]
    others = int((trained_on == classes.index(worklist.suggested[row])).sum())
    support = (
        f" {wording.counted(others, 'other image')} of this case {'carries' if others == 1 else 'carry'} the "
        "suggested label."
        if others
        else ""
    )
    if worklist.hardness[row]:
        return (
            f"A hard case: the label is proven, yet from the image alone the model gives {' and '.join(odds)}. "
            "Keep the label unless the record itself was mixed up."
        )
    return f"From the image alone, the model gives {' and '.join(odds)}.{support}"


def whereabouts(worklist: Worklist, row: int) -> str:
    return " · ".join(filter(None, [worklist.study.images["image_id"].iloc[row], worklist.domains[row]]))


def scores(worklist: Worklist, row: int, may_be_higher: bool) -> list[str]:
    if np.isnan(worklist.p_wrong[row]):
        return []
    place = worklist.in_run[row]
    run = worklist.run.scores
    level = f"in the top {worklist.run.settings.gamma:.0%}" if run.ambiguous[place] else "low"
    chance = wording.chance(worklist.p_wrong[row])
    caveat = " That assumes that few labels are wrong, which this study cannot confirm." * may_be_higher
    return [
        f"Chance that the label is wrong: {chance}, judged by a model that never saw it.{caveat}",
        f"Ambiguity, whatever the label: {level} (entropy {run.entropy[place]:.2f} in the layers' vote).",
    ]


def brief_scores(worklist: Worklist, row: int) -> str:
    if np.isnan(worklist.p_wrong[row]):
        return ""
    entropy = worklist.run.scores.entropy[worklist.in_run[row]]
    return f"{wording.chance(worklist.p_wrong[row])} wrong · entropy {entropy:.2f}"


def votes(worklist: Worklist, row: int) -> str:
    cast = worklist.run.scores.layer_votes[worklist.in_run[row]]
    counts = Counter(worklist.run.record.names[vote] for vote in cast if vote >= 0)
    if not counts:
        return ""
    return f"The layers' votes: {', '.join(f'{count} for {name}' for name, count in counts.most_common())}."


def history(worklist: Worklist, row: int, decided: ReviewState) -> list[str]:
    """What readers and reviewers have said about this image."""
    key = worklist.keys[row]
    words = {EXCLUDE: "exclude", UNSURE: "unsure"}
    said = [*worklist.readers.iloc[row].items(), *decided.answers.get(key, {}).items()]
    lines = [f"{who}: {words.get(answer) or worklist.name(answer)}." for who, answer in said if answer]
    if key in decided.adjudicated:
        lines.append(f"Adjudicated: {worklist.name(decided.labels.get(key, 'exclude'))}.")
    comments = decided.live[(decided.live["key"] == key) & (decided.live["action"] == "comment")]
    return [
        *([" ".join(lines)] if lines else []),
        *(f"{who} wrote: {text}" for who, text in comments[["reviewer", "comment"]].to_numpy()),
    ]
