"""What Results adds where the classes are grades."""

from functools import lru_cache

import numpy as np
import streamlit as st

from sepl_core.reporting import grades, leanings, verdict
from sepl_core.ui import explore
from sepl_core.ui.results.details import Shown
from sepl_core.ui.results.summary import MARKS
from sepl_core.ui.text import pair, plain, table

_compare = lru_cache(maxsize=16)(leanings.compare)


def by_grade(shown: Shown) -> None:
    if shown.result.grades:
        table(grades.by_cutoff(shown.run.record, shown.result.grades))
        st.caption(grades.CUTOFFS)
        _offer_misses(shown)
    if not (found := _compare(shown.run, shown.study, shown.revised)):
        return
    st.subheader("Who grades high or low", anchor=False)
    for compared, cell in zip(found, pair(), strict=False):
        with cell:
            st.markdown(f"**{plain(compared.conclusion)}**")
            if len(compared.table):
                table(compared.table)
                st.caption(compared.caption)


def leanings_box(shown: Shown) -> None:
    """Beside the headline figures, since it says that the labels behind them are uneven."""
    if not (found := [one for one in _compare(shown.run, shown.study, shown.revised) if one.findings]):
        return
    with st.container(border=True, gap="xsmall"):
        for compared in found:
            st.markdown(f"{MARKS[verdict.CAUTION]} **{plain(compared.conclusion)}**  \n:small[{plain(compared.doubt)}]")


def _offer_misses(shown: Shown) -> None:
    counts = shown.counts
    ranks = shown.run.record.ranks
    assert ranks is not None
    given = ranks[counts.labels]
    said = ranks[counts.answers.named]
    above = np.where((given >= 0) & (said >= 0), said - given, 0)
    sets = {
        "Two or more grades too low": above < -1,
        "One grade too low": above == -1,
        "One grade too high": above == 1,
        "Two or more grades too high": above > 1,
    }
    explore.offer("Graded wrongly", {name: counts.keys[among] for name, among in sets.items()})
