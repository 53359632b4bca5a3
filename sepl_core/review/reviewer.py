"""A reviewer's actions, as entries in the log. Each returns what came of it, in words."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from sepl_core.errors import SeplError
from sepl_core.review.state import ADJUDICATION, APPEAL, EXCLUDE, UNSURE, ReviewState, person
from sepl_core.review.worklist import Worklist
from sepl_core.wording import counted
from sepl_core.workspace import decisions, files
from sepl_core.workspace.decisions import Entry

LONGEST_COMMENT = 2000
ACTIONS = {EXCLUDE: "exclude", UNSURE: "unsure"}
UNDONE = {
    "keep": "keeping {label} for",
    "relabel": "the label {label} for",
    "exclude": "excluding",
    "unsure": "“unsure” for",
    "skip": "skipping",
    "comment": "your comment on",
    "same": "“the same case” for",
    "different": "“different cases” for",
}
"""What Undo can take back. Blind reads are not among it, since their reader can now see the labels."""


class NeedsReason(SeplError):
    """Its text says why."""


@dataclass(frozen=True)
class Reviewer:
    """Who is deciding. `press` names one press of a button: repeating it changes nothing."""

    worklist: Worklist
    name: str
    press: str
    blind: bool = False

    def answer(self, rows: Sequence[int], answer: str, reason: str = "") -> str:
        """For the images of one case: a label, EXCLUDE or UNSURE."""
        decided = self.worklist.review_state()
        if decided.being_read & set(self.worklist.keys[list(rows)]):
            raise SeplError("This case is being read blind. It can be decided once its readers have handed in.")
        for row in rows:
            if not reason.strip() and (why := self.caution(decided, row, answer)):
                raise NeedsReason(why)
        self._log([self._answer(decided, row, answer, _checked(reason)) for row in rows])
        return self._outcome(rows, answer)

    def answer_many(self, rows: Sequence[int], answers: Sequence[str]) -> str:
        """Images that need more than a glance are passed over, as are those whose answer is empty."""
        decided = self.worklist.review_state()
        delicate = decided.being_read | decided.disputed | decided.adjudicated
        offered = [(row, answer) for row, answer in zip(rows, answers, strict=True) if answer]
        entries = [
            self._answer(decided, row, answer)
            for row, answer in offered
            if self.worklist.keys[row] not in delicate and not self.caution(decided, row, answer)
        ]
        self._log(entries)
        disputed = self.worklist.review_state().disputed & {entry.key for entry in entries}
        notes = {
            "had no such label or suggestion": len(rows) - len(offered),
            "must be decided one by one, being proven, serious, disputed or read blind": len(offered) - len(entries),
            "now in “Readers disagree”": len(disputed),
        }
        told = [f"{count:,} {note}." for note, count in notes.items() if count]
        return " ".join([f"Saved for {counted(len(entries), 'image')}.", *told])

    def caution(self, decided: ReviewState, row: int, answer: str) -> str:
        """Why this answer needs a reason, if it does."""
        worklist = self.worklist
        now = worklist.label_now(decided, row)
        if answer in (now, EXCLUDE, UNSURE):
            return ""
        if self._mode(decided, row, answer) == APPEAL:
            return "This label was adjudicated, and another answer opens the dispute again."
        return needs_reason(worklist, row, now, answer)

    def comment(self, row: int, text: str) -> str:
        self._log([replace(self._entry(row, "comment"), comment=_checked(text))])
        return f"{self.worklist.names[row]}: comment saved."

    def pair(self, row: int, other: int, same: bool) -> str:
        self._log([replace(self._entry(row, "same" if same else "different"), other=self.worklist.keys[other])])
        return "Joined into one case." if same else "Noted as different cases."

    def drop_copy(self, row: int, copy: int) -> str:
        joined = replace(self._entry(row, "same"), other=self.worklist.keys[copy])
        self._log([joined, self._answer(self.worklist.review_state(), copy, EXCLUDE)])
        return self._outcome([copy], EXCLUDE)

    def last_action(self, decided: ReviewState) -> pd.DataFrame:
        """The entries that Undo would take back."""
        live = decided.live
        me = [name for name in live["reviewer"].unique() if person(name) == person(self.name)]
        mine = live[live["reviewer"].isin(me) & live["action"].isin(UNDONE)]
        return mine[mine["batch"] == mine["batch"].iloc[-1]] if len(mine) else mine

    def undo(self) -> str:
        if (last := self.last_action(self.worklist.review_state())).empty:
            return "There was nothing to undo."
        self._log([self._undoing(entry) for entry in last.to_dict("records")])
        action, label, image_id = last[["action", "to_label", "image_id"]].iloc[-1]
        if len(last) > 1:
            return f"Undid your decision on {counted(len(last), 'image')}, among them {image_id}."
        return f"Undid {UNDONE[action].format(label=self.worklist.name(label))} {image_id}."

    def _outcome(self, rows: Sequence[int], answer: str) -> str:
        """From the log as it now stands, so that nothing is confirmed that did not take effect."""
        worklist = self.worklist
        decided = worklist.review_state()
        keys = set(worklist.keys[list(rows)])
        subject = worklist.names[rows[0]] + (f" and {len(rows) - 1} more" if rows[1:] else "")
        before = {worklist.labels[row] for row in rows}
        if answer == UNSURE:
            stands = " An earlier decision stands." * bool(keys & {*decided.labels, *decided.excluded})
            return f"{subject}: marked as unsure.{stands}"
        if keys & decided.disputed:
            return f"{subject}: your answer is saved, but others differ. It waits in “Readers disagree”."
        if answer == EXCLUDE:
            return f"{subject}: excluded."
        verb = "kept" if before == {answer} else "labelled" if before == {""} else "relabelled"
        return f"{subject}: {verb} as {worklist.name(answer)}."

    def _mode(self, decided: ReviewState, row: int, answer: str) -> str:
        key = self.worklist.keys[row]
        if person(self.name) in map(person, decided.rulings.get(key, {})):
            return ADJUDICATION
        if key in decided.adjudicated:
            return "" if answer in (decided.labels.get(key, EXCLUDE), UNSURE) else APPEAL
        if key in decided.disputed and decided.may_adjudicate(key, self.name):
            return ADJUDICATION
        return "blind" if self.blind else ""

    def _answer(self, decided: ReviewState, row: int, answer: str, reason: str = "") -> Entry:
        worklist = self.worklist
        mode = self._mode(decided, row, answer)
        if answer in ACTIONS:
            return replace(self._entry(row, ACTIONS[answer]), mode=mode, comment=reason)
        is_usual = answer in worklist.study.info.classes or answer in worklist.classes
        if not is_usual and answer not in worklist.choices():
            raise SeplError(f'"{answer}" is not a class of this study.')
        action = "keep" if worklist.labels[row] == answer else "relabel"
        return replace(self._entry(row, action), to_label=answer, mode=mode, comment=reason)

    def _undoing(self, entry: Mapping[Hashable, str]) -> Entry:
        return Entry(
            batch=self.press,
            reviewer=self.name,
            key=entry["key"],
            image_id=entry["image_id"],
            action="undo",
            from_label=entry["to_label"],
            to_label=entry["from_label"],
            other=entry["batch"],
            run=self._run_name,
            experiment=self.worklist.experiment,
        )

    def _entry(self, row: int, action: str) -> Entry:
        worklist = self.worklist
        return Entry(
            batch=self.press,
            reviewer=self.name,
            key=worklist.keys[row],
            image_id=worklist.names[row],
            action=action,
            from_label=worklist.labels[row],
            run=self._run_name,
            experiment=worklist.experiment,
        )

    @property
    def _run_name(self) -> str:
        return self.worklist.run.record.name if self.worklist.run else ""

    def _log(self, entries: list[Entry]) -> None:
        files.clean_name(self.name, "reviewer")
        decisions.append(self.worklist.study, entries)


def needs_reason(worklist: Worklist, row: int, now: str, label: str) -> str:
    """Why changing an image's label from `now` must be explained, if it must."""
    if worklist.proven[row] and label not in (now, worklist.labels[row]):
        return f"This label was confirmed by {worklist.confirmation(row)}."
    if now in worklist.serious and label not in worklist.serious:
        return f"{worklist.name(now)} is serious, and {worklist.name(label)} is not."
    return ""


def _checked(text: str) -> str:
    if len(text) > LONGEST_COMMENT:
        raise SeplError(f"A comment can hold {LONGEST_COMMENT:,} characters, and this one has {len(text):,}.")
    return text.strip()
