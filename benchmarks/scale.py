"""Time and peak memory of import and training at 10,000 and 100,000 images.

The network's pass is linear, and takes half an hour for the larger set on two cores. Unless --network is given, the
cache is filled beforehand with blends of real features, so that the rest can be measured by itself.
"""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import DATA, SEPL, timed
from sepl_core.features.cache import Cache
from sepl_core.features.encoder import Encoder
from sepl_core.importing.study import import_study
from sepl_core.progress import silent
from sepl_core.settings import SMALL_VIT
from sepl_core.training.extraction import Features
from sepl_core.workspace import files, studies

REAL = 400


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", type=int, default=[10_000, 100_000])
    parser.add_argument("--classes", type=int, default=7)
    parser.add_argument("--network", action="store_true")
    options = parser.parse_args()
    rng = np.random.default_rng(0)
    with np.load(DATA / "medmnist" / "pneumoniamnist.npz") as arrays:
        real = arrays["train_images"][:REAL]
    with tempfile.TemporaryDirectory() as folder:
        os.environ["SEPL_HOME"] = folder
        path = Path(folder, "made.npz")
        encoder = Encoder(SMALL_VIT)
        np.savez(path, train_images=real, train_labels=np.arange(REAL) % 2)
        vectors = Features(import_study(path, "real"), [encoder], silent).array.astype(np.float32)
        for count in options.sizes:
            picks = rng.integers(REAL, size=(count, 3))
            shares = rng.dirichlet([4, 2, 2], count).astype(np.float32)
            images = sum(real[picks[:, i]] * shares[:, i, None, None] for i in range(3))
            np.savez(path, train_images=np.uint8(images), train_labels=picks[:, 0] % options.classes)
            importing = timed([*SEPL, "import", path, "--name", count])
            shas = studies.find(str(count)).images["sha"].tolist()
            cache = Cache(files.home("cache") / f"{encoder.digest}.sqlite")
            for start in range(0, 0 if options.network else count, 1000):
                cache.put(
                    [
                        (shas[i], (shares[i] @ vectors[picks[i]]).astype(np.float16).tobytes())
                        for i in range(start, min(start + 1000, count))
                    ]
                )
            training = timed([*SEPL, "train", count, "--name", count])
            print(
                f"{count:>7,} images: import {importing[0]:.0f} s, train {training[0]:.0f} s, "
                f"peak {max(importing[1], training[1]):.1f} GB",
                flush=True,
            )


if __name__ == "__main__":
    main()
