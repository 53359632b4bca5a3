"""Which columns of a table hold the labels, and in what form."""

import re
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sepl_core.data import columns, confirmation, dicom, limits, patients
from sepl_core.errors import SeplError
from sepl_core.importing import labels
from sepl_core.importing.choices import AS_BEFORE, CHOSEN, Choices, Option, Reasoning, column_option, quoted
from sepl_core.importing.locating import FIRST_COLUMNS
from sepl_core.scoring.agreement import kappa

PEOPLE = "reader|rater|annotator|observer|reviewer|expert|dermatologist|radiologist"
READER = re.compile(f"{PEOPLE}|^label[0-9]+$")
WHO_READ = re.compile(f"({PEOPLE})(?P<id>id|no|number|name|code)?")
"""A header that may name who read the image, and not what they said."""
SURE_HEADERS = ("label", "dx", "diagnosis3")
"""No other header makes these doubtful."""
PLAIN_HEADERS = (*SURE_HEADERS, "diagnosis", "class")
"""Unlike category or grade, these seldom mean anything but the label."""
OF_DIAGNOSIS = re.compile("diagnos|histolog|patholog|label")
AGREES = 0.4
CHANCE = 0.2
"""Kappa over the first shows a second reading. Under the second, the column holds something else."""
SEVERAL_TICKS = 0.1
"""The share of rows with several ticks that may be slips. More than that, and the columns are findings."""
MOST_VALUES = 20
"""In a column with an unknown header, for it to be offered as the label."""
SPLIT_HEADERS = ("split", "set", "fold")
NONE = Choices(label="", readers=[])


def holding_labels(table: pd.DataFrame, chosen: Choices) -> list[str]:
    """The columns that labels would come from, at a glance."""
    wanted = label_headers(chosen)
    if found := [name for name in table if columns.plain(name) in wanted] or _headed(table)[:1]:
        return found
    readers = [name for name in table if is_reader(name) and not WHO_READ.fullmatch(columns.plain(name))]
    ticked = _tick_columns(table)
    return readers or (ticked if len(ticked) > 1 else [])


def label_headers(roles: Choices) -> set[str]:
    """The columns that `roles` takes labels from, in plain spelling."""
    return {columns.plain(name) for name in [roles.label or "", *(roles.readers or []), *roles.one_hot]} - {""}


def is_reader(header: str) -> bool:
    return bool(READER.search(columns.plain(header)))


def has_labels(table: pd.DataFrame, chosen: Choices) -> bool:
    return bool(holding_labels(table, chosen))


def choose(
    table: pd.DataFrame, chosen: Choices, earlier: Choices, taken: Collection[str], reasoning: Reasoning
) -> Choices:
    """The fields label, readers, one_hot, unticked and finding. `taken` columns name images."""
    table = table.drop(columns=list(taken))
    if found := _as_given(table, chosen):
        basis = CHOSEN
    elif _still_fits(table, earlier):
        found = _as_given(table, earlier) or NONE
        basis = AS_BEFORE
    else:
        found, basis = _work_out(table, chosen, reasoning)
    if found.one_hot:
        found = replace(found, unticked=_unticked(table, found.one_hot, chosen, earlier, reasoning))
    if found.label and basis != CHOSEN:
        columns.check_single(table, found.label)
    if found.finding or found.readers or found.one_hot:
        reasoning.say("Label", _describe(found), basis)
    else:
        reasoning.say_column("Label", str(found.label), table.get(found.label, []), basis)
    return found


def could_be_labels(table: pd.DataFrame) -> list[str]:
    """Columns with a few values that repeat, and a header that means nothing else."""
    other = {*patients.find_columns(list(table)).values(), patients.tone_column(list(table)), *dicom.DETAILS}

    def fits(name: str) -> bool:
        plain = columns.plain(name)
        if name in other or columns.is_known(name) or confirmation.is_usual(name) or plain in SPLIT_HEADERS:
            return False
        filled = table[name][table[name] != ""]
        return not WHO_READ.fullmatch(plain) and 2 <= filled.nunique() <= min(MOST_VALUES, max(len(filled) - 1, 2))

    return [name for name in table.columns[:FIRST_COLUMNS] if fits(name)]


def unsure_answers(table: pd.DataFrame, held: list[str]) -> dict[str, Any]:
    """The fields of Choices that take the labels from `held`. Empty where their headers leave no doubt."""
    if columns.plain(held[0]) in PLAIN_HEADERS or is_reader(held[0]):
        return {}
    return {"one_hot": held} if len(held) > 1 else {"label": held[0]}


