import streamlit as st

from sepl_core import compare, wording
from sepl_core.ui import charts, selection
from sepl_core.ui.text import empty, go, heading

MEASURES = {"balanced": "Balanced accuracy", "accuracy": "Accuracy"}

heading("Compare", "Which method is best on my data?")
runs = {run.id: run for run in selection.all_runs(selection.need_study()) if run.record.results}
if not runs:
    empty(
        "There is nothing to compare yet. Train this study with two methods, and they will meet here.",
        "Train a model",
        "train",
    )

with st.container(horizontal=True, vertical_alignment="bottom"):
    chosen = st.multiselect("Runs", runs, list(runs)[:6], lambda key: runs[key].record.name, wrap=True)
    measure = (
        st.segmented_control("Measure", MEASURES, default="balanced", required=True, format_func=MEASURES.__getitem__)
        or "balanced"
    )
if chosen:
    table = compare.side_by_side([runs[key] for key in chosen], measure)
    charts.intervals(table, "compare", MEASURES[measure])
    st.caption("Lines are 95% intervals. Where two overlap widely, this study cannot tell those methods apart.")
    cells = table.assign(
        cell=[wording.interval(figures) for figures in table[["value", "low", "high"]].to_numpy().tolist()]
    )
    st.dataframe(
        cells.pivot_table("cell", "method", "test", "first", fill_value="–", sort=False).rename_axis(index="Method")
    )
go("Train another method", "train", primary=len(runs) < 2)
