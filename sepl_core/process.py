"""Settings for a process that is SEPL's own. A program that imports SEPL keeps its own."""

import atexit
import gc
import os
import sys

OBJECTS_BETWEEN_COLLECTIONS = 50_000
"""Importing torch makes a million objects that all stay alive. Python's default would search them again and again."""


def share_the_cores() -> None:
    """Before torch loads. Its threads would spin while they wait, which doubles a fit's time beside a busy browser."""
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


def start_and_end_quickly() -> None:
    """For a process that ends with its task. The last search for garbage alone would take most of a second."""
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(_skip_the_last_collection)


def _skip_the_last_collection() -> None:
    """Not once timm has loaded Triton, which would print its uncollected objects as leaks."""
    if "triton" not in sys.modules:
        gc.freeze()
