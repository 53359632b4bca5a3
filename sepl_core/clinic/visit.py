"""A finished model in front of a study that it was not made from."""

import copy
from dataclasses import replace
from functools import cached_property

import numpy as np

from sepl_core.clinic import grading, overlap
from sepl_core.diagnose import models
from sepl_core.errors import SeplError
from sepl_core.method.adaptation import Clinic
from sepl_core.method.common.sample import Sample
from sepl_core.method.model import Model, Output
from sepl_core.progress import Progress, silent
from sepl_core.review import classes
from sepl_core.scoring.answers import Answers, Key
from sepl_core.scoring.grades import ranks_of
from sepl_core.settings import Settings
from sepl_core.training.answering import as_answers
from sepl_core.training.dataset import assemble, grades_of
from sepl_core.training.extraction import Features, encoders_of
from sepl_core.workspace import clinic_plan, records
from sepl_core.workspace.runs import Run
from sepl_core.workspace.studies import Study


class Visit:
    """The classes are the model's, and after them those that only the study has. `source` None is the starter."""

    def __init__(
        self, study: Study, source: Run | None, progress: Progress = silent, model: Model | None = None
    ) -> None:
        self.study = study
        self.source = source
        self.progress = progress
        self.model = model or models.load(source)
        self.about = records.from_json(self.model.card)
        self.plan = clinic_plan.read(study)
        self.class_map = classes.match(study, self.about)
        self.own_grades = list(dict.fromkeys(self.class_map[grade] or grade for grade in grades_of(study)))
        """The study's, under the model's names."""
        self.grades = grading.merged(self.about, self.own_grades)
        self._take_classes([label for label, known in self.class_map.items() if not known])

    def taught_by(self, rows: np.ndarray) -> Visit:
        """With only those new classes that occur among `rows`. Images of the others count as unlabelled."""
        taught = {self.data.classes[label] for label in self.data.best_labels[rows]}
        narrowed = copy.copy(self)
        narrowed._take_classes([label for label in self.new_classes if label in taught])
        return narrowed

    def check_classes(self) -> None:
        if self.class_map and not any(self.class_map.values()):
            raise SeplError(
                f"None of the study's classes ({', '.join(self.class_map)}) is one of the model's "
                f"({', '.join(self.model.classes)}). Match them on New clinic, or with --map, such as "
                f'--map "{self.new_classes[0]}={self.model.classes[0]}".'
            )

    def _take_classes(self, new_classes: list[str]) -> None:
        self.new_classes = new_classes
        renamed = {label: known or label for label, known in self.class_map.items()}
        data = assemble(self.study, Settings(), [*self.model.classes, *new_classes], renamed)
        self.data = replace(data, domains=np.where(data.domains == "", self.study.info.name, data.domains))

    @cached_property
    def features(self) -> Features:
        self.study.check_sources()
        return Features(self.study, encoders_of(self.model, self.progress), self.progress)

    @cached_property
    def answers(self) -> Answers:
        """The model's, for every image, in its own classes."""
        return as_answers(np.arange(len(self.data.given)), self.output, self.model.rule)

    @cached_property
    def output(self) -> Output:
        return self.model(self.features.array)

    @cached_property
    def clinic(self) -> Clinic:
        return Clinic(self.model, self.features.array, len(self.data.classes))

    @cached_property
    def learnt_from(self) -> np.ndarray:
        return overlap.learnt_from(self.model, self.source, self.study, self.features.array, self.data.groups)

    @property
    def serious(self) -> np.ndarray:
        marked = {*self.study.info.serious, *(name for name, serious in self.plan.added.items() if serious)}
        return np.r_[self.model.rule.serious, [label in marked for label in self.new_classes]].astype(bool)

    def rows_of(self, keys: list[str]) -> np.ndarray:
        return np.array([self.study.row_of[key] for key in keys if key in self.study.row_of], int)

    def key(self, labels: np.ndarray, class_count: int) -> Key:
        """Images of later classes, and those that the model learnt from, are not scored."""
        scored = (labels < class_count) & ~self.learnt_from
        ranks = ranks_of(self.data.classes[:class_count], self.grades)
        return Key(np.where(scored, labels, -1), self.data.groups, self.data.domains, self.serious[:class_count], ranks)

    def sample(self, rows: np.ndarray) -> Sample:
        """These images as a method sees them, through the frozen layers."""
        data = self.data
        array = self.features.array
        return Sample(
            features=array,
            layers=self.model.frozen_layers,
            rows=rows,
            labels=np.where(data.given >= 0, data.given, 0)[rows],
            classes=len(data.classes),
            groups=data.groups[rows],
            domains=data.domains[rows],
            # A label that was first given in Review is one reader's word, and may be wrong like any other.
            reviewed=np.where(self.study.images["label"] != "", data.reviewed, -1)[rows],
            trusted=data.trusted[rows],
            resaving_moves=array[:0],
            camera_moves=array[:0],
            groups_are_lesions=data.groups_are_lesions,
        )
