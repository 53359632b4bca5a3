"""Kernel ridge regression on landmarks, with out-of-fold output in closed form.

With K the kernel between images and landmarks, and L that among the landmarks, the weights are
(KᵀK + penalty L)⁻¹ KᵀY. Write KᵀK + penalty L = RRᵀ and W = KR⁻ᵀ; the fitted scores are then WWᵀY.
"""

from collections.abc import Callable

import numpy as np
import torch
from scipy.linalg import solve_triangular
from torch import Tensor

from sepl_core.features.device import CPU

PENALTIES = (0.4, 0.8, 1.6, 3.2)
RELATIVE_JITTER = 3e-7
JITTER = 1e-3
"""Both keep the factorisation within float32's precision."""
LEVERAGE_MARGIN = 1e-4
"""Keeps I - W_g W_gᵀ positive where a group alone decides its own fit."""
BLOCK_ROWS = 2048


def kernel(points: Tensor, landmarks: Tensor) -> Tensor:
    """exp(x·l - 1), the Gaussian kernel on the unit sphere.

    A new image loses some of its length in a projection that was fitted to others. A kernel that read lengths would
    therefore be surer on new images than out of fold.
    """
    return (points @ landmarks.T).sub_(1).exp_()


def choose_penalty(points: Tensor, targets: Tensor) -> float:
    """Lowest leave-one-out error on a small sample. The penalty is a noise ratio, so it holds for all rows.

    With A = (K + penalty I)⁻¹, the residual of row i when it is left out is (AY)_i / A_ii.
    """
    values, vectors = torch.linalg.eigh(kernel(points, points))
    rotated = vectors.T @ (targets - targets.mean(0))

    def error(penalty: float) -> float:
        inverse = 1 / (values.clamp_min(0) + penalty)
        residuals = vectors @ (inverse[:, None] * rotated)
        diagonal = vectors.square() @ inverse
        return float((residuals / diagonal[:, None]).square().mean())

    return min(PENALTIES, key=error)


class Ridge:
    """Factorised once, then cheap for any targets. Memory is images x landmarks.

    An image's `importance` weights its squared error, which scales its row of K and of Y by the square root.
    The large matrices are made and kept on `device`. All that goes in and comes out is on the CPU.
    """

    def __init__(
        self,
        points: Tensor,
        landmarks: Tensor,
        penalty: float,
        importance: Tensor | None = None,
        device: torch.device = CPU,
    ) -> None:
        self.device = device
        self.roots = (torch.ones(len(points)) if importance is None else importance.sqrt())[:, None].to(device)
        points = points.to(device)
        landmarks = landmarks.to(device)
        design = kernel(points, torch.cat([landmarks, landmarks[:1]]))  # the last column becomes the bias
        self.centre = design[:, :-1].mean(0)
        design[:, :-1] -= self.centre  # keeps the sums below within float32's precision
        design[:, -1] = 1
        design *= self.roots

        gram = _gram(design)
        gram.diagonal().add_(RELATIVE_JITTER * gram[:-1, :-1].trace() + JITTER)
        gram[:-1, :-1] += kernel(landmarks, landmarks).mul_(penalty)
        self.factor = torch.linalg.cholesky(gram)
        self.whitened = _whitened(design, self.factor)

    def solve(self, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Weights and bias such that scores = kernel @ weights + bias."""
        scaled = self.roots * targets.to(self.device)
        solution = torch.linalg.solve_triangular(self.factor.T, self.whitened.T @ scaled, upper=True)
        weights = solution[:-1]
        return weights.cpu(), (solution[-1] - self.centre @ weights).cpu()

    def leave_out(self, groups: np.ndarray) -> Callable[[Tensor], Tensor]:
        """A function from targets to each image's score under a fit that never saw the image's group.

        If r_g are a group's residuals under the full fit, its residuals when it is left out are
            (I - W_g W_gᵀ)⁻¹ r_g  =  r_g + W_g (I - W_gᵀ W_g)⁻¹ W_gᵀ r_g.
        The first form serves small groups and the second large ones, so that no matrix grows with the group.
        """
        small = []
        large = []
        for same_size in _equal_sized(groups, self.device):
            size = same_size.shape[1]
            if size > self.whitened.shape[1]:
                large += [(rows, _factor_of_complement(_gram(self.whitened[rows]))) for rows in same_size]
                continue
            for rows in same_size.split(max(1, BLOCK_ROWS // size)):
                block = self.whitened[rows]
                small.append((rows, _factor_of_complement(block @ block.mT)))

        def scores(targets: Tensor) -> Tensor:
            scaled = self.roots * targets.to(self.device)
            residuals = scaled - self.whitened @ (self.whitened.T @ scaled)
            for rows, factor in small:
                residuals[rows] = torch.cholesky_solve(residuals[rows], factor)
            for rows, factor in large:
                block = self.whitened[rows]
                residuals[rows] += block @ torch.cholesky_solve(block.T @ residuals[rows], factor)
            return targets - (residuals / self.roots).cpu()

        return scores


def _factor_of_complement(products: Tensor) -> Tensor:
    """The Cholesky factor of I - products."""
    identity = torch.eye(products.shape[-1], device=products.device)
    return torch.linalg.cholesky((1 + LEVERAGE_MARGIN) * identity - products)


def _whitened(design: Tensor, factor: Tensor) -> Tensor:
    """KR⁻ᵀ. On the CPU SciPy overwrites K with it, which halves the memory."""
    if not design.is_cpu:
        return torch.linalg.solve_triangular(factor, design.T, upper=False).T
    solved = solve_triangular(factor.numpy(), design.numpy().T, lower=True, overwrite_b=True, check_finite=False)
    return torch.from_numpy(solved.T)


def _gram(rows: Tensor) -> Tensor:
    if not rows.is_cpu:
        return rows.T @ rows
    array = rows.numpy()
    return torch.from_numpy(array.T @ array)  # numpy sees the symmetry and does half the work


def _equal_sized(groups: np.ndarray, device: torch.device) -> list[Tensor]:
    """For each group size, the rows of the groups of that size as a (groups, size) matrix."""
    order = np.argsort(groups, kind="stable")
    _, starts, sizes = np.unique(groups[order], return_index=True, return_counts=True)
    matrices = (order[starts[sizes == size][:, None] + np.arange(size)] for size in np.unique(sizes))
    return [torch.as_tensor(rows, device=device) for rows in matrices]
