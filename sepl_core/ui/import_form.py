"""Give SEPL files, see how it will read them, and import."""

from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import streamlit as st

from sepl_core.data import download, sources
from sepl_core.errors import SeplError
from sepl_core.importing import changes
from sepl_core.importing.plan import Plan
from sepl_core.importing.study import Request
from sepl_core.ui import access, import_plan, job_cards, session, study_changes
from sepl_core.ui.text import guarded, plain, typed_path, views
from sepl_core.workspace import files, jobs, studies
from sepl_core.workspace.studies import Study

FILES = "Upload files"
FOLDER = "Upload a folder"
PATH = "From a path"
PUBLIC = "Public data sets"
UNNAMED = "My study"


def form(adding_to: Study | None) -> None:
    source = views([FILES, FOLDER, PATH] if adding_to else [FILES, FOLDER, PATH, PUBLIC], "source")
    with guarded():
        if source == PUBLIC:
            _public_sets()
            return
        request = _from_path() if source == PATH else _from_uploads(source == FOLDER, bool(adding_to))
        if request:
            _confirm(request, adding_to)
        else:
            kept = "Your images stay where they are and are never changed. " if source == PATH else ""
            st.caption(
                f"{kept}Labels can come from a spreadsheet, or from folders such as *clinic / diagnosis / image*."
            )


def uploader(label: str, whole_folder: bool = False) -> list[Any]:
    """A new one after each job. The old one would look empty while the server still held its files."""
    key = f"{label} {session.counter('uploads_taken')}"
    return st.file_uploader(label, accept_multiple_files="directory" if whole_folder else True, key=key)


def request_for(uploads: list[Any], path: Path | None = None, table: Path | None = None) -> Request | None:
    """Named after the first upload, or else the path."""
    roots = access.import_roots()
    if not uploads:
        return Request([path], path.stem or UNNAMED, table, roots=roots) if path else None
    folder = staged(uploads)
    paths = sorted(folder.iterdir())
    bundles = [one for one in paths if one.is_dir() or one.suffix.lower() in (".zip", ".npz")]
    name = bundles[0].stem if bundles else UNNAMED
    return Request(paths, name, uploads=folder, roots=None if roots is None else [*roots, folder])


def start_job(kind: str, title: str, request: Request, plan: Plan, **further: Any) -> None:
    """A job that begins with an import. It takes the staged uploads over."""
    job = jobs.create(kind, title, {})
    roots = access.import_roots()
    paths = list(map(Path, request.paths))
    if request.uploads:
        files.move(request.uploads, job.folder / "uploads")
        paths = [job.folder / "uploads" / path.name for path in paths]
        del st.session_state.staged
        session.advance("uploads_taken")
    job.request = further | {
        "name": request.name,
        "roles": asdict(request.choices),
        "add": request.add,
        "replace": request.replace,
        "digest": plan.digest,
        "paths": list(map(str, paths)),
        "labels": request.labels and str(request.labels),
        "roots": None if roots is None else list(map(str, roots)),
        "uploaded": bool(request.uploads),
    }
    import_plan.forget()
    job_cards.start(job)
    st.rerun()


def _from_uploads(whole_folder: bool, adding: bool) -> Request | None:
    if whole_folder:
        return request_for(uploader("A folder of images, with their spreadsheet if there is one", whole_folder=True))
    alone = "a spreadsheet alone, for images that are already here" if adding else "MedMNIST .npz files"
    return request_for(uploader(f"Images or zips, with their spreadsheet if there is one; or {alone}"))


def _from_path() -> Request | None:
    left, right = st.columns(2)
    path = left.text_input("Folder, zip, table or .npz file", placeholder="Paste its path and press Enter")
    table = right.text_input("Table of labels, if it is somewhere else", placeholder="Optional")
    return request_for([], typed_path(path), typed_path(table))


def staged(uploads: list[Any]) -> Path:
    """A folder that is deleted with the session, unless it is imported."""
    ids = [upload.file_id for upload in uploads]
    return Path(session.remembered("staged", ids, lambda: _written(uploads)).name)


def _written(uploads: list[Any]) -> TemporaryDirectory[str]:
    folder = files.lasting_scratch()
    for upload in uploads:
        path = upload.name.replace("\\", "/").replace(":", "_")
        parts = [part for part in path.split("/") if part.strip(". ")]  # so that none leads out of the folder
        if not parts or any(map(sources.is_hidden, parts)):
            continue
        target = Path(folder.name, *parts)
        if target.exists():
            raise SeplError(f"Two of the files are called {target.name}. Upload the folder that holds them both.")
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(upload.getbuffer())
    return folder


def _confirm(request: Request, adding_to: Study | None) -> None:
    if adding_to:
        request.name = adding_to.id
        request.add = True
    else:
        request.name = st.text_input("Name of the study", request.name, files.LONGEST_NAME, width=340)
    study = adding_to or studies.by_name(request.name)
    if study and changes.pending(study):
        st.info("Another change to this study is waiting. Apply or discard it first.", icon=":material/info:")
        study_changes.waiting(study)
        return
    if not (plan := import_plan.settle(request)):
        return
    import_plan.show(plan)
    if study and not adding_to:
        st.info(
            "A study has this name. Importing again replaces its table, and keeps its runs and review decisions.",
            icon=":material/info:",
        )
        request.replace = st.checkbox("Also remove its images that came from elsewhere")
    if st.button("See what would change" if study else "Import", type="primary"):
        title = f"Checking the files for {study.info.name}" if study else f"Importing {request.name}"
        start_job("import", title, request, plan)


def _public_sets() -> None:
    left, right = st.columns(2, border=True)
    with left:
        st.subheader("HAM10000", anchor=False)
        st.write("10,015 dermoscopy images of seven kinds of pigmented lesion, from four clinics.")
        _download_button("ham10000", download.HAM10000)
    with right:
        st.subheader("MedMNIST", anchor=False)
        offers = {name: offer for name, offer in download.offers().items() if name != "ham10000"}
        name = st.selectbox("Set and size", offers, format_func=lambda name: offers[name].title)
        _download_button(name, offers[name])


def _download_button(name: str, offer: download.Offer) -> None:
    finding = st.selectbox("The finding to study, against its absence", offer.findings) if offer.findings else None
    study = f"{offer.title}, {finding}" if finding else offer.title
    st.caption(plain(f"Download: {offer.size}. Licence: {offer.licence}."))
    if st.button(f"Download {plain(offer.title)}", icon=":material/download:"):
        job_cards.launch("download", f"Getting {offer.title}", {"set": name, "name": study, "finding": finding})
