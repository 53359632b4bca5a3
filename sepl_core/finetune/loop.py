"""The one training loop. Each step's randomness comes from its number, so a resumed run repeats an unbroken one."""

import copy
import gc
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sepl_core.errors import SeplError, is_out_of_memory
from sepl_core.features import device
from sepl_core.features.runtime import WORKERS, ahead
from sepl_core.finetune.checkpoint import Checkpoint
from sepl_core.finetune.learners import Erm
from sepl_core.seeds import rng_for, seed_for

HEAD_RATE = 10
"""The head starts from nothing, so it learns this many times faster."""
MOST_DOMAINS = 8
"""Pools that a batch draws from. Each adds its own images to every step."""
CHECKS = 5
CHECK_EVERY_AT_MOST = 300
"""A run is checked and saved CHECKS times, and a long one at least once in this many steps."""
BETA2 = 0.999
"""Adam's usual."""
BATCHES_AHEAD = WORKERS + 2
"""Each has a thread of its own, so every core decodes while some wait for the disk."""
CLASSIFIED_TOGETHER = 32
"""Images in a batch at a check, while memory allows."""
SMALLEST_PIECE = 2
"""Images. A batch norm that is free needs more than one."""


@dataclass
class Task:
    fetch: Callable[[np.ndarray], np.ndarray]
    """Rows to images or to cached activations."""
    prepare: Callable[[Tensor, bool], Tensor]
    """What was fetched, and whether it is for training, to the featurizer's input."""
    labels: np.ndarray
    domains: np.ndarray
    steps: int
    rate: float
    weight_decay: float = 0.0
    seed: int = 0
    chances: np.ndarray | None = None
    """How often each row is drawn, against the others of its domain. By default all equally."""
    vary: Callable[[np.ndarray, np.random.Generator], np.ndarray] = field(default=lambda fetched, rng: fetched)
    """Changes a training batch, while the device is busy with the one before."""
    watch: Callable[[Callable[[np.ndarray], np.ndarray]], dict[str, float]] | None = None
    """Given a classifier of rows, returns figures for the history. They play no part in selection."""
    tick: Callable[[int, int], None] = field(default=lambda done, total: None)


def finetune(
    learner: Erm, task: Task, rows: np.ndarray, validation: np.ndarray, checkpoint: Path
) -> list[dict[str, float]]:
    """Leave in `learner` the weights that did best on the validation rows, and return the history of checks."""
    learner.to(device.best_device())
    fresh = copy.deepcopy(learner) if learner.retrain_on_all else None
    history = _train_within_memory(learner, task, rows, validation, task.steps, checkpoint)
    if fresh:
        length = int(_best(history)["step"])
        fresh.pieces = learner.pieces
        everything = np.r_[rows, validation]
        _train_within_memory(fresh, task, everything, validation[:0], length, checkpoint.with_suffix(".all"))
        learner.load_state_dict(fresh.state_dict())
    return history