def who_read(table: pd.DataFrame, found: Choices) -> str:
    """The column that names each row's reader, if any."""
    free = [name for name in table if name not in [found.label, *(found.readers or [])]]
    return next((name for name in free if WHO_READ.fullmatch(columns.plain(name))), "")


def _as_given(table: pd.DataFrame, given: Choices) -> Choices | None:
    if given.finding:
        return _finding(table, given)
    if given.readers:
        readers = [columns.find(table, name) for name in given.readers]
        return Choices(label=next(iter(_headed(table[readers])), ""), readers=readers)
    if given.one_hot:
        return replace(NONE, one_hot=[columns.find(table, name) for name in given.one_hot])
    if given.label is not None:
        return replace(NONE, label=given.label and columns.find(table, given.label))
    return None


def _still_fits(table: pd.DataFrame, earlier: Choices) -> bool:
    """Whether the table has the study's columns for labels, and no more of their kind."""
    if earlier.finding:
        return earlier.finding in table or earlier.label in table
    if earlier.readers:
        return set(earlier.readers) == {*_reader_columns(table, ""), earlier.label} - {"", None}
    if earlier.one_hot:
        return set(earlier.one_hot) == set(_tick_columns(table))
    return earlier.label in table and table[earlier.label].any() and not _reader_columns(table, str(earlier.label))


def _finding(table: pd.DataFrame, given: Choices) -> Choices:
    ticked = [name for name in table if labels.is_ticked(table[name])]
    column = columns.find(table, given.label) if given.label else next(iter(_headed(table)), "")
    listed = labels.findings_in(table[column]) if column else []
    for name in [*ticked, *listed]:
        if columns.spelling(name) == columns.spelling(str(given.finding)):
            return replace(NONE, finding=name, label="" if name in ticked else column)
    if given.label in table and len(listed) and given.readers == []:  # an addition may hold no case of it
        return replace(NONE, finding=given.finding, label=column)
    raise SeplError(
        f"There is no finding “{given.finding}”. The findings are: {', '.join([*ticked, *listed][:30]) or 'none'}."
    )


def _work_out(table: pd.DataFrame, chosen: Choices, reasoning: Reasoning) -> tuple[Choices, str]:
    if headed := _headed(table):
        return _by_header(table, headed, chosen, reasoning)
    if chosen.readers is None and (readers := _reader_columns(table, "")):
        found = _with_readers(table, readers[0], chosen, reasoning)
        if found.readers or not WHO_READ.fullmatch(columns.plain(readers[0])):
            return replace(found, label="" if found.readers else found.label), "by the header"
    ticked = _tick_columns(table)
    others = [column_option(name) for name in could_be_labels(table) if name not in ticked]
    if len(ticked) > 1:
        return _by_ticks(table, ticked, others, reasoning)
    if options := others + [column_option(name) for name in ticked]:
        nothing = Option("None: these images have no label", {"label": ""})
        basis = reasoning.ask("No column is headed like a label. Which holds the diagnosis?", [*options, nothing])
        return replace(NONE, **options[0].answers), basis
    return NONE, "no header or folder gives one"


def _by_header(table: pd.DataFrame, headed: list[str], chosen: Choices, reasoning: Reasoning) -> tuple[Choices, str]:
    column = headed[0]
    basis = "by its header"
    others = headed[1:]
    if columns.plain(column) not in PLAIN_HEADERS:
        others += [name for name in could_be_labels(table) if OF_DIAGNOSIS.search(columns.plain(name))]
    rivals = [name for name in others if not _same_classes(table[column], table[name])]
    if rivals and columns.plain(column) not in SURE_HEADERS:
        options = [column_option(name) for name in [column, *rivals]]
        basis = reasoning.ask(f"{quoted([column, *rivals])} could each be the label. Which is?", options)
    elif labels.lists_findings(table[column]):
        whole = Option("Each combination is a class", {"label": column})
        return _ask_finding(labels.findings_in(table[column]), column, [whole], reasoning)
    return _with_readers(table, column, chosen, reasoning), basis


def _by_ticks(
    table: pd.DataFrame, ticked: list[str], others: list[Option], reasoning: Reasoning
) -> tuple[Choices, str]:
    marks = labels.marks(table[ticked])
    count = (marks == labels.YES).sum(axis=1)
    if (count > 1).mean() >= SEVERAL_TICKS or (marks == labels.UNSURE).any(axis=None):
        if len(exclusive := _exclusive(marks == labels.YES)) > 1:
            others = [Option(f"The ticked one of {quoted(exclusive)}", {"one_hot": exclusive}), *others]
        return _ask_finding(ticked, "", others, reasoning)
    basis = "their cells are ticks"
    if others and (count == 0).mean() >= SEVERAL_TICKS:
        options = [Option(f"The ticked one of {quoted(ticked)}", {"one_hot": ticked}), *others]
        basis = reasoning.ask("Which columns hold the diagnosis?", options)
    return replace(NONE, one_hot=ticked), basis


