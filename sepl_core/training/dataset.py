"""A study as arrays, with its reviewers' decisions and any experimental flips applied."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from sepl_core.data import splits
from sepl_core.errors import SeplError
from sepl_core.review import state
from sepl_core.scoring.answers import Answers, Key
from sepl_core.scoring.grades import ranks_of
from sepl_core.scoring.results import Result, score_tests
from sepl_core.seeds import rng_for
from sepl_core.settings import Settings
from sepl_core.workspace.studies import Study

FEWEST_IMAGES = 10
FEWEST_GROUPS = 4


class Split(NamedTuple):
    held_out: str | None
    train: np.ndarray
    test: np.ndarray


@dataclass
class Dataset:
    """One entry for each image of the study. Classes are indices, and -1 is none."""

    study: Study
    classes: list[str]
    domains: np.ndarray
    groups: np.ndarray
    given: np.ndarray
    """As it goes into training, with any flip. None for an excluded image."""
    reviewed: np.ndarray
    """What reviewers settled on, which outranks the given label."""
    trusted: np.ndarray
    original: np.ndarray
    truth: np.ndarray
    """The labels as imported and as reviewed. Both are for scoring only."""

    @property
    def best_labels(self) -> np.ndarray:
        return np.where(self.reviewed >= 0, self.reviewed, self.given)

    @property
    def groups_are_lesions(self) -> bool:
        """Not where a patient column joins several lesions into one group."""
        named_so = "lesion" in self.study.info.roles.get("group", "").lower()
        return named_so and not (self.study.images["patient"] != "").any()

    def key(self, labels: np.ndarray) -> Key:
        serious = np.isin(self.classes, self.study.info.serious)
        return Key(labels, self.groups, self.domains, serious, ranks_of(self.classes, grades_of(self.study)))

    def score(self, answers: Answers, labels: np.ndarray) -> list[Result]:
        return score_tests(answers, self.key(labels), self.study.domains, self.study.domain_word)

    def split(self, held_out: str | None) -> Split:
        train = self.given >= 0
        test = np.zeros(len(self.given), bool)
        if held_out is not None:
            held_out = self.find_domain(held_out)
            outside, test = splits.hold_out(self.domains, self.groups, held_out)
            train &= outside
        where = "The study has" if held_out is None else f'Holding out "{held_out}" leaves'
        return self._checked(Split(held_out, np.flatnonzero(train), np.flatnonzero(test)), where)

    def excluded(self, split: Split) -> np.ndarray:
        """The images that `split` would have trained on, had review not excluded them."""
        rows = (self.given < 0) & (self.original >= 0)
        if split.held_out is not None:
            rows &= splits.hold_out(self.domains, self.groups, split.held_out)[0]
        return np.flatnonzero(rows)

    def without_groups_of(self, rows: np.ndarray, split: Split) -> Split:
        train = split.train[~np.isin(self.groups[split.train], self.groups[rows])]
        return self._checked(split._replace(train=train), "Leaving out their groups leaves")

    def find_domain(self, name: str) -> str:
        known = splits.in_order(self.domains.tolist())
        if found := next((domain for domain in known if domain.casefold() == name.strip().casefold()), None):
            return found
        raise SeplError(f'There is no domain "{name}". Domains: {", ".join(known) or "none"}.')

    def _checked(self, split: Split, where: str) -> Split:
        images = len(split.train)
        classes = len(set(self.best_labels[split.train]))
        groups = len(set(self.groups[split.train]))
        if images < FEWEST_IMAGES or classes < 2 or groups < FEWEST_GROUPS:
            raise SeplError(
                f"Training needs at least {FEWEST_IMAGES} labelled images, 2 classes and {FEWEST_GROUPS} groups. "
                f"{where} {images}, {classes} and {groups}."
            )
        return split


def grades_of(study: Study) -> list[str]:
    """From the lowest to the highest, or none. A class that was first given in Review has no place among them."""
    return list(study.info.classes) if study.info.ordered else []


def assemble(
    study: Study, settings: Settings, classes: list[str] | None = None, renamed: dict[str, str] | None = None
) -> Dataset:
    """By default in the study's own classes. `renamed` gives the one of `classes` that each label stands for."""
    images = study.images
    real = state.read(study)
    decided = state.read(study, settings.experiment) if settings.flip else real
    by_name = sorted({*study.info.classes, *real.labels.values(), *decided.labels.values()})
    classes = classes or list(dict.fromkeys([*grades_of(study), *by_name]))
    if len(classes) < 2:
        raise SeplError(f"Training needs at least 2 classes, and the study has {len(classes)}.")

    def codes(labels: pd.Series) -> np.ndarray:
        return pd.Index(classes).get_indexer(pd.Index(labels.map(renamed) if renamed else labels)).astype(np.int64)

    imported = codes(images["label"])
    corrected = codes(images["key"].map(real.labels))
    reviewed = codes(images["key"].map(decided.labels))
    original = np.where(imported >= 0, imported, corrected)
    truth = np.where(corrected >= 0, corrected, imported)
    given = _flipped(truth, images["key"], len(classes), settings) if settings.flip else original.copy()
    given[images["key"].isin(real.excluded | decided.excluded).to_numpy()] = -1
    truth[images["key"].isin(real.excluded).to_numpy()] = -1

    pairs = [(study.row_of[a], study.row_of[b]) for a, b in real.same if a in study.row_of and b in study.row_of]
    return Dataset(
        study=study,
        classes=classes,
        domains=images["domain"].to_numpy(object),
        groups=splits.link(len(images), [images[column] for column in ("group", "patient", "sha")], pairs),
        given=given,
        reviewed=reviewed,
        trusted=study.trusted & (not settings.flip),  # pathology did not confirm a flipped label
        original=original,
        truth=truth,
    )


def _flipped(labels: np.ndarray, keys: pd.Series, classes: int, settings: Settings) -> np.ndarray:
    """In the order of the images' content, so that the same images get the same flips in any layout."""
    order = np.argsort(keys.to_numpy(object))
    order = order[labels[order] >= 0]
    flipped = labels.copy()
    flipped[order] = splits.flip(labels[order], settings.flip, classes, rng_for(settings.seed, "flips"))
    return flipped
