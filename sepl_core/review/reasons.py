"""Why a case is on the screen, in plain sentences."""

from collections import Counter

import numpy as np

from sepl_core import wording
from sepl_core.data.patients import Patient
from sepl_core.review import findings, queues
from sepl_core.review.state import EXCLUDE, UNSURE, ReviewState
from sepl_core.review.worklist import Worklist
from sepl_core.scoring.suspicion import LIKELY
from sepl_core.workspace.scores import Finding

FINDINGS = {
    findings.EXACT_DUPLICATE: "These two files are identical.",
    findings.NEAR_DUPLICATE: "These look like one picture that was resized, saved again or turned.",
    findings.POSSIBLE_CASE: "These may show the same case, though the table does not link them.",
    findings.CONFLICT: "These images belong together, yet their labels differ.",
    findings.BLANK: "This image is blank.",
    findings.OFF_TOPIC: "This image is unlike the rest of the study.",
}


def reason(worklist: Worklist, decided: ReviewState, case: Finding, queue: str) -> str:
    """One sentence."""
    row = case.row
    key = worklist.keys[row]
    if case.kind in FINDINGS:
        return FINDINGS[case.kind]
    if key in decided.overruled:
        earlier, now = map(worklist.name, (decided.overruled[key], worklist.labels[row]))
        return f"This was reviewed as {earlier}, but a table that was imported since says {now}."
    is_settled = key in decided.labels or key in decided.excluded
    if key in decided.disputed or (queue == queues.DISAGREE and not is_settled):
        return _dispute(worklist, decided, row)
    if is_settled or key in decided.unsure:
        return f"Already reviewed: {'; '.join(_answers(worklist, decided, row))}."
    if decided.awaits_audit(key):
        return "This image was drawn at random for an audit."
    if queue == queues.AMBIGUOUS:
        return _ambiguity(worklist, row)
    return _models_view(worklist, row)


def patient(worklist: Worklist, row: int) -> str:
    age, sex, site = worklist.study.patients.iloc[row]
    return str(Patient(None if np.isnan(age) else age, sex, site))


def about(worklist: Worklist, decided: ReviewState, row: int) -> str:
    """How the label that it has now was confirmed, and whose image it is."""
    is_original = worklist.labels[row] and worklist.label_now(decided, row) == worklist.labels[row]
    confirmed = f"Confirmed by {way}" if is_original and (way := worklist.confirmation(row)) else ""
    return " · ".join(filter(None, [confirmed, worklist.names[row], worklist.domains[row], patient(worklist, row)]))


def details(worklist: Worklist, row: int, may_be_higher: bool) -> list[str]:
    """The model's figures, for a reader who asks."""
    if not worklist.run or (place := worklist.in_run[row]) < 0:
        return []
    chances = worklist.run.scores.from_image[place]
    likeliest = [f"{worklist.name(worklist.classes[c])} {wording.chance(chances[c])}" for c in np.argsort(-chances)[:3]]
    lines = [f"From the image alone: {', '.join(likeliest)}."]
    if not np.isnan(worklist.p_wrong[row]):
        caveat = " That assumes that few labels are wrong, which this study cannot confirm." * may_be_higher
        chance = wording.chance(worklist.p_wrong[row])
        lines.append(f"Chance that the imported label is wrong: {chance}.{caveat}")
    if votes := _votes(worklist, row):
        lines.append(f"The layers' votes: {votes} (entropy {worklist.entropy[row]:.2f}).")
    return lines


def comments(worklist: Worklist, decided: ReviewState, row: int) -> list[str]:
    written = decided.live[(decided.live["key"] == worklist.keys[row]) & (decided.live["comment"] != "")]
    return [f"{who} wrote: {text}" for who, text in written[["reviewer", "comment"]].to_numpy()]


def standing(worklist: Worklist, decided: ReviewState, row: int) -> str:
    """An image's label as it is now, with what review has done to it."""
    before = worklist.labels[row]
    name = worklist.name(worklist.label_now(decided, row)) or "No label"
    status = decided.status(worklist.keys[row], before)
    if status == "relabelled":
        return f"{name} (was {worklist.name(before)})" if before else name
    return name if status == "open" else f"{name} ({status})"


def _dispute(worklist: Worklist, decided: ReviewState, row: int) -> str:
    key = worklist.keys[row]
    given = {
        *worklist.readers.iloc[row],
        *decided.answers.get(key, {}).values(),
        *decided.rulings.get(key, {}).values(),
    }
    opening = "Readers disagree" if len(given - {"", UNSURE}) > 1 else "The label is disputed"
    return f"{opening}: {'; '.join(_answers(worklist, decided, row))}."


def _models_view(worklist: Worklist, row: int) -> str:
    favourite = worklist.name(worklist.favourite[row])
    p_wrong = worklist.p_wrong[row]
    if not favourite:
        return "No model has looked at this image."
    if worklist.hardness[row]:
        return (
            f"The label is proven, yet to the model the image looks like {favourite}: keep it unless it was mixed up."
        )
    if suggested := worklist.suggested[row]:
        siblings = sum(worklist.labels[other] == suggested for other in worklist.lesion(row))
        support = f", the label of {wording.counted(siblings, 'other image')} of this {worklist.study.group_word}"
        return (
            f"The model gives the label a {wording.chance(p_wrong)} chance of being wrong, "
            f"and suggests {worklist.name(suggested)}{support * bool(siblings)}."
        )
    if p_wrong >= LIKELY:
        return f"The model gives the label a {wording.chance(p_wrong)} chance of being wrong, but has no better one."
    if worklist.favourite[row] == worklist.labels[row]:
        return "The model agrees with the label."
    if np.isnan(p_wrong):
        return f"The model did not learn from this image, and thinks {favourite} likeliest."
    return f"The image looks most like {favourite} to the model, but not enough to dispute the label."


def _ambiguity(worklist: Worklist, row: int) -> str:
    votes = _vote_counts(worklist, row)
    if len(votes) == 1:
        return f"Every layer of the network leans to {next(iter(votes))}, but less firmly than for most images."
    return f"The network's layers are split: {_votes(worklist, row)}."


def _vote_counts(worklist: Worklist, row: int) -> Counter[str]:
    assert worklist.run
    votes = worklist.run.scores.layer_votes[worklist.in_run[row]]
    return Counter(worklist.name(worklist.classes[vote]) for vote in votes if vote >= 0)


def _votes(worklist: Worklist, row: int) -> str:
    return ", ".join(f"{count} for {name}" for name, count in _vote_counts(worklist, row).most_common())


def _answers(worklist: Worklist, decided: ReviewState, row: int) -> list[str]:
    key = worklist.keys[row]
    words = {EXCLUDE: "exclude it", UNSURE: "unsure"}
    said = [*worklist.readers.iloc[row].items(), *decided.answers.get(key, {}).items()]
    told = [f"{who} said {words.get(answer) or worklist.name(answer)}" for who, answer in said if answer]
    ruled = decided.rulings.get(key, {}).items()
    return told + [f"{who} ruled {words.get(answer) or worklist.name(answer)}" for who, answer in ruled]
