"""Sentences that the screens and the printed reports share. All are plain text."""

from typing import TYPE_CHECKING, Any

from sepl_core.workspace.runs import Record

if TYPE_CHECKING:
    from sepl_core.diagnose.diagnoser import Answer, Diagnoser

NOT_A_DEVICE = "SEPL is a research tool, not a medical device. Its answer does not replace a clinician's judgement."


def percent(share: float | None) -> str:
    """Never 0% or 100% for something that is merely very unlikely or very likely."""
    if share is None or share != share:
        return "–"
    return "<1%" if 0 < share < 0.005 else ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def chance(probability: float) -> str:
    return percent(min(max(probability, 1e-6), 1 - 1e-6))


def interval(figures: list[float]) -> str:
    return f"{figures[0]:.1%} ({figures[1]:.1%} to {figures[2]:.1%})"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def size(count: int) -> str:
    return (
        f"{count / 1e9:.1f} GB"
        if count >= 1e9
        else f"{count / 1e6:.0f} MB"
        if count >= 1e6
        else f"{count / 1e3:.0f} kB"
    )


def duration(seconds: float) -> str:
    if seconds < 55:
        return counted(max(5, 5 * round(seconds / 5)), "second")
    return counted(round(seconds / 60), "minute") if seconds < 5400 else counted(round(seconds / 3600), "hour")


def listed(names: list[str]) -> str:
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} or {names[-1]}"


def attention(diagnoser: "Diagnoser", answer: "Answer") -> tuple[str, str] | None:
    """A headline and its reason, for a model that knows of serious classes."""
    serious = diagnoser.model.rule.serious
    if not serious.any():
        return None
    odds = f"The chance of a serious diagnosis is {chance(answer.concern)}."
    if not answer.attention:
        return "No serious diagnosis is likely", f"{odds} About 1 serious case in 20 still gets this answer."
    if named := [diagnoser.names[index] for index in answer.plausible if serious[index]]:
        return (
            "Needs attention",
            f"{listed(named)} "
            f"{'cannot be ruled out' if not serious[answer.named] or len(named) > 1 else 'is the best match'}. {odds}",
        )
    return "Needs attention", f"{odds} No single one stands out, but together they are too likely to dismiss."


def brief(diagnoser: "Diagnoser", answer: "Answer") -> dict[str, str]:
    """One row of a table of answers."""
    if answer.status != "ok":
        return {"File": answer.name, "Answer": answer.status.capitalize(), "Best match": "", "Details": answer.problem}
    verdict = attention(diagnoser, answer)
    plausible = ", ".join(
        f"{diagnoser.names[index]} {chance(answer.probabilities[index])}" for index in answer.plausible
    )
    return {
        "File": answer.name,
        "Answer": verdict[0] if verdict else "Answered",
        "Best match": diagnoser.names[answer.named],
        "Details": plausible,
    }


def best_match(diagnoser: "Diagnoser", answer: "Answer") -> str:
    named, likeliest = diagnoser.names[answer.named], diagnoser.names[answer.plausible[0]]
    if answer.named == answer.plausible[0]:
        return f"Best match: {named}."
    return f"{likeliest} is likeliest, but it is also far more common. Allowing for that, the best match is {named}."


def layers_agree(diagnoser: "Diagnoser", answer: "Answer") -> str:
    votes = [
        int(vote.argmax())
        for vote, (_, layers) in zip(answer.votes, diagnoser.model.panel.voters, strict=True)
        if len(layers) == 1
    ]
    if len(set(votes)) == 1 and votes[0] == answer.named:
        return f"All {len(votes)} layers of the network agree on {diagnoser.names[answer.named]}."
    counts = sorted(((votes.count(vote), diagnoser.names[vote]) for vote in set(votes)), reverse=True)
    lead = "The layers of the network differ" if len(counts) > 1 else "Alone, the layers favour a commoner diagnosis"
    return f"{lead}: {'; '.join(f'{name}, {count} of {len(votes)}' for count, name in counts)}."


def unfamiliar(record: Record) -> str:
    kind = record.description or f'images like those in the study "{record.study_name}"'
    return (
        "This image is unlike those that the model learnt from, so any diagnosis would be a guess. "
        f"The model knows {kind}. Another kind of camera, a screenshot or a very different crop can all cause this."
    )


def limits(record: Record) -> list[str]:
    known = ", ".join(map(record.class_name, record.known))
    flip: Any = record.settings["flip"]
    return [
        *([f"An experiment: {flip:.0%} of its training labels were flipped on purpose."] if flip else []),
        *(["Trained on synthetic drawings. It knows nothing about real patients."] if record.synthetic else []),
        *record.limits,
        f"It can only choose among: {known}.",
        "On other clinics, cameras and populations it is usually less accurate, and surer than it should be.",
    ]
