"""A table of labels from the names of the folders that images lie in."""

import itertools
from collections import Counter

import pandas as pd

from sepl_core.data.sources import Source

SPLITS = frozenset({"train", "training", "val", "valid", "validation", "test", "testing"})


def folder_table(images: list[Source]) -> pd.DataFrame:
    """Columns image, then those of split, domain, label and group that the folders give."""
    paths = [image.name.split("/")[:-1] for image in images]
    splits = [next((part.lower() for part in path if part.lower() in SPLITS), "") for path in paths]
    # Unzipping often wraps a folder in another of the same name.
    levels = [[name for name, _ in itertools.groupby(p for p in path if p.lower() not in SPLITS)] for path in paths]
    depth = Counter(len(path) for path in levels if path).most_common(1)[0][0] if any(levels) else 0
    folders = pd.DataFrame([(path + [""] * depth)[:depth] for path in levels], index=range(len(images)), dtype=str)
    varied = [column for column in folders if folders[column][folders[column] != ""].str.casefold().nunique() > 1]
    if not varied and depth and any(len(path) > depth for path in levels):  # a wrapper folder with loose images in it
        deeper = [
            image._replace(name="/".join([*path[depth:], "_"])) for image, path in zip(images, levels, strict=True)
        ]
        return folder_table(deeper).assign(image=[image.name for image in images])

    table = pd.DataFrame({"image": [image.name for image in images]}, dtype=str)
    if len(varied) >= 2 and _are_cases(folders[varied[-1]], folders[varied[-2]]):
        table["group"] = folders[varied.pop()]
    for role in ("label", "domain"):
        if varied:
            table[role] = folders[varied.pop()]
    for number, column in enumerate(varied, 1):
        table[f"folder {number}"] = folders[column]
    return table.assign(split=splits) if any(splits) else table


def _are_cases(inner: pd.Series, outer: pd.Series) -> bool:
    """Classes recur in every domain. Folders for patients or lesions are many, and nearly each lies in one place."""
    homes = outer[inner != ""].groupby(inner.str.casefold()).nunique()
    return bool(len(homes) >= 3 * outer.nunique() and (homes == 1).mean() > 0.8)
