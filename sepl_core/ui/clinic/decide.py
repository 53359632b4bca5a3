"""Steps 3 and 4: adapt, and judge the result."""

import streamlit as st

from sepl_core import wording
from sepl_core.reporting import decision, verdict
from sepl_core.review import classes, sheet, state
from sepl_core.ui import charts, selection
from sepl_core.ui.clinic.trial import Trial, to_step
from sepl_core.ui.results import summary
from sepl_core.ui.results.downloads import report_buttons
from sepl_core.ui.text import go, pair, plain, table
from sepl_core.workspace import clinic_plan
from sepl_core.workspace.runs import Run

ALERTS = {
    verdict.GOOD: (st.success, "check_circle"),
    verdict.CAUTION: (st.warning, "warning"),
    verdict.BAD: (st.error, "cancel"),
}


def adapt(trial: Trial, looked: Run) -> None:
    study = trial.study
    plan = clinic_plan.read(study)
    labelled = sheet.labelled(study)
    if not labelled:
        st.info("No image has a label yet. Without labels, no way of adapting a model is safe.")
        to_step("Label some images", "Label")
        return
    tests = len(labelled & set(plan.test))
    how = (
        f"{tests:,} are the test sample, which it never learns from"
        if tests
        else "each is tested by a model that left it out"
    )
    st.markdown(
        f"**{wording.counted(len(labelled), 'image')} of this clinic "
        f"{'has' if len(labelled) == 1 else 'have'} a label; {how}.**"
    )
    st.write("Adapting makes a new model for this clinic, in seconds. The one that you started from stays as it is.")
    if waiting := sheet.waiting(study, plan):
        st.warning(
            f"Chosen, and still without a label: {len(waiting):,}. Leaving out the hard ones flatters the test.",
            icon=":material/warning:",
        )
    if new := [label for label, known in classes.match(study, trial.model).items() if not known]:
        st.warning(
            plain(
                f"It will learn these as new classes: {', '.join(new)}. If the model has one under another "
                "name, match the classes under “Look”."
            ),
            icon=":material/add_circle:",
        )
    if st.button("Adapt the model", type="primary", icon=":material/play_arrow:"):
        trial.start("adapt")


def decide(trial: Trial, looked: Run) -> None:
    if not (run := trial.adapted):
        st.info("The model has not been adapted to this clinic yet.")
        to_step("Adapt the model", "Adapt")
        return
    record = run.record
    statement = decision.decide(record)
    alert, icon = ALERTS[statement.tone]
    alert(plain(statement.detail), icon=f":material/{icon}:", title=plain(statement.headline))
    if _is_stale(run, trial):
        st.info(
            "The images, labels or matched classes have changed since this model was adapted. Adapt it again.",
            icon=":material/history:",
        )
    if record.results:
        _before_and_after(run)
    summary.boxed([], record.notes)
    selection.choose(run=run.id)
    with st.container(horizontal=True):
        to_step("Label more", "Label", primary=statement.tone == verdict.CAUTION)
        if statement.tone != verdict.BAD:
            go("Use it on Diagnose", "diagnose", primary=statement.tone == verdict.GOOD, model=run.id)
        go("All results", "results", primary=False)
        if record.main_result:
            with st.popover("Report", icon=":material/description:"):
                report_buttons(run)


def _is_stale(run: Run, trial: Trial) -> bool:
    relabelled = (state.read(trial.study).live["time"] > run.record.created).any()
    rematched = run.record.class_map != classes.match(trial.study, trial.model)
    return relabelled or rematched or len(run.scores.keys) != trial.study.info.count


def _before_and_after(run: Run) -> None:
    record = run.record
    before = record.results_before[0]
    after = record.results[0]
    st.write(plain(f"{decision.how_tested(after)} {decision.gain(record, after)}"))
    table(decision.before_and_after(record))
    if record.revised_results:
        summary.both_labels(after, record.revised_results[0])
    if not after.can_judge:
        return
    names = ["Before", "After"]
    left, right = pair()
    with left:
        charts.intervals(names, [before.accuracy.balanced, after.accuracy.balanced], "balanced", "Balanced accuracy")
    if not after.flagged.too_few:
        with right:
            charts.intervals(names, [before.flagged, after.flagged], "flagged", "Serious cases flagged")