def _exclusive(ticks: pd.DataFrame) -> list[str]:
    """The columns that are left with one tick a row, once flags such as "smoker" are dropped; or none."""
    while len(ticks.columns) > 1:
        count = ticks.sum(axis=1)
        if (count == 1).mean() > 1 - SEVERAL_TICKS:
            return list(ticks.columns)
        ticks = ticks.drop(columns=max(ticks.columns, key=lambda name: (count - ticks[name] == 1).sum()))
    return []


def _ask_finding(findings: list[str], column: str, others: list[Option], reasoning: Reasoning) -> tuple[Choices, str]:
    findings = sorted(findings, key=lambda name: columns.plain(name) == "nofinding")
    options = [Option(f"{name}, against its absence", {"finding": name}) for name in findings]
    basis = reasoning.ask("An image can have several findings here. Which one is to be studied?", options + others)
    return replace(NONE, label=column, finding=findings[0]), basis


def _unticked(
    table: pd.DataFrame, ticked: list[str], chosen: Choices, earlier: Choices, reasoning: Reasoning
) -> str | None:
    known = earlier.unticked if chosen.unticked is None else chosen.unticked
    if known is None and (count := int(labels.unticked_rows(table[ticked]).sum())):
        options = [
            Option("They are another class", {"unticked": "Other"}, typed="unticked"),
            Option("Their diagnosis is not known", {"unticked": ""}),
        ]
        reasoning.ask(f"{count:,} of the rows tick none of {quoted(ticked)}. What does that mean?", options)
        return "Other"
    return known


def _with_readers(table: pd.DataFrame, first: str, chosen: Choices, reasoning: Reasoning) -> Choices:
    """Columns headed like a reader whose cells are labels, not the readers' own names or numbers."""
    own = columns.tidy_labels(table[first]).str.casefold()
    readers = [first]
    for name in _reader_columns(table, first) if chosen.readers is None else []:
        cells = columns.tidy_labels(table[name]).str.casefold()
        values = set(cells) - {""}
        if 2 * len(values & set(own)) <= len(values):
            continue
        could_be_ids = WHO_READ.fullmatch(columns.plain(name)) and all(value.isdigit() for value in values)
        agreement = _agreement(own, cells) if could_be_ids else 1
        if CHANCE <= agreement < AGREES:
            options = [
                Option("Who read the image", {"label": first}),
                Option("A second opinion", {"readers": [first, name]}),
            ]
            reasoning.ask(f"What do the numbers in “{name}” stand for?", options)
        if agreement >= AGREES:
            readers.append(name)
    return Choices(label=first, readers=readers if len(readers) > 1 else [])


def _reader_columns(table: pd.DataFrame, label: str) -> list[str]:
    def holds_ids(header: str) -> bool:
        match = WHO_READ.fullmatch(header)
        return bool(match and match["id"])

    headers = {name: columns.plain(name) for name in table if name != label}
    return [name for name, header in headers.items() if READER.search(header) and not holds_ids(header)]


def _agreement(first: pd.Series, second: pd.Series) -> float:
    """Cohen's kappa over the rows that both fill, and 0 where it is not defined."""
    both = (first != "") & (second != "")
    found = kappa(first[both].to_numpy(str), second[both].to_numpy(str), groups=np.flatnonzero(both))
    return found.value if found else 0.0


def _headed(table: pd.DataFrame) -> list[str]:
    return [name for name in columns.named(table, "label") if columns.tidy_labels(table[name].drop_duplicates()).any()]


def _tick_columns(table: pd.DataFrame) -> list[str]:
    def is_free(name: str) -> bool:
        is_detail = bool(patients.find_columns([name])) or columns.plain(name) in patients.SEXES
        return not (is_detail or columns.is_known(name) or confirmation.is_usual(name))

    ticked = [
        name
        for name in table.columns[: FIRST_COLUMNS + limits.CLASSES]
        if is_free(name) and labels.is_ticked(table[name])
    ]
    return ticked if (labels.marks(table[ticked]) == labels.YES).any(axis=None) else []


def _same_classes(first: pd.Series, second: pd.Series) -> bool:
    """As with a class's name beside its number."""
    return len(set(zip(first, second, strict=True))) == first.nunique() == second.nunique()


def _describe(found: Choices) -> str:
    if found.finding:
        return f"“{found.finding}” against its absence"
    if found.readers:
        return f"the readers {quoted(found.readers)}, merged"
    return f"the ticked one of {quoted(found.one_hot)}" + f", or else “{found.unticked}”" * bool(found.unticked)
