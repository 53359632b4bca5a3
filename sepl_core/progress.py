"""How long work reports where it is."""

from collections.abc import Callable

type Progress = Callable[[str, int, int], None]
"""Called with (stage, done, total). It may raise to cancel the work."""


def silent(stage: str, done: int, total: int) -> None:
    """Report nothing."""
