"""Drawings of a retina whose grade shows as the number of its spots."""

import cv2
import numpy as np
import pandas as pd
from PIL import Image

GRADES = ["none", "mild", "moderate", "severe", "proliferative"]
SIDE = 112


def retina(severity, rng):
    """The grade is the whole part of `severity`."""
    pixels = np.zeros((SIDE, SIDE, 3), np.float32)
    cv2.circle(pixels, (SIDE // 2, SIDE // 2), SIDE // 2, rng.normal((190, 95, 55), 8).tolist(), -1)
    cv2.circle(pixels, rng.integers(30, 82, 2).tolist(), 7, (240, 210, 140), -1)
    for _ in range(round(2 * severity + 1.5 * severity**2)):
        cv2.circle(pixels, rng.integers(18, 94, 2).tolist(), 2, (90, 20, 20), -1)
    pixels += rng.normal(0, 3, pixels.shape)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def write_graded(folder, sites, per_site):
    """Each patient has two eyes of about the same severity."""
    rng = np.random.default_rng(0)
    folder.mkdir(parents=True, exist_ok=True)
    rows = []
    for site in sites:
        for patient in range(per_site // 2):
            for severity in (rng.uniform(0, 5) + rng.normal(0, 0.15, 2)).clip(0, 4.99):
                path = folder / f"eye_{len(rows):04}.png"
                retina(severity, rng).save(path)
                rows.append([str(path), GRADES[int(severity)], site, f"{site} {patient}", severity])
    return pd.DataFrame(rows, columns=["image", "label", "site", "patient", "severity"])
