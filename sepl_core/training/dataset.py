"""A study as arrays, with its reviewers' decisions and any experimental flips applied."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from sepl_core.data import splits
from sepl_core.errors import SeplError
from sepl_core.review import state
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
    confirmed: np.ndarray
    truth: np.ndarray
    """For scoring only."""

    @property
    def best_labels(self) -> np.ndarray:
        return np.where(self.confirmed >= 0, self.confirmed, self.given)

    def split(self, held_out: str | None) -> Split:
        train = self.given >= 0
        test = np.zeros(len(self.given), bool)
        if held_out is not None:
            held_out = self.find_domain(held_out)
            outside, test = splits.hold_out(self.domains, self.groups, held_out)
            train &= outside
        counts = int(train.sum()), len(set(self.best_labels[train])), len(set(self.groups[train]))
        if any(found < least for found, least in zip(counts, (FEWEST_IMAGES, 2, FEWEST_GROUPS), strict=True)):
            where = "The study has" if held_out is None else f'Holding out "{held_out}" leaves'
            raise SeplError(
                f"Training needs at least {FEWEST_IMAGES} labelled images, 2 classes and {FEWEST_GROUPS} groups. "
                f"{where} {counts[0]}, {counts[1]} and {counts[2]}."
            )
        return Split(held_out, np.flatnonzero(train), np.flatnonzero(test))

    def find_domain(self, name: str) -> str:
        known = splits.in_order(self.domains.tolist())
        if found := next((domain for domain in known if domain.casefold() == name.strip().casefold()), None):
            return found
        raise SeplError(f'There is no domain "{name}". Domains: {", ".join(known) or "none"}.')


def assemble(study: Study, settings: Settings) -> Dataset:
    images = study.images
    classes = study.info.classes
    real = state.read(study)
    decided = state.read(study, settings.experiment) if settings.flip else real
    classes = sorted({*classes, *real.labels.values(), *decided.labels.values()})
    if len(classes) < 2:
        raise SeplError(f"Training needs at least 2 classes, and the study has {len(classes)}.")

    def codes(labels: pd.Series) -> np.ndarray:
        return pd.Index(classes).get_indexer(pd.Index(labels)).astype(np.int64)

    given, confirmed, corrected = (
        codes(images["label"]),
        *(codes(images["key"].map(v.labels)) for v in (decided, real)),
    )
    truth = np.where(corrected >= 0, corrected, given)
    if settings.flip:
        # In the order of the images' content, so that the same images get the same flips in any layout.
        order = np.argsort(images["key"].to_numpy(object))
        order = order[given[order] >= 0]
        truth = given.copy()
        given[order] = splits.flip(
            given[order], settings.flip, len(study.info.classes), rng_for(settings.seed, "flips")
        )
    given = np.where(given >= 0, given, confirmed)
    excluded = images["key"].isin(real.excluded | decided.excluded).to_numpy()
    given[excluded] = truth[excluded] = -1
    pairs = [(study.row_of[a], study.row_of[b]) for a, b in real.same if a in study.row_of and b in study.row_of]
    groups = splits.link(len(images), [images[column] for column in ("group", "patient", "sha")], pairs)
    return Dataset(study, classes, images["domain"].to_numpy(object), groups, given, confirmed, truth)
