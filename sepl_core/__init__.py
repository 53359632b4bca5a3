"""SEPL: train on labels that hold mistakes, find those mistakes, and diagnose new images."""

import importlib
import os
from typing import TYPE_CHECKING, Any

from sepl_core.version import __version__

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_VERBOSITY", "error")

__all__ = ["SeplError", "Settings", "__version__", "import_study", "predict", "suspects", "train"]

if TYPE_CHECKING:
    from sepl_core.diagnose.diagnoser import predict
    from sepl_core.errors import SeplError
    from sepl_core.importing.study import import_study
    from sepl_core.review.suspects import suspects
    from sepl_core.settings import Settings
    from sepl_core.training.run import train

_HOMES = {
    "SeplError": "errors",
    "Settings": "settings",
    "import_study": "importing.study",
    "predict": "diagnose.diagnoser",
    "suspects": "review.suspects",
    "train": "training.run",
}


def __getattr__(name: str) -> Any:
    """Load on first use, so that commands and screens that need no torch start without it."""
    if name not in _HOMES:
        raise AttributeError(f"module 'sepl_core' has no attribute '{name}'")
    return getattr(importlib.import_module(f"sepl_core.{_HOMES[name]}"), name)
