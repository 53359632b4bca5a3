"""The one training loop. Each step's randomness comes from its number, so a resumed run repeats an unbroken one."""

import copy
import gc
import json
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from sepl_core.data import in_use
from sepl_core.errors import SeplError, is_out_of_memory
from sepl_core.features import device
from sepl_core.features.runtime import WORKERS, ahead
from sepl_core.finetune.learners import Erm
from sepl_core.seeds import rng_for, seed_for

HEAD_RATE = 10
"""The head starts from nothing, so it learns this many times faster."""
MOST_DOMAINS = 8
CHECKS = 5
CHECK_EVERY_AT_MOST = 300
BATCHES_AHEAD = WORKERS + 2
"""Each has a thread of its own, so every core decodes while some wait for the disk."""
CLASSIFIED_TOGETHER = 32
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
    parts = np.array_split(rows, min(len(rows), math.ceil(len(rows) * learner.pieces / CLASSIFIED_TOGETHER)) or 1)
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
    pools = domain_pools(task.domains, rows)
    pools = [pools[index % len(pools)] for index in range(learner.domains)]
    rate = task.rate * learner.rate_factor
    shares = [*learner.body_rates(), (learner.head_parameters(), HEAD_RATE)]
    groups: list[dict[str, Any]] = [{"params": parameters} for parameters, _ in shares]
    fused = device.best_device().type != "mps"  # there, torch 2.11's fused step ignores the scaler and its overflows
    optimiser = torch.optim.Adam(groups, rate, (learner.beta1, 0.999), weight_decay=task.weight_decay, fused=fused)
    scaler = torch.amp.GradScaler(device.best_device().type, enabled=device.fast_dtype() == torch.float16)
    judged = copy.deepcopy(learner) if learner.average_from is not None else learner
    saved = _Checkpoint(checkpoint, {"now": learner, "mean": judged}, [optimiser, *_own_optimisers(learner)], scaler)
    every = min(CHECK_EVERY_AT_MOST, math.ceil(task.steps / CHECKS))
    first = saved.restore()

    def draw(step: int) -> tuple[np.ndarray, np.ndarray]:
        rng = rng_for(task.seed, "batch", step)
        batch = np.stack([rng.choice(pool, learner.batch, p=_chances(task, pool)) for pool in pools])
        return task.vary(task.fetch(batch.ravel()), rng), task.labels[batch]

    batches = ahead((partial(draw, step) for step in range(first, steps)), BATCHES_AHEAD)
    for step, (inputs, labels) in enumerate(batches, first):
        task.tick(step, steps)
        torch.manual_seed(seed_for(task.seed, "step", step))
        if learner.restart_at is not None and step == math.ceil(learner.restart_at * task.steps):
            optimiser.state.clear()  # the penalty jumps here, and Adam's old scales would mislead it
        learner.eval()  # batch norm stays frozen unless the learner frees it
        batch = task.prepare(_on_device(inputs), True).unflatten(0, labels.shape)
        with device.autocast():
            loss = learner.loss(batch, _on_device(labels), step / task.steps)
        optimiser.zero_grad()
        scaler.scale(loss).backward()
        if learner.largest_gradient:
            scaler.unscale_(optimiser)
            nn.utils.clip_grad_norm_(learner.parameters(), learner.largest_gradient)
        for group, (_, share) in zip(optimiser.param_groups, shares, strict=True):
            group["lr"] = rate * share * learner.pace((step + 0.5) / task.steps)
        scaler.step(optimiser)
        scaler.update()
        if learner.average_from is not None:
            _follow(judged, learner, 1 / max(1, step + 1 - round(learner.average_from * task.steps)))
        if (step + 1) % every == 0 or step + 1 == steps:
            check = {"step": step + 1.0}
            if len(validation):
                check["validation"] = float((classify(judged, task, validation) == task.labels[validation]).mean())
                check |= task.watch(partial(classify, judged, task)) if task.watch else {}
            saved.history.append(check)
            if _best(saved.history) is check:
                saved.best = _weights_of(judged)
            saved.save()
    learner.load_state_dict(saved.best)
    learner.eval()
    return saved.history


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
def _follow(mean: nn.Module, learner: nn.Module, weight: float) -> None:
    for kept, current in zip(mean.state_dict().values(), learner.state_dict().values(), strict=True):
        if kept.is_floating_point():
            kept.lerp_(current, weight)


class _Checkpoint:
    def __init__(
        self, path: Path, modules: dict[str, Erm], optimisers: list[torch.optim.Optimizer], scaler: torch.amp.GradScaler
    ) -> None:
        self.scaler = scaler
        self.path = path
        self.optimisers = optimisers
        self.modules = {"now": modules["now"]} if modules["now"] is modules["mean"] else modules
        self.best: dict[str, Tensor] = {}
        self.history: list[dict[str, float]] = []

    def save(self) -> None:
        states = {name: module.state_dict() for name, module in self.modules.items()} | {"best": self.best}
        for number, optimiser in enumerate(self.optimisers):
            states |= {f"adam {number} {index}": state for index, state in optimiser.state_dict()["state"].items()}
        flat = {
            f"{name}/{key}": value.detach().cpu().contiguous().clone()
            for name, state in states.items()
            for key, value in state.items()
        }
        partial_path = self.path.with_name(self.path.name + ".partial")
        notes = {"history": json.dumps(self.history), "scaler": json.dumps(self.scaler.state_dict())}
        partial_path.write_bytes(safetensors.torch.save(flat, notes))
        in_use.move(partial_path, self.path)

    def restore(self) -> int:
        """The step to go on from. A missing or damaged file means the start."""
        states: dict[str, dict[str, Tensor]] = {}
        try:
            with safe_open(self.path, "pt") as file:
                self.history = json.loads(file.metadata()["history"])
                scaling = json.loads(file.metadata().get("scaler", "{}"))
                for name in file.offset_keys():
                    part, _, key = name.partition("/")
                    states.setdefault(part, {})[key] = file.get_tensor(name).clone()
        except (FileNotFoundError, SafetensorError):
            return 0
        self.best = states["best"]
        if scaling:  # only float16 has any
            self.scaler.load_state_dict(scaling)
        for name, module in self.modules.items():
            module.load_state_dict(states[name])
        for number, optimiser in enumerate(self.optimisers):
            own = {int(name.split()[2]): state for name, state in states.items() if name.startswith(f"adam {number} ")}
            optimiser.load_state_dict({**optimiser.state_dict(), "state": own})
            for parameter, state in optimiser.state.items():  # fused Adam needs each moment laid out as its weight is
                for moment in ("exp_avg", "exp_avg_sq"):
                    state[moment] = torch.empty_like(parameter).copy_(state[moment])
        return int(self.history[-1]["step"])
