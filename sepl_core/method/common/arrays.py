"""Small steps on matrices that several parts take."""

import torch
from torch import Tensor


def standardiser(rows: Tensor, floor: float) -> tuple[Tensor, Tensor]:
    """Each column's mean and deviation. `floor`, a share of the mean deviation, keeps a dead column from blowing up."""
    deviation = rows.std(0)
    return rows.mean(0), deviation + floor * deviation.mean() + 1e-6


def second_moment(rows: Tensor) -> Tensor:
    """XᵀX / n, and zero for no rows."""
    return rows.T @ rows / max(len(rows), 1)


def quantise(values: Tensor, levels: int) -> tuple[Tensor, Tensor]:
    """int8 codes from -levels to levels, and each column's step, such that values ≈ codes * step."""
    step = values.abs().amax(0).clamp_min(1e-12) / levels
    return (values / step).round().to(torch.int8), step
