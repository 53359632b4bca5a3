"""The small protocol: studies of the size that clinicians have, judged by their worst draw as well as their mean."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from sepl_core.data import columns
from sepl_core.errors import SeplError
from sepl_core.experiments import draws, protocols
from sepl_core.experiments.trials import Measured, Trial, run_all
from sepl_core.progress import Progress
from sepl_core.settings import Settings
from sepl_core.training.dataset import FEWEST_IMAGES

DRAWS = 10
FLIPS = (0, 0.1, 0.25)
USUAL_SETS = ("ham10000", "medmnist/breastmnist.npz", "medmnist/pneumoniamnist.npz", "PACS.zip", "cifar10n.zip")
"""A folder that holds any of these stands for them."""


class Column(NamedTuple):
    title: str
    worst: str
    """Which end is bad: max, min, or neither."""


COLUMNS = {
    "wrong labels, true": Column("wrong", ""),
    "wrong labels, estimated": Column("estimated", "max"),
    "interval holds the truth": Column("interval holds", ""),
    "width of the interval": Column("its width", ""),
    "right labels with p_wrong over 0.9": Column("accused", "max"),
    "AP for wrong labels": Column("AP", "min"),
    "AP of cleanlab": Column("cleanlab", "min"),
    "balanced accuracy": Column("balanced", "min"),
    "forecast gain from twice the cases": Column("forecast", ""),
    "calibration error": Column("calibration", "max"),
    "confidence less accuracy": Column("too sure", "max"),
    "attention, sensitivity": Column("sensitivity", "min"),
    "attention, specificity": Column("specificity", "min"),
}
LEGEND = "small: per cent; the mean of {draws} draws, with the worst draw in brackets"


@dataclass(frozen=True)
class Plan:
    paths: Sequence[Path]
    base: Settings
    presets: Sequence[str]
    sizes: Sequence[int]
    flips: Sequence[float]
    draws: int


@dataclass(frozen=True)
class Cell:
    """One data set, size and noise. Figures are in per cent."""

    data: str
    method: str
    size: int
    flip: float | None
    """None for real errors."""
    mean: dict[str, float]
    worst: dict[str, float]


def run(plan: Plan, scheduler: str | None, fresh: bool, progress: Progress) -> Iterator[Cell]:
    """A data set whose table has a column `truth` keeps its own errors, and gets no flips."""
    if min(plan.sizes) < 2 * FEWEST_IMAGES:
        raise SeplError(f"A small study needs at least {2 * FEWEST_IMAGES} images.")
    for path in _data_sets(plan.paths):
        study = protocols.study_for("small", path, progress, again=True)
        real_errors = "truth" in map(columns.plain, study.table.columns)
        protocol = "human-noise" if real_errors else "small"
        if real_errors:
            study = protocols.study_for(protocol, path, progress, again=True)
        sizes = [size for size in plan.sizes if size <= draws.LARGEST_SHARE * study.info.count]
        if not sizes:
            raise SeplError(f"{path.name} has {study.info.count:,} images, too few to draw {min(plan.sizes):,} from.")
        content = protocols.content_of(study)
        for preset, size, flip in itertools.product(plan.presets, sizes, [0] if real_errors else plan.flips):
            settings = [replace(plan.base, preset=preset, flip=flip, seed=seed) for seed in range(plan.draws)]
            trials = [
                Trial(protocol, str(path.resolve()), content, "small", (preset,), one, size=size) for one in settings
            ]
            mean, worst = _summary(run_all(trials, scheduler, fresh, progress), preset)
            yield Cell(path.stem, preset, size, None if real_errors else flip, mean, worst)


def as_line(cell: Cell) -> str:
    def figure(name: str) -> str:
        worst = f" ({cell.worst[name]:.1f})" if name in cell.worst else ""
        return f"{COLUMNS[name].title} {cell.mean[name]:.1f}{worst}"

    noise = "real errors" if cell.flip is None else f"{cell.flip:.0%} flipped"
    figures = ", ".join(figure(name) for name in COLUMNS if name in cell.mean)
    return f"{cell.data}, {cell.size:,} images, {noise}, {cell.method}: {figures}"


def _data_sets(paths: Sequence[Path]) -> list[Path]:
    found = []
    for path in paths:
        inside = [path / name for name in USUAL_SETS if (path / name).exists()]
        found += inside or [path]
    return found


def _summary(results: list[Measured], method: str) -> tuple[dict[str, float], dict[str, float]]:
    table = 100 * pd.DataFrame([measured.methods[method] for measured in results]).drop(columns="confusion")
    ends = {name: column.worst for name, column in COLUMNS.items() if column.worst and name in table}
    return table.mean().to_dict(), table.agg(ends).to_dict()
