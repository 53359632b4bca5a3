import streamlit as st

from sepl_core import compare, spreadsheet, wording
from sepl_core.reporting.pages import model_card
from sepl_core.review import suspects
from sepl_core.ui import job_cards, result_views, selection
from sepl_core.ui.text import go, heading, plain, views

heading("Results", "How well does it do on images it never saw, and for whom does it do worse?")
study, run = selection.need_run()
record = run.record
job_cards.forget(record.job)


def exported() -> bytes:
    from sepl_core.diagnose import models  # loads torch

    return models.export(run)


DOWNLOADS = {
    "Model card": ("model-card.html", lambda: model_card(record)),
    "The model, for another computer": ("model.sepl", exported),
    "Its answer for every image": ("answers.csv", lambda: spreadsheet.to_csv(suspects.answers_table(run), bom=True)),
    "Suspected labels": ("suspects.csv", lambda: spreadsheet.to_csv(suspects.suspects(run), bom=True)),
}

with st.container(horizontal=True, vertical_alignment="bottom"):
    titles = [
        f"{compare.result_title(result)} ({wording.counted(result['images'], 'image')})" for result in record.results
    ]
    index = (
        st.selectbox("Tested on", range(len(titles)), format_func=titles.__getitem__, width=360, key=f"test {run.id}")
        if titles
        else None
    )
    st.space("stretch")
    with st.popover("Download", icon=":material/download:"):
        for label, (name, make) in DOWNLOADS.items():
            st.download_button(label, make, name, on_click="ignore", type="tertiary")
    go("Review labels", "review")

if parent := next((other for other in selection.all_runs(study) if other.id == record.parent), None):
    result_views.before_and_after(run, parent)
if index is None:
    result_views.wrong_labels(run, study, {})
else:
    result = record.results[index]
    result_views.headline(result)
    parts = {
        "By class": result_views.by_class,
        **({"By domain": result_views.by_domain} if len(titles) > 1 else {}),
        "By patient": result_views.by_patient,
        "Confidence": result_views.confidence,
        "Layers": result_views.layers,
        "Wrong labels": result_views.wrong_labels,
        **({"Experiment": result_views.experiment} if run.settings.flip else {}),
    }
    parts[views(list(parts))](run, study, result)
    if not run.settings.flip:
        st.caption("Scored against the study's own labels. Where those are wrong, a right answer counts as a mistake.")
for note in record.notes:
    st.caption(f":material/info: {plain(note)}")
st.caption(
    plain(
        f"{run.settings.method_name.capitalize()}, "
        f"trained in about {wording.duration(record.seconds)} on {record.device}."
    )
)
