"""Rows whose files were missing, and the images that have come for them since."""

from collections import defaultdict

import pandas as pd

from sepl_core.data import columns, matching
from sepl_core.data.matching import Matcher
from sepl_core.data.sources import Source
from sepl_core.importing import classes, labels, reading
from sepl_core.importing.left_out import NO_OWN_ROW, decode
from sepl_core.importing.stored_plan import roles_of
from sepl_core.workspace.studies import PASSED_OVER, Content, Info


def rows_for(come: Content, study: Content, info: Info) -> dict[int, int]:
    """For each image that has `come`, its place in the study's list of what was left out, if it has one."""
    left_out = study.left_out
    had_a_file = left_out["reason"].str.startswith((PASSED_OVER, NO_OWN_ROW, *reading.FILE_WAS_THERE))
    left_out = left_out[~had_a_file]
    if left_out.empty:
        return {}
    names = come.table[info.roles["image"]].tolist()
    matcher = Matcher(Source("", str(row), name) for row, name in enumerate(names))
    are_loose = not any("/" in name for name in names)
    # A clinic that numbers its images as the study does has its own 3.png, too.
    name_is_enough = not _share_names(names, study.table[info.roles["image"]].tolist())
    claims = defaultdict(list)
    for place, name, text in zip(left_out.index, left_out["image"], left_out["cells"], strict=True):
        found = matcher.find(matching.parts(name)[-1] if are_loose else name)
        if len(found) != 1:
            continue
        row = int(found[0].member)
        agree = _same_origin(come.table.iloc[row], _cells(text), info)
        same_path = "/" in name and matching.parts(name) == matching.parts(names[row])
        if agree or (agree is None and (name_is_enough or same_path)):
            claims[row].append(place)
    return {row: places[0] for row, places in claims.items() if len(places) == 1}


def cells_of(left_out: pd.DataFrame, places: list[int], info: Info) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Those rows as a table, and the label that each gives."""
    roles = roles_of(info)
    table = pd.DataFrame([_cells(text) for text in left_out["cells"][places]], dtype=str).fillna("")
    needed = [roles.label or roles.finding, *(roles.readers or []), *roles.one_hot]
    whole = table.assign(**{name: "" for name in needed if name and name not in table})
    return table, classes.in_study(info, labels.read(whole, roles)["label"]).to_frame("label")


def _cells(text: str) -> dict[str, str]:
    return decode(text).cells if text else {}


def _share_names(ours: list[str], theirs: list[str]) -> bool:
    first, second = (set(map(matching.bare_name, names)) for names in (ours, theirs))
    return bool(first & second)


def _same_origin(image: pd.Series, cells: dict[str, str], info: Info) -> bool | None:
    """Whether both give the same domain and group. None if neither is given by both."""
    shared = [name for name in (info.roles["domain"], info.roles["group"]) if image.get(name) and cells.get(name)]
    return all(columns.plain(image[name]) == columns.plain(cells[name]) for name in shared) if shared else None
