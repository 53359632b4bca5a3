"""One model, from one split."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from sepl_core.data import in_use
from sepl_core.features import device, weights
from sepl_core.features.encoder import Encoder
from sepl_core.features.pooling import SIDE
from sepl_core.method.common.familiarity import fit_familiarity
from sepl_core.method.common.outcome import Outcome, OutOfFold
from sepl_core.method.common.rule import Aims, Cases, Rule, fit_rule
from sepl_core.method.common.sample import Reference, Sample, folds_by_group, span
from sepl_core.method.common.skin import SkinProbe
from sepl_core.method.context import Effect, fit_context
from sepl_core.method.model import Backbone, Model
from sepl_core.method.model import split as split_layers
from sepl_core.method.paper import steps as paper
from sepl_core.method.standard.paired import pair
from sepl_core.method.standard.steps import Standard
from sepl_core.progress import Progress, silent
from sepl_core.seeds import rng_for
from sepl_core.settings import FEWEST_TO_TUNE, SMALL_VIT, Settings
from sepl_core.training.dataset import Dataset, Split
from sepl_core.training.extraction import OTHER_CAMERA, RESAVED, Features, WithTuned, layers_of
from sepl_core.training.thumbnails import side_for
from sepl_core.workspace import model_file

FEWEST_UNSEEN = 20
"""Fewer images cannot calibrate a trained network, and the frozen one's word is taken instead."""
CONTEXT_FOLDS = 5


class Judged(NamedTuple):
    """The standard method on a network that has seen none of the labels."""

    sample: Sample
    outcome: Outcome


@dataclass
class Prepared:
    """A split's features, ready for any preset."""

    split: Split
    features: Features
    sample: Sample
    present: np.ndarray
    """The data set's index of each class that occurs in training. The model knows only these."""
    history: list[dict[str, float]] = field(default_factory=list)
    frozen: Judged | None = None
    """Only where the network was trained on the labels."""

    def head_answers(self, rows: np.ndarray) -> np.ndarray:
        """What the network says by itself, or -1 if it has no head for these classes."""
        layers = self.features.layers
        head = next((index for index, layer in enumerate(layers) if layer.is_head), None)
        if head is None:
            return np.full(len(rows), -1)
        return self.present[self.features.array[rows, span(layers, head)].argmax(axis=1)]


@dataclass
class Trained:
    prepared: Prepared
    model: Model
    outcome: Outcome
    aims: Aims
    familiar: np.ndarray
    """For each training image, out of fold."""


