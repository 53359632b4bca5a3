"""On Home: what is damaged, and what is in the bin."""

import streamlit as st

from sepl_core import wording
from sepl_core.ui import access, manage, selection
from sepl_core.ui.text import guarded, plain
from sepl_core.workspace import damage, files, recycle_bin
from sepl_core.workspace.damage import Damage
from sepl_core.workspace.recycle_bin import Item
from sepl_core.workspace.studies import Study


def damaged(found: list[Damage]) -> None:
    for one in found:
        state = "needs a newer SEPL" if one.too_new else "is damaged"
        with st.container(border=True, gap="xsmall"):
            with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
                title = plain(f"The {one.kind} “{one.name}” {state}.")
                st.markdown(f":red[:material/error:] **{title}** {_way_out(one)}", width="stretch")
                if one.repairable and manage.owners_button("Repair", f"repair {one.folder.name}"):
                    _repair(one)
                if manage.owners_button("Delete", f"delete damaged {one.folder.name}", type="tertiary"):
                    manage.delete(one.kind, one.folder, one.name)
            st.caption(plain(one.reason))


def bin_contents() -> None:
    if not (items := recycle_bin.items()):
        return
    st.header("Bin", anchor=False)
    with st.container(border=True):
        for item in items:
            _item(item)
        with st.container(horizontal=True, vertical_alignment="center"):
            st.caption(f"What you delete stays here for {recycle_bin.DAYS} days, then goes for good.", width="stretch")
            if manage.owners_button("Empty the bin", "empty bin", type="tertiary"):
                _empty(items)


def _way_out(one: Damage) -> str:
    if one.too_new:
        return ""
    if one.kind == "run":
        return "Train it again, or restore a backup."
    return "If you have a backup, restore it. Other studies are not affected."


def _item(item: Item) -> None:
    its_runs = len(item.held("runs"))
    by_whom = f" by {item.by}" if item.by else ""
    about = [
        f"study with {wording.counted(its_runs, 'run')}" if item.kind == "study" else "run",
        f"deleted on {item.deleted[:10]}{by_whom}",
        f"{wording.counted(item.days_left, 'day')} left",
        wording.size(files.size_on_disk(item.folder)),
    ]
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        st.markdown(f"{plain(item.name)}  \n:gray[:small[{plain(' · '.join(about))}]]", width="stretch")
        pressed = st.button("Bring back", f"bring back {item.id}", icon=":material/restore_from_trash:")
        if manage.owners_button("Delete for good", f"empty {item.id}", type="tertiary"):
            _empty([item])
    if pressed:
        with guarded():
            selection.tell(f"Brought back as “{recycle_bin.bring_back(item)}”.")
            st.rerun()


@st.dialog("Delete for good?")
def _empty(items: list[Item]) -> None:
    names = wording.listed([f"“{item.name}”" for item in items], "and")
    st.write(plain(f"{names} will be gone, with any review decisions and uploaded images. This cannot be undone."))
    if st.button("Yes, delete for good", type="primary"):
        with guarded():
            access.need_owner()
            recycle_bin.empty(items)
            st.rerun()


@st.dialog("Go on without what is damaged?", width="medium")
def _repair(one: Damage) -> None:
    st.write(
        "The study keeps all that can still be read. Decisions, blind readings, saved cases or a choice of images to "
        "label that cannot be read will no longer count. The damaged files are kept in the study's folder."
    )
    st.write("If you have a backup, restore that instead.")
    if st.button("Repair the study", type="primary"):
        with guarded():
            access.need_owner()
            selection.tell(damage.repair(Study(one.folder)))
            st.rerun()
