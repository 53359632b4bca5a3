"""What a run's figures mean, in plain sentences. Every number in them was measured on that run."""

from typing import NamedTuple

from sepl_core import wording
from sepl_core.reporting import grades, tables
from sepl_core.scoring.rates import best_by_guessing
from sepl_core.scoring.results import FOLDS, HELD_OUT, POOLED, Result
from sepl_core.settings import WORST_MISSES
from sepl_core.workspace.records import EVALUATION, TRAINED, Record
from sepl_core.workspace.studies import AGE_RANGE

GOOD = "good"
CAUTION = "caution"
BAD = "bad"
NEUTRAL = "neutral"

OUTDATED = (
    "This model was trained by an earlier SEPL, which was too sure on small studies and at new clinics, "
    "and called right labels wrong. Train it again before you rely on it."
)
FIT_TO_JUDGE = 0.75
ROUGH_GUIDE = 0.4
"""Shares of swapped labels noticed. Guessing notices a tenth."""
WIDE = 0.15
"""An estimate of the wrong labels says little if there may be twice as many and this share more."""
FEW_CLEARED = 0.2
"""A flag that clears less than this share of the other cases saves nobody any work."""
OFTEN_REFUSED = 0.1
"""Surely above this share of unfamiliar images, a test's figures no longer describe what Diagnose would do."""
SLOWING = 0.8
"""Errors fall as a power of the cases, so each doubling brings about this much of what the last one did..."""
MOST_ERRORS_MENDED = 1 / 3
"""...and mends no more than this share of the errors."""
LEEWAY = 2
"""The forecast is rough, and is shown as a range of this factor each way."""
BARELY_LEARNT = 0.1
"""This close to guessing, a flat curve may only mean that learning has not begun."""
LITTLE_GAIN = 0.01
"""In balanced accuracy: one point."""
MOST_LISTED = 8
"""Domains in one sentence."""


class Statement(NamedTuple):
    tone: str
    headline: str
    detail: str


def verdict(record: Record, result: Result | None, with_cutoffs: bool = True) -> list[Statement]:
    """`result` is the test that is being looked at, if the run has any. A page with a table of cutoffs needs none."""
    tested: list[Statement | None] = [_untested(record)]
    if result:
        graded = _graded(record, result, with_cutoffs)
        tested = [against_commonest(record, result), refusals(record, result), *graded, safety(record, result)]
    return [statement for statement in (*tested, label_judging(record), more_cases(record)) if statement]


def against_commonest(record: Record, result: Result) -> Statement:
    accuracy = result.accuracy
    if not result.can_judge:
        why = f"only {wording.counted(result.images, 'image')}" if accuracy.plain.too_few else "only one class"
        return Statement(CAUTION, "This test cannot judge the model.", f"It has {why}.")
    counts = [sum(row) for row in result.confusion]
    commonest = max(counts)
    guessing = 1 / sum(count > 0 for count in counts)
    detail = (
        f"In tests {where_tested(result)}, it was right for {wording.rate(accuracy.plain)}. "
        f"Always saying “{record.names[counts.index(commonest)]}” is right for {commonest:,}. "
        f"Its balanced accuracy, where every class counts equally, is {wording.estimate(accuracy.balanced)} "
        f"against {wording.percent(guessing)}."
    )
    if result.over_commonest and result.over_commonest.low > 0:
        return Statement(GOOD, "It beats always naming the commonest class.", detail)
    if accuracy.balanced.low > guessing and accuracy.balanced.value > best_by_guessing(result.confusion):
        plainly = "is behind" if accuracy.plain.hits < commonest else "not clearly"
        headline = f"It beats always naming the commonest class in balanced accuracy, but {plainly} in plain accuracy."
        return Statement(CAUTION, headline, detail)
    return Statement(BAD, "It has not been shown to beat always naming the commonest class.", detail)


def refusals(record: Record, result: Result) -> Statement | None:
    """Of the test as a whole or, failing that, of the held-out domain within it that was refused most."""
    parts = sorted(_held_out_within(record, result), key=lambda part: part.unfamiliar.value, reverse=True)
    if not (refused := next(filter(_often_refused, [result, *parts]), None)):
        return None
    detail = (
        f"In tests {_place(refused)}, {wording.rate(refused.unfamiliar)} were too unlike its training images to get "
        "an answer on Diagnose. The other figures count them as if it had answered."
    )
    if record.settings.each_domain and refused.kind != FOLDS:
        detail += f" The model that was kept learnt from every {refused.domain_word}, so this speaks of a new one."
    return Statement(CAUTION, "It would have refused many of the test's images.", detail)


