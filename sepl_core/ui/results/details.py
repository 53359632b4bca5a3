"""The views below the headline figures."""

from typing import NamedTuple

import numpy as np
import streamlit as st

from sepl_core import wording
from sepl_core.data import splits
from sepl_core.reporting import tables, verdict
from sepl_core.review import suspects
from sepl_core.scoring.rates import FEW
from sepl_core.scoring.results import FOLDS, POOLED, Result
from sepl_core.scoring.suspicion import LIKELY, runner_up
from sepl_core.ui import charts, explore
from sepl_core.ui.results.counts import Counts
from sepl_core.ui.text import guarded, pair, plain, table
from sepl_core.workspace.runs import Run
from sepl_core.workspace.studies import Study

FULL_SHADE = 10
"""Estimated wrong labels in a cell. Fewer than this never get the darkest colour."""


class Shown(NamedTuple):
    """The test that the user chose, among all that were scored against the same labels."""

    run: Run
    study: Study
    result: Result
    results: list[Result]
    revised: bool

    @property
    def counts(self) -> Counts:
        return Counts(self.run, self.result, self.revised)


def by_class(shown: Shown) -> None:
    record = shown.run.record
    table(tables.by_class(record, shown.result))
    st.caption(
        "Sensitivity: of the images in a class, the share named as it. Specificity: of the others, the share not "
        "named as it. AUROC: how often an image of the class gets a higher chance of it than another image does."
    )
    counts = shown.counts
    with st.container(horizontal=True, vertical_alignment="center"):
        counts.offer_by_class("Missed", counts.wrong, "Missed: {}")
        counts.offer_by_class("Wrongly named as", counts.wrong, "Wrongly named as {}", by_answer=True)
        st.caption("Or click a cell below to see its images.")
    matrix = np.array(shown.result.confusion)
    shares = matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1)
    with st.container(width=620):
        charts.heat_map(shares, record.names, "Label", "The model's answer", "confusion", counts.open_cell, matrix)


def by_domain(shown: Shown) -> None:
    table(tables.by_test(shown.run.record, shown.results))
    if shown.result.new_domain:
        st.caption(f"Each held-out {shown.result.domain_word} was tested by a model that never saw it.")
    domains = shown.run.scores.domains
    shown.counts.offer_subgroups(domains, splits.in_order(domains))
    judged = [result for result in shown.results if not result.accuracy.plain.too_few]
    names = [tables.title(result) for result in judged]
    left, right = pair()
    with left:
        charts.intervals(names, [result.accuracy.plain for result in judged], "accuracy", "Accuracy")
    with right:
        charts.intervals(names, [result.accuracy.balanced for result in judged], "balanced", "Balanced accuracy")


def by_patient(shown: Shown) -> None:
    study = shown.study
    roles = {study.info.roles.get(role) for role in ("image", "label", "group")}
    options = [column for column in study.table.columns if column not in roles]
    if not options:
        st.info("The study's table has no other columns to split the results by.")
        return
    options.sort(key=lambda column: column.lower() not in ("sex", "gender"))
    column = st.selectbox("Split the results by", options, width=300)
    with guarded():
        table(tables.by_column(shown.run, study, column, shown.result, shown.revised))
        values = tables.in_run(shown.run, study, splits.domains_from(study.table[column]))
        shown.counts.offer_subgroups(values, splits.in_order(values))


def confidence(shown: Shown) -> None:
    result = shown.result
    left, right = pair()
    with left:
        if result.images < FEW:
            st.markdown("**There are too few images to judge its stated chances.**")
        else:
            headline, detail = verdict.calibration(result, shown.results)
            st.markdown(f"**{plain(headline)}** {plain(detail)}")
            charts.reliability(result.calibration, "reliability")
        if result.kind == POOLED:
            st.caption(f"The curve puts all {result.domain_word}s together, where too sure and too unsure cancel out.")
        if result.unfamiliar.total:
            rate = wording.rate(result.unfamiliar)
            st.caption(plain(f"Called unfamiliar: {rate}. Those images are counted in every figure here."))
    with right:
        st.markdown(
            "**How often the true class was among the plausible ones.** "
            f"A list holds {result.set_size:.1f} classes on average."
        )
        table({"Class": shown.run.record.names, "On the list": [wording.rate(one.coverage) for one in result.classes]})
        counts = shown.counts
        listed = counts.answers.plausible[np.arange(len(counts.labels)), counts.labels]
        if not shown.run.record.outdated:
            counts.offer_by_class("Not on the list", ~listed, "{}, and not on the list")


def layers(shown: Shown) -> None:
    st.caption(
        "Each layer of the network has its own small classifier. Early layers see colour and texture, late ones see "
        "shapes. Each names its likeliest class; only the final answer allows for how rare a class is."
    )
    figures = [*shown.result.members, shown.result.accuracy]
    table(
        {
            "Voter": [*(member.name for member in shown.run.record.members), "Final answer"],
            "Accuracy": [wording.rate(one.plain) for one in figures],
            "Balanced accuracy": [tables.balanced(one) for one in figures],
        }
    )


def wrong_labels(run: Run, study: Study) -> None:
    record = run.record
    st.markdown(f"**{plain(verdict.wrong_labels(record))}**")
    if not record.labels:
        return
    if record.labels.trusted:
        hard = wording.counted(len(list(run.scores.hard_cases())), "hard case")
        st.write(
            f"Proven labels, which only a clerical mix-up can make wrong: {record.labels.trusted:,}. "
            f"Where the model disagrees with one, Review lists it apart: {hard}."
        )
    wrong = suspects.likely_wrong(run)
    counts = wrong.counts
    if not counts.any():
        st.write("The model thinks no label more likely wrong than right. There may be some that it cannot see.")
        return
    scores = run.scores

    def open_cell(label: int, other: int) -> None:
        likely = scores.trained & (scores.p_wrong >= LIKELY) & (scores.labels == label)
        title = f"Labelled {record.names[label]}, and probably {record.names[other]}"
        explore.open_images(title, scores.keys[likely & (runner_up(scores.posterior, scores.labels) == other)])

    left, right = pair()
    with left:
        for title, found in (("Label", wrong.by_label), (study.domain_word.capitalize(), wrong.by_domain)):
            if len(found) > 1:
                table({title: list(found), "Likely wrong": [wording.rate(rate) for rate in found.values()]})
        st.caption("Labels that the model thinks more likely wrong than right. There may be more that it cannot see.")
    with right:
        shades = counts / max(counts.max(), FULL_SHADE)
        charts.heat_map(shades, record.names, "Label given", "Probably is", "mistaken", open_cell, counts)


def experiment(shown: Shown) -> None:
    """The paper's diagnostics. They need known flips."""
    titles = {
        "source": "Training images, true labels",
        "held_out": "Held-out images",
        "flipped": "Flipped labels learnt by heart",
    }
    record = shown.run.record
    by_layer = {titles["source"]: record.diagnostics.source, titles["flipped"]: record.diagnostics.flipped}
    if shown.result.kind != FOLDS:
        by_layer[titles["held_out"]] = [member.plain.value for member in shown.result.members]
    charts.lines([member.name for member in record.members], by_layer, "by layer", "Layer", "Accuracy")
    if steps := record.diagnostics.steps:
        series = {title: [check[key] for check in steps] for key, title in titles.items() if key in steps[0]}
        charts.lines([check["step"] for check in steps], series, "by step", "Fine-tuning step", "Accuracy")
