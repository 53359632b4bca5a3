"""What waits for the person at the screen, or, until they have given a name, for anyone."""

import streamlit as st

from sepl_core import wording
from sepl_core.review import protocol, queues
from sepl_core.review.state import person
from sepl_core.ui import identity, selection
from sepl_core.ui.text import onward, page, plain
from sepl_core.workspace.studies import Study


def show(studies: list[Study]) -> None:
    me = identity.current()
    found = [(study, one) for study in studies for one in protocol.waiting(study, me)]
    if not (found := [(study, one) for study, one in found if not (me and one.who) or person(one.who) == person(me)]):
        return
    with st.container(border=True, gap="xsmall"):
        st.subheader("Waiting for you" if me else "Waiting", anchor=False)
        for number, (study, one) in enumerate(found):
            work = f"{wording.counted(one.images, 'dispute')} to settle"
            if one.is_reading:
                work = (
                    f"{wording.counted(one.images, 'image')} to read blind" if one.images else "Blind reads to hand in"
                )
            whose = f", for {one.who}" if one.who and not me else ""
            with st.container(horizontal=True, vertical_alignment="center"):
                st.markdown(plain(f"{work} in {study.info.name}{whose}"), width="stretch")
                if onward(plain(f"Go on as {one.who}") if whose else "Open", key=f"waiting {number}"):
                    selection.choose(study.id)
                    st.session_state.update(name=me or one.who, queue=queues.DISAGREE, review="One by one")
                    st.switch_page(page("review"))