def domain_pools(domains: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
    """The rows of each source domain. Many domains share pools, which bounds the batch."""
    codes = np.unique(domains[rows], return_inverse=True)[1] % MOST_DOMAINS
    return [rows[codes == code] for code in np.unique(codes)]


@torch.no_grad()
def classify(learner: Erm, task: Task, rows: np.ndarray) -> np.ndarray:
    learner.eval()
    batches = math.ceil(len(rows) * learner.pieces / CLASSIFIED_TOGETHER)
    parts = np.array_split(rows, min(batches, len(rows)) or 1)
    fetched = ahead((partial(task.fetch, part) for part in parts), BATCHES_AHEAD)
    with device.autocast():
        logits = [learner(task.prepare(_on_device(part), False)) for part in fetched]
    return torch.cat(logits).argmax(1).cpu().numpy()


def _train_within_memory(
    learner: Erm, task: Task, rows: np.ndarray, validation: np.ndarray, steps: int, checkpoint: Path
) -> list[dict[str, float]]:
    """A step that ran out of memory is half done, so training goes back to its last check, in twice as many pieces."""
    start = _weights_of(learner)
    while True:
        try:
            return _train(learner, task, rows, validation, steps, checkpoint)
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            if learner.batch * learner.domains < 2 * learner.pieces * SMALLEST_PIECE:
                raise SeplError(
                    "There is too little memory to train this network, even a few images at a time. Close other "
                    "programs and try again, or choose a smaller network or fewer blocks."
                ) from error
        learner.pieces *= 2
        learner.load_state_dict(start)
        learner.zero_grad()
        for optimiser in _own_optimisers(learner):
            optimiser.state.clear()
        gc.collect()  # the failed step's tensors may sit in a reference cycle


def _train(
    learner: Erm, task: Task, rows: np.ndarray, validation: np.ndarray, steps: int, checkpoint: Path
) -> list[dict[str, float]]:
    rate = task.rate * learner.rate_factor
    optimiser = _adam(learner, rate, task.weight_decay)
    scaler = torch.amp.GradScaler(device.best_device().type, enabled=device.fast_dtype() == torch.float16)
    judged = learner
    modules: dict[str, nn.Module] = {"now": learner}
    if learner.average_from is not None:
        judged = copy.deepcopy(learner)
        modules["mean"] = judged
    saved = Checkpoint(checkpoint, modules, [optimiser, *_own_optimisers(learner)], scaler)
    first = saved.restore()
    shares = [share for _, share in _rate_shares(learner)]
    check_every = min(CHECK_EVERY_AT_MOST, math.ceil(task.steps / CHECKS))

    for step, (inputs, labels) in enumerate(_batches(learner, task, rows, range(first, steps)), first):
        task.tick(step, steps)
        torch.manual_seed(seed_for(task.seed, "step", step))
        if learner.restart_at is not None and step == math.ceil(learner.restart_at * task.steps):
            optimiser.state.clear()  # the penalty jumps here, and Adam's old scales would mislead it
        pace = learner.pace((step + 0.5) / task.steps)
        for group, share in zip(optimiser.param_groups, shares, strict=True):
            group["lr"] = rate * share * pace

        learner.eval()  # batch norm stays frozen unless the learner frees it
        batch = task.prepare(_on_device(inputs), True).unflatten(0, labels.shape)
        with device.autocast():
            loss = learner.loss(batch, _on_device(labels), step / task.steps)
        _descend(learner, loss, optimiser, scaler)

        done = step + 1
        if learner.average_from is not None:
            averaged = max(1, done - round(learner.average_from * task.steps))
            _add_to_mean(judged, learner, averaged)
        if done % check_every == 0 or done == steps:
            check = _check(judged, task, validation, done)
            saved.history.append(check)
            if _best(saved.history) is check:
                saved.best = _weights_of(judged)
            saved.save()
    learner.load_state_dict(saved.best)
    learner.eval()
    return saved.history


def _rate_shares(learner: Erm) -> list[tuple[list[nn.Parameter], float]]:
    return [*learner.body_rates(), (learner.head_parameters(), HEAD_RATE)]


def _adam(learner: Erm, rate: float, weight_decay: float) -> torch.optim.Adam:
    groups: list[dict[str, Any]] = [{"params": parameters} for parameters, _ in _rate_shares(learner)]
    fused = device.best_device().type != "mps"  # there, torch 2.11's fused step ignores the scaler and its overflows
    return torch.optim.Adam(groups, rate, (learner.beta1, BETA2), weight_decay=weight_decay, fused=fused)


def _batches(learner: Erm, task: Task, rows: np.ndarray, steps: range) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each step's inputs, one domain after another, and its labels as (domains, images a domain)."""
    pools = domain_pools(task.domains, rows)
    pools = [pools[index % len(pools)] for index in range(learner.domains)]

    def draw(step: int) -> tuple[np.ndarray, np.ndarray]:
        rng = rng_for(task.seed, "batch", step)
        batch = np.stack([rng.choice(pool, learner.batch, p=_chances(task, pool)) for pool in pools])
        return task.vary(task.fetch(batch.ravel()), rng), task.labels[batch]

    return ahead((partial(draw, step) for step in steps), BATCHES_AHEAD)


def _descend(learner: Erm, loss: Tensor, optimiser: torch.optim.Optimizer, scaler: torch.amp.GradScaler) -> None:
    optimiser.zero_grad()
    scaler.scale(loss).backward()
    if learner.largest_gradient:
        scaler.unscale_(optimiser)
        nn.utils.clip_grad_norm_(learner.parameters(), learner.largest_gradient)
    scaler.step(optimiser)
    scaler.update()


def _check(learner: Erm, task: Task, validation: np.ndarray, step: int) -> dict[str, float]:
    check = {"step": float(step)}
    if len(validation):
        right = classify(learner, task, validation) == task.labels[validation]
        check["validation"] = float(right.mean())
        if task.watch:
            check |= task.watch(partial(classify, learner, task))
    return check


def _chances(task: Task, pool: np.ndarray) -> np.ndarray | None:
    return None if task.chances is None else task.chances[pool] / task.chances[pool].sum()


def _best(history: list[dict[str, float]]) -> dict[str, float]:
    """Selection: the highest accuracy on the source domains' validation rows, and the later check in a tie."""
    return max(reversed(history), key=lambda check: check.get("validation", 0))


def _own_optimisers(learner: Erm) -> list[torch.optim.Optimizer]:
    return list(filter(None, [getattr(learner, "own_optimiser", None)]))


def _weights_of(module: nn.Module) -> dict[str, Tensor]:
    return {key: value.to("cpu", copy=True) for key, value in module.state_dict().items()}


def _on_device(array: np.ndarray) -> Tensor:
    return torch.from_numpy(array).to(device.best_device())


@torch.no_grad()
def _add_to_mean(mean: nn.Module, learner: nn.Module, count: int) -> None:
    """mean ← mean + (weights - mean) / count, where `count` includes these weights."""
    for kept, current in zip(mean.state_dict().values(), learner.state_dict().values(), strict=True):
        if kept.is_floating_point():
            kept.lerp_(current, 1 / count)
