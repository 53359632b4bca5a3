"""The parts of the Results screen."""

from typing import Any

import numpy as np
import pandas as pd
import streamlit as st

from sepl_core import compare, wording
from sepl_core.review import suspects
from sepl_core.ui import charts
from sepl_core.ui.text import go, guarded, pair, plain
from sepl_core.workspace.runs import FEW, Run
from sepl_core.workspace.studies import Study

Result = dict[str, Any]


def headline(result: Result) -> None:
    def spread(figures: list[float]) -> str:
        return f"likely {figures[1]:.0%} to {figures[2]:.0%}"

    tiles = [
        (
            "Accuracy",
            f"{result['accuracy'][0]:.1%}",
            spread(result["accuracy"]),
            "The share of images named correctly. The range is a 95% interval, "
            "from resampling whole lesions or patients.",
        ),
        (
            "Balanced accuracy",
            f"{result['balanced'][0]:.1%}",
            spread(result["balanced"]),
            "Every class counts equally, however rare.",
        ),
    ]
    if result["sensitivity"] is not None:
        tiles += [
            (
                "Serious cases flagged",
                wording.percent(result["sensitivity"]),
                "sensitivity; the aim is 95%",
                "The share of serious cases that were marked “needs attention”.",
            ),
            (
                "Others cleared",
                wording.percent(result["specificity"]),
                "specificity of the flag",
                "The share of all other cases that were not marked.",
            ),
        ]
    row = st.container(horizontal=True)  # unlike columns, this wraps on a tablet
    for title, value, note, hint in tiles:
        row.metric(title, value, note, "off", help=hint, border=True, delta_arrow="off", width=234)


def by_class(run: Run, study: Study, result: Result) -> None:
    table = compare.by_class(result, run.record.names)
    shown = pd.DataFrame({"Class": table["class"], "Images": table["images"]})
    for title, column in (("Sensitivity", "sensitivity"), ("Specificity", "specificity")):
        shown[title] = table[column].map(wording.percent)
    shown["Sensitivity"] = shown["Sensitivity"].where(~table["images"].between(1, FEW - 1), "too few")
    left, right = pair(450, 510)
    with left:
        st.dataframe(shown, hide_index=True)
        st.caption(
            "Sensitivity: of the images in a class, the share named as it. Specificity: of the others, "
            "the share not named as it."
        )
    with right:
        matrix = np.array(result["confusion"])
        charts.heat_map(
            matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1),
            run.record.names,
            "Label",
            "The model's answer",
            "confusion",
            matrix,
            390,
        )


def by_domain(run: Run, study: Study, result: Result) -> None:
    left, right = pair(480, 480)
    for cell, measure, title in ((left, "accuracy", "Accuracy"), (right, "balanced", "Balanced accuracy")):
        with cell:
            charts.intervals(compare.side_by_side([run], measure), measure, title)
    st.caption("Each domain was tested by a model that never saw it. Lines are 95% intervals.")


def by_patient(run: Run, study: Study, result: Result) -> None:
    roles = {study.info.roles.get(role) for role in ("image", "label", "group")}
    options = sorted(
        (c for c in study.table.columns if c not in roles), key=lambda c: c.lower() not in ("sex", "gender")
    )
    if not options or (result["kind"] == "folds" and len(run.record.results) > 1):
        st.info(
            "Choose a held-out test above to break it down."
            if options
            else "The study's table has no other columns to split the results by."
        )
        return
    column = st.selectbox("Split the results by", options, width=300)
    with guarded():
        table = compare.by_column(run, study, column, result["domain"])
        shown = {
            column: table["value"],
            "Images ": table["images"],
            "Accuracy ": [
                wording.interval(list(row[1:])) + (", too few to judge" if row[0] < FEW else "")
                for row in table[["images", "accuracy", "low", "high"]].to_numpy()
            ],
            "Balanced accuracy ": table["balanced"].map(wording.percent),
        }
        st.dataframe(
            shown | ({"Serious cases flagged ": table["caught"].map(wording.percent)} if run.record.serious else {}),
            hide_index=True,
        )


