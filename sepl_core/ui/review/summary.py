"""How far the review has come, who agrees with whom, and what to do with the corrections."""

from dataclasses import asdict

import streamlit as st

from sepl_core import wording
from sepl_core.review import export
from sepl_core.review.state import ReviewState
from sepl_core.review.tally import RECENT, Tally, agreement, tally
from sepl_core.review.worklist import Worklist
from sepl_core.ui import job_cards, manage
from sepl_core.ui.text import go
from sepl_core.workspace import runs
from sepl_core.workspace.records import TRAINED

WORTHWHILE = 0.1


def line(count: Tally) -> str:
    recent = f" · {sum(count.recent)} in the last {len(count.recent)}" if count.recent else ""
    return f"{wording.counted(count.errors, 'wrong label')} found{recent} · {left(count)} left"


def left(count: Tally) -> str:
    """A range, since a small study cannot say how many of its labels are wrong."""
    if count.limits is None:
        return "an unknown number"
    low, high = (round(limit) for limit in count.limits)
    return f"{low:,}" if low == high else f"{low:,} to {high:,}"


def show(worklist: Worklist, decided: ReviewState) -> None:
    count = tally(worklist, decided)
    rate = sum(count.recent) / len(count.recent) if count.recent else None
    tiles = {
        "Reviewed": f"{count.reviewed:,}",
        "Wrong labels found": f"{count.errors:,}",
        "Recent hit rate": f"{sum(count.recent)} of {len(count.recent)}" if count.recent else "–",
        "Probably left": left(count) if count.limits else "unknown",
    }
    for (title, value), cell in zip(tiles.items(), st.columns(4), strict=True):
        cell.metric(title, value, border=True)
    if rate is not None and len(count.recent) == RECENT:
        advice = (
            "More looks will find few more: this is a good place to stop."
            if rate <= WORTHWHILE
            else "It is worth going on."
        )
        st.info(f"{sum(count.recent)} of the last {RECENT} labels were wrong. {advice}")

    agreeing, retraining = st.columns(2, border=True)
    with agreeing:
        st.subheader(
            "Agreement",
            anchor=False,
            help="Krippendorff's alpha: 1 is perfect agreement and 0 is chance. Above 0.8 is good.",
        )
        found = {
            "Reviewers": agreement(a.values() for a in decided.answers.values()),
            "The table's readers": agreement(worklist.readers.to_numpy().tolist()),
        }
        for who, (alpha, items) in found.items():
            if items:
                st.write(
                    f"{who}: **{'full agreement' if alpha is None else f'{alpha:.2f}'}** on "
                    f"{wording.counted(items, 'image')} read more than once."
                )
        if not any(items for _, items in found.values()):
            st.write("No image has been read twice yet. A colleague can choose “Second reading” under Filters.")
        if decided.disputed:
            st.write(f"Waiting in the queue “Readers disagree”: {wording.counted(len(decided.disputed), 'image')}.")
    with retraining:
        st.subheader("Retrain", anchor=False)
        st.write("Labels that you confirmed count as certain, and the rest are ranked afresh.")
        if worklist.run.record.kind != TRAINED:
            go("Adapt with corrections", "new_clinic", step="Adapt", model=worklist.run.record.source)
        elif st.button(
            "Retrain with corrections",
            type="primary",
            disabled=not (decided.labels or decided.excluded or decided.same),
        ):
            name = runs.unused_name(f"{worklist.run.record.name.partition(', corrected')[0][:80]}, corrected")
            job_cards.launch(
                "train",
                f"Training {name}",
                {
                    "study": worklist.study.id,
                    "name": name,
                    "settings": asdict(worklist.run.settings),
                    "parent": worklist.run.id,
                },
            )
    st.subheader("Export", anchor=False)
    if worklist.experiment:
        st.caption("Decisions about flipped labels stay with the experiment. They never change the exported labels.")
    manage.export_buttons(worklist.study)
    if len(log := export.log_table(worklist.study)):
        st.dataframe(
            log[::-1][:200]
            .drop(columns=["batch", "undoes"])
            .rename(columns=lambda c: c.replace("_", " ").capitalize()),
            hide_index=True,
        )
