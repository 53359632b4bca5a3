"""The study and run that the screens are about. They follow the user from page to page, and live in the URL."""

from functools import lru_cache
from pathlib import Path

import streamlit as st

from sepl_core.data.sources import stamp
from sepl_core.reporting import verdict
from sepl_core.review.worklist import Worklist
from sepl_core.ui.text import empty, plain
from sepl_core.workspace import damage, files, recycle_bin, runs, studies
from sepl_core.workspace.runs import Run
from sepl_core.workspace.studies import Study


def all_studies() -> list[Study]:
    """Those whose table is whole, newest first."""
    whole = [folder for folder in files.folders("studies") if not damage.of_table(folder)]
    found = files.readable(whole, lambda folder: _study(folder, stamp(str(folder / studies.FILE))))
    return sorted(found, key=lambda study: study.info.created, reverse=True)


def all_runs(study: Study | None = None) -> list[Run]:
    """Those that are whole, newest first."""
    whole = [folder for folder in files.folders("runs") if not damage.of_run(folder)]
    found = files.readable(whole, lambda folder: _run(folder, stamp(str(folder / runs.RECORD))))
    return runs.newest_first(found, study)


def choose(study: str | None = None, run: str | None = None) -> None:
    if study and study != st.session_state.get("study"):
        st.session_state.update(study=study, run="")
    if run:
        st.session_state.run = run


def forget(chosen: str) -> None:
    """This tab knows that the study or run is gone, and may go on with another."""
    if chosen == st.session_state.get("study"):
        st.session_state.update(study="", run="")
    if chosen == st.session_state.get("run"):
        st.session_state.run = ""


def tell(news: str) -> None:
    """Shown at the top of the next screen."""
    st.session_state.news = news


def sidebar(with_study: bool, with_run: bool) -> None:
    """What was chosen stays chosen when it is gone: no other study or run takes its place unasked."""
    known = {study.id: study for study in all_studies()}
    study = known.get(_pick("study", {key: one.info.name for key, one in known.items()}, with_study))
    every_run = {run.id: run for run in all_runs()} if study else {}
    its_runs = {key: run for key, run in every_run.items() if study and run.record.study == study.id}
    if _wanted("run") in every_run.keys() - its_runs.keys():
        st.session_state.run = ""
    run = its_runs.get(_pick("run", {key: one.record.name for key, one in its_runs.items()}, with_run))
    st.session_state.current = study, run


def is_gone(kind: str) -> bool:
    """Whether this tab's study, or its run, can no longer be opened."""
    return bool(_wanted(kind)) and not (current_study() if kind == "study" else current_run())


def say_gone(kind: str) -> None:
    chosen = _wanted(kind)
    shelf = "studies" if kind == "study" else "runs"
    if chosen in [folder.name for folder in files.folders(shelf)]:
        fate = "cannot be read. The Home screen says why"
    elif item := recycle_bin.holding(shelf, chosen):
        fate = f"has been deleted. “{item.name}” is in the bin on the Home screen, from where it can be brought back"
    else:
        fate = "has been deleted"
    st.warning(plain(f"The {kind} that this tab was showing {fate}."), icon=":material/delete:")
    st.button("Go on without it", f"forget {kind}", on_click=forget, args=(chosen,))


def current_study() -> Study | None:
    return st.session_state.current[0]


def need_study() -> Study:
    return current_study() or empty(
        "There is no study yet. Load your images, or start with the demo.", "Get started", "home"
    )


def need_run() -> tuple[Study, Run]:
    study = need_study()
    if is_gone("run"):
        say_gone("run")
        st.stop()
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


def _wanted(name: str) -> str:
    return st.session_state.get(name, st.query_params.get(name, ""))


def _pick(name: str, options: dict[str, str], shown: bool) -> str:
    """The id of the chosen study or run, which is the newest until one is chosen. The session and the URL keep it."""
    chosen = _wanted(name) or next(iter(options), "")
    # A run that this tab has never shown is no loss to it.
    st.session_state[name] = chosen if shown or name == "study" else _wanted(name)
    if shown and options:
        key = f"pick {name} {chosen} {hash(tuple(options.items()))}"
        st.sidebar.selectbox(
            name.title(),
            options,
            list(options).index(chosen) if chosen in options else None,
            options.__getitem__,
            key,
            on_change=lambda: choose(**{name: st.session_state[key]}),
            placeholder=f"Choose a {name}",
        )
    if not chosen:
        st.query_params.pop(name, None)
    elif shown and st.query_params.get(name) != chosen:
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
