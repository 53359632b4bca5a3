"""Backing a study up, and restoring one. A backup is sent from the disk: a download button would hold it in memory."""

from pathlib import Path
from typing import IO

import streamlit as st

from sepl_core import wording
from sepl_core.data.sources import check_inside
from sepl_core.reporting import backups
from sepl_core.ui import access, large_files, selection
from sepl_core.ui.text import Bar, guarded, page, plain, typed_path
from sepl_core.workspace import backup, files
from sepl_core.workspace.studies import Study


@st.dialog("Back up this study", width="medium")
def back_up(study: Study) -> None:
    with guarded():
        folder = files.lasting_scratch()
        path = Path(folder.name, "backup")
        bar = Bar()
        with files.replacing(path) as file:
            written = backup.write(study, file, bar)
        bar.clear()
        stem = "".join(letter if letter.isalnum() else "-" for letter in study.info.name)
        offer = large_files.Offer(path, f"{stem}-{files.now()[:10]}.sepl-backup")
        st.session_state.backup = folder, offer  # both end with the session, or with its next backup
        st.write(plain(backups.written(written)))
        st.link_button(
            f"Download ({wording.size(path.stat().st_size)})",
            large_files.address(offer),
            type="primary",
            icon=":material/download:",
        )
        st.caption("It holds patients' data and is not encrypted. Keep it as you keep their records.")


@st.dialog("Restore a backup", width="medium")
def restore() -> None:
    st.write(
        "The study comes in with its runs and review log. If it is already here you get a second copy, "
        "and if it is here but damaged it is mended."
    )
    upload = st.file_uploader("A backup that SEPL made")
    path = typed_path(st.text_input("Or its path on the computer where SEPL runs", help="For a very large backup."))
    source: Path | IO[bytes] | None = upload or path
    if st.button("Restore", type="primary", disabled=not source) and source:
        bar = Bar()
        with guarded():
            access.need_owner()
            roots = access.import_roots()
            if isinstance(source, Path):
                check_inside(source, roots)
            restored = backup.restore(source, roots, bar)
            selection.choose(restored.study.id)
            selection.tell(backups.restored(restored))
            st.switch_page(page("data"))
        bar.clear()
