"""Kernel ridge regression on landmarks, with out-of-fold output in closed form."""

from collections.abc import Callable

import numpy as np
import torch
from scipy.linalg import solve_triangular
from torch import Tensor

PENALTIES = (0.4, 0.8, 1.6, 3.2)


def rbf(points: Tensor, landmarks: Tensor) -> Tensor:
    """Projections have unit mean square, so one bandwidth suits every layer."""
    halves = points.square().sum(1, keepdim=True) / 2, landmarks.square().sum(1) / 2
    return (points @ landmarks.T).sub_(halves[0]).sub_(halves[1]).exp_()


def choose_penalty(kernel: Tensor, targets: Tensor) -> float:
    """Lowest leave-one-out error on a small sample. The penalty is a noise ratio, so it holds for all rows."""
    values, vectors = torch.linalg.eigh(kernel)
    rotated = vectors.T @ (targets - targets.mean(0))

    def error(penalty: float) -> float:
        inverse = 1 / (values.clamp_min(0) + penalty)
        return float(((vectors @ (inverse[:, None] * rotated)) / (vectors.square() @ inverse)[:, None]).square().mean())

    return min(PENALTIES, key=error)


class Ridge:
    """Factorised once, then cheap for any targets. Memory is images x landmarks."""

    def __init__(self, points: Tensor, landmarks: Tensor, penalty: float) -> None:
        kernel = rbf(points, torch.cat([landmarks, landmarks[:1]]))  # the last column becomes the bias
        self.centre = kernel[:, :-1].mean(0)
        kernel[:, :-1] -= self.centre  # keeps the sums below within float32's precision
        kernel[:, -1] = 1
        gram = _gram(kernel)
        gram.diagonal().add_(3e-7 * gram[:-1, :-1].trace() + 1e-3)
        gram[:-1, :-1] += rbf(landmarks, landmarks).mul_(penalty)
        self.factor = torch.linalg.cholesky(gram)
        # The fit is whitened @ whitened.T @ targets.
        solved = solve_triangular(
            self.factor.numpy(), kernel.numpy().T, lower=True, overwrite_b=True, check_finite=False
        )
        self.whitened = torch.from_numpy(solved.T)  # SciPy solves in place, which halves the memory

    def solve(self, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Weights and bias such that scores = kernel @ weights + bias."""
        solution = torch.linalg.solve_triangular(self.factor.T, self.whitened.T @ targets, upper=True)
        return solution[:-1], solution[-1] - self.centre @ solution[:-1]

    def leave_out(self, groups: np.ndarray) -> Callable[[Tensor], Tensor]:
        """A function from targets to each image's score under a fit that never saw the image's group."""
        width = self.whitened.shape[1]
        small = []
        large = []
        for rows in _equal_sized(groups):
            size = rows.shape[1]
            for some in rows.split(max(1, 2048 // size)):
                block = self.whitened[some]
                if size <= width:
                    small.append((some, torch.linalg.cholesky((1 + 1e-4) * torch.eye(size) - block @ block.mT)))
                else:  # the same solve from the other side, so that no matrix grows with the group
                    large += [
                        (r, torch.linalg.cholesky((1 + 1e-4) * torch.eye(width) - _gram(b)))
                        for r, b in zip(some, block, strict=True)
                    ]

        def scores(targets: Tensor) -> Tensor:
            summary = self.whitened.T @ targets
            residuals = targets - self.whitened @ summary
            for rows, factor in small:
                residuals[rows] = torch.cholesky_solve(residuals[rows], factor)
            for rows, factor in large:
                block = self.whitened[rows]
                residuals[rows] += block @ torch.cholesky_solve(block.T @ residuals[rows], factor)
            return targets - residuals

        return scores


def _gram(rows: Tensor) -> Tensor:
    array = rows.numpy()
    return torch.from_numpy(array.T @ array)  # numpy sees the symmetry and does half the work


def _equal_sized(groups: np.ndarray) -> list[Tensor]:
    """For each group size, the rows of the groups of that size as a (groups, size) matrix."""
    order = np.argsort(groups, kind="stable")
    _, starts, sizes = np.unique(groups[order], return_index=True, return_counts=True)
    return [torch.from_numpy(order[starts[sizes == size][:, None] + np.arange(size)]) for size in np.unique(sizes)]
