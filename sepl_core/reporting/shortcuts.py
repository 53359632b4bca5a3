"""What gives a diagnosis away without being part of it: the clinic, or a mark in the picture."""

import os
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pandas as pd

from sepl_core import wording
from sepl_core.data import marks, splits
from sepl_core.data.decode import VERSION, decode, square
from sepl_core.errors import SeplError
from sepl_core.features.cache import Cache
from sepl_core.progress import Progress, silent
from sepl_core.scoring.excess import FALSE_ALARMS, excess, one_of_each
from sepl_core.scoring.rates import FEW
from sepl_core.workspace import files
from sepl_core.workspace.studies import Study

MOST_OPENED = 1200
"""Images that are searched for marks."""
LEAST_GAP = 0.1
LEAST_ODDS_RATIO = 3
"""A large study makes trifles significant. Below either, a model gains little by the shortcut."""
MOST_DOMAINS_TOLD = 3
CHUNK = 50
"""Images between reports of progress."""


class Lead(NamedTuple):
    """A sentence, and the images that it speaks of."""

    sentence: str
    title: str
    keys: np.ndarray


class Link(NamedTuple):
    label: str
    inside: float
    outside: float
    """The class's share of the images with the feature, and of those without."""


def find(study: Study, progress: Progress = silent) -> list[Lead]:
    images = study.images[study.images["label"] != ""]
    groups = splits.link(len(images), [images[column] for column in ("group", "patient", "sha")])
    images = images.iloc[one_of_each(groups)]
    if len(images) < 2 * FEW:
        return []
    tried = len(study.info.classes) * (len(study.domains) + len(marks.NAMES))
    return _by_domain(study, images, tried) + _by_mark(study, images[:MOST_OPENED], tried, progress)


def strongest_link(inside: np.ndarray, labels: np.ndarray, tried: int) -> Link | None:
    """The class that is most over-represented inside, if by far, and by more than chance explains (Bonferroni)."""
    if min(inside.sum(), (~inside).sum()) < FEW:
        return None
    codes, classes = pd.factorize(labels)
    within, without = (np.bincount(codes[side], minlength=len(classes)) / side.sum() for side in (inside, ~inside))
    has_high_odds = within * (1 - without) >= LEAST_ODDS_RATIO * without * (1 - within)
    large = (within - without >= LEAST_GAP) & has_high_odds
    for code in np.argsort(without - within):
        if large[code] and excess(inside, codes == code, np.zeros_like(codes)).p_value * tried < FALSE_ALARMS:
            return Link(classes[code], within[code], without[code])
    return None


def _by_domain(study: Study, images: pd.DataFrame, tried: int) -> list[Lead]:
    images = images[images["domain"] != ""]
    labels = images["label"].to_numpy(object)
    tested = {name: strongest_link((images["domain"] == name).to_numpy(), labels, tried) for name in study.domains}
    links = {name: link for name, link in tested.items() if link}
    strongest_first = sorted(links, key=lambda name: links[name].outside - links[name].inside)
    leads = []
    for name in strongest_first[:MOST_DOMAINS_TOLD]:
        link = links[name]
        sentence = f"The {study.domain_word} {name} points to {_told(study, link, 'its cases', 'elsewhere')}"
        shown = study.images[(study.images["domain"] == name) & (study.images["label"] == link.label)]
        leads.append(Lead(sentence, f"{study.class_name(link.label)} at {name}", shown["key"].to_numpy(object)))
    return leads


def _by_mark(study: Study, images: pd.DataFrame, tried: int, progress: Progress) -> list[Lead]:
    found = _marks(study, images, progress)
    images = images[images["sha"].isin(found)]
    flags = np.array([list(found[sha]) for sha in images["sha"]], bool).reshape(-1, len(marks.NAMES))
    leads = []
    for name, marked in zip(marks.NAMES, flags.T, strict=True):
        if link := strongest_link(marked, images["label"].to_numpy(object), tried):
            told = _told(study, link, f"the {marked.sum():,} cases found with one", "without")
            keys = images["key"][marked].to_numpy(object)
            leads.append(Lead(f"What looks like {name} points to {told}", f"What looks like {name}", keys))
    return leads


def _told(study: Study, link: Link, inside: str, outside: str) -> str:
    shares = f"{wording.percent(link.inside)} of {inside}, against {wording.percent(link.outside)} {outside}"
    return f"{study.class_name(link.label)}: {shares}."


def _marks(study: Study, images: pd.DataFrame, progress: Progress) -> dict[str, bytes]:
    """By fingerprint, for the images that can still be read."""

    def look(row: int) -> bytes:
        try:
            return bytes(marks.find(square(decode(study.read(row), marks.SIDE), marks.SIDE)))
        except SeplError:
            return b""

    cache = Cache(files.home("cache") / f"{marks.RECIPE}-{VERSION}.sqlite")
    found = dict(cache.get(images["sha"].tolist()))
    fresh = images["sha"][~images["sha"].isin(found)]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for start in range(0, len(fresh), CHUNK):
            progress("Looking for borders, rulers and ink", start, len(fresh))
            some = fresh[start : start + CHUNK]
            results = [(sha, flags) for sha, flags in zip(some, pool.map(look, some.index), strict=True) if flags]
            cache.put(results)
            found.update(results)
    return found
