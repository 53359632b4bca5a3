"""Every path that uses a GPU, against the CPU in float32: `python -m benchmarks.gpu`.

It needs no download and no data: the networks have random weights, and the images are the demo's drawings.
"""

import argparse
import os
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cache, cached_property, lru_cache, partial
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
import timm
import torch
from safetensors.torch import load_file, save_file

from sepl_core import import_study, train
from sepl_core.data import demo, splits
from sepl_core.diagnose import explain, inputs, models
from sepl_core.diagnose.diagnoser import Diagnoser
from sepl_core.features import device, kept, weights
from sepl_core.features.encoder import Encoder
from sepl_core.features.pooling import Layer
from sepl_core.finetune import loop
from sepl_core.method.common.sample import Sample
from sepl_core.method.model import Model, split
from sepl_core.method.standard.steps import Standard
from sepl_core.progress import silent
from sepl_core.settings import LEARNERS, RESNET, SMALL_VIT, Settings
from sepl_core.training import finetune_split, specialising
from sepl_core.training.dataset import assemble
from sepl_core.training.extraction import pixels
from sepl_core.training.trainer import Prepared, Trainer
from sepl_core.workspace import files

FLOAT32 = 0.01
"""The relative difference allowed where both sides work in float32."""
SIXTEEN_BITS = 0.1
TRAINED_IN_FLOAT32 = 0.05
TRAINED = 0.6
"""Adam turns a gradient that is only rounding into a whole step, so training drifts further. Unrelated steps differ
by 1.4, and a fault in resuming by about 0.3, which only the check in float32 can tell from drift."""
ANSWERED = 16
"""Images on which a trained network's answers are compared."""
HAM_CLASSES = 7


class Size(NamedTuple):
    vit: str
    resnet: str
    fine_tuned: str
    per_site: int
    steps: int
    rows: int
    """Of made-up features, in six layers."""
    width: int


SIZES = {
    "full": Size(SMALL_VIT, RESNET, "resnet10t.c3_in1k", 20, 4, 10_015, 1536),
    "tiny": Size("test_vit3.r160_in1k", "test_resnet.r160_in1k", "test_resnet.r160_in1k", 10, 2, 150, 16),
}
type Work = Callable[[], np.ndarray]
type Prepare = Callable[[bool], Work]
"""Told whether this is the side under test. Only the work that it returns is timed."""


class Check(NamedTuple):
    name: str
    limit: float
    prepare: Prepare
    in_float32: bool = False


class Stopped(Exception):
    pass


