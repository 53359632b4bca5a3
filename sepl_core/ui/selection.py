"""The study and run that the screens are about. They follow the user from page to page, and live in the URL."""

from functools import lru_cache
from pathlib import Path

import streamlit as st

from sepl_core.data.sources import stamp
from sepl_core.reporting import verdict
from sepl_core.review.worklist import Worklist
from sepl_core.ui.text import empty, plain
from sepl_core.workspace import files
from sepl_core.workspace.runs import Run
from sepl_core.workspace.studies import Study


def all_studies() -> list[Study]:
    found = [_study(file.parent, stamp(str(file))) for file in files.home("studies").glob("*/study.sqlite")]
    return sorted(found, key=lambda study: study.info.created, reverse=True)


def all_runs(study: Study | None = None) -> list[Run]:
    found = [_run(file.parent, stamp(str(file))) for file in files.home("runs").glob("*/run.json")]
    return sorted(
        (r for r in found if not study or r.record.study == study.id), key=lambda r: r.record.created, reverse=True
    )


def choose(study: str | None = None, run: str | None = None) -> None:
    st.session_state.update({name: value for name, value in (("study", study), ("run", run)) if value})


def sidebar(with_study: bool, with_run: bool) -> None:
    studies = {study.id: study for study in all_studies()}
    study = studies.get(_pick("study", {key: one.info.name for key, one in studies.items()}, with_study))
    runs = {run.id: run for run in all_runs(study)} if study else {}
    st.session_state.current = (
        study,
        runs.get(_pick("run", {key: one.record.name for key, one in runs.items()}, with_run)),
    )


def current_study() -> Study | None:
    return st.session_state.current[0]


def need_study() -> Study:
    return current_study() or empty(
        "There is no study yet. Load your images, or start with the demo.", "Get started", "home"
    )


def need_run() -> tuple[Study, Run]:
    study = need_study()
    run = current_run() or empty("This study has no trained model yet.", "Train one", "train")
    caveats(run)
    return study, run


def current_run() -> Run | None:
    return st.session_state.current[1]


def worklist() -> Worklist:
    return _worklist(current_run(), need_study())


def caveats(run: Run) -> None:
    if run.record.outdated:
        st.warning(plain(verdict.OUTDATED), icon=":material/history:")
    if run.settings.flip:
        st.warning(
            f"An experiment: {run.settings.flip:.0%} of this run's training labels were flipped on purpose.",
            icon=":material/science:",
        )


def _pick(name: str, options: dict[str, str], shown: bool) -> str:
    wanted = st.session_state.get(name) or st.query_params.get(name)
    chosen = st.session_state[name] = wanted if wanted in options else next(iter(options), "")
    if shown and options:
        key = f"pick {name} {chosen} {hash(tuple(options.items()))}"
        st.sidebar.selectbox(
            name.title(),
            options,
            list(options).index(chosen),
            options.__getitem__,
            key,
            on_change=lambda: choose(**{name: st.session_state[key]}),
        )
        if st.query_params.get(name) != chosen:
            st.query_params[name] = chosen
    return chosen


# Tables load on first use and then stay with the object, which is replaced when its file changes.
@lru_cache(maxsize=32)
def _study(folder: Path, _stamp: str) -> Study:
    return Study(folder)


@lru_cache(maxsize=64)
def _run(folder: Path, _stamp: str) -> Run:
    return Run(folder)


@lru_cache(maxsize=4)
def _worklist(run: Run | None, study: Study) -> Worklist:
    return Worklist(run, study)
