"""What a model's run at a new clinic means: how the images differ, and whether it is ready for them."""

import math

import numpy as np
import pandas as pd

from sepl_core import wording
from sepl_core.reporting import tables, verdict
from sepl_core.reporting.verdict import BAD, CAUTION, GOOD, Statement
from sepl_core.scoring.rates import Z
from sepl_core.scoring.results import FOLDS, Result
from sepl_core.settings import WORST_MISSES
from sepl_core.workspace.records import Record
from sepl_core.workspace.runs import Run

READY = "Ready."
NOT_GOOD_ENOUGH = "Not good enough here."
ENOUGH_TO_REFUSE = 100
"""Test images. On fewer, a model that has shown nothing may only lack the chance to."""
ENOUGH_TO_SETTLE = 400
"""A model that cannot be shown ready on this many is too near the line to rely on."""
STEP = 50
MOST_ASKED = 500
"""Further labels are asked for in multiples of STEP, and never more than this at once."""
LEAST_GROWTH = 1.5
"""A test that grows by less would seldom change the decision."""
MANY_REFUSED = 0.2
MANY_UNUSUAL = 0.1
"""Shares of a study's images, above which the whole study is called another kind, or different in look."""


def look(run: Run) -> Statement:
    """From the images alone, so it says nothing of accuracy."""
    record = run.record
    count = len(run.scores.keys)
    refused = int((~run.scores.familiar).sum())
    unusual = int((run.scores.familiar & ~run.scores.usual).sum())
    ways = record.look.differences(record.look_here) if record.look and record.look_here else []
    how = f"On the whole they are {wording.listed(ways, 'and')} than the model's own. " if ways else ""
    detail = (
        f"{how}Of {wording.counted(count, 'image')}, {count - refused - unusual:,} look like its own, {unusual:,} look "
        f"like another camera's, and {refused:,} would get no answer. Only labels can show how often it is right here."
    )
    if refused > MANY_REFUSED * count:
        return Statement(BAD, "Many of these are another kind of image than the model knows.", detail)
    if ways or unusual + refused > MANY_UNUSUAL * count:
        return Statement(CAUTION, "These images are the right kind, but look different.", detail)
    return Statement(GOOD, "These images look like the model's own.", detail)


def decide(record: Record) -> Statement:
    result = next(iter(record.results), None)
    if not result or not result.can_judge:
        return Statement(CAUTION, f"Label about {STEP} more.", "Too few test images have a label to judge the model.")
    beats = verdict.against_commonest(record, result)
    checks = [beats._replace(tone=GOOD) if beats.tone == CAUTION else beats]  # balanced accuracy is what it aims for
    if has_flag := verdict.flag_can_be_judged(record):
        checks.append(verdict.safety(record, result))
    if refusals := verdict.refusals(record, result):  # more labels would not change them
        return Statement(BAD, NOT_GOOD_ENOUGH, f"{refusals.headline} {refusals.detail}")
    if record.gain and record.gain.high < 0:
        worse = f"Adapting cost {wording.difference(record.gain)} of balanced accuracy."
        return Statement(BAD, NOT_GOOD_ENOUGH, f"{worse} Check the new labels, or keep the model as it was.")
    if not (open_still := [check for check in checks if check.tone != GOOD]):
        return Statement(GOOD, READY, " ".join(check.headline for check in checks))
    why = " ".join(check.headline for check in open_still)
    failed = any(check.tone == BAD for check in open_still) and result.images >= ENOUGH_TO_REFUSE
    few_serious = has_flag and result.flagged.total < _serious_needed(record)
    if failed or (result.images >= ENOUGH_TO_SETTLE and not few_serious):
        return Statement(BAD, NOT_GOOD_ENOUGH, why)
    return Statement(CAUTION, f"Label about {labels_wanted(record):,} more.", why)


def labels_wanted(record: Record) -> int:
    """Enough for the serious cases that a proof takes, at their rate here, and at least half as many again."""
    result = next(iter(record.results), None)
    if not result or not result.can_judge:
        return STEP
    images = LEAST_GROWTH * result.images
    if verdict.flag_can_be_judged(record):
        images = max(images, result.images * _serious_needed(record) / max(result.flagged.total, 1))
    wanted = 2 * (images - result.images)  # only half of the labels are for the test
    return int(np.clip(STEP * math.ceil(wanted / STEP), STEP, MOST_ASKED))


def before_and_after(record: Record) -> pd.DataFrame:
    pair = [record.results_before[0], record.results[0]]
    return tables.by_test(record, pair, "Model").assign(Model=["Before", "After"])


def how_tested(result: Result) -> str:
    images = wording.counted(result.images, "image")
    if result.kind == FOLDS:
        return f"Tested on {images}, each by a model that left it out."
    return f"Tested on {images} that it did not learn from."


def gain(record: Record, result: Result) -> str:
    if not record.gain or not result.can_judge:
        return ""
    caveats = " Chance could explain that." * (record.gain.low <= 0 <= record.gain.high)
    if any(label in record.known and not known for label, known in record.class_map.items()):
        caveats += " The model could not name the new classes at all before, and they count in this."
    if refused := record.results_before[0].unfamiliar.hits:
        caveats += (
            f" Before, it would have refused {refused:,} of these images. The figures count every image as answered."
        )
    labels = wording.counted(record.taught, "label")
    return f"Learning from {labels} changed balanced accuracy by {wording.difference(record.gain)}.{caveats}"


def _serious_needed(record: Record) -> float:
    """With no miss among n cases, the interval's lower end is n / (n + z²). It must reach the worst that is allowed."""
    allowed = min(WORST_MISSES * (1 - record.settings.sensitivity), 1)
    return Z**2 * (1 - allowed) / allowed
