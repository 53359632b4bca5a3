"""A change to a study that waits for a yes, and the last one, which can be undone."""

import streamlit as st

from sepl_core.importing import changes, difference
from sepl_core.importing.changes import Draft
from sepl_core.importing.choices import quoted
from sepl_core.ui.text import guarded, plain
from sepl_core.workspace.studies import Study


def waiting(study: Study) -> bool:
    """Says whether there is one."""
    if not (draft := changes.pending(study)):
        return False
    # The buttons belong to this draft, so a click on an older page cannot apply a later one unseen.
    key = changes.version(draft.folder)
    with st.container(border=True):
        st.subheader(f"What would change in {plain(study.info.name)}", anchor=False)
        if not draft.is_current:
            st.warning("The study has changed since these files were checked. Discard this, and give the files again.")
        else:
            _bullets(draft.sentences or ["Nothing: the study already has all of this."])
            _details(study, draft)
        with st.container(horizontal=True):
            apply = st.button("Apply", f"apply {key}", type="primary", disabled=not draft.is_current)
            discard = st.button("Discard", f"discard {key}")
        with guarded():
            if apply:
                draft.apply()
                st.rerun()
            if discard:
                draft.discard()
                st.rerun()
    return True


def last(study: Study) -> None:
    if not changes.can_undo(study):
        return
    seen = changes.version(study.folder)
    with st.popover("Undo", icon=":material/undo:", key=f"undo menu {seen}"):
        st.write("The last change to this study:")
        _bullets(study.info.change)
        st.caption("Undoing it keeps the runs and the review decisions.")
        if st.button("Undo this change", f"undo {seen}", type="primary"):
            with guarded():
                changes.undo(study, seen)
                st.rerun()


def _bullets(sentences: list[str]) -> None:
    st.markdown("\n".join(f"- {plain(sentence)}" for sentence in sentences))


def _details(study: Study, draft: Draft) -> None:
    after = draft.study
    added = after.images[~after.images["key"].isin(study.images["key"])]
    if len(added):
        counts = added["label"].value_counts()
        by_class = ", ".join(f"{after.class_name(str(label)) or 'no label'} ({n:,})" for label, n in counts.items())
        st.caption(plain(f"New images: {quoted(added['image_id'].tolist())}. Their labels: {by_class}."))
    changed = difference.relabelled(study, after.info, after.images)
    changed = changed[changed["before"] != ""]
    if len(changed):
        shown = {
            "Image": changed["image_id"],
            "Label now": changed["before"].map(study.class_name),
            "Label after": changed["after"].map(after.class_name),
        }
        st.dataframe(shown, hide_index=True, height=min(36 * (len(changed) + 1), 250), alt="Labels that would change")
    seen = set(map(tuple, study.not_imported[["image", "reason"]].to_numpy().tolist()))
    lost = [row for row in after.not_imported[["image", "reason"]].to_numpy().tolist() if tuple(row) not in seen]
    if lost:
        st.warning(
            plain(f"Rows or images that could not be used: {len(lost):,}. The first is {lost[0][0]}: {lost[0][1]}"),
            icon=":material/warning:",
        )
