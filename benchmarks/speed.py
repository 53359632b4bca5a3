"""SEPL against the plain pipeline, on the same images in one go."""

import argparse
import os
import statistics
import subprocess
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
AVX2 = {
    "ONEDNN_MAX_CPU_ISA": "AVX2",  # torch's and OpenVINO's
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "OPENBLAS_CORETYPE": "Haswell",
}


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
    paths = write_photos(scratch / "few", count)
    with np.load(DATA / "medmnist" / "pneumoniamnist.npz") as whole:
        small = whole["train_images"][:count]
        labels = whole["train_labels"][:count]
    np.savez(scratch / "arrays.npz", train_images=small, train_labels=labels)
    for name in (RESNET, SMALL_VIT):
        encoder = Encoder(name)
        model = plain_pipeline.backbone(name)
        next(encoder.run([lambda: np.zeros((224, 224, 3), np.uint8)]))
        plain_pipeline.features(model, small[:8])
        for kind, path, items in (
            ("600x450 JPEGs", scratch / "few", paths),
            ("28 px arrays", scratch / "arrays.npz", small),
        ):
            ours = seconds(lambda: Features(import_study(path, f"{name} {kind}"), [encoder], silent))  # noqa: B023
            theirs = seconds(partial(plain_pipeline.features, model, items[:BASELINE_SAMPLE]))
            report(f"features, {kind}, {name.partition('.')[0]}", count / ours, BASELINE_SAMPLE / theirs, "images/s")


def photos(scratch: Path, counts: list[int]) -> None:
    for count in counts:
        write_photos(scratch / f"{count} photos", count)
        to_suspects(scratch / f"{count} photos", f"{count:,} JPEGs")


def arrays(scratch: Path, count: int) -> None:
    with np.load(DATA / "medmnist" / "pneumoniamnist.npz") as whole:
        images, labels = (
            np.concatenate([whole[f"{part}_{kind}"] for part in ("train", "val")]) for kind in ("images", "labels")
        )
    np.savez(scratch / "many.npz", train_images=images[:count], train_labels=labels[:count])
    to_suspects(scratch / "many.npz", f"{min(count, len(images)):,} arrays of 28 px")


def to_suspects(path: Path, title: str) -> None:
    """Whole processes, start-up included, with an empty cache."""
    steps: list[list[object]] = [
        ["import", path, "--name", "s"],
        ["train", "s", "--name", "r"],
        ["suspects", "r", "--out", path.with_suffix(".csv")],
    ]
    ours = sum(timed([*SEPL, *step], SEPL_HOME=str(path.with_suffix(".home")))[0] for step in steps)
    theirs = timed([sys.executable, "-m", "benchmarks.plain_pipeline", path])[0]
    report(f"{title} to suspects and a calibrated model", ours, theirs, "s")


def predict(scratch: Path) -> None:
    """The first of these converts the network, if that is still to do."""
    photo = write_photos(scratch / "one", 1)[0]
    times = [timed([*SEPL, "predict", photo, "--out", scratch / "one.csv"])[0] for _ in range(4)]
    print(f"{'sepl predict on one image, with the starter':58}{statistics.median(times[1:]):8.2f} s", flush=True)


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

    paths = write_photos(scratch / "uploads", 6)
    times = [
        [seconds(partial(work, path)) for path in paths][1:]
        for work in (ours, partial(plain_pipeline.answer_with_maps, model))
    ]
    report("one upload to answer and six maps, warm", statistics.median(times[0]), statistics.median(times[1]), "s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=["features", "upload", "predict", "photos", "arrays", "retrain"])
    parser.add_argument("--photos", type=int, nargs="+", default=[100, 300, 1000], metavar="N")
    parser.add_argument("--arrays", type=int, default=5000, metavar="N")
    parser.add_argument("--avx2", action="store_true", help="limit both sides to the instructions of an ordinary CPU")
    options = parser.parse_args()
    if options.avx2 and not AVX2.items() <= os.environ.items():  # the libraries read these as they load
        sys.exit(subprocess.call([sys.executable, "-m", "benchmarks.speed", *sys.argv[1:]], env=os.environ | AVX2))
    print(f"{device.describe()}, {torch.backends.cpu.get_cpu_capability()}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        os.environ["SEPL_HOME"] = f"{folder}/home"
        parts: dict[str, Callable[[], None]] = {
            "features": partial(features, scratch, 160 if options.avx2 else 400),
            "upload": partial(upload, scratch),
            "predict": partial(predict, scratch),
            "photos": partial(photos, scratch, options.photos),
            "arrays": partial(arrays, scratch, options.arrays),
            "retrain": retrain,
        }
        for name in options.only:
            parts[name]()


if __name__ == "__main__":
    main()
