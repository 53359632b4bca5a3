"""An answer in words, for the screen and the printed report. All are plain text."""

from collections.abc import Sequence

from sepl_core import wording
from sepl_core.diagnose.diagnoser import Answer, Diagnoser
from sepl_core.reporting.verdict import was_elsewhere, where_tested
from sepl_core.scoring.results import FOLDS
from sepl_core.wording import chance
from sepl_core.workspace.records import ADAPTED, Record


def attention(diagnoser: Diagnoser, answer: Answer) -> tuple[str, str] | None:
    """A headline and its reason, for a model that knows of serious classes."""
    serious = diagnoser.model.rule.serious
    if not serious.any():
        return None
    odds = f"The chance of a serious diagnosis is {chance(answer.concern)}."
    if not answer.attention:
        return "No serious diagnosis is likely", f"{odds} {missed(diagnoser.record)}"
    return "Needs attention", f"{_cause(diagnoser, answer)} {odds} {false_alarms(diagnoser.record)}".strip()


def _cause(diagnoser: Diagnoser, answer: Answer) -> str:
    """Names the class that raises the flag, or the photo."""
    if answer.flagged_alone:
        return f"Taken alone, this was flagged: {', '.join(answer.flagged_alone)}."
    if answer.from_image and not diagnoser.model.rule(answer.probabilities[None]).attention[0]:
        return "The image alone raises the flag, and the patient's details never lower it."
    serious = diagnoser.model.rule.serious
    others = [diagnoser.names[index] for index in answer.plausible if serious[index] and index != answer.named]
    open_still = f"Not ruled out: {'; '.join(others)}." if others else ""
    if serious[answer.named]:
        return f"{diagnoser.names[answer.named]} is the best match. {open_still}".strip()
    return open_still or f"{diagnoser.names[(answer.probabilities * serious).argmax()]} is too likely to dismiss."


def false_alarms(record: Record) -> str:
    if not (result := record.main_result) or result.cleared.too_few:
        return ""
    return f"In tests {where_tested(result)}, {wording.rate(result.cleared.rest)} of harmless cases were flagged too."


def missed(record: Record) -> str:
    """How often a serious case was cleared in this model's own hardest test."""
    if not (result := record.main_result) or result.flagged.too_few:
        return "It was tested on too few serious cases to say how often it misses one."
    misses = result.flagged.rest
    return (
        f"In tests {where_tested(result)}, {wording.counts(misses)} serious cases got this answer too: "
        f"{wording.percent(misses.value)} ({wording.span(misses)})."
    )


def other_camera(record: Record) -> str:
    """The caution that the model has earned where it was new."""
    opening = "This image looks unlike those that the model learnt from, as one from another camera would."
    abroad = record.main_result
    if not abroad or not abroad.new_domain or not was_elsewhere(abroad):
        return f"{opening} The model has not been tested on such images, and usually does worse on them."
    home = next((result for result in record.results if result.kind == FOLDS and result.can_judge), None)
    against = f", against {wording.percent(home.accuracy.plain.value)} on its own study's images" if home else ""
    right = wording.rate(abroad.accuracy.plain)
    tested = f"In tests {where_tested(abroad)}, its best match was right for {right}{against}."
    return f"{opening} {tested} With this camera it may do worse."


def context(record: Record) -> str:
    """What the patient's details were worth in this model's hardest test."""
    without = record.main_result
    informed = next((result for result in record.context_results if result.can_judge), None)
    if not without or not informed:
        return ""
    before, after = (wording.percent(result.accuracy.balanced.value) for result in (without, informed))
    return f"In tests {where_tested(informed)}, balanced accuracy was {after} with such details and {before} without."


def coverage(record: Record) -> str:
    if not (result := record.main_result):
        return "It was tested on too few images to say how often the true diagnosis is among the plausible ones."
    return (
        f"In tests {where_tested(result)}, the true diagnosis was among the plausible ones "
        f"for {wording.estimate(result.coverage)} of {result.images:,} images, with every diagnosis counting equally."
    )


def summary(diagnoser: Diagnoser, answers: Sequence[Answer]) -> str:
    answered = [answer for answer in answers if answer.status == "ok"]
    flagged = sum(answer.attention for answer in answered)
    counts = {
        "flagged for attention": flagged,
        "not flagged" if diagnoser.model.rule.serious.any() else "answered": len(answered) - flagged,
        "unfamiliar, with no answer": sum(answer.status == "unfamiliar" for answer in answers),
        "unreadable": sum(answer.status == "unreadable" for answer in answers),
    }
    parts = "; ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    foreign = sum(answer.other_camera for answer in answers)
    caution = f" Of those answered, {foreign:,} may come from a camera that is new to the model." if foreign else ""
    return f"{wording.counted(len(answers), 'file')}: {parts}.{caution}"


def order(diagnoser: Diagnoser) -> str:
    """What the order of a table of answers means."""
    if diagnoser.model.rule.serious.any():
        return "The most concerning come first."
    if diagnoser.record.grades:
        return "The highest grades come first among those answered."
    return "This model counts no diagnosis as serious, so the order says nothing about urgency."


def brief(diagnoser: Diagnoser, answer: Answer) -> dict[str, str]:
    """One row of a table of answers."""
    if answer.status != "ok":
        return {"File": answer.name, "Answer": answer.status.capitalize(), "Best match": "", "Details": answer.problem}
    verdict = attention(diagnoser, answer)
    plausible = ", ".join(
        f"{diagnoser.names[index]} {chance(answer.probabilities[index])}"
        for index in diagnoser.record.listed(answer.plausible)
    )
    return {
        "File": answer.name,
        "Answer": verdict[0] if verdict else "Answered",
        "Best match": diagnoser.names[answer.named],
        "Details": "Another camera? " * answer.other_camera + plausible,
    }


def best_match(diagnoser: Diagnoser, answer: Answer) -> str:
    named = diagnoser.names[answer.named]
    likeliest = diagnoser.names[answer.plausible[0]]
    if answer.named == answer.plausible[0]:
        return f"Best match: {named}."
    return (
        f"{likeliest} is likeliest, but it was also commoner in training. Allowing for that, the best match is {named}."
    )


def known_images(record: Record) -> str:
    if record.kind == ADAPTED:
        return f"images like those in the study “{record.tested_on}”"
    return record.description or f"images like those in the study “{record.study_name}”"


def unfamiliar(record: Record) -> str:
    return (
        "This is another kind of image than the model learnt from, so any diagnosis would be a guess. "
        f"The model knows {known_images(record)}. "
        "A photo taken another way, a screenshot or a very different crop can cause this."
    )
