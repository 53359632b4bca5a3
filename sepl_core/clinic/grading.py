"""The grades of a model at a study, where either may have grades that the other lacks."""

from dataclasses import replace

import numpy as np

from sepl_core.method.model import Model
from sepl_core.method.reordering import ReorderedPanel
from sepl_core.scoring.answers import Answers
from sepl_core.scoring.results import Result
from sepl_core.workspace.records import Record
from sepl_core.workspace.scores import Scores

OTHER_ORDER = "The study puts the grades in another order than the model does. These results follow the model's."
NO_ORDER = "There are no figures for grades, since the model has classes that the study's order does not place."


def conflict(model: Record, study: list[str]) -> str:
    """Why the study's order cannot be used, or an empty text."""
    if study and not model.grades and not set(model.known) <= set(study):
        return NO_ORDER
    agree = [grade for grade in model.grades if grade in study] == [grade for grade in study if grade in model.grades]
    return "" if agree else OTHER_ORDER


def merged(model: Record, study: list[str]) -> list[str]:
    """The model's grades, with each of the study's own for which the two orders leave just one place."""
    grades = list(model.grades)
    if conflict(model, study):
        return grades
    for place, grade in enumerate(study):
        earliest = max((grades.index(lower) + 1 for lower in study[:place] if lower in grades), default=0)
        latest = min((grades.index(higher) for higher in study[place + 1 :] if higher in grades), default=len(grades))
        if grade not in grades and earliest == latest:
            grades.insert(earliest, grade)
    return grades


def in_grade_order(record: Record, scores: Scores) -> tuple[Record, Scores]:
    """The work is done in the model's classes, with new ones last. This puts them in order for storing."""
    order = _order(record.classes, record.grades)
    place = np.append(np.argsort(order), -1)  # -1 stays none

    def result(one: Result) -> Result:
        grades = one.grades and replace(
            one.grades, cutoffs=[replace(cutoff, grade=int(place[cutoff.grade])) for cutoff in one.grades.cutoffs]
        )
        return replace(one, confusion=_square(one.confusion, order), classes=_taken(one.classes, order), grades=grades)

    def moved[Table: (Scores, Answers)](table: Table, by_class: tuple[str, ...], of_classes: tuple[str, ...]) -> Table:
        """The fields `by_class` have a column for each class, and those `of_classes` hold classes."""
        changes = {name: getattr(table, name)[:, order] for name in by_class}
        for name in of_classes:
            classes = getattr(table, name)
            changes[name] = place.astype(classes.dtype)[classes]
        return replace(table, **changes)

    record = replace(
        record,
        classes=_taken(record.classes, order),
        counts=_taken(record.counts, order),
        results=list(map(result, record.results)),
        revised_results=list(map(result, record.revised_results)),
        results_before=list(map(result, record.results_before)),
        subgroups={name: list(map(result, results)) for name, results in record.subgroups.items()},
    )
    answers = moved(scores.answers, by_class=("probabilities", "plausible"), of_classes=("named", "votes", "head"))
    scores = moved(
        scores,
        by_class=("probabilities", "from_image", "posterior"),
        of_classes=("original", "revised", "given", "reviewed", "named", "votes", "layer_votes"),
    )
    return record, replace(scores, answers=answers)


def model_in_grade_order(model: Model, record: Record) -> tuple[Model, Record]:
    """For an adapted model, which takes no patient's details. The record gets what follows the model's own order."""
    order = _order(model.classes, record.grades)
    if order == sorted(order):
        return model, record
    rule = model.rule
    model = replace(
        model,
        classes=_taken(model.classes, order),
        panel=ReorderedPanel(model.panel, order),
        rule=replace(rule, boost=rule.boost[order], floors=rule.floors[order], serious=rule.serious[order]),
    )
    members = [replace(member, matrix=_square(member.matrix, order)) for member in record.members]
    return model, replace(record, known=model.classes, members=members)


def _order(classes: list[str], grades: list[str]) -> list[int]:
    """Classes that are no grade come last, as they were."""
    return [classes.index(label) for label in dict.fromkeys([*grades, *classes]) if label in classes]


def _taken[Item](items: list[Item], order: list[int]) -> list[Item]:
    return [items[index] for index in order]


def _square[Item](matrix: list[list[Item]], order: list[int]) -> list[list[Item]]:
    return [_taken(row, order) for row in _taken(matrix, order)]
