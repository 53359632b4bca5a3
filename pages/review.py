import streamlit as st

from sepl_core import wording
from sepl_core.reporting import verdict
from sepl_core.review.reviewer import Reviewer
from sepl_core.review.state import known_as
from sepl_core.review.tally import tally
from sepl_core.review.worklist import QUEUES, STATES, TO_LABEL, Filters
from sepl_core.ui import access, job_cards, selection
from sepl_core.ui.review import actions, case, grid, summary
from sepl_core.ui.text import go, heading, plain, views
from sepl_core.workspace import clinic_plan, files
from sepl_core.workspace.records import TRAINED
from sepl_core.workspace.scores import Finding

heading(
    "Review", "Which labels should I look at, and what do I decide? Your files and original labels are never changed."
)
study, run = selection.need_run()

name = (
    access.signed_in_name()
    or st.session_state.get("name")
    or " ".join(st.query_params.get("reviewer", "").split())[: files.LONGEST_NAME]
)
if not name:
    with st.form("who", width=460):
        typed = st.text_input("Your name", max_chars=files.LONGEST_NAME, help="Every decision is saved under it.")
        if st.form_submit_button("Start reviewing", type="primary") and typed.strip():
            st.session_state.name = known_as(study, typed)
            st.rerun()
    st.stop()
if not access.is_shared():
    st.session_state.name = name
    if st.query_params.get("reviewer") != name:
        st.query_params["reviewer"] = name
st.sidebar.caption(f"Reviewing as **{plain(name)}**")
if not access.is_shared() and st.sidebar.button("Change reviewer", type="tertiary", icon=":material/switch_account:"):
    del st.session_state.name, st.query_params["reviewer"]
    st.rerun()

worklist = actions.worklist_for(run, study)
decided = worklist.review_state()
with st.container(horizontal=True, vertical_alignment="center"):
    view = views(["One by one", "Grid", "Progress"])
    queues = [TO_LABEL, *QUEUES] if clinic_plan.read(study).in_turns and run.record.kind != TRAINED else QUEUES
    queue_name = st.selectbox(
        "Queue", queues, key="queue", bind="query-params", label_visibility="collapsed", width=230
    )
    filter_slot = st.popover("Filters", icon=":material/filter_list:")
    blind = queue_name == TO_LABEL or st.toggle(
        "Blind",
        key="blind",
        bind="query-params",
        help="Hide the label and the model's opinion until you have answered.",
    )
    st.space("stretch")
    undo_slot = st.container(width="content")
with filter_slot:
    state = st.selectbox("Show", STATES, key="state", bind="query-params")
    domain = st.selectbox("Domain", study.domains, None, key="domain", bind="query-params", placeholder="Any")
    label, suggested = (
        None
        if blind
        else st.selectbox(
            title, worklist.classes.tolist(), None, worklist.name, key=key, bind="query-params", placeholder="Any"
        )
        for title, key in (("Label", "label"), ("Suggested class", "suggested"))
    )
if view == "Progress":
    job_cards.panel("train")
    summary.show(worklist, decided)
    st.stop()

if not blind and (fitness := verdict.label_judging(run.record)) and fitness.tone == verdict.BAD:
    st.warning(
        "This model is not good enough to judge labels. Take its doubts as hints only.", icon=":material/warning:"
    )
filters = Filters(queue_name, state, label, domain, suggested)
queue = worklist.queue(decided, name, filters)
adjudicating = queue_name == "Readers disagree" and not blind
reviewer = Reviewer(worklist, name, actions.press(), "blind" if blind else "adjudication" if adjudicating else "")
with undo_slot:
    actions.button(
        "Undo", reviewer, reviewer.undo, "Z", "Undone.", disabled=not (decided.live["reviewer"] == name).any()
    )
notes = [
    wording.counted(len(queue), "case") + (" to label" if queue_name == TO_LABEL else ", the most doubtful first"),
    "" if blind else summary.line(tally(worklist, decided)),
    "your decision here settles the disagreement" if adjudicating else "",
]
done = st.session_state.get("done", "")
st.caption(" · ".join(filter(None, notes)) + (f" · :primary[**{plain(done)}**]" if done else ""))

# The case stays put until this reviewer acts, whatever a colleague decides meanwhile.
context = (worklist, name, filters)
if st.session_state.get("pinned", (None,))[0] != context or not st.session_state.pinned[1]:
    st.session_state.pinned = context, Finding(*queue.iloc[0]) if len(queue) else None
if view == "One by one" and st.session_state.pinned[1]:
    case.show(reviewer, st.session_state.pinned[1], decided)
elif len(queue):
    grid.show(reviewer, queue)
elif queue_name == TO_LABEL:
    st.success("You have been through all the images that were chosen.", icon=":material/task_alt:")
    go("Adapt the model", "new_clinic", step="Adapt", model=run.record.source)
elif queue_name == "Hard cases" and not run.scores.trusted.any():
    st.info("A hard case is a proven label that the model disagrees with. Mark proven labels on Data, and train again.")
else:
    st.success(
        "Nothing is left in this queue. Try another, or retrain and export under “Progress”.",
        icon=":material/task_alt:",
    )
