"""Why a case is in the queue, in plain sentences."""

from collections import Counter

import numpy as np

from sepl_core import wording
from sepl_core.review.desk import Case, Desk
from sepl_core.review.state import EXCLUDE, UNSURE, Verdicts

FINDINGS = {
    "exact duplicate": "These two files are identical.",
    "near duplicate": "These look like one picture that was resized, saved again or turned.",
    "possibly one case": "These may show the same case, though the table does not link them.",
    "conflicting labels": "Another image of this lesion has a different label.",
    "blank": "This image is blank.",
    "off-topic": "This image is unlike the rest of the study.",
}


def reason(desk: Desk, case: Case) -> str:
    row, name = case.row, desk.study.class_name
    if case.kind in FINDINGS:
        if case.other < 0 or case.kind == "conflicting labels":
            return FINDINGS[case.kind]
        differing = [
            what
            for what, values in (("labels", desk.labels), ("domains", desk.domains))
            if values[row] != values[case.other]
        ]
        return FINDINGS[case.kind] + (f" Their {' and '.join(differing)} differ." if differing else "")
    classes, seen = desk.classes.tolist(), desk.run.scores.probabilities[desk.in_run[row]]
    odds = [
        f"{name(label)} {wording.chance(seen[classes.index(label)])}"
        for label in (desk.suggested[row], desk.labels[row])
        if label in classes
    ]
    trained_on = desk.run.scores.labels[desk.in_run[desk.lesion(row)]]  # with the corrections that the run knew of
    others = int((trained_on == classes.index(desk.suggested[row])).sum())
    support = (
        f" {wording.counted(others, 'other image')} of this case {'carries' if others == 1 else 'carry'} the "
        "suggested label."
        if others
        else ""
    )
    return f"From the image alone, the model gives {' and '.join(odds)}.{support}"


def scores(desk: Desk, row: int) -> list[str]:
    if np.isnan(desk.p_wrong[row]):
        return []
    place, run = desk.in_run[row], desk.run.scores
    level = f"in the top {desk.run.settings.gamma:.0%}" if run.ambiguous[place] else "low"
    return [
        f"Chance that the label is wrong: {wording.chance(desk.p_wrong[row])}, judged by a model that never saw it.",
        f"Ambiguity, whatever the label: {level} (entropy {run.entropy[place]:.2f} in the layers' vote).",
    ]


def brief_scores(desk: Desk, row: int) -> str:
    if np.isnan(desk.p_wrong[row]):
        return ""
    return f"{wording.chance(desk.p_wrong[row])} wrong · entropy {desk.run.scores.entropy[desk.in_run[row]]:.2f}"


def votes(desk: Desk, row: int) -> str:
    cast = zip(desk.run.scores.votes[desk.in_run[row]], desk.run.record.members, strict=True)
    counts = Counter(desk.run.record.names[vote] for vote, member in cast if len(member["layers"]) == 1)
    return f"The layers' votes: {', '.join(f'{count} for {name}' for name, count in counts.most_common())}."


def history(desk: Desk, row: int, verdicts: Verdicts) -> list[str]:
    """What readers and reviewers have said about this image."""
    key, words = desk.keys[row], {EXCLUDE: "exclude", UNSURE: "unsure"}
    said = [*desk.readers.iloc[row].items(), *verdicts.answers.get(key, {}).items()]
    lines = [f"{who}: {words.get(answer) or desk.study.class_name(answer)}." for who, answer in said if answer]
    if key in verdicts.adjudicated:
        lines.append(f"Adjudicated: {desk.study.class_name(verdicts.labels.get(key, 'exclude'))}.")
    comments = verdicts.live[(verdicts.live["key"] == key) & (verdicts.live["action"] == "comment")]
    return [
        *([" ".join(lines)] if lines else []),
        *(f"{who} wrote: {text}" for who, text in comments[["reviewer", "comment"]].to_numpy()),
    ]