def _often_refused(result: Result) -> bool:
    return not result.unfamiliar.too_few and result.unfamiliar.low > OFTEN_REFUSED


def flag_can_be_judged(record: Record) -> bool:
    """Only where some classes are serious and some are not."""
    return bool(record.serious) and not set(record.known) <= set(record.serious)


def safety(record: Record, result: Result) -> Statement:
    if not record.serious:
        return Statement(NEUTRAL, "No safety aim was set.", "Mark the serious classes on Data, then train again.")
    if not flag_can_be_judged(record):
        return Statement(
            CAUTION, "The attention flag says nothing.", "Every class is serious, so every image is flagged."
        )
    aim = record.settings.sensitivity
    flagged = result.flagged
    subject = f"The aim of flagging {wording.aim(aim)} of serious cases"
    if flagged.too_few:
        return Statement(CAUTION, f"{subject} cannot be checked.", f"This test has {flagged.total} of them.")
    others = f"Of the other cases it cleared {wording.rate(result.cleared)}." if result.cleared.total else ""
    detail = f"It flagged {wording.rate(flagged)}. {others or 'This test has no other cases.'}"
    if flagged.value < aim:
        if flagged.high < aim:
            return Statement(BAD, f"{subject} was missed.", detail)
        narrowly = "narrowly " * (wording.percent(flagged.value) == wording.percent(aim))
        return Statement(CAUTION, f"{subject} was {narrowly}missed, though chance could explain that.", detail)
    if worst := _worst_domain(record, result):
        where = f" At {worst.domain} it flagged {wording.rate(worst.flagged)}."
        return Statement(BAD, f"{subject} was met overall, but not at every {result.domain_word}.", detail + where)
    if result.cleared.too_few:
        return Statement(CAUTION, f"{subject} was met, but its false alarms are unknown.", detail)
    if result.cleared.value < FEW_CLEARED:
        return Statement(CAUTION, f"{subject} was met, but only by flagging nearly everything.", detail)
    if flagged.low < 1 - WORST_MISSES * (1 - aim):
        return Statement(CAUTION, f"{subject} was met, but on too few to be sure.", detail)
    return Statement(GOOD, f"{subject} was met.", detail)


def label_judging(record: Record) -> Statement | None:
    if not record.labels:
        return None
    swaps = record.labels.swaps_noticed
    detail = f"Of labels swapped at random as a test, it noticed {wording.rate(swaps)}. {wrong_labels(record)}"
    if not swaps.too_few and swaps.low >= FIT_TO_JUDGE:
        return Statement(GOOD, "It is good enough to judge labels.", detail)
    if not swaps.too_few and swaps.value >= ROUGH_GUIDE:
        return Statement(CAUTION, "It is only a rough guide to wrong labels.", detail)
    return Statement(BAD, "It is not good enough to judge labels.", detail)


def wrong_labels(record: Record) -> str:
    if record.kind == EVALUATION:
        return "An evaluation does not check labels. To check them, adapt the model or train one on this study."
    if not record.labels:
        return "The earlier SEPL's estimate of the wrong labels cannot be relied on."
    share = record.labels.share_wrong
    if cannot_count(record):
        return f"It cannot tell how many of the training labels are wrong: anything from {wording.span(share)}."
    estimate = f"An estimated {wording.chance(share.value)} of the training labels are wrong ({wording.span(share)})."
    if share.high < 0.01:
        estimate = "Probably fewer than 1% of the training labels are wrong."
    if record.grades:
        return f"{estimate} That misses many that are one grade off, since those look like hard cases."
    return estimate


def cannot_count(record: Record) -> bool:
    """Whether far more labels may be wrong than the run supposes."""
    return record.labels is not None and record.labels.share_wrong.high > WIDE + 2 * record.labels.share_wrong.value


def more_cases(record: Record) -> Statement | None:
    if record.outdated or record.kind != TRAINED:
        return None
    if not record.curve:
        return Statement(NEUTRAL, "There are too few cases to measure what more would bring.", "")
    first, *_, last = record.curve
    detail = (
        f"On the study's own images, a simpler model reached {wording.percent(first.balanced)} with "
        f"{wording.counted(first.images, 'image')}, and {wording.percent(last.balanced)} with {last.images:,}."
    )
    if (gain := doubling_gain([point.balanced for point in record.curve])) < LITTLE_GAIN:
        if last.balanced < 1 / len(record.known) + BARELY_LEARNT:
            return Statement(NEUTRAL, "It has learnt too little to say what more cases would bring.", detail)
        return Statement(NEUTRAL, "Twice the cases would probably add little.", detail)
    most = min(LEEWAY * gain, 1 - last.balanced)
    points = f"{100 * gain / LEEWAY:.0f} to {100 * most:.0f} points"
    return Statement(NEUTRAL, f"Twice the cases would probably add {points} of balanced accuracy.", detail)


