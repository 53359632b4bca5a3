"""Background jobs on screen: progress, cancel, resume."""

from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from sepl_core import wording
from sepl_core.ui import selection
from sepl_core.ui.text import page, plain
from sepl_core.workspace import jobs
from sepl_core.workspace.jobs import Job


def launch(kind: str, title: str, request: dict[str, Any], then: str = "") -> None:
    """A second click on the button must not start a second job. `then` is a page on which to watch it."""
    if not any(job.state == "running" and (job.kind, job.title) == (kind, title) for job in jobs.all_jobs()):
        start(jobs.create(kind, title, request))
    if then:
        st.switch_page(page(then))
    st.rerun()


def start(job: Job) -> None:
    job.start()
    st.session_state.awaited = job.id


def panel(*kinds: str) -> bool:
    """Show the jobs of these kinds, and say whether any is running."""
    found = _of(kinds)
    for job in found:
        if job.state == "done" and st.session_state.get("awaited") == job.id and _has_result(job):
            _open(job)
        elif job.state != "running":
            with _card(job):
                _ended(job)
    if running := [job.id for job in found if job.state == "running"]:
        _watch(running)
    return bool(running)


def forget(job_id: str) -> None:
    """Its result has been seen, so it needs no card any more."""
    for job in jobs.all_jobs():
        if job.id == job_id and job.state == "done":
            job.dismiss()


def _of(kinds: tuple[str, ...]) -> list[Job]:
    return [job for job in jobs.all_jobs() if job.kind in kinds]


def _card(job: Job) -> DeltaGenerator:
    card = st.container(border=True)
    card.markdown(f"**{plain(job.title)}**")
    return card


@st.fragment(run_every=1)
def _watch(ids: list[str]) -> None:
    running = [job for job in jobs.all_jobs() if job.id in ids and job.state == "running"]
    if len(running) < len(ids):
        st.rerun()
    for job in running:
        with _card(job):
            _running(job)


def _running(job: Job) -> None:
    left = f" · about {wording.duration(job.seconds_left)} left in this step" if job.seconds_left else ""
    share = job.done / job.total if job.total else 0.0
    st.progress(min(share, 1.0), plain(job.stage + (f" · {share:.0%}" if job.total else "") + left))
    with st.container(horizontal=True, vertical_alignment="center"):
        st.button("Cancel", f"cancel {job.id}", on_click=job.cancel, disabled=(job.folder / jobs.CANCEL).exists())
        st.caption("You can leave this page or close the tab. The work goes on.")


def _ended(job: Job) -> None:
    can_open = job.state == "done" and _has_result(job)
    can_resume = job.state in ("failed", "cancelled") and not job.request.get("uploaded")
    if job.state in ("failed", jobs.DAMAGED):
        st.error(plain(job.message), icon=":material/error:", title=job.state.capitalize())
    elif job.state == "done":
        st.write("Finished." if can_open else "Finished, but what it made has since been deleted or damaged.")
    else:
        st.write("Cancelled.")
    with st.container(horizontal=True):
        if can_open and st.button("Open", f"open {job.id}", type="primary"):
            _open(job)
        if can_resume and st.button("Resume", f"resume {job.id}", type="primary"):
            start(job)
            st.rerun()
        if st.button("Dismiss", f"dismiss {job.id}"):
            job.dismiss()
            st.rerun()


def _has_result(job: Job) -> bool:
    """A finished job's message is the id of the study or run that it made."""
    study_ids = {study.id for study in selection.all_studies()}
    return job.message in study_ids | {run.id for run in selection.all_runs() if run.record.study in study_ids}


def _open(job: Job) -> None:
    job.dismiss()
    if job.kind in ("look", "adapt") and not job.request["name"]:  # only Train names its run
        selection.choose(job.request["study"], job.message)
        st.session_state.update(step="Look" if job.kind == "look" else "Decide", model=job.request["model"] or "")
        st.switch_page(page("new_clinic"))
    if job.kind in ("train", "demo", "adapt"):
        selection.choose(job.request["study"], job.message)
        st.session_state.model = job.message
        st.switch_page(page("results"))
    selection.choose(job.message)
    st.switch_page(page("data"), query_params={})
