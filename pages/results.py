import streamlit as st

from sepl_core import wording
from sepl_core.reporting import tables
from sepl_core.ui import job_cards, selection
from sepl_core.ui.results import counts, details, downloads, grades, summary
from sepl_core.ui.text import go, heading, plain, views

LABELS = ("Original labels", "Revised labels")

heading("Results", "Can I trust it on images that it never saw, and for whom does it do worse?")
study, run = selection.need_run()
record = run.record
job_cards.forget(record.job)

tests = {(result.kind, result.domain): result for result in record.results}
revised_tests = {(result.kind, result.domain): result for result in record.revised_results}
with st.container(horizontal=True, vertical_alignment="bottom"):
    test = None
    if tests:
        test = st.selectbox("Tested on", tests, 0, lambda key: tables.title(tests[key]), f"test {run.id}", width=340)
    revised = test in revised_tests and views(list(LABELS), "labels") == LABELS[1]
    st.space("stretch")
    if record.main_result and not record.outdated:
        with st.popover("Report", icon=":material/description:"):
            downloads.report_buttons(run)
    with st.popover("Download", icon=":material/download:"):
        downloads.others(run)
    go("Review labels", "review")

if test is None:
    summary.statements(record, None)
    details.wrong_labels(run, study)
else:
    results = revised_tests if revised else tests
    shown = details.Shown(run, study, results[test], list(results.values()), revised)
    summary.statements(record, shown.result)
    if test in revised_tests:
        summary.both_labels(tests[test], revised_tests[test])
    summary.tiles(record, shown.result)
    weak_spots = st.container()
    if record.context_results and not revised:
        summary.with_context(record, shown.result)
    if parent := next((other for other in selection.all_runs(study) if other.id == record.parent), None):
        summary.before_and_after(run, parent, shown.result)
    parts = {
        **({"Grades": grades.by_grade} if record.grades else {}),
        "By class": details.by_class,
        **({f"By {study.domain_word}": details.by_domain} if len(tests) > 1 else {}),
        "By patient": details.by_patient,
        "Confidence": details.confidence,
        "Layers": details.layers,
        "Wrong labels": lambda shown: details.wrong_labels(run, study),
        **({"Experiment": details.experiment} if run.settings.flip else {}),
    }
    with st.container(horizontal=True, horizontal_alignment="distribute"):
        view = views(list(parts))
        shown.counts.offer_headlines()
    parts[view](shown)
    with weak_spots:
        grades.leanings_box(shown)
        counts.weak_spots_box(run, study, shown.result, revised)
    st.caption("Scored against the study's own labels. Where those are wrong, a right answer counts as a mistake.")
st.caption(plain(f"Method: {record.method}. It took about {wording.duration(record.seconds)} on {record.device}."))
