import streamlit as st

from sepl_core import wording
from sepl_core.data import demo
from sepl_core.diagnose import inputs
from sepl_core.reporting import verdict
from sepl_core.reporting.pages import model_card
from sepl_core.ui import selection, session
from sepl_core.ui.diagnose import model_choice
from sepl_core.ui.text import Bar, heading, plain, views

heading("Diagnose", wording.NOT_A_DEVICE)
run = model_choice.choose()
whole_folder = st.sidebar.toggle("Upload a whole folder")
card_slot = st.sidebar.container()
model_choice.importer()

if message := st.session_state.pop("just_saved", None):
    st.toast(plain(message), icon=":material/bookmark_added:")
view_slot = st.container()  # always there, so that the first saved case does not move the uploader and empty it
if any((study.folder / "cases").exists() for study in selection.all_studies()):
    with view_slot:
        view = views(["New image", "Saved cases"])
    if view == "Saved cases":
        from sepl_core.ui.diagnose import saved_cases  # loads torch

        saved_cases.show(saved_cases.mine())
        st.stop()

uploads = st.file_uploader(
    "Drop one image, several, or a zip. Nothing is saved unless you ask.",
    accept_multiple_files="directory" if whole_folder else True,
)
if run:
    selection.caveats(run)

with st.spinner("Getting the model ready"):
    from sepl_core.diagnose import sentences  # torch loads here, after the page is on screen
    from sepl_core.ui import networks
    from sepl_core.ui.diagnose import answer_view, batch

    bar = Bar()
    model = networks.diagnoser(run, bar)
    bar.clear()
record = model.record
card_slot.download_button(
    "Model card",
    lambda: model_card(record),
    "model-card.html",
    icon=":material/description:",
    type="tertiary",
    on_click="ignore",
)

files = [(upload.name, upload.getvalue()) for upload in uploads]
upload_id = " ".join(upload.file_id for upload in uploads)
# Someone who is taking the tour has no image of the demo's kind at hand.
if not uploads and record.synthetic:
    if st.button("Draw a new synthetic image", icon=":material/brush:"):
        session.advance("drawing")
    if number := session.counter("drawing"):
        upload_id = f"New drawing {number}"
        files = [(upload_id, demo.new_picture(number))]

knows = f"**{plain(record.name)}** knows {plain(sentences.known_images(record))}."
if not files:
    st.session_state.pop("answers", None)
    with st.container(border=True):
        st.markdown(knows)
        st.markdown("\n".join(f"- {plain(line)}" for line in verdict.limits(record) if line != verdict.OUTDATED))
    networks.warm_up(model)
    st.stop()

st.markdown(f":small[{knows} {plain(' '.join(record.limits))}]")
items = inputs.from_uploads(files)
st.session_state.upload = upload_id
answers = session.remembered("answers", (model, upload_id), lambda: model.answer(items, bar))
bar.clear()
if len(answers) == 1:
    answer_view.show(model, run, answers[0], items[0])
else:
    batch.show(model, run, answers, items, upload_id)
