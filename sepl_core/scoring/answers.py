"""The answers that a model is scored on, and what they are scored against."""

from dataclasses import dataclass, fields, replace
from typing import NamedTuple

import numpy as np


@dataclass
class Answers:
    """One entry for each answer, in the study's classes. An image can be answered once in each kind of test."""

    rows: np.ndarray
    """Which of the study's images."""
    held_out: np.ndarray
    """Whether the model never saw the image's domain. Otherwise it never saw the image's group."""
    probabilities: np.ndarray
    named: np.ndarray
    plausible: np.ndarray
    attention: np.ndarray
    familiar: np.ndarray
    votes: np.ndarray
    """(answers, members): the class that each member chose."""
    head: np.ndarray
    """The class that a trained network chose by itself, or -1."""

    def take(self, among: np.ndarray) -> Answers:
        return Answers(*(getattr(self, field.name)[among] for field in fields(self)))

    def as_held_out(self) -> Answers:
        return replace(self, held_out=np.ones(len(self.rows), bool))


class Key(NamedTuple):
    """One entry for each of the study's images, but `serious` and `ranks`, which have one for each class."""

    labels: np.ndarray
    """-1 for an image that is not scored."""
    groups: np.ndarray
    domains: np.ndarray
    serious: np.ndarray
    ranks: np.ndarray | None = None
    """Only where the classes are grades. See `grades.ranks_of`."""


def join(parts: list[Answers]) -> Answers:
    return Answers(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(Answers)))
