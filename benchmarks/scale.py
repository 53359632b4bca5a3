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
from sepl_core.features.encoder import Encoder
from sepl_core.features.pooling import SIDE
from sepl_core.settings import SMALL_VIT
from sepl_core.training.thumbnails import side_for
from sepl_core.workspace import files, studies
from sepl_core.workspace.studies import Study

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
evaluate study --model run --name tested
to-label study --model run --count 100 --out {out}.csv
adapt study --model run --name adapted
list
"""


class Blends(NamedTuple):
    """Each made-up image is a weighted mean of three real ones."""

    real: np.ndarray
    picks: np.ndarray
    shares: np.ndarray

    def of(self, values: np.ndarray, rows: slice = slice(None)) -> np.ndarray:
        return np.einsum("nk,nk...->n...", self.shares[rows], values[self.picks[rows]])


def blends(count: int) -> Blends:
    rng = np.random.default_rng(0)
    with np.load(DATA / "medmnist" / "pneumoniamnist.npz") as arrays:
        real = arrays["train_images"][:REAL]
    return Blends(real, rng.integers(REAL, size=(count, 3)), rng.dirichlet([4, 2, 2], count).astype(np.float32))


def fill_cache(study: Study, made: Blends) -> None:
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
    made = blends(count)
    np.savez(folder / "made.npz", train_images=np.uint8(made.of(made.real)), train_labels=made.picks[:, 0] % classes)
    report(count, "import", folder / "made.npz", "--name", "study")
    if not with_network:
        with ProcessPoolExecutor(1, get_context("spawn")) as apart:  # a child's peak memory starts at its parent's
            apart.submit(fill_cache, studies.find("study"), made).result()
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