def doubling_gain(curve: list[float]) -> float:
    """The forecast, from balanced accuracies at sizes that double."""
    *_, before, last = curve
    last_gain = max(last - before, 0)
    return min(SLOWING * last_gain, MOST_ERRORS_MENDED * (1 - last))


def calibration(result: Result, results: list[Result]) -> tuple[str, str]:
    """A headline and its detail. `results` are the tests that `result` may pool."""
    figures = result.calibration
    headline = f"Its stated chances are off by {100 * figures.error:.1f} points on average."
    if result.kind == POOLED:
        each = [f"{one.domain} {tables.calibration_error(one)}" for one in results if one.kind == HELD_OUT]
        listed = ", ".join(each[:MOST_LISTED]) + (" …" if len(each) > MOST_LISTED else "")
        return headline, f"That is the mean of the {result.domain_word}s: {listed}."
    leaning = "too sure" if figures.excess > 0 else "too unsure"
    detail = f"Overall it is {100 * abs(figures.excess):.1f} points {leaning}."
    if figures.by_chance is not None:
        detail += f" On as few images, perfect chances would be off by about {100 * figures.by_chance:.1f}."
    return headline, detail


def how_often_right(record: Record, member: int) -> str:
    result = record.main_result
    return f"Right in tests: {wording.rate(result.members[member].plain)}" if result else "Not tested enough to judge"


def where_tested(result: Result) -> str:
    """Completes "In tests ...", for any sentence that quotes the test's figures."""
    if not _often_refused(result):
        return _place(result)
    return f"{_place(result)}, counting the {wording.percent(result.unfamiliar.value)} that it would have refused"


def _place(result: Result) -> str:
    if result.kind == FOLDS:
        return "on its own study's images"
    if not result.new_domain:
        return f"on the images of {result.domain or 'another study'}"
    if result.kind == HELD_OUT:
        return f"at {tables.title(result)}, which it never saw"
    return f"at {result.domain_word}s that it never saw"


def was_elsewhere(result: Result) -> bool:
    """Whether the test's images may come from another camera. Another age range at the same clinics does not."""
    return result.kind != FOLDS and result.domain_word != AGE_RANGE


def limits(record: Record) -> list[str]:
    lines = []
    if record.outdated:
        lines.append(OUTDATED)
    if flip := record.settings.flip:
        lines.append(f"An experiment: {flip:.0%} of its training labels were flipped on purpose.")
    if record.synthetic:
        lines.append("Trained on synthetic drawings. It knows nothing about real patients.")
    lines += record.limits
    if record.taught:
        lines.append(f"Adapted to “{record.tested_on}”. Its chances follow that clinic's mix of cases.")
    lines.append(f"It can only choose among: {', '.join(map(record.class_name, record.known))}.")
    lines.append(_elsewhere(record))
    return lines


def _elsewhere(record: Record) -> str:
    if not (result := record.main_result) or not was_elsewhere(result):
        return "It has not been judged at another clinic or with another camera, where models usually do worse."
    return f"In tests {where_tested(result)}, its best match was right for {wording.rate(result.accuracy.plain)}."


def _graded(record: Record, result: Result, with_cutoffs: bool) -> list[Statement]:
    if not result.grades or not result.can_judge:
        return []
    cutoffs = grades.cutoff_sentences(record, result.grades) if with_cutoffs else []
    return [Statement(NEUTRAL, *grades.agreement(result, result.grades)), *(Statement(NEUTRAL, c, "") for c in cutoffs)]


def _untested(record: Record) -> Statement:
    if record.kind == EVALUATION:
        return Statement(BAD, "It has not been tested here.", "Label some of the images on New clinic.")
    return Statement(BAD, "It has not been tested.", "Hold out a domain that its network never saw, and train again.")


def _worst_domain(record: Record, result: Result) -> Result | None:
    """A held-out domain within `result` that missed the aim by more than chance explains."""
    judged = [part for part in _held_out_within(record, result) if not part.flagged.too_few]
    missed = [part for part in judged if part.flagged.high < record.settings.sensitivity]
    return min(missed, key=lambda part: part.flagged.value, default=None)


def _held_out_within(record: Record, result: Result) -> list[Result]:
    if result.kind in (HELD_OUT, FOLDS):
        return []
    results = record.results if result in record.results else record.revised_results
    return [part for part in results if part.kind == HELD_OUT]
