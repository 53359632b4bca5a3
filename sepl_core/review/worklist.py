"""The cases that one run offers for review, and the queues that order them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from sepl_core.data import columns, ham10000
from sepl_core.importing.labels import reader_labels
from sepl_core.method import metrics
from sepl_core.review import state
from sepl_core.review.findings import KINDS
from sepl_core.review.state import ReviewState
from sepl_core.workspace.runs import Run
from sepl_core.workspace.studies import Study

QUEUES = ("Likely wrong", "Ambiguous", "Unsure", "Readers disagree", "Duplicates and other findings", "Everything")
STATES = ("To review", "Second reading", "Kept", "Relabelled", "Excluded", "Any")
LABEL = "label"
PAIR_KINDS = KINDS[:3]


class Case(NamedTuple):
    kind: str
    row: int
    other: int
    """The second image of a pair, or -1."""
    score: float


@dataclass(frozen=True)
class Filters:
    queue: str = QUEUES[0]
    state: str = STATES[0]
    label: str | None = None
    domain: str | None = None
    suggested: str | None = None


class Worklist:
    """Rows are the study's. Images that joined the study after the run have no case."""

    def __init__(self, run: Run, study: Study) -> None:
        self.run = run
        self.study = study
        self.experiment = run.settings.experiment
        scores = run.scores
        self.classes = np.array(run.record.classes, object)
        self.keys = study.images["key"].to_numpy(object)
        self.in_run = pd.Index(scores.keys).get_indexer(pd.Index(self.keys))
        self.labels = study.images["label"].to_numpy(object, copy=True)
        rows = np.flatnonzero((self.in_run >= 0) & scores.trained[self.in_run])
        if self.experiment:
            self.labels[rows] = self.classes[scores.given[self.in_run[rows]]]
        known = np.flatnonzero(self.in_run >= 0)
        codes = pd.Index(self.classes).get_indexer(pd.Index(self.labels))
        posterior = scores.posterior[self.in_run]
        self.p_wrong = np.full(len(self.keys), np.nan)
        self.p_wrong[rows] = metrics.p_wrong(posterior[rows], codes[rows])
        # The best class other than the label, so that there is always a second opinion to weigh.
        self.suggested = np.full(len(self.keys), "", object)
        self.suggested[known] = self.classes[
            np.where(np.arange(len(self.classes)) == codes[:, None], -1, posterior).argmax(axis=1)
        ][known]

        in_study = np.r_[pd.Index(self.keys).get_indexer(pd.Index(scores.keys)), -1]
        kind, first, second = scores.findings[:, :3].astype(int).T
        others = pd.DataFrame(
            {
                "kind": np.array(KINDS, object)[kind],
                "row": in_study[first],
                "other": in_study[second],
                "score": scores.findings[:, 3],
            }
        )
        others = others[(others["row"] >= 0) & ((others["other"] >= 0) | (second < 0))]
        # An image that the run did not train on has a case only so that readers' disagreements can be settled.
        own = pd.DataFrame({"kind": LABEL, "row": known, "other": -1, "score": self.p_wrong[known]})
        cases = pd.concat([own, others], ignore_index=True).astype({"kind": object})
        self.cases = cases.sort_values("score", ascending=False, kind="stable", ignore_index=True)

    def review_state(self) -> ReviewState:
        return state.read(self.study, self.experiment)

    def queue(self, decided: ReviewState, reviewer: str, filters: Filters) -> pd.DataFrame:
        """Columns kind, row, other and score. What the reviewer has already seen goes to the back."""
        cases = self.cases
        scores = self.run.scores
        rows = cases["row"].to_numpy()
        others = cases["other"].to_numpy()
        is_label = (cases["kind"] == LABEL).to_numpy()
        is_pair = cases["kind"].isin(PAIR_KINDS).to_numpy()

        def among(keys: set[str] | dict[str, str] | list[str]) -> np.ndarray:
            flags = np.zeros(len(self.keys), bool)
            flags[[self.study.row_of[key] for key in keys if key in self.study.row_of]] = True
            return flags[rows]

        live = decided.live
        mine = live[(live["reviewer"] == reviewer) & (live["action"] != "comment")]
        settled = among(decided.labels) | among(decided.excluded)
        answered = settled | among(list(decided.answers))
        by_me = among([key for key, answers in decided.answers.items() if reviewer in answers])
        seen = np.zeros(len(cases))
        if len(mine):
            order = pd.Series(np.arange(1, len(mine) + 1), mine["key"].to_numpy()).groupby(level=0).max()
            seen = order.reindex(self.keys[rows], fill_value=0).to_numpy(float)
        pair_log = live[live["action"].isin(["same", "different"])]
        judged = pair_log.groupby(["key", "other"])["reviewer"].agg(set).to_dict() if len(pair_log) else {}
        for case in np.flatnonzero(is_pair):
            who = judged.get((self.keys[rows[case]], self.keys[others[case]]), set())
            answered[case] = bool(who)
            by_me[case] = reviewer in who

        trained = is_label & ~np.isnan(self.p_wrong[rows])
        disagreeing = among(decided.disputed) | (self.readers_disagree[rows] & ~settled)
        wanted = {
            "Likely wrong": trained,
            "Ambiguous": is_label & scores.ambiguous[self.in_run[rows]],
            "Unsure": is_label & among(decided.unsure),
            "Readers disagree": is_label & disagreeing,
            "Duplicates and other findings": ~is_label,
            "Everything": trained | ~is_label,
        }[filters.queue]
        changed = among([key for key, label in decided.labels.items() if label != self.label_of(key)])
        wanted = (
            wanted
            & {
                "To review": ~settled if filters.queue in ("Unsure", "Readers disagree") else ~answered,
                "Second reading": answered & ~by_me,
                "Kept": among(decided.labels) & ~changed,
                "Relabelled": changed,
                "Excluded": among(decided.excluded),
                "Any": True,
            }[filters.state]
        )
        for value, column in (
            (filters.label, self.labels),
            (filters.domain, self.domains),
            (filters.suggested, self.suggested),
        ):
            wanted = wanted if value is None else wanted & (column[rows] == value)
        chosen = np.flatnonzero(wanted)
        if filters.queue == "Ambiguous":
            chosen = chosen[np.argsort(-scores.entropy[self.in_run[rows[chosen]]], kind="stable")]
        return cases.iloc[chosen[np.argsort(seen[chosen], kind="stable")]]

    def favourite(self, row: int) -> str:
        """The model's answer from the image alone."""
        return self.classes[self.run.scores.named[self.in_run[row]]]

    def label_of(self, key: str) -> str | None:
        return self.labels[self.study.row_of[key]] if key in self.study.row_of else None

    def lesion(self, row: int) -> list[int]:
        """The other images of this image's group."""
        group = self._groups[row]
        return [int(other) for other in np.flatnonzero(self._groups == group) if other != row] if group else []

    def nearest(self, row: int, label: str, count: int) -> list[int]:
        """The most alike images with this label, from other groups, among those whose label is not in doubt."""
        groups = self.run.scores.groups[self.in_run]
        rows = np.flatnonzero((self.labels == label) & (self.p_wrong < 0.5) & (groups != groups[row]))
        likeness = self._embedding @ self._embedding[row]
        return rows[np.argsort(-likeness[rows])[:count]].tolist()

    def confirmation(self, row: int) -> str:
        """How the label was established, where the table says."""
        column = next((c for c in self.study.table if c.lower() in ("dx_type", "diagnosis_confirm_type")), None)
        text = str(self.study.table[column].iloc[row]) if column else ""
        return ham10000.CONFIRMATIONS.get(text, "" if text.lower() in columns.MISSING else text)

    @cached_property
    def readers(self) -> pd.DataFrame:
        names = [] if self.experiment else self.study.info.readers
        return reader_labels(self.study.table, names) if names else pd.DataFrame(index=self.study.images.index)

    @cached_property
    def readers_disagree(self) -> np.ndarray:
        if not len(self.readers.columns):
            return np.zeros(len(self.keys), bool)
        return np.array([len(set(labels) - {""}) > 1 for labels in self.readers.to_numpy().tolist()])

    @cached_property
    def domains(self) -> np.ndarray:
        return self.study.images["domain"].to_numpy(object)

    @cached_property
    def _groups(self) -> np.ndarray:
        return self.study.images["group"].to_numpy(object)

    @cached_property
    def _embedding(self) -> np.ndarray:
        return self.run.scores.embedding[self.in_run].astype(np.float32)
