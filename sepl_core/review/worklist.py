"""A study's images as Review knows them, with what one run thinks of each."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pandas as pd

from sepl_core.data import confirmation
from sepl_core.importing.labels import reader_labels
from sepl_core.review import classes, findings, state
from sepl_core.review.state import ReviewState
from sepl_core.scoring import suspicion
from sepl_core.workspace.records import TRAINED
from sepl_core.workspace.runs import Run
from sepl_core.workspace.scores import Finding
from sepl_core.workspace.studies import Study

LABEL = "label"
"""The kind of case that asks about one image's label."""


class Worklist:
    """Arrays have one entry for each of the study's images. Without a run, the model has no view of any."""

    def __init__(self, run: Run | None, study: Study) -> None:
        self.run = run
        self.study = study
        self.experiment = run.settings.experiment if run else ""
        self.keys = study.images["key"].to_numpy(object)
        self.names = study.images["image_id"].to_numpy(object)
        self.domains = study.images["domain"].to_numpy(object)
        self.labels = study.images["label"].to_numpy(object, copy=True)
        """Before review."""
        self.proven = study.trusted & (not self.experiment)
        self.serious = set(study.info.serious)

        count = len(self.keys)
        self.in_run = np.full(count, -1)
        self.classes = np.array(study.info.classes, object)
        """The run's, under the study's own labels."""
        self.p_wrong = np.full(count, np.nan)
        self.priority = self.p_wrong
        """What suspects are sorted by. Among grades, the distance counts too."""
        self.suggested = np.full(count, "", object)
        """Only where the model disputes the label."""
        self.favourite = np.full(count, "", object)
        """The likeliest class from the image alone."""
        self.entropy = np.full(count, np.nan)
        self.ambiguous = np.zeros(count, bool)
        self.hardness = np.zeros(count)
        """How strongly the model disagrees with a proven label, and zero for any other image."""
        if run:
            self._take_view_of(run)

    @cached_property
    def cases(self) -> pd.DataFrame:
        """The fields of a Finding, as columns. Case n is about the label of image n, and the others follow those."""
        labels = pd.DataFrame({"kind": LABEL, "row": np.arange(len(self.keys)), "other": -1, "score": self.p_wrong})
        found = self._in_study(self.run.scores.findings if self.run else [])
        # Review itself can give one lesion two labels, so each has a case, which is open while its labels differ.
        first, second = findings.lesions_with_several_images(self.study)
        lesions = pd.DataFrame({"kind": findings.CONFLICT, "row": first, "other": second, "score": 1.0})
        others = found[found["kind"] != findings.CONFLICT]
        return pd.concat([labels, lesions, others], ignore_index=True).astype({"kind": object})

    def case(self, number: int) -> Finding:
        return Finding(*self.cases.iloc[number])

    def rows_of(self, case: Finding) -> list[int]:
        """All the images that a case is about."""
        if case.kind == findings.CONFLICT:
            return [case.row, *self.lesion(case.row)]
        return [case.row, case.other] if case.other >= 0 else [case.row]

    def review_state(self) -> ReviewState:
        return state.read(self.study, self.experiment)

    def label_now(self, decided: ReviewState, row: int) -> str:
        return decided.labels.get(self.keys[row], self.labels[row])

    def labels_now(self, decided: ReviewState) -> np.ndarray:
        """With none for an excluded image."""
        labels = self.labels.copy()
        for key, label in (decided.labels | dict.fromkeys(decided.excluded, "")).items():
            if key in self.study.row_of:
                labels[self.study.row_of[key]] = label
        return labels

    def suggestion(self, decided: ReviewState, row: int) -> str:
        """The model has no say in a dispute between readers, or in an audit."""
        key = self.keys[row]
        is_moot = self.suggested[row] == self.label_now(decided, row)
        return "" if is_moot or key in decided.disputed or decided.awaits_audit(key) else self.suggested[row]

    def among(self, keys: Iterable[str]) -> np.ndarray:
        flags = np.zeros(len(self.keys), bool)
        flags[[self.study.row_of[key] for key in keys if key in self.study.row_of]] = True
        return flags

    def choices(self) -> dict[str, str]:
        """The labels that a reader can give, each with its name."""
        if not self.run or self.run.record.kind == TRAINED:
            return {label: self.study.class_name(label) for label in self.study.info.classes}
        return classes.choices(self.study, self.run.record)

    def name(self, label: str) -> str:
        return self.study.info.class_names.get(label) or (self.run.record.class_name(label) if self.run else label)

    def label_of(self, key: str) -> str | None:
        return self.labels[self.study.row_of[key]] if key in self.study.row_of else None

    def lesion(self, row: int) -> list[int]:
        """The other images of this image's group."""
        if (group := self.groups[row]) < 0:
            return []
        return [other for other in np.flatnonzero(self.groups == group).tolist() if other != row]

    def nearest(self, row: int, label: str, count: int) -> list[int]:
        """The most alike images with this label, from other groups, among those whose label is not in doubt."""
        if not self.run or self.in_run[row] < 0:
            return []
        groups = self.run.scores.groups[self.in_run]
        rows = np.flatnonzero((self.labels == label) & (self.p_wrong < suspicion.LIKELY) & (groups != groups[row]))
        likeness = self._embedding @ self._embedding[row]
        return rows[np.argsort(-likeness[rows])[:count]].tolist()

    def confirmation(self, row: int) -> str:
        """How the label was established, where the table says. That holds for no label of an experiment."""
        column = self.study.info.roles.get("confirmed", "")
        return "" if self.experiment else confirmation.describe(self.study.confirmations.iloc[row], column)

    @cached_property
    def groups(self) -> np.ndarray:
        """A number for each group, and -1 for none."""
        names = self.study.images["group"]
        return np.where(names == "", -1, pd.factorize(names)[0])

    @cached_property
    def readers(self) -> pd.DataFrame:
        """A column for each reader that the imported table has."""
        if self.experiment or not self.study.info.readers:
            return pd.DataFrame(index=self.study.images.index)
        return reader_labels(self.study.table, self.study.info.readers).map(self.study.class_now)

    @cached_property
    def readers_disagree(self) -> np.ndarray:
        if not len(self.readers.columns):
            return np.zeros(len(self.keys), bool)
        return np.array([len(set(labels) - {""}) > 1 for labels in self.readers.to_numpy().tolist()])

    def _take_view_of(self, run: Run) -> None:
        scores = run.scores
        record = run.record
        study_label = {known: label for label, known in record.class_map.items()}
        own_label = {known: self.study.class_now(study_label.get(known, known)) for known in record.classes}
        self.classes = np.array(list(own_label.values()), object)
        self.serious |= {own_label[known] for known in record.serious if known in own_label}

        self.in_run = pd.Index(scores.keys).get_indexer(pd.Index(self.keys))
        seen = self.in_run >= 0
        trained = seen & scores.trained[self.in_run]
        if self.experiment:
            self.labels[trained] = self.classes[scores.given[self.in_run[trained]]]
        self._judge_labels(run, trained)

        self.favourite = np.where(seen, self.classes[scores.from_image.argmax(axis=1)[self.in_run]], "")
        self.entropy = np.where(seen, scores.entropy[self.in_run], np.nan)
        self.ambiguous = seen & scores.ambiguous[self.in_run]
        hard = self._in_study(scores.hard_cases())
        self.hardness[hard["row"].to_numpy(int)] = hard["score"]

    def _judge_labels(self, run: Run, trained: np.ndarray) -> None:
        """The labels as they are now, against the run's posterior. Classes merged since then pool their chances."""
        record = run.record
        names = self.classes.tolist()
        merged_into = [names.index(label) for label in names]
        posterior = _pooled(run.scores.posterior[self.in_run], merged_into)

        code_of_known = dict(zip(record.classes, merged_into, strict=True))
        code_of = {label: code_of_known[known] for label, known in record.class_map.items() if known in code_of_known}
        code_of |= dict(zip(names, merged_into, strict=True))
        codes = np.array([code_of.get(label, -1) for label in self.labels])

        judged = trained & (codes >= 0)
        self.p_wrong = np.where(judged, suspicion.p_wrong(posterior, codes), np.nan)
        self.priority = self.p_wrong
        if record.grades:
            self.priority = np.where(judged, suspicion.priority(posterior, codes, record.ranks), np.nan)
        likeliest = posterior.argmax(axis=1)
        disputed = (self.p_wrong >= suspicion.LIKELY) & (likeliest != codes)
        self.suggested = np.where(disputed, self.classes[likeliest], "")

    def _in_study(self, found: Iterable[Finding]) -> pd.DataFrame:
        """From the run's rows to the study's, without findings whose images have left it."""
        table = pd.DataFrame(list(found), columns=list(Finding._fields))
        table = table.astype({"row": int, "other": int, "score": float})
        run_keys = self.run.scores.keys if self.run else self.keys
        places = np.append(pd.Index(self.keys).get_indexer(pd.Index(run_keys)), -1)
        moved = table.assign(row=places[table["row"]], other=places[table["other"]])
        return moved[(moved["row"] >= 0) & ((moved["other"] >= 0) | (table["other"] < 0))]

    @cached_property
    def _embedding(self) -> np.ndarray:
        assert self.run
        return self.run.scores.embedding[self.in_run].astype(np.float32)


def _pooled(chances: np.ndarray, merged_into: list[int]) -> np.ndarray:
    """In place, each class's column is moved into that of the class that it was merged into."""
    for column, target in enumerate(merged_into):
        if target != column:
            chances[:, target] += chances[:, column]
            chances[:, column] = 0
    return chances
