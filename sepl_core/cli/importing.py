"""The commands that make or change a study."""

import os
from argparse import Namespace
from dataclasses import fields

from sepl_core import wording
from sepl_core.cli.terminal import Bars, say
from sepl_core.errors import SeplError
from sepl_core.importing import changes, classes, derived
from sepl_core.importing.choices import Choices
from sepl_core.importing.study import Request, drafted, plan_for
from sepl_core.wording import counted
from sepl_core.workspace import studies
from sepl_core.workspace.studies import Study

SHOWN_PROBLEMS = 20


def import_command(options: Namespace) -> None:
    request = _request(options)
    plan = plan_for(request)
    _say_list("Plan", list(map(str, plan.reasoning.steps)))
    exists = bool(request.study())
    with drafted(request, plan, Bars()) as draft:
        sentences = draft.sentences if exists else []
        if exists:
            _say_list("Changes", sentences)
        _describe(draft.study if options.preview else draft.apply())
    if options.preview:
        say("That was a preview. Nothing was saved.")
    elif sentences:
        say("`sepl undo` takes this back.")


def classes_command(options: Namespace) -> None:
    study = studies.find(options.study)
    if options.rename or options.show_as or options.serious is not None or options.order is not None:
        study = _edit_classes(study, options)
    counts = study.images["label"].value_counts()
    for label in study.info.classes:
        about = [
            study.info.class_names.get(label),
            counted(counts[label], "image"),
            "serious" * (label in study.info.serious),
        ]
        say(f"{label}: {', '.join(filter(None, about))}")


def undo_command(options: Namespace) -> None:
    study = studies.find(options.study)
    restored = changes.undo(study)
    _say_list("Undone", study.info.change)
    _describe(restored)


def setup_command(options: Namespace) -> None:
    _describe(derived.paper_setup(studies.find(options.study), options.setup, options.name))


def demo_command(options: Namespace) -> None:
    _describe(derived.demo_study(options.name, progress=Bars()))


def _edit_classes(study: Study, options: Namespace) -> Study:
    before = changes.version(study.folder)
    with changes.editing(study) as (info, content):
        classes.rename(info, content, _pairs(options.rename, "--rename"))
        classes.set_names(info, _pairs(options.show_as, "--show-as"))
        if options.serious is not None:
            info.serious = classes.existing(info, options.serious)
        if options.order is not None:
            classes.set_order(info, options.order.split(","))
    study = Study(study.folder)
    _say_list("Changes", study.info.change if changes.version(study.folder) != before else [])
    return study


def _request(options: Namespace) -> Request:
    choices = Choices(**{field.name: getattr(options, field.name) for field in fields(Choices)})
    labels = None
    if choices.table and os.path.exists(os.path.expanduser(choices.table)):
        labels = choices.table
        choices.table = None
    passed_on = {name: getattr(options, name) for name in ("cuts", "serious", "confirmed", "trusted", "add", "replace")}
    order = None if options.order is None else options.order.split(",")
    return Request(options.paths, options.name, labels, choices, order=order, **passed_on)


def _pairs(texts: list[str], flag: str) -> dict[str, str]:
    if unclear := [text for text in texts if "=" not in text]:
        raise SeplError(f'{flag} takes a class, then =, then its new name. "{unclear[0]}" has no =.')
    return dict(text.rsplit("=", 1) for text in texts)


def _say_list(title: str, lines: list[str]) -> None:
    say("\n  ".join([f"{title}:", *(lines or ["none"])]))


def _describe(study: Study) -> None:
    info = study.info
    images = study.images
    say(f"{info.name}: {counted(info.count, 'image')}")
    for title, column, names in (
        ("Grades" if info.ordered else "Classes", "label", info.classes),
        ("Domains", "domain", study.domains),
    ):
        counts = images[column].value_counts()
        say(f"{title}: {', '.join(f'{name} ({counts[name]:,})' for name in names) or 'none'}")
    if info.serious:
        say(f"Serious: {', '.join(info.serious)}")
    say(f"Groups: {len(set(images['group']) - {''}):,}")
    if not study.has_groups:
        say(wording.NO_GROUPS)
    if info.trusted:
        proof = f'"{info.roles["confirmed"]}" is {wording.listed(info.trusted)}'
        say(f"Trusted: {counted(int(study.trusted.sum()), 'label')}, where {proof}.")
    for note in info.notes:
        say(note)
    for row, image, reason, _ in study.left_out[:SHOWN_PROBLEMS].to_numpy():
        where = f", row {row}" if row else ""
        say(f"Left out{where}: {image}: {reason}")
    if len(study.left_out) > SHOWN_PROBLEMS:
        say(f"{len(study.left_out):,} were left out in all. The Data screen lists every one.")
