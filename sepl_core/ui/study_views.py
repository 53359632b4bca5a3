"""The parts of the Data screen for a study that exists."""

from functools import lru_cache

import pandas as pd
import streamlit as st

from sepl_core import spreadsheet, wording
from sepl_core.data import setups
from sepl_core.importing import derived
from sepl_core.reporting import shortcuts
from sepl_core.ui import explore, moved_images, selection, session, study_edits
from sepl_core.ui.text import Bar, go, guarded, plain
from sepl_core.workspace.studies import Study

GALLERY = 24


def overview(study: Study) -> None:
    moved_images.notice(study)
    _figures(study)
    _count_table(study)
    _notes(study)
    _buttons(study)
    _shortcuts(study)
    if study.info.plan:
        with st.expander("How the files were read"):
            st.markdown("\n".join(f"- {plain(step)}" for step in study.info.plan))


def gallery(study: Study) -> None:
    images = study.images
    left, middle, right = st.columns(3)
    label = left.selectbox("Class", study.info.classes, None, study.class_name, placeholder="All classes")
    domain = middle.selectbox(study.domain_word.capitalize(), study.domains, None, placeholder="All")
    search = right.text_input("Image name", placeholder="Search")
    wanted = images["image_id"].str.contains(search.strip(), case=False, regex=False)
    if label is not None:
        wanted &= images["label"] == label
    if domain is not None:
        wanted &= images["domain"] == domain
    explore.tiles(explore.Picked("From the gallery", images["key"][wanted].tolist(), study.id), GALLERY)


def left_out(study: Study) -> None:
    if study.left_out.empty:
        st.success("Nothing was left out: every row and every image came in.", icon=":material/check_circle:")
        return
    table = study.left_out[["row", "image", "reason"]].rename(columns=str.title)
    if count := len(study.not_imported):
        st.write(f"Rows or images that could not be imported: {count:,}. Mend them, then use *Add images or labels*.")
    else:
        st.write("Every row and every image came in. These other files were not needed.")
    st.dataframe(table, hide_index=True)
    st.download_button(
        "Download this list", lambda: spreadsheet.to_csv(table, bom=True), "left-out.csv", icon=":material/download:"
    )


def _figures(study: Study) -> None:
    images = study.images
    figures = {
        "Images": len(images),
        "Classes": len(study.info.classes),
        f"{study.domain_word.capitalize()}s": max(1, len(study.domains)),
        f"{study.group_word.capitalize()}s": len(set(images["group"].unique()) - {""}),
    }
    for (title, count), cell in zip(figures.items(), st.columns(4), strict=True):
        cell.metric(title, f"{count:,}" if count else "–", border=True)


def _notes(study: Study) -> None:
    if not study.has_groups:
        st.warning(plain(wording.NO_GROUPS), icon=":material/warning:")
    if study.info.trusted:
        proof = f"“{study.info.roles['confirmed']}” is {wording.listed(study.info.trusted)}"
        trusted = wording.counted(int(study.trusted.sum()), "label")
        st.info(plain(f"Trusted over the model: {trusted}, where {proof}."), icon=":material/verified:")
    if study.info.serious:
        names = wording.listed(list(map(study.class_name, study.info.serious)), "and")
        st.info(plain(f"Serious, and so not to be missed: {names}."), icon=":material/priority_high:")
    for note in study.info.notes:
        st.info(plain(note), icon=":material/info:")
    if study.info.readers:
        st.info(plain(f"Labels were merged from the readers {', '.join(study.info.readers)}."), icon=":material/group:")


def _buttons(study: Study) -> None:
    with st.container(horizontal=True):
        go("Train a model", "train")
        hint = "Name, merge or order them, and mark the serious ones."
        if study.info.classes and st.button("Edit the classes", help=hint):
            study_edits.edit_classes(study)
        with st.popover(f"Change the {study.domain_word}s"):
            study_edits.edit_domains(study)
        with st.popover("Mark proven labels"):
            study_edits.edit_proven(study)
        if (setup := setups.available(study.images, study.table)) and not study.info.setup:
            hint = "Makes a second study with the images, classes and domains of the paper's experiment."
            if st.button(f"Use the paper's {setup} set-up", help=hint):
                with guarded():
                    selection.choose(derived.paper_setup(study, setup).id)
                    st.rerun()


def _count_table(study: Study) -> None:
    counts = _counts(study)
    images = study.images
    key = f"counts {session.counter('cells opened')}"
    domains = counts.columns.tolist()
    titles = [name or (f"No {study.domain_word}" if study.domains else "Images") for name in domains]
    shown = counts.set_axis([f"{title} " for title in titles], axis=1)  # the space keeps any from being the total's
    domain_of = dict(zip(shown.columns, domains, strict=True))
    if len(domains) > 1:
        shown["All"] = counts.sum(axis=1)
    shown = shown.rename(index=lambda label: study.class_name(label) or "No label").rename_axis("Class")

    def open_cell() -> None:
        session.advance("cells opened")
        for row, column in st.session_state[key].selection.cells[:1]:
            among = images["label"] == counts.index[row]
            title = shown.index[row]
            if study.domains and column in domain_of:
                among &= images["domain"] == domain_of[column]
                title += f", {column}"
            explore.open_images(title, images["key"][among])

    st.dataframe(
        shown,
        key=key,
        on_select=open_cell,
        selection_mode="single-cell",
        column_config=dict.fromkeys(shown.columns, st.column_config.NumberColumn(format="localized")),
        alt=f"Images by class and {study.domain_word}",
    )
    st.caption("Click a count to see its images.")


@lru_cache(maxsize=4)
def _counts(study: Study) -> pd.DataFrame:
    counts = study.images.groupby(["label", "domain"]).size().unstack(fill_value=0)
    labels = [label for label in [*study.info.classes, ""] if label in counts.index]
    return counts.loc[labels, [domain for domain in [*study.domains, ""] if domain in counts]]


def _shortcuts(study: Study) -> None:
    bar = Bar()
    found = session.remembered("shortcuts", study, lambda: shortcuts.find(study, bar))
    bar.clear()
    if found:
        with st.container(border=True, gap="xsmall"):
            st.markdown(":orange[:material/warning:] **Shortcuts: a model could learn these in place of the disease.**")
            explore.leads(found)
            tested = (
                f"Trust a test on a held-out {study.domain_word}" if study.domains else "Trust a test at another clinic"
            )
            st.caption(f"{tested} over one on these images. Counts are of one image for each {study.group_word}.")
