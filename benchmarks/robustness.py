"""A HAM10000 model against other encodings of its images, against other kinds of image, and on known duplicates."""

import zipfile
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

from benchmarks.harness import DATA, ROOT
from sepl_core.data import npz
from sepl_core.data.decode import decode, encode
from sepl_core.data.sources import Source
from sepl_core.diagnose import inputs, models
from sepl_core.diagnose.diagnoser import Answer, Diagnoser
from sepl_core.diagnose.inputs import Item
from sepl_core.experiments.protocols import study_for
from sepl_core.progress import silent
from sepl_core.review.suspects import findings_table
from sepl_core.training.run import train
from sepl_core.workspace import files, runs

COUNT = 300
COPIES: dict[str, Callable[[Image.Image], bytes]] = {
    "PNG": lambda image: encode(image, "PNG"),
    "JPEG 75": lambda image: encode(image, quality=75),
    "WebP 90": lambda image: encode(image, "WEBP", quality=90),
    "enlarged to 800x600": lambda image: encode(image.resize((800, 600), Image.Resampling.LANCZOS), quality=90),
    "shrunk to 180x180": lambda image: encode(image.resize((180, 180), Image.Resampling.LANCZOS), quality=95),
}


def items(datas: list[bytes]) -> list[Item]:
    return [Item("", partial(bytes, data)) for data in datas]


def compare(title: str, before: list[Answer], after: list[Answer], melanoma: int) -> None:
    a, b = (np.array([answer.probabilities for answer in answers]) for answers in (before, after))
    named = [x.named == y.named for x, y in zip(before, after, strict=True) if x.status == y.status == "ok"]
    print(
        f"{title:22} likeliest class agrees {np.mean(a.argmax(1) == b.argmax(1)):.1%}, "
        f"named class {np.mean(named):.1%}, "
        f"mean melanoma probability {np.mean(b - a, axis=0)[melanoma]:+.3f}, unfamiliar {unfamiliar(after):.1%}"
    )


def unfamiliar(answers: list[Answer]) -> float:
    return float(np.mean([answer.status == "unfamiliar" for answer in answers]))


def blanks_and_screenshots() -> list[bytes]:
    images = [Image.new("RGB", (600, 450), colour) for colour in ("white", "black", "grey", "#e0ac90", "#d9a0b0")]
    page = Image.new("RGB", (900, 600), "white")
    ImageDraw.Draw(page).text((40, 40), "A page of text on a screen\n" * 25, "black")
    return [
        *(encode(image, "PNG") for image in [*images, page]),
        *(path.read_bytes() for path in ROOT.glob("docs/*.png")),
    ]


def strangers() -> dict[str, list[Item]]:
    return {
        "PACS": inputs.from_paths([DATA / "PACS.zip"])[::25],
        "MedMNIST": [
            item for path in DATA.glob("medmnist/*.npz") for item in items(list(npz.pictures(Source(str(path))))[:100])
        ],
        "blank images and screenshots": items(blanks_and_screenshots()),
        "phone photos": inputs.from_paths([DATA / "phone-photos.zip"]),
    }


def main() -> None:
    study = study_for("clinics", DATA / "ham10000", silent)
    rng = np.random.default_rng(0)
    archive = zipfile.ZipFile(DATA / "ham10000-full-size.zip")
    images = study.images
    originals = pd.Index(images["image_id"]).get_indexer(pd.Index([name[:-4] for name in archive.namelist()]))
    others = rng.permutation(len(images))[:COUNT]
    run = train(
        study.subset(images[~images["group"].isin(images["group"][np.r_[originals, others]])]),
        runs.unused_name("robustness"),
    )
    model = Diagnoser(models.load(run))
    files.remove(run.folder)

    melanoma = model.model.classes.index("mel")
    stored = [study.read(row) for row in others]
    compare(
        "600x450 originals",
        model.answer(items([study.read(row) for row in originals])),
        model.answer(items(list(map(archive.read, archive.namelist())))),
        melanoma,
    )
    before = model.answer(items(stored))
    for title, copy in COPIES.items():
        compare(title, before, model.answer(items([copy(decode(data)) for data in stored])), melanoma)

    print(f"unfamiliar: unseen dermoscopy {unfamiliar(before):.1%} of {len(before)}")
    for title, some in strangers().items():
        print(f"unfamiliar: {title} {unfamiliar(model.answer(some)):.1%} of {len(some)}")

    run = train(study, runs.unused_name("robustness"))
    pairs = findings_table(run).query("other_image_id != ''").sort_values("score", ascending=False)[:300]
    files.remove(run.folder)
    known = set(map(frozenset, pd.read_csv(DATA / "ham10000-tables" / "same_lesion_under_two_ids.csv").to_numpy()))
    found = known & set(map(frozenset, pairs[["image_id", "other_image_id"]].to_numpy()))
    print(f"known pairs among the first {len(pairs)} findings: {len(found)} of {len(known)}")


if __name__ == "__main__":
    main()
