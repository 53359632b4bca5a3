"""An answer in words, for the screen and the printed report. All are plain text."""

from sepl_core.diagnose.diagnoser import Answer, Diagnoser
from sepl_core.wording import chance, listed
from sepl_core.workspace.runs import Record


def attention(diagnoser: Diagnoser, answer: Answer) -> tuple[str, str] | None:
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


def brief(diagnoser: Diagnoser, answer: Answer) -> dict[str, str]:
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


def best_match(diagnoser: Diagnoser, answer: Answer) -> str:
    named = diagnoser.names[answer.named]
    likeliest = diagnoser.names[answer.plausible[0]]
    if answer.named == answer.plausible[0]:
        return f"Best match: {named}."
    return f"{likeliest} is likeliest, but it is also far more common. Allowing for that, the best match is {named}."


def layers_agree(diagnoser: Diagnoser, answer: Answer) -> str:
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
