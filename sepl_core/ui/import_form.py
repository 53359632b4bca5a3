"""Point at files, check what SEPL understood, and import."""

import shutil
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd
import streamlit as st

from sepl_core import wording
from sepl_core.data import download, sources
from sepl_core.data.columns import Roles
from sepl_core.data.scan import Scan, scan
from sepl_core.errors import SeplError
from sepl_core.importing.labels import interpret
from sepl_core.ui import access, job_cards
from sepl_core.ui.text import guarded, plain, views
from sepl_core.workspace import files, jobs, studies
from sepl_core.workspace.studies import Study

SOURCES = ["From a folder", "Upload files", "Public data sets"]
ROLES = {
    "image": ("Image", "The column that names each image's file."),
    "label": ("Label", "The diagnosis or class."),
    "domain": ("Domain", "The clinic, scanner or age. A column of numbers is cut into ranges."),
    "group": ("Lesion or patient", "Images that share this value are never split between training and testing."),
}


def form(adding_to: Study | None) -> None:
    source = views(SOURCES[: 2 if adding_to else 3], "source")
    with guarded():
        if source == SOURCES[2]:
            _public_sets()
        elif source == SOURCES[1]:
            uploads = st.file_uploader(
                "Images or zips, with their spreadsheet if there is one; or MedMNIST .npz files",
                accept_multiple_files=True,
            )
            if uploads:
                folder = staged(uploads)
                tables = [path for path in folder.iterdir() if path.suffix.lower() in sources.TABLE_SUFFIXES]
                _confirm(
                    sorted(folder.iterdir()),
                    tables[0] if len(tables) == 1 else None,
                    Path(uploads[0].name).stem,
                    adding_to,
                    folder,
                )
        else:
            left, right = st.columns(2)
            path = typed_path(
                left.text_input("Folder, zip, table or .npz file", placeholder="Paste its path and press Enter")
            )
            table = typed_path(right.text_input("Table of labels, if it is somewhere else", placeholder="Optional"))
            if path:
                _confirm([path], table, path.stem, adding_to, None)
            else:
                st.caption(
                    "Your images stay where they are and are never changed. Labels can come from a CSV or Excel table, "
                    "or from folder names such as *clinic / diagnosis / image*."
                )


def typed_path(text: str) -> Path | None:
    text = text.strip().strip("\"'")  # "Copy as path" adds quotes
    return Path(text).expanduser().absolute() if text else None


def staged(uploads: list[Any]) -> Path:
    """A folder that is deleted with the session, unless it is imported."""
    key = [upload.file_id for upload in uploads]
    if st.session_state.get("staged", (None,))[0] != key:
        folder = tempfile.TemporaryDirectory(
            prefix=f"{files.process_id()}-", dir=files.home("scratch"), ignore_cleanup_errors=True
        )
        for upload in uploads:
            target = Path(
                folder.name, upload.name.replace("\\", "/").replace(":", "_").rpartition("/")[2].lstrip(".") or "file"
            )
            if target.exists():
                raise SeplError(f"Two of the files are called {target.name}. Upload their folders as one zip.")
            target.write_bytes(upload.getbuffer())
        st.session_state.staged = key, folder
    return Path(st.session_state.staged[1].name)


def _scanned(paths: list[Path], table: Path | None, chosen: Roles, roots: list[Path] | None) -> Scan:
    key = repr((paths, table, chosen, [sources.stamp(str(path)) for path in [*paths, table] if path]))
    kept = st.session_state.setdefault("scans", {})
    if key not in kept:
        with st.spinner("Looking through the files"):
            st.session_state.scans = kept = dict(list(kept.items())[-1:]) | {key: scan(paths, table, chosen, roots)}
    return kept[key]


def _confirm(paths: list[Path], table: Path | None, name: str, adding_to: Study | None, uploads: Path | None) -> None:
    roots = access.import_roots()
    readable = None if roots is None else [*roots, *([uploads] if uploads else [])]
    found = guess = _scanned(paths, table, Roles(), readable)
    st.subheader("What SEPL understood", anchor=False)
    chosen = Roles()
    for (role, (title, hint)), cell in zip(ROLES.items(), st.columns(4), strict=True):
        several = role == "label" and (guess.roles.readers or guess.roles.one_hot)
        default = f"{len(several)} columns together" if several else getattr(guess.roles, role) or "(none)"
        options = list(dict.fromkeys([default, *guess.table.columns, *(["(none)"] if role != "image" else [])]))
        pick = cell.selectbox(
            title, options, help=hint, key=f"{role} {paths} {table}", disabled=role == "image" and not guess.has_table
        )
        if pick != default:
            setattr(chosen, role, "" if pick == "(none)" else pick)
    if chosen != Roles():
        found = _scanned(paths, table, chosen, readable)

    meaning = interpret(found.table, found.roles)
    matched = sum(map(bool, found.files)) or len(found.table)
    classes, domains = (len(set(meaning[column]) - {""}) for column in ("label", "domain"))
    summary = (
        f"From {found.origin}: {wording.counted(matched, 'image')}, {wording.counted(classes, 'class', 'classes')}, "
        f"{wording.counted(max(domains, 1), 'domain')}."
    )
    if matched < len(found.table):
        summary += f" No file was found for {wording.counted(len(found.table) - matched, 'row')}."
    if found.unlisted:
        summary += f" {wording.counted(len(found.unlisted), 'more image')} will come in without a label."
    st.write(plain(summary))
    step = max(1, len(meaning) // 4)
    preview = {
        "Image": found.table[found.roles.image],
        "Label": meaning["label"],
        "Domain": meaning["domain"],
        "Lesion or patient": meaning["group"],
    }
    st.dataframe(
        pd.DataFrame({title: cells.to_numpy()[::step][:4] for title, cells in preview.items()}), hide_index=True
    )

    with st.container(horizontal=True, vertical_alignment="bottom"):
        name = (
            adding_to.info.name
            if adding_to
            else st.text_input("Name of the study", name, files.LONGEST_NAME, width=340)
        )
        again = not adding_to and studies.by_name(name)
        pressed = st.button("Add to the study" if adding_to else "Import again" if again else "Import", type="primary")
    if again:
        st.caption(
            "A study has this name. Importing again replaces its table, and keeps its runs and review decisions."
        )
    if pressed:
        request = {"name": name, "roles": asdict(chosen), "add": bool(adding_to)}
        start_job("import", f"Importing {files.clean_name(name, 'study')}", request, paths, table, uploads)


def start_job(
    kind: str, title: str, request: dict[str, Any], paths: list[Path], table: Path | None, uploads: Path | None
) -> None:
    """A job that begins with an import. It takes the staged uploads over."""
    job = jobs.create(kind, title, {})
    roots = access.import_roots()
    if uploads:
        sources.close_zips()
        shutil.move(uploads, job.folder / "uploads")
        paths = [job.folder / "uploads" / path.name for path in paths]
        table = table and job.folder / "uploads" / table.name
        del st.session_state.staged
    job.request = request | {
        "paths": list(map(str, paths)),
        "labels": table and str(table),
        "roots": None if roots is None else list(map(str, roots)),
        "uploaded": bool(uploads),
    }
    job_cards.start(job)
    st.rerun()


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
    st.caption(plain(f"Download: {offer.size}. Licence: {offer.licence}."))
    if st.button(f"Download {plain(offer.title)}", icon=":material/download:"):
        job_cards.launch("download", f"Getting {offer.title}", {"set": name, "name": offer.title})
