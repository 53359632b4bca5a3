"""Several uploads: a summary and a table, or one answer for one lesion."""

import pandas as pd
import streamlit as st

from sepl_core import spreadsheet
from sepl_core.diagnose import sentences
from sepl_core.diagnose.diagnoser import Answer, Diagnoser
from sepl_core.diagnose.inputs import Item
from sepl_core.ui.diagnose import answer_view
from sepl_core.ui.text import plain
from sepl_core.workspace.runs import Run

ROWS_SHOWN = 6
TABLE_HEIGHT = 250


def show(model: Diagnoser, run: Run | None, answers: list[Answer], items: list[Item], upload_id: str) -> None:
    # Keyed by the upload, so that it is off again for the next patient's files.
    if st.toggle("These photos all show one lesion", key=f"one lesion {upload_id}"):
        _as_one_lesion(model, run, answers, items)
        return
    order = model.most_urgent_first(answers)
    ordered = [answers[index] for index in order]
    st.markdown(f"**{plain(sentences.summary(model, answers))}**")
    picked = st.dataframe(
        pd.DataFrame([sentences.brief(model, answer) for answer in ordered]),
        hide_index=True,
        on_select="rerun",
        selection_mode="single-cell",  # a row is otherwise chosen only by its tick box
        height=TABLE_HEIGHT if len(answers) > ROWS_SHOWN else "auto",
        key=f"table {id(model)} {upload_id}",
    )
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption(f"{sentences.order(model)} Click a file to see its answer.", width="stretch")
        csv = spreadsheet.to_csv(model.table(ordered), bom=True)
        st.download_button("Download all (CSV)", csv, "predictions.csv", icon=":material/download:", on_click="ignore")
    index = order[next((row for row, _ in picked.selection.cells), 0)]
    answer_view.show(model, run, answers[index], items[index])


def _as_one_lesion(model: Diagnoser, run: Run | None, answers: list[Answer], items: list[Item]) -> None:
    usable = [index for index in model.most_urgent_first(answers) if answers[index].status == "ok"]
    shown = usable[0] if usable else 0
    if usable:
        st.caption(
            plain(f"One answer from {len(usable)} of the {len(answers)} photos. The map shows {items[shown].name}.")
        )
        if left_out := [f"{answer.name} ({answer.status})" for answer in answers if answer.status != "ok"]:
            st.warning(plain(f"Left out: {', '.join(left_out)}."), icon=":material/warning:")
    answer_view.show(model, run, model.together(answers), items[shown])
