"""L-BFGS for the few numbers that a method fits. SciPy's, since torch's optimisers take two seconds to import."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor

BOUND = 30.0
"""Everything fitted is a logit or a logarithm, whose exponential must stay finite during a line search."""


def minimise(loss: Callable[..., Tensor], *start: Tensor, tolerance: float = 1e-7) -> list[Tensor]:
    """The arguments, shaped like `start`, at which `loss` is least."""
    from scipy.optimize import minimize  # slow to import, and a prediction never needs it

    def unpack(flat: Tensor) -> list[Tensor]:
        parts = flat.clamp(-BOUND, BOUND).split([like.numel() for like in start])
        return [part.view_as(like) for part, like in zip(parts, start, strict=True)]

    @torch.enable_grad()
    def value_and_slope(point: np.ndarray) -> tuple[float, np.ndarray]:
        flat = torch.tensor(point, dtype=start[0].dtype, requires_grad=True)
        value = loss(*unpack(flat))
        return value.item(), torch.autograd.grad(value, flat)[0].double().numpy()

    first = torch.cat([part.flatten() for part in start]).double().numpy()
    options = {"maxiter": 100, "maxcor": 30, "ftol": tolerance, "gtol": 1e-7}
    with _threads().limit(limits=1, user_api="blas"):  # SciPy's idle threads would spin on the cores that torch needs
        best = minimize(value_and_slope, first, jac=True, method="L-BFGS-B", options=options).x
    return unpack(torch.tensor(best, dtype=start[0].dtype))


def spaced_rows(count: int, most: int) -> Tensor:
    """At most `most` of `count` rows, evenly spread."""
    return torch.arange(0, count, math.ceil(count / most))


@cache
def _threads() -> ThreadpoolController:
    """Finding the thread pools takes longer than a small fit."""
    return ThreadpoolController()
