"""The map of a study, on which like images lie together."""

from functools import lru_cache

import numpy as np
import pandas as pd
import streamlit as st

from sepl_core.reporting import study_map
from sepl_core.review.worklist import Worklist
from sepl_core.scoring.suspicion import LIKELY
from sepl_core.seeds import rng_for
from sepl_core.ui import charts, explore, selection
from sepl_core.ui.text import empty
from sepl_core.workspace.runs import Run
from sepl_core.workspace.studies import Study

MOST_DRAWN = 4000
"""Points. More would slow the browser, and hide each other."""
FEWEST_OF_A_COLOUR = 300
"""A colour is thinned no further than this, so that a rare one stays visible."""
MOST_COLOURS = 2 * charts.COLOURS
SOME_DOUBT = 0.1
"""The chance of a wrong label from which a point is coloured as doubted."""


def show(study: Study) -> None:
    run = selection.current_run() or empty("The map needs a network's view of the images.", "Train a model", "train")
    worklist = selection.worklist()
    by_domain = [study.domain_word.capitalize()] if study.domains else []
    colourings = ["Class", *by_domain, "Doubt", "Error"]
    with st.container(horizontal=True, vertical_alignment="center"):
        by = st.segmented_control("Colour by", colourings, default="Class", required=True, label_visibility="collapsed")
        st.caption("Similar images lie together. Draw round some to see them.")
    with st.spinner("Laying out the map"):
        rows = np.flatnonzero(worklist.in_run >= 0)
        points = _places(run)[worklist.in_run[rows]]
    colours = pd.Series(_colours(worklist, run, by or "Class")[rows])
    common = colours.value_counts().index[:MOST_COLOURS]
    colours = colours.where(colours.isin(common), "Others")
    shuffled = rng_for("drawn").permutation(len(rows))
    series = {}
    for name in colours.value_counts().index:  # the rarest on top
        own = shuffled[(colours == name).to_numpy()[shuffled]]
        quota = max(len(own) * MOST_DRAWN // len(rows), FEWEST_OF_A_COLOUR)
        series[str(name)] = points[own[:quota]]

    def lassoed(xs: list[float], ys: list[float]) -> None:
        # In random order, since tables are often sorted by class and the first page should be a fair sample.
        caught = shuffled[study_map.within(points, xs, ys)[shuffled]]
        explore.open_images("From the map", worklist.keys[rows[caught]])

    charts.scatter(series, "map", lassoed)
    if (drawn := sum(map(len, series.values()))) < len(worklist.keys):
        st.caption(
            f"{drawn:,} of the {len(rows):,} images that the run knows are drawn, with more of the rare colours. "
            "The lasso takes in the others too."
        )


@lru_cache(maxsize=4)
def _places(run: Run) -> np.ndarray:
    return study_map.places(run)


def _colours(worklist: Worklist, run: Run, by: str) -> np.ndarray:
    if by == "Class":
        labels = pd.Series(worklist.labels_now(worklist.review_state()))
        return labels.map({label: worklist.name(label) or "No label" for label in labels.unique()}).to_numpy(object)
    if by == "Doubt":
        levels = {
            "Not checked": np.isnan(worklist.p_wrong),
            "Likely wrong": worklist.p_wrong >= LIKELY,
            "Some doubt": worklist.p_wrong >= SOME_DOUBT,
        }
        return np.select(list(levels.values()), list(levels), "Little doubt")
    if by == "Error":
        scores = run.scores
        answers = scores.answers.take(scores.original[scores.answers.rows] >= 0)
        outcomes = np.full(len(scores.keys), "Not tested", object)
        for held_out in (False, True):  # the harder test speaks last
            test = answers.take(answers.held_out == held_out)
            outcomes[test.rows] = np.where(test.named == scores.original[test.rows], "Named rightly", "Named wrongly")
        return outcomes[worklist.in_run]
    return np.where(worklist.domains == "", "None", worklist.domains)
