"""The files that a run can be saved as. Each is made only when it is asked for."""

from collections.abc import Callable
from functools import partial

import pandas as pd
import streamlit as st

from sepl_core import spreadsheet
from sepl_core.reporting import tables
from sepl_core.reporting.pages import model_card
from sepl_core.review import suspects
from sepl_core.workspace.records import EVALUATION
from sepl_core.workspace.runs import Run


def report_buttons(run: Run) -> None:
    _offer("The report, for Word", "report.docx", partial(_report, run, ".docx"))
    _offer("The report, as a web page", "report.html", partial(_report, run, ".html"))


def others(run: Run) -> None:
    record = run.record

    def offer_table(label: str, name: str, make: Callable[[Run], pd.DataFrame]) -> None:
        _offer(label, name, lambda: spreadsheet.to_csv(make(run), bom=True))

    _offer("Model card", "model-card.html", lambda: model_card(record))
    if record.kind != EVALUATION:
        _offer("The model, for another computer", "model.sepl", partial(_exported, run))
    if record.results and not record.outdated:
        offer_table("The answers that were scored", "answers.csv", tables.scored_answers)
    if (run.scores.original < 0).any():
        offer_table("Its answers for images without a label", "predictions.csv", tables.untested_predictions)
    if run.scores.trained.any():
        offer_table("Suspected labels", "suspects.csv", suspects.suspects)


def _offer(label: str, name: str, make: Callable[[], bytes]) -> None:
    st.download_button(label, make, name, on_click="ignore", type="tertiary")


def _report(run: Run, suffix: str) -> bytes:
    from sepl_core.reporting.report.build import report  # loads matplotlib

    return report(run, suffix)


def _exported(run: Run) -> bytes:
    from sepl_core.diagnose import models  # loads torch

    return models.export(run)