class Bench:
    def __init__(self, size: Size, folder: Path) -> None:
        self.size = size
        self.home = files.home()
        table = demo.write_demo(folder / "images", size.per_site)
        self.paths = sorted(table.parent.glob("*.jpg"))
        self.study = import_study(table, "drawings", serious=demo.SERIOUS)
        self.data = assemble(self.study, Settings())
        self.split = self.data.split(self.study.domains[0])
        self.images = [pixels(self.study, row) for row in range(self.study.info.count)]
        self.prepared = cache(self._prepared)

    def checks(self) -> list[Check]:
        standard = Settings(backbone=self.size.vit, context=("age", "sex"))
        paper = Settings("paper", backbone=self.size.resnet, rounds=1)
        tuning = Settings(backbone=self.size.fine_tuned, learner="erm", steps=self.size.steps)
        return [
            Check("Features, ViT", SIXTEEN_BITS, partial(self.features, self.size.vit)),
            Check("Features, ResNet", SIXTEEN_BITS, partial(self.features, self.size.resnet)),
            Check("Standard method", FLOAT32, partial(self.method, standard)),
            Check("Paper's method", FLOAT32, partial(self.method, paper)),
            Check(f"Standard probes, {self.size.rows:,} rows", FLOAT32, self.large_fit),
            *(check for name in LEARNERS for check in self.learner_checks(replace(tuning, learner=name))),
            Check("Whole network, resumed", TRAINED, partial(self.learner, replace(tuning, depth="whole"))),
            Check("Tuned network", TRAINED, partial(self.tuned, replace(standard, steps=self.size.steps))),
            Check("Prediction", SIXTEEN_BITS, self.prediction),
            Check("Maps", SIXTEEN_BITS, self.maps),
        ]

    def learner_checks(self, settings: Settings) -> list[Check]:
        name = f"{LEARNERS[str(settings.learner)]}, resumed"
        prepare = partial(self.learner, settings)
        return [Check(f"{name}, float32", TRAINED_IN_FLOAT32, prepare, True), Check(name, TRAINED, prepare)]

    def features(self, name: str, _tested: bool) -> Work:
        encoder = Encoder(name)
        list(encoder.run([self.images[0].copy]))  # loads the network
        return lambda: _centred(np.stack(list(encoder.run(image.copy for image in self.images))))

    def method(self, settings: Settings, _tested: bool) -> Work:
        """Both sides fit the same features, from one cache."""
        trainer, prepared = self.prepared(settings)

        def work() -> np.ndarray:
            with home_at(self.home):
                return trainer.fit(prepared).model(prepared.features.array).probabilities

        return work

    def large_fit(self, _tested: bool) -> Work:
        sample = replace(self.made_up, device=device.for_probes())
        return lambda: Standard(sample, 0).train(lambda done, total: None).check.suspicion.numpy()

    def learner(self, settings: Settings, tested: bool) -> Work:
        """How far each weight moves. The side under test is stopped half way and resumed, and the other is not."""
        classes = np.arange(len(self.data.classes))
        base = Encoder(settings.backbones[0])
        tune = partial(finetune_split.tune, self.data, self.split, classes, base, settings)
        before = load_file(weights.hub_file(base.name))

        def work() -> np.ndarray:
            if tested:
                with suppress(Stopped):
                    tune(_stop_half_way, False)
            encoder = tune(silent, False).encoder
            logits = self._answers(encoder)[:, -len(classes) :]
            matrices = {key: value for key, value in encoder.state.items() if value.ndim > 2}
            moves = torch.cat([(value - before[key]).flatten() for key, value in matrices.items()]).numpy()
            return np.concatenate([part / np.linalg.norm(part) for part in (moves, logits.ravel().astype(float))])

        return work

    def tuned(self, settings: Settings, _tested: bool) -> Work:
        prepared = self.prepared(replace(settings, steps=None))[1]
        targets = np.eye(prepared.sample.classes, dtype=np.float32)[prepared.sample.labels]

        def work() -> np.ndarray:
            tuned = specialising.specialise(prepared.features, prepared.sample, targets, settings)
            features = self._answers(tuned.encoder)
            return tuned.probe(split(features, tuned.encoder.layers(files.home("cache")))[0]).numpy()

        return work

    def prediction(self, _tested: bool) -> Work:
        diagnoser = self._diagnoser()
        items = inputs.from_paths(self.paths[:ANSWERED])
        return lambda: np.stack([answer.probabilities for answer in diagnoser.answer(items)])

    def maps(self, _tested: bool) -> Work:
        diagnoser = self._diagnoser()

        def work() -> np.ndarray:
            drawn = explain.maps(diagnoser, self.images[0], 0)
            return np.stack([drawn.whole, *drawn.by_member.values()])

        return work

    @cached_property
    def made_up(self) -> Sample:
        """Shaped like HAM10000's features: pairs of photos from four clinics, a quarter of them mislabelled."""
        rng = np.random.default_rng(0)
        count, width = self.size.rows, self.size.width
        layers = [Layer(f"Layer {n}", width, width, n / 6) for n in range(1, 7)]
        groups = np.arange(count) // 2
        truth = groups % HAM_CLASSES
        causes = rng.normal(size=(count, 4 * HAM_CLASSES)) + 3 * np.eye(4 * HAM_CLASSES)[truth]
        features = causes.astype(np.float32) @ rng.standard_normal((causes.shape[1], 6 * width), np.float32)
        features += rng.standard_normal(features.shape, np.float32)
        moves = rng.normal(0, 0.1, (count // 16, 6 * width))
        return Sample(
            features=features.astype(np.float16),
            layers=layers,
            rows=np.arange(count),
            labels=splits.flip(truth, 0.25, HAM_CLASSES, rng),
            classes=HAM_CLASSES,
            groups=groups,
            domains=(groups % 4).astype(str),
            reviewed=np.full(count, -1),
            trusted=np.zeros(count, bool),
            resaving_moves=moves,
            camera_moves=moves,
        )

    @cached_property
    def model(self) -> Model:
        with home_at(self.home):
            return models.load(train(self.study, "run", Settings(backbone=self.size.vit)))

    def _prepared(self, settings: Settings) -> tuple[Trainer, Prepared]:
        trainer = Trainer(self.data, settings)
        with home_at(self.home):
            prepared = trainer.prepare(self.split)
            if settings.has_rounds:
                trainer.with_views(prepared)
        return trainer, prepared

    def _diagnoser(self) -> Diagnoser:
        diagnoser = Diagnoser(self.model)
        diagnoser.encoders = [Encoder(self.size.vit)]  # the shared one stays on the device that it first ran on
        list(diagnoser.encoders[0].run([self.images[0].copy]))
        return diagnoser

    def _answers(self, encoder: Encoder) -> np.ndarray:
        keys = self.study.images["sha"].tolist()[:ANSWERED]
        return encoder.cached(files.home("cache"), keys, self.images.__getitem__, lambda done, total: None)


def _centred(rows: np.ndarray) -> np.ndarray:
    """What all images share is most of a random network's output, and would hide a fault."""
    return rows - rows.mean(0, dtype=np.float64)


def _stop_half_way(stage: str, done: int, total: int) -> None:
    if stage == finetune_split.STAGE and done == total // 2:
        raise Stopped


def home_at(folder: Path) -> AbstractContextManager[object]:
    return mock.patch.dict(os.environ, SEPL_HOME=str(folder))


@contextmanager
def offline(size: Size, folder: Path) -> Iterator[None]:
    """Random weights stand in for the hub's, and nothing is written outside `folder`."""

    @cache
    def random_weights(name: str) -> Path:
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            state = timm.create_model(name).state_dict()
        for key, value in state.items():
            if key.endswith(("gamma", "weight")) and value.abs().max() < 1e-3:  # these would switch their blocks off
                value.fill_(0.2)
        save_file(state, folder / name)
        return folder / name

    with (
        home_at(folder / "home"),
        mock.patch.object(weights, "hub_file", lambda name, _=silent: random_weights(name)),
        mock.patch.object(kept, "cached_assets_path", lambda *_: folder),
        mock.patch.object(specialising, "SMALL_VIT", size.vit),
        # A random network's best check is chance, and the two sides must keep the same one.
        mock.patch.object(loop, "_best", lambda history: history[-1]),
    ):
        yield


def timed(prepare: Prepare, folder: Path, tested: bool, in_float32: bool) -> tuple[np.ndarray, float]:
    """Each side of each check has a cache of its own, so that neither reads what the other computed."""
    with ExitStack() as stack:
        stack.enter_context(home_at(Path(tempfile.mkdtemp(dir=folder))))
        if not tested:
            stack.enter_context(mock.patch.dict(os.environ, {device.VARIABLE: "cpu"}))
        if in_float32:
            stack.enter_context(mock.patch.object(device, "fast_dtype", lambda: torch.float32))
            stack.enter_context(torch.backends.cudnn.flags(enabled=True, allow_tf32=False))
        work = prepare(tested)
        began = time.perf_counter()
        return work().astype(np.float64), time.perf_counter() - began


@lru_cache(maxsize=1)
def reference(prepare: Prepare, folder: Path) -> tuple[np.ndarray, float]:
    return timed(prepare, folder, tested=False, in_float32=True)


def compare(check: Check, folder: Path) -> bool:
    try:
        expected, cpu_seconds = reference(check.prepare, folder)
        found, seconds = timed(check.prepare, folder, tested=True, in_float32=check.in_float32)
    except Exception as error:  # the other rows are still worth having
        print(f"| {check.name} | | | | {check.limit} | FAILED: {error!r} |", flush=True)
        return False
    difference = np.linalg.norm(found - expected) / np.linalg.norm(expected)
    agrees = bool(difference <= check.limit)
    figures = f"{cpu_seconds:.2f} | {seconds:.2f} | {difference:.1e} | {check.limit}"
    print(f"| {check.name} | {figures} | {'ok' if agrees else 'FAILED'} |", flush=True)
    return agrees


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", choices=SIZES, default="full")
    parser.add_argument("--only", default="", help="run the rows whose names match this regular expression")
    options = parser.parse_args(arguments)
    size = SIZES[options.size]
    print(f"Device: {device.describe()}. torch {torch.__version__}, {torch.get_num_threads()} CPU threads.")
    if device.best_device() == device.CPU:
        print("No GPU is in use, so these rows say nothing about one.")
    print("| Path | CPU in float32, s | Device, s | Difference | Limit | Result |\n" + "| --- " * 6 + "|", flush=True)
    with tempfile.TemporaryDirectory() as name, offline(size, folder := Path(name)):
        checks = [check for check in Bench(size, folder).checks() if re.search(options.only, check.name, re.I)]
        results = [compare(check, folder) for check in checks]
    print(f"{sum(results)} of {len(results)} paths agree with the CPU.")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
