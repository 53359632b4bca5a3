import streamlit as st

from sepl_core import wording
from sepl_core.reporting import compare
from sepl_core.ui import charts, selection
from sepl_core.ui.text import empty, go, heading, pair, plain, table, views

MOST_AT_FIRST = 4

heading("Compare", "Which method is best on my data?")
study = selection.need_study()
tests = {f"Held-out {study.domain_word}s": True, f"Training {study.domain_word}s": False}
runs = {run.id: run for run in selection.all_runs(study) if run.record.results}
if not runs:
    empty(
        "There is nothing to compare yet. Train this study with two methods, and they will meet here.",
        "Train a model",
        "train",
    )

with st.container(horizontal=True, vertical_alignment="bottom"):
    at_first = [run.id for run in compare.comparable(list(runs.values()), MOST_AT_FIRST)]
    keys = st.multiselect(
        "Runs, each measured against the first", runs, at_first, lambda key: runs[key].record.name, wrap=True
    )
    chosen = [runs[key] for key in keys]
    found = {name: compare.compare(chosen, held_out) for name, held_out in tests.items()} if chosen else {}
    comparisons = {name: comparison for name, comparison in found.items() if comparison}
    test = views(list(comparisons), "test") if len(comparisons) > 1 else next(iter(comparisons), "")

if not chosen:
    st.info("Choose the runs to compare.")
elif not comparisons:
    st.info("These runs were not tested on any of the same images and labels, so they cannot be compared.")
else:
    comparison = comparisons[test]
    st.markdown(f"**{plain(compare.conclusion(comparison))}**")
    images = wording.counted(comparison.images, "image")
    same = "the same " if len(comparison.entries) > 1 else ""
    st.caption(f"On {same}{images} of the {test.lower()}, with their original labels. Ranges are 95% intervals.")
    table(compare.as_table(comparison.entries))
    if len(others := comparison.entries[1:]) and not comparison.entries[0].accuracy.plain.too_few:
        names = [entry.name for entry in others]
        gains = {
            "Accuracy": [entry.plain_gain for entry in others if entry.plain_gain],
            "Balanced accuracy": [entry.balanced_gain for entry in others if entry.balanced_gain],
        }
        for (title, figures), cell in zip(gains.items(), pair(), strict=True):
            with cell:
                charts.intervals(names, figures, title, f"{title}, less the first run's", differences=True)
    if outdated := [run.record.name for run in chosen if run.record.outdated]:
        st.warning(plain(f"From an earlier SEPL, and due to be trained again: {', '.join(outdated)}."))
go("Train another method", "train", primary=len(runs) < 2)