class Trainer:
    """Holds a study's frozen features, so that every split shares one pass over the images."""

    def __init__(
        self,
        data: Dataset,
        settings: Settings,
        progress: Progress = silent,
        diagnostics: bool = True,
        may_tune: bool = True,
    ) -> None:
        self.data = data
        self.settings = settings
        self.progress = progress
        self.diagnostics = diagnostics
        self.may_tune = may_tune
        self.checkpoints: list[Path] = []
        self._judged: Judged | None = None

    @cached_property
    def frozen(self) -> Features:
        """From networks that have seen none of the labels."""
        names = (SMALL_VIT,) if self.settings.checkpoint else self.settings.backbones
        study = self.data.study
        encoders = [Encoder(name, progress=self.progress, side=side_for(name, study)) for name in names]
        return Features(study, encoders, self.progress)

    def prepare(self, split: Split, settings: Settings | None = None) -> Prepared:
        settings = settings or self.settings
        present = np.unique(np.r_[self.data.given[split.train], self.data.best_labels[split.train]])
        if settings.learner:
            return self._fine_tuned(split, present, settings)
        if settings.checkpoint:  # its head speaks of all the study's classes
            present = np.arange(len(self.data.classes))
            state = weights.read_checkpoint(Path(settings.checkpoint).expanduser())
            encoder = Encoder(settings.backbones[0], state, own=True, classes=len(present))
            return self._on_trained(encoder, np.zeros(len(split.train), bool), split, present, settings)
        sample = self._sample(self.frozen, split, present, damped=settings.preset != "paper")
        return Prepared(split, self.frozen, sample, present)

    def fit(self, prepared: Prepared, settings: Settings | None = None, method: type[Standard] = Standard) -> Trained:
        settings = settings or self.settings
        sample = self.with_views(prepared) if settings.has_rounds else prepared.sample
        held_out = prepared.split.held_out
        tick = partial(self.progress, "Training the probes" + ("" if held_out is None else f", without {held_out}"))
        if settings.preset == "paper":
            outcome = on_device(lambda placed: paper.train(placed, settings, tick), sample)
        else:
            outcome = on_device(lambda placed: method(placed, settings.seed).train(tick), sample)

        if settings.tunes and self.may_tune and enough_to_tune(prepared.split):
            prepared, outcome = self._with_tuned(prepared, outcome, settings)
        return self._finished(prepared, outcome, settings)

    def with_views(self, prepared: Prepared) -> Sample:
        return replace(prepared.sample, views=prepared.features.of_views(prepared.sample.rows, self.data.classes))

    def discard_checkpoints(self) -> None:
        """They are large, and serve only to resume."""
        for checkpoint in self.checkpoints:
            for path in checkpoint.parent.glob(f"{checkpoint.stem}.*"):
                in_use.delete(path)

    def _with_tuned(self, prepared: Prepared, frozen: Outcome, settings: Settings) -> tuple[Prepared, Outcome]:
        from sepl_core.training.specialising import specialise  # loads timm

        tuned = specialise(prepared.features, prepared.sample, frozen.check.posterior.numpy(), settings)
        self.checkpoints.append(tuned.checkpoint)
        features = WithTuned(prepared.features, tuned.encoder)
        sample = replace(prepared.sample, reference=Reference(frozen.check, tuned.unseen))
        unseen_features = split_layers(features.at(sample.rows[tuned.unseen]), features.layers)[-1]
        outcome = pair(sample, frozen, tuned.probe, unseen_features)
        return replace(prepared, features=features, sample=sample, frozen=Judged(prepared.sample, frozen)), outcome

    def _finished(self, prepared: Prepared, outcome: Outcome, settings: Settings) -> Trained:
        sample = prepared.sample
        encoders = prepared.features.encoders
        classes = [self.data.classes[index] for index in prepared.present]
        aims = Aims(
            np.isin(classes, self.data.study.info.serious), settings.sensitivity, fair=settings.preset != "paper"
        )
        if encoders[-1].cut and sample.domain_folds is not None:  # what it loses at a new domain is not measured
            aims = aims._replace(assumed=1.0)
        rule = rule_from(sample, outcome, outcome.out_of_fold, sample.calibration_rows, aims)
        familiarity, familiar = fit_familiarity(sample, skin_probe_for(encoders), rng_for(settings.seed, "familiar"))
        backbones = [
            Backbone(one.name, one.hub_digest, one.classes, one.state, one.cut, side=one.side) for one in encoders
        ]
        model = Model(backbones, prepared.features.layers, classes, outcome.panel, rule, familiarity)
        if settings.context:
            model.context = _context(prepared, outcome, self.data, settings)
        return Trained(prepared, model, outcome, aims, familiar)

    def _fine_tuned(self, split: Split, present: np.ndarray, settings: Settings) -> Prepared:
        from sepl_core.training.finetune_split import tune  # loads timm, which a run on cached features never needs

        watch = self.diagnostics and bool(settings.flip)
        base = self.frozen.encoders[0]
        if base.side != SIDE:  # fine-tuning works at full size
            base = Encoder(base.name)
        tuned = tune(self.data, split, present, base, settings, self.progress, watch)
        self.checkpoints.append(tuned.checkpoint)
        unseen = tuned.unseen & (tuned.unseen.sum() >= FEWEST_UNSEEN)
        return replace(self._on_trained(tuned.encoder, unseen, split, present, settings), history=tuned.history)

    def _on_trained(
        self, encoder: Encoder, unseen: np.ndarray, split: Split, present: np.ndarray, settings: Settings
    ) -> Prepared:
        features = Features(self.data.study, [encoder, *map(Encoder, settings.backbones[1:])], self.progress)
        if self._judged is None or not np.array_equal(self._judged.sample.rows, split.train):
            frozen = self._sample(self.frozen, split, present, damped=True)
            tick = partial(self.progress, "Checking the labels with a network that has not seen them")
            self._judged = Judged(frozen, on_device(lambda placed: Standard(placed, settings.seed).train(tick), frozen))
        sample = self._sample(features, split, present, damped=True)
        sample.reference = Reference(self._judged.outcome.check, unseen)
        return Prepared(split, features, sample, present, frozen=self._judged)

    def _sample(self, features: Features, split: Split, present: np.ndarray, damped: bool) -> Sample:
        data = self.data
        rows = split.train
        sample = Sample(
            features=features.array,
            layers=features.layers,
            rows=rows,
            labels=np.searchsorted(present, data.given[rows]),
            classes=len(present),
            groups=data.groups[rows],
            domains=data.domains[rows],
            reviewed=np.where(data.reviewed[rows] >= 0, np.searchsorted(present, data.reviewed[rows]), -1),
            trusted=data.trusted[rows],
            resaving_moves=features.moves(rows, RESAVED) if damped else features.array[:0],
            camera_moves=features.array[:0],
            groups_are_lesions=data.groups_are_lesions,
        )
        if damped and sample.domain_folds is not None:
            sample.camera_moves = features.moves(rows, OTHER_CAMERA)
        return sample


def enough_to_tune(split: Split) -> bool:
    return len(split.train) >= FEWEST_TO_TUNE


def on_device(train: Callable[[Sample], Outcome], sample: Sample) -> Outcome:
    """A study that is too large for the GPU's memory is fitted on the CPU."""
    with suppress(torch.OutOfMemoryError):
        return train(replace(sample, device=device.for_probes()))
    return train(sample)


def rule_from(sample: Sample, outcome: Outcome, answers: OutOfFold, rows: np.ndarray, aims: Aims) -> Rule:
    """The rule that these rows set."""
    truth = outcome.check.from_image if sample.all_seen else outcome.check.posterior
    by_domain = None if answers.by_domain is None else answers.by_domain[rows]
    cases = Cases(truth[rows].numpy(), sample.groups[rows], sample.domains[rows])
    return fit_rule(OutOfFold(answers.by_group[rows], by_domain), cases, aims)


def skin_probe_for(encoders: list[Encoder]) -> SkinProbe | None:
    for place, encoder in enumerate(encoders):
        if not encoder.cut and encoder.side == SIDE and (probe := model_file.skin_probes().get(encoder.name)):
            return probe.at(len(layers_of(encoders[:place])))
    return None


def _context(prepared: Prepared, outcome: Outcome, data: Dataset, settings: Settings) -> list[Effect]:
    """Judged on held-out domains where there are any. A tuned network is left out, since it saw most of the images."""
    sample, outcome = prepared.frozen or (prepared.sample, outcome)
    by_group, by_domain = outcome.out_of_fold
    folds = sample.domain_folds
    if folds is None:
        folds = folds_by_group(sample.groups, CONTEXT_FOLDS, rng_for(settings.seed, "context"))
    patients = data.study.patients.iloc[sample.rows]
    targets = sample.calibration_targets(outcome.check.flips)
    return fit_context(settings.context, patients, by_group if by_domain is None else by_domain, targets, folds)
