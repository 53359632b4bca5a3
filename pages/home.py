import shutil

import streamlit as st

from sepl_core import wording
from sepl_core.ui import backups, job_cards, manage, safety, selection, waiting
from sepl_core.ui.text import go, heading, page, plain
from sepl_core.workspace import damage, files, jobs
from sepl_core.workspace.records import EVALUATION
from sepl_core.workspace.runs import Run

heading(
    "SEPL",
    "Learn from medical images whose labels hold mistakes, find those mistakes, "
    "and get a second opinion on a new image.",
)
if selection.is_gone("study"):
    selection.say_gone("study")
busy = job_cards.panel("demo", "import", "download", "train", "look", "adapt", jobs.DAMAGED)
studies = selection.all_studies()
runs = selection.all_runs()
damaged = damage.survey()

safety.damaged(damaged)
waiting.show([study for study in studies if study.folder not in {one.folder for one in damaged}])

diagnose, load, demo = st.columns(3, border=True)
with diagnose:
    st.subheader(":material/stethoscope: Diagnose an image", anchor=False)
    st.container(height="stretch").write("Drop in a dermoscopy photo. A model is ready, so there is nothing to train.")
    go("Diagnose", "diagnose")
with load:
    st.subheader(":material/photo_library: Check your labels", anchor=False)
    st.container(height="stretch").write("Load your own images or a public set, train, and review the labels in doubt.")
    go("Load images", "data", primary=False, task="new")
with demo:
    st.subheader(":material/play_circle: Take the tour", anchor=False)
    st.container(height="stretch").write(
        "A study of synthetic drawings from four made-up sites. Ready in about a minute."
    )
    if st.button("Start the demo", disabled=busy):
        job_cards.launch("demo", "Preparing the demo", {})


def entry(title: str, about: list[str], key: str) -> str | None:
    """One line of the list. Returns the button that was pressed."""
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        st.markdown(f"{title}  \n:gray[:small[{plain(' · '.join(filter(None, about)))}]]", width="stretch")
        pressed = {
            "Open": st.button("Open", f"Open {key}"),
            "Rename": st.button("Rename", f"Rename {key}", type="tertiary"),
            "Delete": manage.owners_button("Delete", f"Delete {key}", type="tertiary"),
        }
    return next((label for label in pressed if pressed[label]), None)


def list_runs(listed: list[Run], study_id: str) -> None:
    for run in listed:
        flipped = f"experiment with {run.settings.flip:.0%} of labels flipped" if run.settings.flip else ""
        about = [
            run.record.method,
            flipped,
            "should be trained again" if run.record.outdated else "",
            run.record.created[:10],
            wording.size(files.size_on_disk(run.folder)),
        ]
        match entry(f":material/model_training: {plain(run.record.name)}", about, run.id):
            case "Open":
                selection.choose(study_id, run.id)
                if run.record.kind != EVALUATION:
                    st.session_state.model = run.id
                st.switch_page(page("results" if study_id else "diagnose"))
            case "Rename":
                manage.rename(run, run.record.name)
            case "Delete":
                manage.delete("run", run.folder, run.record.name)


if studies:
    st.header("Your studies", anchor=False)
for study in studies:
    with st.container(border=True):
        info = study.info
        about = [
            wording.counted(info.count, "image"),
            wording.counted(len(info.classes), "class", "classes"),
            wording.size(files.size_on_disk(study.folder)),
        ]
        match entry(f"**{plain(info.name)}**", about, study.id):
            case "Open":
                selection.choose(study.id)
                st.switch_page(page("data"))
            case "Rename":
                manage.rename(study, info.name)
            case "Delete":
                manage.delete("study", study.folder, info.name)
        list_runs([run for run in runs if run.record.study == study.id], study.id)
if others := [run for run in runs if run.record.study not in {study.id for study in studies}]:
    st.header("Other models" if any(run.record.study for run in others) else "Imported models", anchor=False)
    with st.container(border=True):
        list_runs(others, "")
safety.bin_contents()

with st.container(horizontal=True, vertical_alignment="center"):
    st.caption("No image or patient detail leaves this computer.", width="stretch")
    if manage.owners_button("Restore a backup", "restore", type="tertiary", icon=":material/unarchive:"):
        backups.restore()
    if (cached := files.size_on_disk(files.home("cache"))) and not busy:
        hint = "What SEPL remembers about images, so that training again takes seconds. It is rebuilt when needed."
        st.button(
            f"Clear the cache ({wording.size(cached)})",
            type="tertiary",
            help=hint,
            on_click=shutil.rmtree,
            args=(files.home("cache"),),
            kwargs={"ignore_errors": True},
        )