def confidence(run: Run, study: Study, result: Result) -> None:
    left, right = pair(480, 480)
    with left:
        st.markdown(f"**Its stated chances are off by {100 * result['calibration']['error']:.1f} points on average.**")
        charts.reliability(result["calibration"], "reliability")
        st.caption(
            plain(
                f"It would have called {wording.percent(result['unfamiliar'])} of these images unfamiliar. "
                "They are counted in every figure here."
            )
        )
    with right:
        st.markdown(
            "**How often the true class was among the plausible ones**  \nThe aim is 90%. "
            f"A list holds {result['set_size']:.1f} classes on average."
        )
        table = compare.by_class(result, run.record.names).dropna(subset="coverage")
        charts.bars(table["class"].tolist(), {"Coverage": table["coverage"].tolist()}, "coverage", most=1.08)


def layers(run: Run, study: Study, result: Result) -> None:
    st.caption(
        "Each layer of the network has its own small classifier. Early layers see colour and texture, "
        "late ones see shapes."
    )
    names = [*(member["name"] for member in run.record.members), "Final answer"]
    figures = np.array([*result["members"], [result["accuracy"][0], result["balanced"][0]]])
    for cell, title, values in zip(pair(480, 480), ("Accuracy", "Balanced accuracy"), figures.T, strict=True):
        with cell:
            charts.bars(names, {title: values.tolist()}, f"layers {title}", title, 1.08)


def wrong_labels(run: Run, study: Study, result: Result) -> None:
    images, counts = suspects.wrong_label_estimates(run)
    with st.container(horizontal=True, horizontal_alignment="distribute", vertical_alignment="center"):
        share = wording.chance(images["p_wrong"].mean())
        count = wording.counted(round(images["p_wrong"].sum()), "image")
        st.markdown(
            f"**An estimated {plain(share)} of the training labels are wrong: "
            f"about {count}.** Mistakes that look right to the model are not counted."
        )
        go("Review them", "review")
    left, right = pair(480, 480)
    with left:
        for column, title in (("label", "Wrong labels, by label"), ("domain", "Wrong labels, by domain")):
            shares = images[images[column] != ""].groupby(column)["p_wrong"].mean()
            if len(shares) > 1:
                charts.bars(shares.index.tolist(), {title: shares.tolist()}, title, title, max(0.1, 1.2 * shares.max()))
    with right:
        mistakes = counts * (1 - np.eye(len(counts)))
        charts.heat_map(
            mistakes / max(mistakes.max(), 10), run.record.names, "Label given", "Probably is", "mistaken", mistakes
        )
        st.caption("The estimated number of images that carry one label and belong to another class.")


def experiment(run: Run, study: Study, result: Result) -> None:
    """The paper's diagnostics. They need known flips."""
    titles = {
        "source": "Training images, true labels",
        "held_out": "Held-out images",
        "flipped": "Flipped labels learnt by heart",
    }
    by_layer = dict(run.record.diagnostics["layers"])
    steps = run.record.diagnostics["steps"]
    if result["kind"] != "folds":
        by_layer["held_out"] = [accuracy for accuracy, _ in result["members"]]
    charts.lines(
        [m["name"] for m in run.record.members],
        {t: by_layer[k] for k, t in titles.items() if k in by_layer},
        "by layer",
        "Layer",
        "Accuracy",
    )
    if steps:
        series = {title: [check[key] for check in steps] for key, title in titles.items() if key in steps[0]}
        charts.lines([check["step"] for check in steps], series, "by step", "Fine-tuning step", "Accuracy")


def before_and_after(run: Run, parent: Run) -> None:
    if not (found := compare.before_and_after(parent, run)):
        return
    count, (before, after) = found
    with st.container(border=True):
        st.markdown(
            f"**Before and after {wording.counted(run.record.corrections, 'reviewed label')}**, "
            f"on the same {wording.counted(count, 'test image')} and labels"
        )
        rows = {
            name: [wording.interval(figures["accuracy"]), wording.interval(figures["balanced"])]
            for name, figures in (("Before", before), ("After", after))
        }
        st.dataframe(pd.DataFrame(rows, ["Accuracy", "Balanced accuracy"]))
