"""Time and peak memory of each command, on studies of 300 and 100,000 images.

The network's pass is linear, and takes over an hour for the larger on two cores. Unless --network is given, the
cache is filled beforehand with blends of real features, so that the rest can be measured by itself.
"""

import argparse
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from benchmarks.harness import DATA, SEPL, timed
from sepl_core.data.decode import square
from sepl_core.features.cache import Cache
from sepl_core.settings import SMALL_VIT
from sepl_core.workspace import files, studies

REAL = 400
BATCH = 1000
COMMANDS = """
train study --name run
suspects run --out {out}.csv
findings run --out {out}.csv
answers run --out {out}.csv
report run --out {out}.docx
export-labels study --out {out}.xlsx
export-model run --out {out}.sepl
backup study --out {out}.zip
evaluate clinic --model run --name tested
to-label clinic --model run --count 100 --out {out}.csv
adapt clinic --model run --name adapted
list
"""


class Blends(NamedTuple):
    """Each made-up image is a weighted mean of three real ones."""

    real: np.ndarray
    picks: np.ndarray
    shares: np.ndarray

    def of(self, values: np.ndarray, rows: slice = slice(None)) -> np.ndarray:
        return np.einsum("nk,nk...->n...", self.shares[rows], values[self.picks[rows]])


def blends(count: int, seed: int) -> Blends:
    rng = np.random.default_rng(seed)
    with np.load(DATA / "medmnist" / "pneumoniamnist.npz") as arrays:
        real = arrays["train_images"][seed * REAL :][:REAL]  # apart, or a clinic would be the study's own images
    return Blends(real, rng.integers(REAL, size=(count, 3)), rng.dirichlet([4, 2, 2], count).astype(np.float32))


def write_images(path: Path, count: int, seed: int, classes: int) -> None:
    made = blends(count, seed)
    np.savez(path, train_images=np.uint8(made.of(made.real)), train_labels=made.picks[:, 0] % classes)


def fill_cache(name: str, seed: int) -> None:
    from sepl_core.features.encoder import Encoder  # these load torch, which would count in every peak
    from sepl_core.features.pooling import SIDE
    from sepl_core.training.thumbnails import side_for

    study = studies.find(name)
    made = blends(study.info.count, seed)
    encoder = Encoder(SMALL_VIT, side=side_for(SMALL_VIT, study))
    loaders = (partial(square, Image.fromarray(image).convert("RGB"), SIDE) for image in made.real)
    vectors = np.stack(list(encoder.run(loaders)))
    shas = study.images["sha"].tolist()
    cache = Cache(files.home("cache") / f"{encoder.digest}.sqlite")
    for start in range(0, len(shas), BATCH):
        rows = slice(start, start + BATCH)
        blended = made.of(vectors, rows).astype(np.float16)
        cache.put([(sha, vector.tobytes()) for sha, vector in zip(shas[rows], blended, strict=True)])


def report(count: int, *command: object) -> None:
    seconds, peak = timed([*SEPL, *command])
    print(f"{count:>7,} images: {command[0]:14}{seconds:6.1f} s {peak:4.1f} GB", flush=True)


def measure(folder: Path, count: int, classes: int, with_network: bool) -> None:
    folder.mkdir(parents=True)
    os.environ["SEPL_HOME"] = str(folder / "home")
    for seed, name in enumerate(("study", "clinic")):
        with ProcessPoolExecutor(1, get_context("spawn")) as apart:  # a child's peak memory starts at its parent's
            apart.submit(write_images, folder / f"{name}.npz", count, seed, classes).result()
            report(count, "import", folder / f"{name}.npz", "--name", name)
            if not with_network:
                apart.submit(fill_cache, name, seed).result()
    for command in COMMANDS.strip().splitlines():
        report(count, *(word.format(out=folder / "out") for word in command.split()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", type=int, default=[300, 100_000])
    parser.add_argument("--classes", type=int, default=7)
    parser.add_argument("--network", action="store_true")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="leave the workspaces here, for benchmarks.screens")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for count in options.sizes:
            measure(Path(options.keep or scratch, str(count)), count, options.classes, options.network)


if __name__ == "__main__":
    main()
