"""Everything that the training loop needs to go on from its last check, in one file."""

import json
from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from sepl_core.data import in_use

type State = dict[str, Tensor]


class Checkpoint:
    """Each tensor is stored as PART/KEY. A part is a module's name, "best", or "adam OPTIMISER PARAMETER"."""

    def __init__(
        self,
        path: Path,
        modules: dict[str, nn.Module],
        optimisers: list[torch.optim.Optimizer],
        scaler: torch.amp.GradScaler,
    ) -> None:
        self.path = path
        self.modules = modules
        self.optimisers = optimisers
        self.scaler = scaler
        self.best: State = {}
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
        notes = {"history": json.dumps(self.history), "scaler": json.dumps(self.scaler.state_dict())}
        partial = self.path.with_name(self.path.name + ".partial")
        partial.write_bytes(safetensors.torch.save(flat, notes))
        in_use.move(partial, self.path)

    def restore(self) -> int:
        """The step to go on from. A missing or damaged file means the start."""
        states: dict[str, State] = {}
        try:
            with safe_open(self.path, "pt") as file:
                self.history = json.loads(file.metadata()["history"])
                scaling = json.loads(file.metadata().get("scaler", "{}"))
                for name in file.offset_keys():
                    part, _, key = name.partition("/")
                    states.setdefault(part, {})[key] = file.get_tensor(name).clone()
        except FileNotFoundError, SafetensorError:
            return 0
        self.best = states["best"]
        if scaling:  # only float16 has any
            self.scaler.load_state_dict(scaling)
        for name, module in self.modules.items():
            module.load_state_dict(states[name])
        for number, optimiser in enumerate(self.optimisers):
            _restore_adam(optimiser, states, f"adam {number} ")
        return int(self.history[-1]["step"])


def _restore_adam(optimiser: torch.optim.Optimizer, states: dict[str, State], prefix: str) -> None:
    own = {int(part.removeprefix(prefix)): state for part, state in states.items() if part.startswith(prefix)}
    optimiser.load_state_dict({**optimiser.state_dict(), "state": own})
    for parameter, state in optimiser.state.items():  # fused Adam needs each moment laid out as its weight is
        for moment in ("exp_avg", "exp_avg_sq"):
            state[moment] = torch.empty_like(parameter).copy_(state[moment])
