"""Random streams derived from names, so that adding one never shifts another."""

import hashlib

import numpy as np


def seed_for(*names: object) -> int:
    return int.from_bytes(hashlib.sha256("/".join(map(str, names)).encode()).digest()[:4], "big")


def rng_for(*names: object) -> np.random.Generator:
    return np.random.default_rng(seed_for(*names))
