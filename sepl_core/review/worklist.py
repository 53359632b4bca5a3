"""The cases that one run offers for review, and the queues that order them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from sepl_core.data import confirmation
from sepl_core.importing.labels import reader_labels
from sepl_core.review import classes, state
from sepl_core.review.findings import PAIR_KINDS
from sepl_core.review.state import ReviewState
from sepl_core.scoring import suspicion
from sepl_core.workspace import clinic_plan
from sepl_core.workspace.records import TRAINED
from sepl_core.workspace.runs import Run
from sepl_core.workspace.scores import Finding
from sepl_core.workspace.studies import Study

TO_LABEL = "To label"
"""The images that New clinic chose. It is offered only where there are any."""
QUEUES = (
    "Likely wrong",
    "Hard cases",
    "Ambiguous",
    "Unsure",
    "Readers disagree",
    "Duplicates and other findings",
    "Everything",
)
STATES = ("To review", "Second reading", "Kept", "Relabelled", "Excluded", "Any")
LABEL = "label"
"""The kind of case that asks about one image's label."""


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
        own_word = {known: label for label, known in run.record.class_map.items()}
        self.classes = np.array([own_word.get(known, known) for known in run.record.classes], object)
        """The run's, under the study's own labels."""
        self.keys = study.images["key"].to_numpy(object)
        scores = run.scores
        self.in_run = pd.Index(scores.keys).get_indexer(pd.Index(self.keys))
        known = self.in_run >= 0
        trained = known & scores.trained[self.in_run]

        self.labels = study.images["label"].to_numpy(object, copy=True)
        if self.experiment:
            self.labels[trained] = self.classes[scores.given[self.in_run[trained]]]
        in_model = [run.record.class_map.get(label) or label for label in self.labels]
        codes = pd.Index(run.record.classes).get_indexer(pd.Index(in_model))
        posterior = scores.posterior[self.in_run]
        self.p_wrong = np.where(trained, suspicion.p_wrong(posterior, codes), np.nan)
        self.suggested = np.where(known, self.classes[suspicion.runner_up(posterior, codes)], "")

        self.hardness = np.zeros(len(self.keys))
        """How strongly the model disagrees with a trusted label, and zero for any other image."""
        hard = self._in_study(scores.hard_cases())
        self.hardness[hard["row"].to_numpy(int)] = hard["score"]
        # An image that the run did not train on has a case only so that readers' disagreements can be settled.
        own = pd.DataFrame({"kind": LABEL, "row": np.flatnonzero(known), "other": -1, "score": self.p_wrong[known]})
        cases = pd.concat([own, self._in_study(scores.findings)], ignore_index=True).astype({"kind": object})
        self.cases = cases.sort_values("score", ascending=False, kind="stable", ignore_index=True)

    def review_state(self) -> ReviewState:
        return state.read(self.study, self.experiment)

    def queue(self, decided: ReviewState, reviewer: str, filters: Filters) -> pd.DataFrame:
        """The fields of a Finding, as columns. What the reviewer has already seen goes to the back."""
        rows = self.cases["row"].to_numpy()
        wanted = self._in_queue(decided, filters.queue) & self._in_state(decided, reviewer, filters)
        for value, column in (
            (filters.label, self.labels),
            (filters.domain, self.domains),
            (filters.suggested, self.suggested),
        ):
            if value is not None:
                wanted &= column[rows] == value
        chosen = np.flatnonzero(wanted)
        own_order = {"Ambiguous": self.run.scores.entropy[self.in_run], "Hard cases": self.hardness}
        if filters.queue == TO_LABEL:
            own_order[TO_LABEL] = -pd.Index(self._chosen()).get_indexer(pd.Index(self.keys))
        if filters.queue in own_order:
            chosen = chosen[np.argsort(-own_order[filters.queue][rows[chosen]], kind="stable")]
        return self.cases.iloc[chosen[np.argsort(self._last_seen(decided, reviewer)[rows[chosen]], kind="stable")]]

    def choices(self) -> dict[str, str]:
        """The labels that a reader can give, each with its name."""
        if self.run.record.kind == TRAINED:
            return {label: self.study.class_name(label) for label in self.study.info.classes}
        return classes.choices(self.study, self.run.record)

    def name(self, label: str) -> str:
        return self.study.info.class_names.get(label) or self.run.record.class_name(label)

    def disputable(self, row: int) -> bool:
        """Whether the model's suggestion may be taken. A proven label outranks it, unless a mix-up is likely."""
        proven = self.in_run[row] >= 0 and self.run.scores.trusted[self.in_run[row]]
        return not proven or self.p_wrong[row] >= suspicion.LIKELY

    def favourite(self, row: int) -> str:
        """The likeliest class from the image alone."""
        return self.classes[self.run.scores.from_image[self.in_run[row]].argmax()]

    def label_of(self, key: str) -> str | None:
        return self.labels[self.study.row_of[key]] if key in self.study.row_of else None

    def lesion(self, row: int) -> list[int]:
        """The other images of this image's group."""
        group = self._groups[row]
        return [int(other) for other in np.flatnonzero(self._groups == group) if other != row] if group else []

    def nearest(self, row: int, label: str, count: int) -> list[int]:
        """The most alike images with this label, from other groups, among those whose label is not in doubt."""
        groups = self.run.scores.groups[self.in_run]
        rows = np.flatnonzero((self.labels == label) & (self.p_wrong < suspicion.LIKELY) & (groups != groups[row]))
        likeness = self._embedding @ self._embedding[row]
        return rows[np.argsort(-likeness[rows])[:count]].tolist()

    def confirmation(self, row: int) -> str:
        """How the label was established, where the table says. That holds for no label of an experiment."""
        column = self.study.info.roles.get("confirmed", "")
        return "" if self.experiment else confirmation.describe(self.study.confirmations.iloc[row], column)

    def _in_study(self, findings: Iterable[Finding]) -> pd.DataFrame:
        """From the run's rows to the study's, without findings whose images have left it."""
        table = pd.DataFrame(list(findings), columns=list(Finding._fields))
        table = table.astype({"row": int, "other": int, "score": float})
        places = np.append(pd.Index(self.keys).get_indexer(pd.Index(self.run.scores.keys)), -1)
        moved = table.assign(row=places[table["row"]], other=places[table["other"]])
        return moved[(moved["row"] >= 0) & ((moved["other"] >= 0) | (table["other"] < 0))]

    def _in_queue(self, decided: ReviewState, queue: str) -> np.ndarray:
        rows = self.cases["row"].to_numpy()
        is_label = (self.cases["kind"] == LABEL).to_numpy()
        trained = is_label & ~np.isnan(self.p_wrong[rows])
        unsettled = ~self._about([*decided.labels, *decided.excluded])
        if queue == TO_LABEL:
            return is_label & self._about(self._chosen()) & (self.labels[rows] == "")
        return {
            "Likely wrong": trained & (self.hardness[rows] == 0),
            "Hard cases": is_label & (self.hardness[rows] > 0),
            "Ambiguous": is_label & self.run.scores.ambiguous[self.in_run[rows]],
            "Unsure": is_label & self._about(decided.unsure),
            "Readers disagree": is_label & (self._about(decided.disputed) | (self.readers_disagree[rows] & unsettled)),
            "Duplicates and other findings": ~is_label,
            "Everything": trained | ~is_label,
        }[queue]

    def _chosen(self) -> list[str]:
        return clinic_plan.read(self.study).in_turns

    def _in_state(self, decided: ReviewState, reviewer: str, filters: Filters) -> np.ndarray:
        settled = self._about([*decided.labels, *decided.excluded])
        answered = settled | self._about(decided.answers)
        by_me = self._about(key for key, answers in decided.answers.items() if reviewer in answers)
        for case, judges in self._pair_judges(decided).items():
            answered[case] = bool(judges)
            by_me[case] = reviewer in judges
        changed = self._about(key for key, label in decided.labels.items() if label != self.label_of(key))
        return {
            "To review": ~settled if filters.queue in ("Unsure", "Readers disagree") else ~answered,
            "Second reading": answered & ~by_me,
            "Kept": self._about(decided.labels) & ~changed,
            "Relabelled": changed,
            "Excluded": self._about(decided.excluded),
            "Any": np.ones(len(self.cases), bool),
        }[filters.state]

    def _about(self, keys: Iterable[str]) -> np.ndarray:
        """Which cases are about one of these images."""
        flags = np.zeros(len(self.keys), bool)
        flags[[self.study.row_of[key] for key in keys if key in self.study.row_of]] = True
        return flags[self.cases["row"].to_numpy()]

    def _pair_judges(self, decided: ReviewState) -> dict[int, set[str]]:
        """Who has judged each case that is a pair."""
        log = decided.live[decided.live["action"].isin(["same", "different"])]
        judged = log.groupby(["key", "other"])["reviewer"].agg(set).to_dict() if len(log) else {}
        pairs = self.cases[self.cases["kind"].isin(PAIR_KINDS)]
        keys = zip(self.keys[pairs["row"]], self.keys[pairs["other"]], strict=True)
        return {case: judged.get(pair, set()) for case, pair in zip(pairs.index, keys, strict=True)}

    def _last_seen(self, decided: ReviewState, reviewer: str) -> np.ndarray:
        """For each image, the place in the log of this reviewer's last action on it, or zero."""
        mine = decided.live[(decided.live["reviewer"] == reviewer) & (decided.live["action"] != "comment")]
        places = pd.Series(np.arange(1, len(mine) + 1), mine["key"].to_numpy()).groupby(level=0).max()
        return places.reindex(self.keys, fill_value=0).to_numpy()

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
