"""L-BFGS for the few numbers that a method fits. SciPy's, since torch's optimisers take two seconds to import."""

from collections.abc import Callable

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor


def minimise(loss: Callable[..., Tensor], *start: Tensor, tolerance: float = 1e-7) -> list[Tensor]:
    """The arguments, shaped like `start`, at which `loss` is least."""
    from scipy.optimize import minimize  # slow to import, and a prediction never needs it

    def unpack(flat: Tensor) -> list[Tensor]:
        return [part.view_as(like) for part, like in zip(flat.split([s.numel() for s in start]), start, strict=True)]

    @torch.enable_grad()
    def value_and_slope(point: np.ndarray) -> tuple[float, np.ndarray]:
        flat = torch.tensor(point, dtype=start[0].dtype, requires_grad=True)
        value = loss(*unpack(flat))
        return value.item(), torch.autograd.grad(value, flat)[0].double().numpy()

    first = torch.cat([part.flatten() for part in start]).double().numpy()
    options = {"maxiter": 100, "maxcor": 30, "ftol": tolerance, "gtol": 1e-7}
    with threadpool_limits(1, "blas"):  # SciPy's idle threads would spin on the cores that torch needs
        best = minimize(value_and_slope, first, jac=True, method="L-BFGS-B", options=options).x
    return unpack(torch.tensor(best, dtype=start[0].dtype))
