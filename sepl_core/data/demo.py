"""Synthetic lesion-like images from four made-up sites, with some wrong labels."""

import csv
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from sepl_core.data.decode import encode
from sepl_core.seeds import rng_for

SIDE = 256
CLASSES = ("Even mole", "Irregular dark lesion", "Scaly patch", "Red spot")
SERIOUS = ("Irregular dark lesion",)
SKIN = {"North": (228, 190, 175), "East": (215, 172, 140), "South": (226, 178, 186), "West": (190, 150, 128)}
PIGMENT = ((138, 92, 62), (92, 60, 50), (168, 126, 88), (168, 70, 84))
CLASS_SHARES = (0.37, 0.23, 0.23, 0.17)
TWICE_SHARE = 0.25
"""Of the lesions, which are photographed twice."""
QUALITY = 92
WRONG_SHARE = 0.12
"""Of the lesions, whose label is another class at random."""


def write_demo(folder: Path, per_site: int = 80, seed: int = 0) -> Path:
    """Draw the images into `folder` and return their table. `drawn_as` holds the true class."""
    rng = rng_for("demo", seed) if seed else rng_for("demo")
    folder.mkdir(parents=True, exist_ok=True)
    rows: list[list[object]] = []
    for site in SKIN:
        end = len(rows) + per_site
        while len(rows) < end:
            kind = int(rng.choice(len(CLASSES), p=CLASS_SHARES))
            lesion = len(rows)
            label = (kind + rng.integers(1, len(CLASSES))) % len(CLASSES) if rng.random() < WRONG_SHARE else kind
            person = [5 * rng.integers(4, 17), rng.choice(["female", "male"])]
            photos = 2 if rng.random() < TWICE_SHARE else 1
            for _ in range(min(photos, end - len(rows))):
                name = f"synthetic_{len(rows):04}.jpg"
                pixels = _photograph(*_lesion(kind, rng_for("lesion", lesion)), site, rng)
                Image.fromarray(pixels).save(folder / name, quality=QUALITY)
                rows.append([name, CLASSES[label], f"{site} site", f"lesion {lesion}", *person, CLASSES[kind]])
    with open(folder / "labels.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["image", "label", "domain", "group", "age", "sex", "drawn_as"], *rows])
    return folder / "labels.csv"


def new_picture(number: int) -> bytes:
    """A JPEG that is not in the demo study."""
    rng = rng_for("new picture", number)
    pixels = _photograph(*_lesion(number % len(CLASSES), rng), str(rng.choice(list(SKIN))), rng)
    return encode(Image.fromarray(pixels), quality=QUALITY)


def _blotches(rng: np.random.Generator, cells: int) -> np.ndarray:
    return cv2.resize(rng.standard_normal((cells, cells), np.float32), (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)


def _lesion(kind: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Colour and opacity. The classes differ in outline, pigment and texture, with some overlap."""
    y, x = (np.mgrid[:SIDE, :SIDE].astype(np.float32) - SIDE / 2) / (SIDE / 2)
    ragged = (0.03, 0.13, 0.06, 0.03)[kind] * rng.uniform(0.5, 1.5)
    distance = np.hypot(x * rng.uniform(0.85, 1.2), y) + ragged * (_blotches(rng, 7) + 0.3 * _blotches(rng, 20))
    opacity = np.clip((rng.uniform(0.36, 0.58) - distance) / (0.16, 0.1, 0.05, 0.08)[kind], 0, 1)
    colour = (rng.normal(PIGMENT[kind], 6) + rng.normal(0, 11)) * (1 + 0.04 * _blotches(rng, 80))[..., None]
    strength = rng.uniform(0.35, 1.2)
    if kind == 0:
        colour *= (0.9 + 0.2 * strength * np.tanh(3 * np.abs(_blotches(rng, 45))))[..., None]
    elif kind == 1:
        colour += strength * (
            26 * _blotches(rng, 9)[..., None] + np.clip(_blotches(rng, 6), 0, 1)[..., None] * (5, 30, 55)
        )
    elif kind == 2:
        colour += strength * 70 * np.clip(_blotches(rng, 50) - 0.9, 0, 1)[..., None]
    else:
        colour -= strength * np.clip(2 * _blotches(rng, 22), 0, 1)[..., None] * (50, 38, 20)
    return colour.astype(np.float32), opacity.astype(np.float32)


def _photograph(colour: np.ndarray, opacity: np.ndarray, site: str, rng: np.random.Generator) -> np.ndarray:
    pose = cv2.getRotationMatrix2D(tuple(SIDE / 2 + rng.normal(0, 8, 2)), rng.uniform(0, 360), rng.uniform(0.9, 1.15))
    colour, opacity = (
        cv2.warpAffine(layer, pose, (SIDE, SIDE), borderMode=cv2.BORDER_REPLICATE) for layer in (colour, opacity)
    )
    skin = np.add(SKIN[site], rng.normal(0, 7)) + (3 * _blotches(rng, 10) + 2.5 * _blotches(rng, 110))[..., None]
    image = np.clip(skin + opacity[..., None] * (colour - skin), 0, 255).astype(np.uint8)
    if site == "East":  # hairs
        for _ in range(rng.integers(2, 7)):
            centre = rng.integers(-SIDE, 2 * SIDE, 2).tolist()
            axes = rng.integers(SIDE // 2, 2 * SIDE, 2).tolist()
            cv2.ellipse(image, centre, axes, 0, 0, 360, (60, 45, 35), 1, cv2.LINE_AA)
    elif site == "South":  # a ruler
        for tick in range(10, SIDE, 12):
            cv2.line(image, (tick, SIDE), (tick, SIDE - (22 if tick % 60 == 10 else 12)), (50, 50, 50), 1)
    elif site == "West":  # the dark rim of a lens
        radius = np.hypot(*(np.mgrid[:SIDE, :SIDE] / (SIDE / 2) - 1))
        image = (image * np.clip(4.6 - 3.6 * radius, 0.1, 1)[..., None]).astype(np.uint8)
    return image
