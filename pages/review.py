import streamlit as st

from sepl_core.review import protocol
from sepl_core.ui import identity, manage, selection
from sepl_core.ui.review import actions, blind, screen, summary
from sepl_core.ui.text import heading

top = st.container(horizontal=True, vertical_alignment="center", gap="xsmall")
with top.container(width="stretch"):
    heading("Review", "Which labels should I look at, and what do I decide? Your own files are never changed.")
worklist = selection.worklist()
name = identity.need()

if task := protocol.task_of(worklist.study, name):
    blind.show(worklist, task)
else:
    decided = worklist.review_state()
    with top:
        summary.retrain_button(worklist, decided)
        with st.popover("Export", icon=":material/download:"):
            if worklist.experiment:
                st.caption("Decisions about flipped labels stay with the experiment, and change no exported label.")
            manage.export_buttons(worklist.study)
    if worklist.run:
        selection.caveats(worklist.run)
    screen.show(worklist, decided, name)
actions.listen()
