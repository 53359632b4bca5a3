"""What is made once from a public network, and kept beside the hub's weights for every workspace."""

import sqlite3
from collections.abc import Callable
from contextlib import suppress

from huggingface_hub import cached_assets_path

from sepl_core.features.cache import Cache

NOT_STORED = (OSError, sqlite3.Error, OverflowError)
"""A full or read-only disk, or SQLite's limit of 1 GB for a value. The part is only made again next time."""


def kept(network: str, part: str, make: Callable[[], bytes]) -> bytes:
    """`network` is its digest. Without one, nothing is kept."""
    if not network:
        return make()
    with suppress(*NOT_STORED):
        for _, stored in _store(network).get([part]):
            return stored
    made = make()
    with suppress(*NOT_STORED):
        _store(network).put([(part, made)])
    return made


def _store(network: str) -> Cache:
    return Cache(cached_assets_path("sepl", "networks") / f"{network}.sqlite")
