import streamlit as st

from sepl_core.ui import import_form, job_cards, manage, selection, study_changes, study_map, study_views
from sepl_core.ui.text import heading, plain, views

study = selection.current_study()
task = st.query_params.get("task")
heading(
    "Data",
    f"Which images, classes and {study.domain_word if study and not task else 'clinic'}s are there, "
    "and is anything wrong with them?",
)
if job_cards.panel("import", "download"):
    st.stop()

if study and not task and study_changes.waiting(study):
    st.stop()

if study is None or task:
    adding = study if task == "add" else None
    with st.container(horizontal=True, horizontal_alignment="distribute", vertical_alignment="center"):
        st.header(f"Add to {plain(adding.info.name)}" if adding else "New study", anchor=False, width="content")
        if study and st.button("Back", icon=":material/arrow_back:", type="tertiary"):
            st.query_params.pop("task", None)
            st.rerun()
    import_form.form(adding)
    st.stop()

if study.info.synthetic:
    st.info(
        "These images are synthetic: SEPL drew them, and gave some the wrong label on purpose.", icon=":material/brush:"
    )
parts = {
    "Overview": study_views.overview,
    "Gallery": study_views.gallery,
    "Map": study_map.show,
    "Left out": study_views.left_out,
    "Manage": manage.housekeeping,
}
with st.container(horizontal=True, vertical_alignment="center"):
    view = views(list(parts))
    st.space("stretch")
    study_changes.last(study)
    st.button(
        "Add images or labels",
        icon=":material/add_photo_alternate:",
        on_click=st.query_params.update,
        kwargs={"task": "add"},
    )
    st.button("New study", icon=":material/add:", on_click=st.query_params.update, kwargs={"task": "new"})
if view == "Overview" and (count := len(study.not_imported)):
    st.warning(
        f"{count:,} of the rows or images could not be imported. “Left out” gives the reason for each.",
        icon=":material/warning:",
    )
parts[view](study)
