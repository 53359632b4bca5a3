"""The images behind the counts on Results."""

from functools import lru_cache

import numpy as np
import streamlit as st

from sepl_core.reporting import tables, weak_spots
from sepl_core.scoring.results import Result
from sepl_core.ui import explore
from sepl_core.workspace.runs import Run
from sepl_core.workspace.studies import Study


class Counts:
    """One entry for each answer of a test."""

    def __init__(self, run: Run, result: Result, revised: bool) -> None:
        self.names = run.record.names
        self.answers, key = tables.test_of(run, result, revised)
        self.keys = run.scores.keys[self.answers.rows]
        self.labels = key.labels[self.answers.rows]
        self.serious = key.serious[self.labels]
        self.wrong = self.answers.named != self.labels

    def open_cell(self, label: int, named: int) -> None:
        title = f"Labelled {self.names[label]}, and the model said {self.names[named]}"
        explore.open_images(title, self.keys[(self.labels == label) & (self.answers.named == named)])

    def offer_headlines(self) -> None:
        flagged = self.answers.attention
        sets = {
            "Serious cases that were not flagged": self.serious & ~flagged,
            "Serious cases that were flagged": self.serious & flagged,
            "Others that were flagged": ~self.serious & flagged,
            "Others that were cleared": ~self.serious & ~flagged,
        }
        sets = sets if self.serious.any() else {}
        sets |= {"Named wrongly": self.wrong, "Named rightly": ~self.wrong, "Called unfamiliar": ~self.answers.familiar}
        explore.offer("Show the images", {name: self.keys[among] for name, among in sets.items()})

    def offer_by_class(self, label: str, among: np.ndarray, title: str, by_answer: bool = False) -> None:
        classes = self.answers.named if by_answer else self.labels
        explore.offer(label, {name: self.keys[among & (classes == c)] for c, name in enumerate(self.names)}, title)

    def offer_subgroups(self, values: np.ndarray, order: list[str]) -> None:
        """`values` has one for each of the run's images."""
        own = values[self.answers.rows]
        sets = {value or "not recorded": own == value for value in [*order, ""]}
        with st.container(horizontal=True):
            explore.offer("Mistakes", {name: self.keys[at & self.wrong] for name, at in sets.items()}, "Mistakes: {}")
            explore.offer("All images", {name: self.keys[at] for name, at in sets.items()})


def weak_spots_box(run: Run, study: Study, result: Result, revised: bool) -> None:
    results = run.record.revised_results if revised else run.record.results
    found = _search(run, study, results.index(result), revised)
    if found.leads:
        with st.container(border=True, gap="xsmall"):
            st.markdown(":orange[:material/warning:] **Weak spots: here it does worse than chance explains.**")
            explore.leads(found.leads)
            st.caption(f"Of {found.tried:,} subgroups that were tried. Wrong labels there would look the same.")
    elif found.tried:
        st.caption(
            f"No weak spot stands out among {found.tried:,} subgroups, by column and by look. A small one could hide."
        )


@lru_cache(maxsize=16)
def _search(run: Run, study: Study, place: int, revised: bool) -> weak_spots.Search:
    results = run.record.revised_results if revised else run.record.results
    return weak_spots.find(run, study, results[place], revised)
