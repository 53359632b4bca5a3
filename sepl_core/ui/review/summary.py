"""How far the review has come, who agrees with whom, and what to do with the corrections."""

from dataclasses import asdict

import streamlit as st

from sepl_core import wording
from sepl_core.reporting import reading_results
from sepl_core.review import export, queues
from sepl_core.review.state import UNSURE, ReviewState
from sepl_core.review.tally import RECENT, Tally, tally
from sepl_core.review.worklist import Worklist
from sepl_core.scoring.agreement import alpha
from sepl_core.ui import explore, job_cards
from sepl_core.ui.results.summary import TILE_WIDTH
from sepl_core.ui.text import go, table
from sepl_core.workspace import runs
from sepl_core.workspace.records import TRAINED

WORTHWHILE = 0.1
"""While more than this share of the latest labels were wrong, the review is worth going on with."""
LOG_SHOWN = 200


def retrain_button(worklist: Worklist, decided: ReviewState) -> None:
    run = worklist.run
    hint = "Labels that you confirmed count as certain, and the rest are ranked afresh."
    has_decisions = bool(decided.labels or decided.excluded or decided.same)
    if not run:
        go("Train", "train", primary=False)
    elif run.record.kind != TRAINED:
        go("Adapt with corrections", "new_clinic", primary=False, step="Adapt", model=run.record.source)
    elif st.button("Retrain", icon=":material/refresh:", help=hint, disabled=not has_decisions):
        first_name = run.record.name.partition(", corrected")[0]
        name = runs.unused_name(f"{first_name[:80]}, corrected")
        request = {"study": worklist.study.id, "name": name, "settings": asdict(run.settings), "parent": run.id}
        job_cards.launch("train", f"Training {name}", request, then="train")


def show(worklist: Worklist, decided: ReviewState) -> None:
    count = tally(worklist, decided)
    tiles = {
        "Reviewed": f"{count.reviewed:,}",
        "Wrong labels found": f"{count.errors:,}",
        "Wrong among the latest": f"{sum(count.recent)} of {len(count.recent)}" if count.recent else "–",
        "Probably still wrong": _left(count),
    }
    row = st.container(horizontal=True)  # unlike columns, this wraps on a tablet
    for title, value in tiles.items():
        row.metric(title, value, border=True, width=TILE_WIDTH)
    if len(count.recent) == RECENT:
        advice = "It is worth going on."
        if sum(count.recent) <= WORTHWHILE * RECENT:
            advice = "If you took the most doubtful first, this is a good place to stop."
        st.info(f"{sum(count.recent)} of the last {RECENT} labels were wrong. {advice}")
    sets = {name: worklist.keys[queues.cases_in(worklist, decided, name)] for name in queues.DECIDED}
    explore.offer("Show the images", sets)
    _agreement(worklist, decided)
    _log(worklist)


def _log(worklist: Worklist) -> None:
    if not len(log := export.log_table(worklist.study)):
        return
    st.subheader("The log", anchor=False)
    if len(log) > LOG_SHOWN:
        st.caption(f"The latest {LOG_SHOWN} of {len(log):,} entries. Export has them all.")
    latest = log[::-1][:LOG_SHOWN]
    columns = {
        "When (UTC)": latest["time"].str[:16].str.replace("T", " "),
        "Who": latest["reviewer"],
        "Image": latest["image_id"],
        "Action": latest["action"] + latest["mode"].map(lambda mode: mode and f" ({mode})"),
        "From": latest["from_label"].map(worklist.name),
        "To": latest["to_label"].map(worklist.name),
        "Comment": latest["comment"],
    }
    st.dataframe(columns, hide_index=True)


def _left(count: Tally) -> str:
    """A range, since a small study cannot say how many of its labels are wrong."""
    if count.limits is None:
        return "unknown"
    low, high = (round(limit) for limit in count.limits)
    return f"{low:,}" if low == high else f"{low:,} to {high:,}"


def _agreement(worklist: Worklist, decided: ReviewState) -> None:
    st.subheader("Agreement", anchor=False)
    definite = ([answer for answer in said.values() if answer != UNSURE] for said in decided.answers.values())
    found = {"Reviewers": alpha(definite), "The table's readers": alpha(worklist.readers.to_numpy().tolist())}
    for who, (figure, items) in found.items():
        if items:
            told = "full agreement" if figure is None else f"alpha {figure:.2f}"
            st.write(f"{who}: **{told}** on {wording.counted(items, 'image')} read more than once.")
    if any(items for _, items in found.values()):
        st.caption("Alpha and kappa are 1 for full agreement and 0 for chance. Above 0.8 is good.")
    else:
        st.write("No image has been read twice yet. Assign blind reads under “Readings”.")
    if readers := {str(name): column.to_numpy(object) for name, column in worklist.readers.items()}:
        table(reading_results.pairwise(worklist, readers, {}))
