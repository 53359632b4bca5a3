"""SEPL against the plain pipeline, on the same images in one go."""

import argparse
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch

from benchmarks import plain_pipeline
from benchmarks.harness import DATA, SEPL, timed
from sepl_core.data.decode import decode, network_input
from sepl_core.diagnose import explain, inputs, models
from sepl_core.diagnose.diagnoser import Diagnoser
from sepl_core.features import device
from sepl_core.features.encoder import Encoder
from sepl_core.importing.study import import_study
from sepl_core.progress import silent
from sepl_core.review.reviewer import Reviewer
from sepl_core.review.worklist import Worklist
from sepl_core.settings import RESNET, SMALL_VIT
from sepl_core.training.extraction import Features
from sepl_core.workspace import runs, studies

BASELINE_SAMPLE = 128


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def report(work: str, ours: float, theirs: float, unit: str) -> None:
    ratio = ours / theirs if unit == "images/s" else theirs / ours
    print(f"{work:58}{ours:8.2f} against {theirs:8.2f} {unit:9}{ratio:5.1f}x", flush=True)


def write_photos(folder: Path, count: int) -> list[Path]:
    """HAM10000 images at 600x450, in a folder for each class."""
    study = import_study(DATA / "ham10000", "source")
    for row in np.random.default_rng(0).permutation(study.info.count)[:count]:
        (place := folder / study.images["label"][row]).mkdir(parents=True, exist_ok=True)
        decode(study.read(row)).resize((600, 450)).save(place / f"{row}.jpg", quality=95)
    return sorted(folder.glob("*/*.jpg"))


def features(scratch: Path, count: int) -> None:
    """Ours includes importing the files and writing the cache. Neither side includes loading the network."""
    photos = write_photos(scratch / "few", count)
    with np.load(DATA / "medmnist" / "pneumoniamnist.npz") as arrays:
        small = arrays["train_images"][:count]
        labels = arrays["train_labels"][:count]
    np.savez(scratch / "arrays.npz", train_images=small, train_labels=labels)
    for name in (RESNET, SMALL_VIT):
        encoder = Encoder(name)
        model = plain_pipeline.backbone(name)
        next(encoder.run([lambda: np.zeros((224, 224, 3), np.uint8)]))
        plain_pipeline.features(model, small[:8])
        for kind, path, items in (
            ("600x450 JPEGs", scratch / "few", photos),
            ("28 px arrays", scratch / "arrays.npz", small),
        ):
            ours = seconds(lambda: Features(import_study(path, f"{name} {kind}"), [encoder], silent))  # noqa: B023
            theirs = seconds(partial(plain_pipeline.features, model, items[:BASELINE_SAMPLE]))
            report(f"features, {kind}, {name.partition('.')[0]}", count / ours, BASELINE_SAMPLE / theirs, "images/s")


def pipeline(scratch: Path, count: int) -> None:
    """Whole processes, start-up included, with an empty cache."""
    write_photos(scratch / "many", count)
    steps: list[list[object]] = [
        ["import", scratch / "many", "--name", "s"],
        ["train", "s", "--name", "r"],
        ["suspects", "r", "--out", scratch / "s.csv"],
    ]
    ours = sum(timed([*SEPL, *step], SEPL_HOME=str(scratch / "cold"))[0] for step in steps)
    report(
        f"{count:,} JPEGs to suspects and a calibrated model",
        ours,
        timed([sys.executable, "-m", "benchmarks.plain_pipeline", scratch / "many"])[0],
        "s",
    )


def retrain() -> None:
    imported = timed([*SEPL, "import", DATA / "ham10000", "--name", "ham"])[0]
    cold, peak = timed([*SEPL, "train", "ham", "--name", "cold"])
    worklist = Worklist(runs.find("cold"), studies.find("ham"))
    rows = np.argsort(-worklist.p_wrong)[:100].tolist()
    Reviewer(worklist, "benchmark", "press").answer_many(rows, worklist.suggested[rows].tolist())
    report(
        f"retrain against the cold run, 10,015 images ({peak:.1f} GB)",
        timed([*SEPL, "train", "ham", "--name", "again"])[0],
        imported + cold,
        "s",
    )


def upload(scratch: Path) -> None:
    diagnoser = Diagnoser(models.load(None))
    model = plain_pipeline.backbone(SMALL_VIT, 7)

    def ours(path: Path) -> None:
        answer = diagnoser.answer(inputs.from_paths([path]))[0]
        assert explain.maps(diagnoser, network_input(path.read_bytes(), 224), max(answer.named, 0)).by_member

    photos = write_photos(scratch / "uploads", 6)
    times = [
        [seconds(partial(work, path)) for path in photos][1:]
        for work in (ours, partial(plain_pipeline.answer_with_maps, model))
    ]
    report("one upload to answer and six maps, warm", statistics.median(times[0]), statistics.median(times[1]), "s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=["features", "upload", "pipeline", "retrain"])
    parser.add_argument("--images", type=int, default=2000, help="for the pipeline")
    parser.add_argument("--float32", action="store_true", help="as on a CPU without bfloat16")
    options = parser.parse_args()
    if options.float32:
        device.fast_dtype = lambda: torch.float32  # type: ignore[assignment]
    print(device.describe())
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        os.environ["SEPL_HOME"] = f"{folder}/home"
        parts: dict[str, Callable[[], None]] = {
            "features": partial(features, scratch, 160 if options.float32 else 400),
            "upload": partial(upload, scratch),
            "pipeline": partial(pipeline, scratch, options.images),
            "retrain": retrain,
        }
        for name in options.only:
            parts[name]()


if __name__ == "__main__":
    main()
