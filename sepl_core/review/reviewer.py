"""A reviewer's actions, as entries in the log."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sepl_core.errors import SeplError
from sepl_core.review.worklist import Worklist
from sepl_core.workspace import decisions, files
from sepl_core.workspace.decisions import Entry

LONGEST_COMMENT = 2000


@dataclass(frozen=True)
class Reviewer:
    """Who is deciding, and how. `press` names one press of a button: repeating it changes nothing."""

    worklist: Worklist
    name: str
    press: str
    mode: str = ""

    def label(self, rows: Sequence[int], labels: str | Sequence[str]) -> None:
        """Keep or relabel, whichever each image's label makes it."""
        labels = [labels] * len(rows) if isinstance(labels, str) else labels
        if unknown := set(labels) - {*self.worklist.classes, *self.worklist.choices()}:
            raise SeplError(f'"{unknown.pop()}" is not a class of this study.')
        actions = [
            "keep" if self.worklist.labels[row] == label else "relabel" for row, label in zip(rows, labels, strict=True)
        ]
        self._log(
            [replace(self._entry(*each[:2]), to_label=each[2]) for each in zip(rows, actions, labels, strict=True)]
        )

    def mark(self, rows: Sequence[int], action: str) -> None:
        """unsure, exclude or skip."""
        self._log([self._entry(row, action) for row in rows])

    def comment(self, row: int, text: str) -> None:
        if len(text) > LONGEST_COMMENT:
            raise SeplError(f"A comment can hold {LONGEST_COMMENT:,} characters, and this one has {len(text):,}.")
        self._log([replace(self._entry(row, "comment"), comment=text.strip())])

    def pair(self, row: int, other: int, same: bool) -> None:
        self._log([replace(self._entry(row, "same" if same else "different"), other=self.worklist.keys[other])])

    def drop_copy(self, row: int, copy: int) -> None:
        self._log([replace(self._entry(row, "same"), other=self.worklist.keys[copy]), self._entry(copy, "exclude")])

    def undo(self) -> int:
        """Take back this reviewer's last action with new entries. Returns how many images it had touched."""
        live = self.worklist.review_state().live
        mine = live[live["reviewer"] == self.name]
        last = mine[mine["batch"] == mine["batch"].iloc[-1]] if len(mine) else mine
        common = {"run": self.worklist.run.record.name, "experiment": self.worklist.experiment}
        self._log(
            [
                Entry(self.press, self.name, key, image_id, "undo", to_label, from_label, batch, **common)
                for batch, key, image_id, from_label, to_label in last[
                    ["batch", "key", "image_id", "from_label", "to_label"]
                ].to_numpy()
            ]
        )
        return len(last)

    def _entry(self, row: int, action: str) -> Entry:
        worklist = self.worklist
        image_id = worklist.study.images["image_id"].iloc[row]
        return Entry(
            self.press,
            self.name,
            worklist.keys[row],
            image_id,
            action,
            worklist.labels[row],
            run=worklist.run.record.name,
            mode=self.mode,
            experiment=worklist.experiment,
        )

    def _log(self, entries: list[Entry]) -> None:
        files.clean_name(self.name, "reviewer")
        decisions.append(self.worklist.study, entries)
