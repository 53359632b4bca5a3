"""One model, from one split."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from sepl_core.features import weights
from sepl_core.features.encoder import Encoder
from sepl_core.method.common.familiarity import fit_familiarity
from sepl_core.method.common.outcome import Outcome
from sepl_core.method.common.rule import fit_rule
from sepl_core.method.common.sample import Reference, Sample, span
from sepl_core.method.model import Backbone, Model
from sepl_core.method.paper import steps as paper
from sepl_core.method.standard import steps as standard
from sepl_core.progress import Progress, silent
from sepl_core.seeds import rng_for
from sepl_core.settings import SMALL_VIT, Settings
from sepl_core.training.dataset import Dataset, Split
from sepl_core.training.extraction import Features


@dataclass
class Prepared:
    """A split's features, ready for any preset."""

    split: Split
    features: Features
    sample: Sample
    present: np.ndarray
    """The data set's index of each class that occurs in training. The model knows only these."""
    history: list[dict[str, float]] = field(default_factory=list)

    def head_answers(self, rows: np.ndarray) -> np.ndarray | None:
        """What the network says by itself, if it has a head for these classes."""
        heads = [index for index, layer in enumerate(self.features.layers) if layer.is_head]
        return (
            self.present[self.features.array[rows, span(self.features.layers, heads[0])].argmax(axis=1)]
            if heads
            else None
        )


class Trainer:
    """Holds a study's frozen features, so that every split shares one pass over the images."""

    def __init__(
        self, data: Dataset, settings: Settings, progress: Progress = silent, diagnostics: bool = True
    ) -> None:
        self.data = data
        self.settings = settings
        self.progress = progress
        self.diagnostics = diagnostics
        self.references: dict[bytes, Outcome] = {}
        self.checkpoints: list[Path] = []

    @cached_property
    def frozen(self) -> Features:
        """From networks that have seen none of the labels."""
        names = (SMALL_VIT,) if self.settings.checkpoint else self.settings.backbones
        return Features(self.data.study, [Encoder(name, progress=self.progress) for name in names], self.progress)

    def prepare(self, split: Split, settings: Settings | None = None) -> Prepared:
        settings = settings or self.settings
        data = self.data
        present = np.unique(np.r_[data.given[split.train], data.best_labels[split.train]])
        if settings.checkpoint:  # its head speaks of all the study's classes
            present = np.arange(len(data.classes))
        if not settings.learner and not settings.checkpoint:
            return Prepared(
                split, self.frozen, self._sample(self.frozen, split, present, settings.preset != "paper"), present
            )
        if settings.learner:
            from sepl_core.training.finetune_split import tune  # loads timm, which a run on cached features never needs

            encoder, unseen, history, checkpoint = tune(
                data,
                split,
                present,
                self.frozen.encoders[0],
                settings,
                self.progress,
                self.diagnostics and bool(settings.flip),
            )
            self.checkpoints.append(checkpoint)
        else:
            state = weights.read_checkpoint(Path(str(settings.checkpoint)).expanduser())
            encoder = Encoder(settings.backbones[0], state, True, len(present))
            unseen = np.zeros(len(split.train), bool)
            history = []
        features = Features(data.study, [encoder, *map(Encoder, settings.backbones[1:])], self.progress)
        if (key := split.train.tobytes()) not in self.references:
            tick = partial(self.progress, "Checking the labels with a network that has not seen them")
            self.references = {
                key: standard.train(self._sample(self.frozen, split, present, True), settings.seed, tick)
            }
        honest = self.references[key]
        reference = Reference(honest.out_of_fold, honest.posterior, honest.flips, unseen)
        return Prepared(
            split,
            features,
            replace(self._sample(features, split, present, True), reference=reference),
            present,
            history,
        )

    def fit(self, prepared: Prepared, settings: Settings | None = None, without: str = "") -> tuple[Model, Outcome]:
        settings = settings or self.settings
        sample = prepared.sample
        held_out = prepared.split.held_out
        tick = partial(self.progress, "Training the probes" + ("" if held_out is None else f", without {held_out}"))
        fit = (
            paper.train(sample, settings, tick)
            if settings.preset == "paper"
            else standard.train(sample, settings.seed, tick, without)
        )
        classes = [self.data.classes[index] for index in prepared.present]
        rows, known = sample.calibration()
        truth = fit.posterior[rows] if isinstance(known, tuple) else known
        serious = np.isin(classes, self.data.study.info.serious)
        rule = fit_rule(fit.out_of_fold[rows].numpy(), truth.numpy(), serious, fair=settings.preset != "paper")
        backbones = [Backbone(e.name, e.hub_digest, e.classes, e.state) for e in prepared.features.encoders]
        return Model(
            backbones,
            sample.layers,
            classes,
            fit.panel,
            rule,
            fit_familiarity(sample, rng_for(settings.seed, "familiar")),
        ), fit

    def discard_checkpoints(self) -> None:
        """They are large, and serve only to resume."""
        for checkpoint in self.checkpoints:
            for path in checkpoint.parent.glob(f"{checkpoint.stem}.*"):
                path.unlink(missing_ok=True)

    def _sample(self, features: Features, split: Split, present: np.ndarray, with_drift: bool) -> Sample:
        data = self.data
        rows = split.train
        confirmed = np.where(data.confirmed[rows] >= 0, np.searchsorted(present, data.confirmed[rows]), -1)
        drift = features.drift(rows) if with_drift else features.array[:0]
        labels = np.searchsorted(present, data.given[rows])
        return Sample(
            features.array,
            features.layers,
            rows,
            labels,
            len(present),
            data.groups[rows],
            data.domains[rows],
            confirmed,
            drift,
        )
