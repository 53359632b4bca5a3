"""What waits for the person at the screen, or, until they have given a name, for anyone."""

import streamlit as st

from sepl_core import wording
from sepl_core.review import protocol, queues
from sepl_core.review.state import person
from sepl_core.ui import identity, selection
from sepl_core.ui.explore import ONE_BY_ONE
from sepl_core.ui.text import onward, page, plain
from sepl_core.workspace.studies import Study


def show(studies: list[Study]) -> None:
    me = identity.current()
    found = [(study, work) for study in studies for work in protocol.waiting(study, me) if _may_be_for(me, work)]
    if not found:
        return
    with st.container(border=True, gap="xsmall"):
        st.subheader("Waiting for you" if me else "Waiting", anchor=False)
        for number, (study, work) in enumerate(found):
            whose = f", for {work.who}" if work.who and not me else ""
            with st.container(horizontal=True, vertical_alignment="center"):
                st.markdown(plain(f"{_in_words(work)} in {study.info.name}{whose}"), width="stretch")
                if onward(plain(f"Go on as {work.who}") if whose else "Open", key=f"waiting {number}"):
                    selection.choose(study.id)
                    st.session_state.update(name=me or work.who, queue=queues.DISAGREE, review=ONE_BY_ONE)
                    st.switch_page(page("review"))


def _may_be_for(me: str, work: protocol.Waiting) -> bool:
    return not me or not work.who or person(work.who) == person(me)


def _in_words(work: protocol.Waiting) -> str:
    if not work.is_reading:
        return f"{wording.counted(work.images, 'dispute')} to settle"
    return f"{wording.counted(work.images, 'image')} to read blind" if work.images else "Blind reads to hand in"
