"""What Results leads with: the verdict, the headline figures, and what review changed."""

import streamlit as st

from sepl_core import wording
from sepl_core.reporting import compare, grades, tables, verdict
from sepl_core.scoring.rates import Rate
from sepl_core.scoring.results import FOLDS, Result
from sepl_core.ui.text import plain, table
from sepl_core.workspace.records import Record
from sepl_core.workspace.runs import Run

MARKS = {
    verdict.GOOD: ":green[:material/check_circle:]",
    verdict.CAUTION: ":orange[:material/warning:]",
    verdict.BAD: ":red[:material/cancel:]",
    verdict.NEUTRAL: ":gray[:material/info:]",
}
TILE_WIDTH = 234


def statements(record: Record, result: Result | None) -> None:
    boxed(verdict.verdict(record, result, with_cutoffs=False), record.notes)


def boxed(found: list[verdict.Statement], notes: list[str]) -> None:
    if not found and not notes:
        return
    with st.container(border=True, gap="xsmall"):
        for statement in found:
            detail = f"  \n:small[{plain(statement.detail)}]" if statement.detail else ""
            st.markdown(f"{MARKS[statement.tone]} **{plain(statement.headline)}**{detail}")
        for note in notes:
            st.markdown(f"{MARKS[verdict.CAUTION]} {plain(note)}")


def tiles(record: Record, result: Result) -> None:
    row = st.container(horizontal=True)  # unlike columns, this wraps on a tablet

    def tile(title: str, value: str, note: str, hint: str) -> None:
        hint += " The range is a 95% interval."
        row.metric(title, value, plain(note), "off", help=hint, border=True, delta_arrow="off", width=TILE_WIDTH)

    def rate_tile(title: str, rate: Rate, hint: str) -> None:
        if rate.too_few:
            tile(title, "too few", wording.counts(rate), hint)
        else:
            tile(title, f"{rate.value:.1%}", f"{wording.counts(rate)}; {wording.span(rate)}", hint)

    rate_tile("Accuracy", result.accuracy.plain, "The share of images named correctly.")
    balanced = result.accuracy.balanced
    tile(
        "Balanced accuracy",
        "too few" if result.accuracy.plain.too_few else f"{balanced.value:.1%}",
        wording.span(balanced),
        "The mean of the classes' sensitivities, so that every class counts equally, however rare.",
    )
    if graded := result.grades:
        if kappa := graded.kappa:
            value = "too few" if graded.within_one.too_few else f"{kappa.value:z.2f}"
            tile("Weighted kappa", value, f"{kappa.low:z.2f} to {kappa.high:z.2f}", grades.KAPPA)
        rate_tile("Within one grade", graded.within_one, "The share of images named with their grade or the next.")
    if record.serious:
        rate_tile("Serious cases flagged", result.flagged, "The share of serious cases marked “needs attention”.")
        rate_tile("Others cleared", result.cleared, "The share of all other cases that were not marked.")


def with_context(record: Record, result: Result) -> None:
    informed = record.context_results[record.results.index(result)]
    details = wording.listed(record.context, "and")
    figure = tables.balanced(informed.accuracy)
    st.write(
        plain(f"Those figures are from the image alone. Given the patient's {details}, balanced accuracy is {figure}.")
    )


def both_labels(original: Result, revised: Result) -> None:
    st.info(
        plain(
            f"Accuracy is {wording.rate(original.accuracy.plain)} against the original labels, and "
            f"{wording.rate(revised.accuracy.plain)} against the revised ones. Agreeing with the model in Review "
            "can raise the second figure, so quote the first."
        ),
        icon=":material/rule:",
    )


def before_and_after(run: Run, parent: Run, result: Result) -> None:
    if not (comparison := compare.compare([parent, run], result.kind != FOLDS, result.domain)):
        return
    before, after = (entry for entry in comparison.entries if not entry.is_network_alone)
    with st.expander("Before and after the review", expanded=True):
        st.caption(f"On the same {wording.counted(comparison.images, 'test image')}, with their original labels.")
        table(compare.as_table([before._replace(name="Before"), after._replace(name="After")]))
