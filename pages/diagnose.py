import pandas as pd
import streamlit as st

from sepl_core import spreadsheet, wording
from sepl_core.data import demo
from sepl_core.diagnose import inputs
from sepl_core.reporting import verdict
from sepl_core.reporting.pages import model_card
from sepl_core.ui import selection
from sepl_core.ui.text import guarded, heading, plain

heading("Diagnose", wording.NOT_A_DEVICE)
runs = {run.id: run for run in selection.all_runs()}
names = {"": "Starter model"} | {
    key: run.record.name + " (flipped labels)" * bool(run.settings.flip) for key, run in runs.items()
}
wanted = st.session_state.get("model", st.query_params.get("model", ""))
chosen = st.sidebar.selectbox("Model", names, list(names).index(wanted) if wanted in names else 0, names.__getitem__)
if chosen != wanted:
    st.session_state.model = chosen
    st.rerun()
st.query_params.from_dict({"model": chosen} if chosen else {})
run = runs.get(chosen)
whole_folder = st.sidebar.toggle("Upload a whole folder")
card_slot = st.sidebar.container()
with st.sidebar.popover("Import a model", icon=":material/upload:", type="tertiary"):
    if (model_file := st.file_uploader("A .sepl file from another computer", "sepl")) and st.button(
        "Import", type="primary"
    ):
        with guarded():
            from sepl_core.diagnose import models

            st.session_state.model = models.import_model(model_file.getvalue()).id
            st.rerun()

uploads = st.file_uploader(
    "Drop one image, several, or a zip. Nothing is saved.", accept_multiple_files="directory" if whole_folder else True
)
if run:
    selection.caveats(run)
intro = st.empty()

with st.spinner("Getting the model ready"):
    from sepl_core.diagnose import sentences
    from sepl_core.ui import answer_view, networks  # torch loads here, after the page is on screen

    bar = networks.Bar()
    model = networks.diagnoser(run, bar)
    bar.slot.empty()
card_slot.download_button(
    "Model card",
    lambda: model_card(model.record),
    "model-card.html",
    icon=":material/description:",
    type="tertiary",
    on_click="ignore",
)
files = [(upload.name, upload.getvalue()) for upload in uploads]
key: object = (model, [upload.file_id for upload in uploads])
# Someone who is taking the tour has no image of the demo's kind at hand.
if not uploads and model.record.synthetic:
    if st.button("Draw a new synthetic image", icon=":material/brush:"):
        st.session_state.drawing = st.session_state.get("drawing", 0) + 1
    if number := st.session_state.get("drawing"):
        files = [(f"New drawing {number}", demo.new_picture(number))]
        key = (model, number)
if not files:
    st.session_state.pop("answers", None)
    with intro.container(border=True):
        st.markdown(
            f"**{plain(model.record.name)}** knows "
            f"{plain(model.record.description or f'the images of {model.record.study_name}')}."
        )
        st.markdown("\n".join(f"- {plain(line)}" for line in verdict.limits(model.record) if line != verdict.OUTDATED))
    networks.warm_up(model)
    st.stop()

items = inputs.from_uploads(files)
if st.session_state.get("answers", (None,))[0] != key:
    st.session_state.answers = key, model.answer(items, bar)
    bar.slot.empty()
answers = st.session_state.answers[1]

if len(answers) == 1:
    answer_view.show(model, run, answers[0], items[0])
elif st.toggle("These photos all show one lesion"):
    usable = [index for index, answer in enumerate(answers) if answer.status == "ok"]
    if usable:
        st.caption(f"One answer from {len(usable)} of the {len(answers)} photos. The map shows the first.")
    answer_view.show(model, run, model.together(answers), items[usable[0] if usable else 0])
else:
    order = sorted(range(len(answers)), key=lambda index: answers[index].urgency, reverse=True)
    table = pd.DataFrame([sentences.brief(model, answers[index]) for index in order])
    picked = st.dataframe(
        table,
        hide_index=True,
        on_select="rerun",
        selection_mode="single-row-required",
        height=250 if len(table) > 6 else "auto",
        key=f"table {hash(repr(key))}",
    )
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption("The most concerning come first. Choose a row to see its answer.", width="stretch")
        csv = spreadsheet.to_csv(model.table([answers[index] for index in order]), bom=True)
        st.download_button("Download all (CSV)", csv, "predictions.csv", icon=":material/download:", on_click="ignore")
    index = order[next(iter(picked.selection.rows), 0)]
    answer_view.show(model, run, answers[index], items[index])
